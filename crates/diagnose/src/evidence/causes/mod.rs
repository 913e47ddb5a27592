//! Merges the costs of delays across ranks and call paths into causes, and keeps those that stand out.
//! Times are nanoseconds unless their names say otherwise.
//!
//! | Step | Module | Gives |
//! |---|---|---|
//! | 1 | [`grouping`] | Sets of the application's paths that are each late for one reason |
//! | 2 | [`whole_rank`] | One set in place of several, if all of a rank's work is longer |
//! | 3 | [`level`](super::level) | The function to name for each |
//!
//! Time without a CPU is one cause whatever was about to run, and each MPI function is one.

pub(crate) mod excess;
mod grouping;
mod whole_rank;

use std::collections::BTreeMap;

use laggard_analysis::blame::{Manner, is_startup};
use laggard_analysis::seconds;
use laggard_model::{Label, PathId};

use self::excess::{Excess, mean_over};
use super::calls::Calls;
use super::level::{Level, Levels, MIN_COVERED_SHARE};

/// Nobody acts on more causes at once.
const MAX_CAUSES: usize = 5;

// A cause stands out from these shares of all ranks' time on.
/// For one that is on the same ranks throughout.
const MIN_STEADY_SHARE: f64 = 0.03;
/// Noise moves from rank to rank, so a cause that moves must cost more.
const MIN_MOVING_SHARE: f64 = 0.06;
/// Much waiting must be accounted for, so amid that a smaller cause counts.
const MIN_SHARE_AMID_MUCH_WAITING: f64 = 0.02;
/// One that is below [`MIN_MOVING_SHARE`] also needs this share of all waiting, so that it is not
/// told beside a far larger one…
const MIN_SHARE_OF_WAITING: f64 = 0.08;
/// …and this share of its own time must be in excess. Two cores of one machine differ by less, and so
/// do two counts of samples.
const MIN_EXCESS_SHARE: f64 = 0.1;

/// The kernel's count of time without a CPU may fall short of a delay by this factor, and still
/// account for it.
const PREEMPTION_TOLERANCE: f64 = 1.2;
/// A cause is on the same ranks as another if their shares of the costs overlap by this much.
const MIN_RANK_OVERLAP: f64 = 0.6;

/// All delays that have one reason.
pub(crate) struct Cause {
    pub excess: Excess,
    /// The function to name.
    pub level: Level,
    /// Whether all of the late ranks' functions are longer by about one factor.
    pub is_whole_rank: bool,
    /// Whether it is a delay inside MPI that its ranks' time without a CPU there accounts for, and
    /// so is not the library's work.
    pub is_preemption_in_mpi: bool,
}

impl Cause {
    pub fn is_lack_of_cpu(&self) -> bool {
        self.excess.manner == Manner::Preempted || self.is_preemption_in_mpi
    }

    /// Whether it is so much waiting that it must be told, even if no remedy would gain much.
    pub fn is_large(&self, calls: &Calls) -> bool {
        seconds(self.excess.cost) >= MIN_MOVING_SHARE * calls.efficiency.total_seconds
    }

    fn new(excess: Excess, level: Level) -> Cause {
        Cause { excess, level, is_whole_rank: false, is_preemption_in_mpi: false }
    }

    fn stands_out(&self, calls: &Calls) -> bool {
        let min_share = if calls.has_much_waiting() {
            MIN_SHARE_AMID_MUCH_WAITING
        } else if self.excess.is_steady() {
            MIN_STEADY_SHARE
        } else {
            MIN_MOVING_SHARE
        };
        let cost = seconds(self.excess.cost);
        self.is_large(calls)
            || cost >= min_share * calls.efficiency.total_seconds
                && cost >= MIN_SHARE_OF_WAITING * calls.waiting_seconds()
                && self.excess.intensity() >= MIN_EXCESS_SHARE
    }
}

/// The causes that stand out, the costliest first. A slow start is none of them, and neither is the
/// probe: no change to the program is a remedy for that, and a notice tells of it.
pub(super) fn standing_out(calls: &Calls) -> Vec<Cause> {
    let min_cost = MIN_SHARE_AMID_MUCH_WAITING * calls.efficiency.total_seconds * 1e9;
    if !calls.is_long_enough() || calls.costs.totals.iter().sum::<f64>() < min_cost {
        return Vec::new();
    }
    let mut causes = in_application(calls, min_cost);
    causes.extend(outside_application(calls, min_cost));
    let is_probe = |cause: &Cause| calls.tree.label(cause.level.function) == Some(Label::Probe);
    causes.retain(|cause| cause.stands_out(calls) && !is_probe(cause));
    causes.sort_by(|a, b| b.excess.cost.total_cmp(&a.excess.cost));
    causes.truncate(MAX_CAUSES);
    causes
}

fn in_application(calls: &Calls, min_cost: f64) -> Vec<Cause> {
    let levels = calls.levels();
    let sets = grouping::divide(calls, min_cost).into_iter();
    let mut sets: Vec<Excess> = sets.map(|paths| Excess::of(calls, paths)).collect();
    sets.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    let whole = take_whole_rank(calls, &levels, &mut sets, min_cost);
    sets.retain(|set| set.cost >= min_cost);

    let mut causes: Vec<Cause> = Vec::new();
    for excess in sets {
        let Some(level) = levels.of(&calls.only(&calls.costs.totals, &excess.paths)) else {
            continue;
        };
        let cause = Cause::new(excess, level);
        match causes.iter_mut().find(|known| are_one(calls, known, &cause)) {
            Some(known) => add_paths(calls, known, cause.excess.paths),
            None => causes.push(cause),
        }
    }
    causes.extend(whole);
    take_in_subtrees(calls, &levels, &mut causes);
    causes
}

/// Whether two causes name the same function, and it has no separate parts that they could be.
fn are_one(calls: &Calls, first: &Cause, second: &Cause) -> bool {
    let function = first.level.function;
    calls.tree.name(function) == calls.tree.name(second.level.function)
        && first.excess.is_among_threads == second.excess.is_among_threads
        && (first.excess.is_exclusive() == second.excess.is_exclusive()
            || !calls.functions.is_driver(function))
}

fn add_paths(calls: &Calls, cause: &mut Cause, paths: Vec<PathId>) {
    cause.excess = Excess::of(calls, [&cause.excess.paths[..], &paths].concat());
}

/// Gives each cause the rest of the function that it names. A remedy changes all of that, and not
/// only the paths that noise made late.
fn take_in_subtrees(calls: &Calls, levels: &Levels, causes: &mut [Cause]) {
    let taken: Vec<PathId> = causes.iter().flat_map(|own| &own.excess.paths).copied().collect();
    let mut is_taken = calls.functions.mask(&taken);
    for cause in causes {
        let function = cause.level.function;
        let mut rest = calls.functions.subtree(function);
        rest.retain(|&path| calls.is_work(path) && !is_taken[path.index()]);
        let is_covered =
            calls.times.total(&rest) <= (1.0 - MIN_COVERED_SHARE) * levels.time_in(function);
        if !calls.functions.is_driver(function) || is_covered && !cause.excess.is_exclusive() {
            rest.iter().for_each(|path| is_taken[path.index()] = true);
            add_paths(calls, cause, rest);
        }
    }
}

/// If the ranks of the costliest steady set are slow throughout, takes out all the sets that this
/// explains, and makes one cause of them.
fn take_whole_rank(
    calls: &Calls,
    levels: &Levels,
    sets: &mut Vec<Excess>,
    min_cost: f64,
) -> Option<Cause> {
    let is_shared_work = |set: &Excess| !set.is_exclusive() && !set.is_among_threads;
    let first = sets.iter().find(|set| is_shared_work(set) && set.is_steady())?.clone();
    let is_separate = |set: &Excess| {
        let has_same_ranks = grouping::overlap(&set.costs, &first.costs) >= MIN_RANK_OVERLAP;
        set.cost >= min_cost && !(is_shared_work(set) && has_same_ranks)
    };
    let separate = sets.iter().filter(|set| is_separate(set)).flat_map(|set| &set.paths);
    let is_left_out = calls.functions.mask(&separate.copied().collect::<Vec<_>>());
    let paths = calls.functions.paths();
    let paths = paths.filter(|&path| calls.is_work(path) && !is_left_out[path.index()]);
    let all_work = Excess::of(calls, paths.collect());

    let compared: Vec<bool> = (first.runners().into_iter().zip(&all_work.is_late))
        .map(|(runs_it, &is_late)| runs_it && !is_late)
        .collect();
    mean_over(&all_work.times, &compared)?;
    if !whole_rank::is_slow_throughout(calls, &all_work, &compared) {
        return None;
    }
    let level = levels.of_all_callees(&calls.only(&calls.costs.totals, &all_work.paths))?;
    sets.retain(is_separate);
    Some(Cause { is_whole_rank: true, ..Cause::new(all_work, level) })
}

/// Time without a CPU, and the delays in each MPI function and in the governor's holds.
fn outside_application(calls: &Calls, min_cost: f64) -> Vec<Cause> {
    // By the function's name, or `None` for time without a CPU.
    let mut subjects = BTreeMap::<Option<&str>, Vec<PathId>>::new();
    for path in calls.functions.paths() {
        if !calls.is_work(path) && !is_startup(calls.tree, path.0) {
            let name = calls.tree.name(calls.functions.owner(path));
            let subject = (calls.manner(path) != Manner::Preempted).then_some(name);
            subjects.entry(subject).or_default().push(path);
        }
    }
    let mut causes = Vec::new();
    for mut paths in subjects.into_values().filter(|paths| calls.costs.total(paths) >= min_cost) {
        let cost = |path: &PathId| calls.costs.totals[path.index()];
        paths.sort_by_key(|&path| calls.in_name_order(path));
        paths.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
        let level = Level { function: calls.functions.owner(paths[0]), inner: None };
        let excess = Excess::of(calls, paths);
        let is_preemption_in_mpi =
            excess.manner == Manner::Mpi && preemption_accounts_for(calls, &excess);
        causes.push(Cause { is_preemption_in_mpi, ..Cause::new(excess, level) });
    }
    causes
}

/// Whether the late ranks lacked a CPU inside MPI for long enough to cause so much waiting.
fn preemption_accounts_for(calls: &Calls, excess: &Excess) -> bool {
    let ranks = &excess.ranks;
    let preempted: f64 = ranks.iter().filter_map(|rank| calls.preempted_in_mpi.get(rank)).sum();
    let other_ranks = (calls.run.world_size as usize).saturating_sub(ranks.len());
    let waiters_per_rank = (other_ranks as f64 / ranks.len() as f64).max(1.0);
    seconds(excess.cost) <= PREEMPTION_TOLERANCE * preempted * waiters_per_rank
}
