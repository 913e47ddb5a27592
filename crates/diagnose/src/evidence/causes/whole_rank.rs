//! Whether all of some ranks' functions are longer by about one factor.
//!
//! The tree is cut into *units* that are each large enough for samples to measure. With `F` the factor
//! of all work, a unit is *longer* if its own factor is 40% of the way from 1 to `F`. The whole rank is
//! slow if several units are longer, and those that are not have little *constant* time, which is the
//! part of a unit that did not grow. It is not if one phase of the program grew far more than the others.

use laggard_analysis::blame::is_library_routine;
use laggard_model::PathId;

use super::excess::Excess;
use crate::evidence::amounts::largest;
use crate::evidence::calls::Calls;

/// A function is a unit of its own from this share of the time on.
const MIN_UNIT_SHARE: f64 = 0.04;
/// A unit is longer if it has this share of the way from 1 to `F`.
const MIN_SHARE_OF_FACTOR: f64 = 0.4;
/// The share of the other ranks' time that may be constant. Every program has
/// some work that does not grow with its data…
const MAX_CONSTANT_SHARE: f64 = 0.22;
/// …but where one function has all the longer units, even a little beside it singles that one out.
const MAX_CONSTANT_SHARE_BESIDE_ONE: f64 = 0.05;
/// The longer units outside the phase with the most excess must grow by this share of what that does.
const MIN_GROWTH_BESIDE_LEADER: f64 = 0.3;
/// Fewer longer units within one function are just that function.
const MIN_UNITS_IN_ONE_FUNCTION: usize = 3;

/// Nanoseconds on the average late rank and the average other one.
#[derive(Clone, Copy, Default)]
struct Times {
    late: f64,
    other: f64,
}

struct Unit {
    times: Times,
    /// The callee of a driver that it is in, or the driver.
    phase: PathId,
    /// The number of functions in it that do their own work.
    functions: usize,
}

/// `all_work` has every path that the late ranks have in common with those that are `compared`.
pub(super) fn is_slow_throughout(calls: &Calls, all_work: &Excess, compared: &[bool]) -> bool {
    let units = units(calls, all_work, compared);
    let late: f64 = units.iter().map(|unit| unit.times.late).sum();
    let other: f64 = units.iter().map(|unit| unit.times.other).sum();
    if other <= 0.0 || late <= other {
        return false;
    }
    let growth = late / other - 1.0;
    let (longer, shorter): (Vec<&Unit>, Vec<&Unit>) =
        units.iter().partition(|unit| unit.times.share_of(growth) >= MIN_SHARE_OF_FACTOR);
    let constant =
        shorter.iter().map(|unit| unit.times.other * (1.0 - unit.times.share_of(growth)));
    let constant_share = constant.sum::<f64>() / other;

    let mut measured = longer;
    measured.retain(|unit| unit.times.other >= MIN_UNIT_SHARE * other);
    if measured.windows(2).any(|pair| pair[0].phase != pair[1].phase) {
        return constant_share <= MAX_CONSTANT_SHARE && !has_leading_phase(&measured);
    }
    measured.iter().map(|unit| unit.functions).sum::<usize>() >= MIN_UNITS_IN_ONE_FUNCTION
        && constant_share <= MAX_CONSTANT_SHARE_BESIDE_ONE
}

/// Whether the phase with the most excess grew far more than all the other units together.
fn has_leading_phase(units: &[&Unit]) -> bool {
    let phases = units.iter().map(|unit| (unit.phase, unit.times.late - unit.times.other));
    let Some((leader, _)) = largest(phases) else { return false };
    let growth = |is_leader: bool| {
        let chosen = units.iter().filter(|unit| (unit.phase == leader) == is_leader);
        let late: f64 = chosen.clone().map(|unit| unit.times.late).sum();
        late / chosen.map(|unit| unit.times.other).sum::<f64>() - 1.0
    };
    growth(false) < MIN_GROWTH_BESIDE_LEADER * growth(true)
}

fn units(calls: &Calls, all_work: &Excess, compared: &[bool]) -> Vec<Unit> {
    let functions = &calls.functions;
    let late = mean_inclusive_times(calls, &all_work.paths, &all_work.is_late);
    let other = mean_inclusive_times(calls, &all_work.paths, compared);
    let times_of = |path: PathId| Times { late: late[path.index()], other: other[path.index()] };
    let roots = functions.callees(None);
    let all: f64 = roots.iter().map(|&root| times_of(root).sum()).sum();

    let mut units = Vec::new();
    let mut open: Vec<(PathId, PathId)> = roots.iter().map(|&root| (root, root)).collect();
    while let Some((function, phase)) = open.pop() {
        let mut rest = Unit { times: times_of(function), phase, functions: 0 };
        let mut is_leaf = true;
        let is_opaque = is_library_routine(calls.tree.name(function));
        for &callee in functions.callees(Some(function)).iter().filter(|_| !is_opaque) {
            let times = times_of(callee);
            let is_driven = functions.is_driver(function);
            if times.sum() == 0.0 || !is_driven && calls.tree.is_inlined(callee) {
                continue;
            }
            is_leaf = false;
            if times.sum() < MIN_UNIT_SHARE * all {
                rest.functions += 1;
                continue;
            }
            rest.times.late -= times.late;
            rest.times.other -= times.other;
            open.push((callee, if is_driven { callee } else { phase }));
        }
        rest.functions += usize::from(is_leaf);
        units.push(rest);
    }
    units
}

impl Times {
    /// How far its factor is on the way from 1 to `1 + growth`.
    fn share_of(self, growth: f64) -> f64 {
        ((self.late - self.other) / (growth * self.other).max(1.0)).max(0.0)
    }

    fn sum(self) -> f64 {
        self.late + self.other
    }
}

/// By function, the inclusive time in these paths on the average one of the chosen processes.
fn mean_inclusive_times(calls: &Calls, paths: &[PathId], is_chosen: &[bool]) -> Vec<f64> {
    let count = is_chosen.iter().filter(|&&is_chosen| is_chosen).count().max(1);
    let times = calls.only(&calls.times.by_path(is_chosen), paths);
    calls.functions.inclusive(&times).into_iter().map(|time| time / count as f64).collect()
}
