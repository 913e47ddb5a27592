//! The level at which a cost can be fixed: which one function to name for some call paths.
//!
//! Samples land in the innermost functions, but the useful name is often that of a caller.
//!
//! 1. **Down.** From the root, follow the callee that holds most of the cost, for as long as there is
//!    one. Twenty small kernels end the way at their caller.
//! 2. **Across.** If that ends in a [driver](Functions::is_driver), the cost may be in one function
//!    that is called from several places. Or the driver may be mostly other work, so that its costliest
//!    callee says more.
//! 3. **Up.** Go back past what nobody would change for this: a library's routine, a helper that was
//!    inlined, or one that callers without such a cost use too.

use laggard_analysis::blame::is_library_routine;
use laggard_model::{PathId, RegionKind};

use super::amounts::largest;
use super::functions::Functions;
use super::routines;
use crate::code::{Function, FunctionKind, Place};

/// A callee holds most of a cost from this share on. It is clear of a half, so that noise does not
/// choose between two equal ones.
pub(crate) const MOST_SHARE: f64 = 0.6;
/// A function stands for some paths if they have this share of its time.
pub(crate) const MIN_COVERED_SHARE: f64 = 0.7;
/// In place of a driver that does not stand for the paths, a callee is named if it has this share of
/// the cost.
const MIN_LARGEST_SHARE: f64 = 0.3;
/// A function with this share of all time is the whole program, and so says nothing.
const WHOLE_PROGRAM_SHARE: f64 = 0.95;
/// Other work of a caller, and other callers' uses of a helper, count from this share of its time on.
const MIN_OTHER_USE_SHARE: f64 = 0.1;
/// A use is innocent if its cost per second is below this share of the costly one's.
const MAX_INNOCENT_INTENSITY: f64 = 0.33;
/// A function in such a file is there to be used from others.
const HEADER_SUFFIXES: [&str; 5] = [".h", ".hh", ".hpp", ".hxx", ".inc"];

/// The function to name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Level {
    pub function: PathId,
    /// The routine or helper below it that holds most of the cost, if the way went back up.
    pub inner: Option<PathId>,
}

impl Level {
    pub fn place(self, functions: &Functions) -> Place {
        let tree = functions.tree;
        let function = Function::of_path(tree, self.function);
        // Unsampled code is named after the calls around it, which says more than its caller does.
        let caller =
            functions.caller(self.function).filter(|_| function.kind != FunctionKind::Unsampled);
        let entry = self.inner.and_then(|inner| routines::entry_above(functions, inner));
        let compiled = self.inner.filter(|&inner| entry.is_some_and(|entry| entry != inner));
        Place {
            function,
            source: tree.source(self.function).cloned(),
            caller: caller.map(|caller| Function::of_path(tree, caller)),
            inner: entry.or(self.inner).map(|inner| Function::of_path(tree, inner)),
            compiled: compiled.map(|routine| Function::of_path(tree, routine)),
        }
    }
}

/// Chooses levels in one tree.
pub(crate) struct Levels<'a> {
    functions: &'a Functions<'a>,
    /// The time of all ranks outside MPI, by path, and inclusive by function.
    times: &'a [f64],
    inclusive_times: Vec<f64>,
}

impl<'a> Levels<'a> {
    pub fn new(functions: &'a Functions<'a>, times: &'a [f64]) -> Levels<'a> {
        Levels { functions, times, inclusive_times: functions.inclusive(times) }
    }

    /// The function to name for the `costs` by path. `None` if there are none.
    pub fn of(&self, costs: &[f64]) -> Option<Level> {
        let inclusive = self.functions.inclusive(costs);
        let root = self.costliest_callee(None, &inclusive)?;
        let mut function = self.descend(root, &inclusive);
        if let Some(used_in_several) = self.across_callers(function, costs, &inclusive) {
            return Some(self.with_routine(self.ascend(used_in_several, &inclusive), costs));
        }
        while let Some(callee) = self.in_place_of_driver(function, costs, &inclusive)
            && inclusive[callee.index()] >= MIN_LARGEST_SHARE * inclusive[root.index()]
        {
            function = self.descend(callee, &inclusive);
        }
        Some(self.with_routine(self.ascend(function, &inclusive), costs))
    }

    /// The same, but a driver that calls all the costly functions stands for them.
    pub fn of_all_callees(&self, costs: &[f64]) -> Option<Level> {
        let inclusive = self.functions.inclusive(costs);
        let function = self.descend(self.costliest_callee(None, &inclusive)?, &inclusive);
        Some(self.with_routine(self.ascend(function, &inclusive), costs))
    }

    /// Adds the routine that Python calls, which is no function to descend to.
    fn with_routine(&self, level: Level, costs: &[f64]) -> Level {
        let routine = || routines::costliest(self.functions, level.function, costs);
        Level { inner: level.inner.or_else(routine), ..level }
    }

    /// The time in a function and below it.
    pub fn time_in(&self, function: PathId) -> f64 {
        self.inclusive_times[function.index()]
    }

    fn costliest_callee(&self, function: Option<PathId>, inclusive: &[f64]) -> Option<PathId> {
        let callees = self.functions.callees(function).iter().rev().copied();
        let costly = callees.filter(|callee| inclusive[callee.index()] > 0.0);
        costly.max_by(|a, b| inclusive[a.index()].total_cmp(&inclusive[b.index()]))
    }

    fn descend(&self, mut function: PathId, inclusive: &[f64]) -> PathId {
        let most = MOST_SHARE * inclusive[function.index()];
        while !is_library_routine(self.functions.tree.name(function))
            && let Some(callee) = self.costliest_callee(Some(function), inclusive)
            && inclusive[callee.index()] >= most
        {
            function = callee;
        }
        function
    }

    /// The time of the paths within a function that have a cost.
    fn costly_time(&self, function: PathId, costs: &[f64]) -> f64 {
        let paths = self.functions.subtree(function).into_iter();
        paths.filter(|path| costs[path.index()] > 0.0).map(|path| self.times[path.index()]).sum()
    }

    /// The costliest use of a function that has most of the cost below `above` in several places,
    /// while its callers also do other work.
    fn across_callers(&self, above: PathId, costs: &[f64], inclusive: &[f64]) -> Option<PathId> {
        let Functions { tree, .. } = self.functions;
        let paths = self.functions.subtree(above);
        let name_of = |path: PathId| tree.name(self.functions.owner(path));
        let (name, cost) = largest(paths.iter().map(|&path| (name_of(path), costs[path.index()])))?;
        if name == tree.name(above) || cost < MOST_SHARE * inclusive[above.index()] {
            return None;
        }
        let mut uses = paths;
        uses.retain(|&path| tree.name(path) == name && inclusive[path.index()] > 0.0);
        uses.sort_by_key(|&path| tree.names(path));
        let callers = uses.iter().filter_map(|&path| self.functions.caller(path));
        let callers_time: f64 = callers.map(|caller| self.time_in(caller)).sum();
        let time: f64 = uses.iter().map(|&path| self.time_in(path)).sum();
        let costliest = uses
            .into_iter()
            .max_by(|a, b| inclusive[a.index()].total_cmp(&inclusive[b.index()]))?;
        let is_own_subject = time < MIN_COVERED_SHARE * callers_time
            && self.ascend(costliest, inclusive).function == costliest;
        is_own_subject.then_some(costliest)
    }

    fn in_place_of_driver(
        &self,
        function: PathId,
        costs: &[f64],
        inclusive: &[f64],
    ) -> Option<PathId> {
        let is_covered =
            self.costly_time(function, costs) >= MIN_COVERED_SHARE * self.time_in(function);
        if !self.functions.is_driver(function) || is_covered && !self.is_whole_program(function) {
            return None;
        }
        let own_paths = self.functions.own_paths(function).iter();
        let own_cost: f64 = own_paths.map(|path| costs[path.index()]).sum();
        let callee = self.costliest_callee(Some(function), inclusive)?;
        (inclusive[callee.index()] >= own_cost).then_some(callee)
    }

    fn is_whole_program(&self, function: PathId) -> bool {
        let roots = self.functions.callees(None).iter();
        let all_time: f64 = roots.map(|&root| self.time_in(root)).sum();
        self.functions.caller(function).is_none()
            || self.time_in(function) >= WHOLE_PROGRAM_SHARE * all_time
    }

    fn ascend(&self, start: PathId, inclusive: &[f64]) -> Level {
        let mut function = start;
        // The function above a kernel only waits for it.
        while self.functions.tree.kind(function) != RegionKind::GpuKernel
            && let Some(caller) = self.functions.caller(function)
            && (self.is_detail_of(function, caller, inclusive)
                || self.is_shared(function, caller, inclusive))
        {
            function = caller;
        }
        let tree = self.functions.tree;
        let is_other = tree.name(function) != tree.name(start);
        Level { function, inner: is_other.then_some(start) }
    }

    /// Whether a function is only the way in which its caller does its work.
    fn is_detail_of(&self, function: PathId, caller: PathId, inclusive: &[f64]) -> bool {
        let functions = self.functions;
        let tree = functions.tree;
        if is_library_routine(tree.name(function)) || tree.name(function) == tree.name(caller) {
            return true;
        }
        let only_computes = !functions.is_driver(caller);
        // Beside a caller with debug information, a function without is from somebody else's library.
        if only_computes && tree.source(caller).is_some() && tree.source(function).is_none() {
            return true;
        }
        let is_from_header = tree.source(function).is_some_and(|source| {
            HEADER_SUFFIXES.iter().any(|suffix| source.file.ends_with(suffix))
                && tree.source(caller).is_some_and(|callers| callers.file != source.file)
        });
        let is_helper = tree.is_inlined(function) || functions.is_widely_used(function);
        (is_from_header || only_computes && is_helper)
            && self.is_all_of(function, caller, inclusive)
    }

    /// Whether a caller does nothing beside a function, but for work of its own that is as costly.
    fn is_all_of(&self, function: PathId, caller: PathId, inclusive: &[f64]) -> bool {
        let time = self.time_in(function);
        let callees = self.functions.callees(Some(caller)).iter();
        let callees_time: f64 = callees.map(|&callee| self.time_in(callee)).sum();
        let rest_time = self.time_in(caller) - time;
        let rest_cost = inclusive[caller.index()] - inclusive[function.index()];
        let is_rest_costly =
            rest_cost * time >= MAX_INNOCENT_INTENSITY * inclusive[function.index()] * rest_time;
        let negligible = MIN_OTHER_USE_SHARE * time;
        callees_time - time <= negligible && (rest_time <= negligible || is_rest_costly)
    }

    /// Whether callers without such a cost use the function too, so that its `caller` says more.
    fn is_shared(&self, function: PathId, caller: PathId, inclusive: &[f64]) -> bool {
        let functions = self.functions;
        let time = self.time_in(function);
        let least_share = if functions.is_driver(caller) { MOST_SHARE } else { MIN_LARGEST_SHARE };
        // A caller that is mostly other work says less than the function does.
        if time < least_share * self.time_in(caller) {
            return false;
        }
        let region = functions.tree.region_of(function);
        let max_intensity = MAX_INNOCENT_INTENSITY * inclusive[function.index()] / time;
        let innocent_uses = functions.paths().filter(|&other| {
            functions.tree.region_of(other) == region
                && inclusive[other.index()] < max_intensity * self.time_in(other)
                && !functions.is_within(other, caller)
                && !functions.is_within(caller, other)
        });
        innocent_uses.map(|other| self.time_in(other)).sum::<f64>() >= MIN_OTHER_USE_SHARE * time
    }
}
