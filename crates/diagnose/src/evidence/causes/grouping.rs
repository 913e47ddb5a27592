//! Divides the call tree into sets of paths that are each late for one reason.
//!
//! A function's *parts* are its callees, and its own time in each manner. Parts are *alike* if the same
//! ranks are late in them, at the same times and to the same degree. Alike parts are one cause. Where
//! one callee is nearly all of such a cause, it is divided in turn, since it may hold several. Parts
//! that are too small to be told and like no other are lumped together.

use std::collections::BTreeMap;

use laggard_analysis::blame::Manner;
use laggard_model::PathId;

use super::excess::Excess;
use crate::evidence::calls::Calls;

/// Deeper stacks are recursion, and dividing them further would only take time.
const MAX_DEPTH: usize = 100;
/// Two parts have the same ranks, or the same course, if their shares of the cost overlap by this much.
const MIN_OVERLAP: f64 = 0.6;
/// The same for their intensities, if they are within this factor…
const MAX_INTENSITY_RATIO: f64 = 1.3;
/// …or this one for a part that is too small to be told by itself, and so has few samples.
const MAX_INTENSITY_RATIO_IF_SMALL: f64 = 1.7;
/// A callee with this share of the cost of alike parts is divided in turn.
const MIN_LEADING_SHARE: f64 = 0.6;

struct Part {
    excess: Excess,
    /// `None` for a function's own time.
    callee: Option<PathId>,
    /// `None` if it is too small to be told by itself, and so has too few samples to show one.
    course: Option<Vec<f64>>,
}

/// The sets of paths, with the small ones. A part can be told by itself from `min_cost` on.
pub(super) fn divide(calls: &Calls, min_cost: f64) -> Vec<Vec<PathId>> {
    Divider { calls, min_cost }.divide(None, 0)
}

struct Divider<'a> {
    calls: &'a Calls<'a>,
    min_cost: f64,
}

impl Divider<'_> {
    fn divide(&self, function: Option<PathId>, depth: usize) -> Vec<Vec<PathId>> {
        let only_computes = function.is_some_and(|own| !self.calls.functions.is_driver(own));
        let mut clusters: Vec<Vec<Part>> = Vec::new();
        let mut rest = Vec::new();
        for part in self.parts(function) {
            match clusters.iter_mut().find(|known| self.are_alike(&known[0], &part, only_computes))
            {
                Some(cluster) => cluster.push(part),
                None if part.excess.cost >= self.min_cost => clusters.push(vec![part]),
                None => rest.extend(part.excess.paths),
            }
        }
        let mut sets = Vec::new();
        for cluster in clusters {
            sets.extend(self.divide_cluster(cluster, depth));
        }
        sets.extend((!rest.is_empty()).then_some(rest));
        sets
    }

    fn divide_cluster(&self, mut cluster: Vec<Part>, depth: usize) -> Vec<Vec<PathId>> {
        let cost: f64 = cluster.iter().map(|part| part.excess.cost).sum();
        let first = cluster.remove(0);
        let is_leading = first.excess.cost >= MIN_LEADING_SHARE * cost && depth < MAX_DEPTH;
        let mut sets = match first.callee {
            Some(callee) if is_leading => self.divide(Some(callee), depth + 1),
            _ => vec![first.excess.paths],
        };
        let costs = &self.calls.costs;
        if let Some(main) = sets.iter_mut().max_by(|a, b| costs.total(a).total_cmp(&costs.total(b)))
        {
            main.extend(cluster.into_iter().flat_map(|part| part.excess.paths));
        }
        sets
    }

    /// The parts that have a cost, the costliest first.
    fn parts(&self, function: Option<PathId>) -> Vec<Part> {
        let functions = &self.calls.functions;
        let mut own_by_manner = BTreeMap::<Manner, Vec<PathId>>::new();
        for &path in function.map_or(&[][..], |function| functions.own_paths(function)) {
            own_by_manner.entry(self.calls.manner(path)).or_default().push(path);
        }
        let own = own_by_manner.into_values().filter_map(|paths| self.part(paths, None));
        let callees = (functions.callees(function).iter())
            .filter_map(|&callee| self.part(functions.subtree(callee), Some(callee)));
        let mut parts: Vec<Part> = own.chain(callees).collect();
        parts.sort_by(|a, b| b.excess.cost.total_cmp(&a.excess.cost));
        parts
    }

    fn part(&self, mut paths: Vec<PathId>, callee: Option<PathId>) -> Option<Part> {
        paths.retain(|&path| self.calls.is_work(path));
        if self.calls.costs.total(&paths) <= 0.0 {
            return None;
        }
        let excess = Excess::of(self.calls, paths);
        let course =
            (excess.cost >= self.min_cost).then(|| self.calls.course(&excess.ranks, &excess.paths));
        Some(Part { excess, callee, course })
    }

    /// Within a function that `only_computes`, parts need not be late to the same degree or in one manner.
    fn are_alike(&self, first: &Part, second: &Part, only_computes: bool) -> bool {
        let Part { excess: one, .. } = first;
        let Part { excess: other, .. } = second;
        let courses = first.course.as_ref().zip(second.course.as_ref());
        let have_same_pattern = overlap(&one.costs, &other.costs) >= MIN_OVERLAP
            && courses.is_none_or(|(own, others)| overlap(own, others) >= MIN_OVERLAP)
            && one.is_exclusive() == other.is_exclusive()
            && one.is_among_threads == other.is_among_threads;
        let ratio = one.intensity() / other.intensity();
        let max_ratio = if other.cost < self.min_cost {
            MAX_INTENSITY_RATIO_IF_SMALL
        } else {
            MAX_INTENSITY_RATIO
        };
        let have_same_degree = (1.0 / max_ratio..=max_ratio).contains(&ratio);
        have_same_pattern
            && (have_same_degree && one.manner == other.manner
                || only_computes && one.is_steady() && other.is_steady())
    }
}

/// The share that two distributions have in common, from 0 to 1.
pub(super) fn overlap(first: &[f64], second: &[f64]) -> f64 {
    let first_sum: f64 = first.iter().sum();
    let second_sum: f64 = second.iter().sum();
    first.iter().zip(second).map(|(a, b)| (a / first_sum).min(b / second_sum)).sum()
}
