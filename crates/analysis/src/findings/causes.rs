//! Merges the costs of delays across ranks and call paths, into one cause for each function.

use std::collections::BTreeMap;

use laggard_model::{CallTree, PathId, Process, Run};
use rustc_hash::FxHashMap;

use super::blame::{Blame, Manner};
use super::{bulk, is_startup};
use crate::WaitKind;
use crate::passes::Summary;
use crate::report::Names;

/// What a cause is known by: a function, or nothing for time in which ranks had no CPU.
pub(super) type Subject<'a> = Option<&'a str>;

/// Samples cannot tell apart gaps that differ by fewer nanoseconds, as each lengthens its own.
const FINEST: f64 = 40_000.0;

/// All delays in one function. Times are nanoseconds.
pub(super) struct Cause<'a> {
    pub subject: Subject<'a>,
    pub cost: f64,
    pub long_term: f64,
    /// The ranks that cause the bulk of it.
    pub ranks: Vec<u32>,
    /// The costliest of the function's call paths.
    pub path: PathId,
    /// How most of it was spent, and what share that is.
    pub manner: (Manner, f64),
    /// The kind of waiting that it mostly causes at first hand.
    pub kind: WaitKind,
    /// The same for the waiting that follows from that.
    pub later_kind: WaitKind,
}

/// A cause beside the rest of the run.
pub(super) struct Context {
    /// The mean time in the function on the cause's ranks, and on the others if there are any.
    pub own_time: f64,
    pub others_time: Option<f64>,
    /// Whether the same ranks are slow throughout, so that it shows in their totals.
    pub is_steady: bool,
    /// Whether it moves, by so little at a time that samples spread it over all functions of a gap.
    pub is_blurred: bool,
    /// The calls in which others waited for it, the costliest first, each with its share.
    pub symptoms: Vec<(PathId, f64)>,
}

pub(super) struct Causes<'a> {
    pub tree: &'a CallTree,
    pub summary: &'a Summary,
    pub names: &'a Names<'a>,
    pub blames: Vec<Blame>,
}

/// The key with the largest sum, and that sum. In a tie, the least key.
fn largest<K: Ord + Copy>(items: impl Iterator<Item = (K, f64)>) -> Option<(K, f64)> {
    ranked(items).first().copied()
}

/// Each key with its sum, the largest first.
pub(super) fn ranked<K: Ord>(items: impl Iterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut sums = BTreeMap::<K, f64>::new();
    items.for_each(|(key, value)| *sums.entry(key).or_default() += value);
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums
}

impl<'a> Causes<'a> {
    fn subject(&self, path: u32) -> Subject<'a> {
        let Blame { owner, manner } = self.blames[path as usize];
        (manner != Manner::Preempted).then(|| self.tree.name(owner))
    }

    /// For each path, whether it belongs to a subject.
    pub fn paths_of(&self, subject: Subject) -> Vec<bool> {
        (0..self.blames.len() as u32).map(|path| self.subject(path) == subject).collect()
    }

    /// The costliest causes, start-up aside.
    pub fn costliest(&self, most: usize) -> Vec<Cause<'a>> {
        let mut by_path = FxHashMap::<u32, f64>::default();
        for cost in &self.summary.delays.costs {
            *by_path.entry(cost.path).or_default() += cost.short_term + cost.long_term;
        }
        by_path.retain(|&path, _| !is_startup(self.tree, path));
        let subjects = ranked(by_path.into_iter().map(|(path, cost)| (self.subject(path), cost)));
        subjects
            .into_iter()
            .take(most)
            .filter_map(|(subject, cost)| self.cause(subject, cost))
            .collect()
    }

    fn cause(&self, subject: Subject<'a>, cost: f64) -> Option<Cause<'a>> {
        let is_own = self.paths_of(subject);
        let rows = || self.summary.delays.costs.iter().filter(|row| is_own[row.path as usize]);
        let costs = || rows().map(|row| (row, row.short_term + row.long_term));
        let blame = |path: u32| self.blames[path as usize];
        let place = |path: PathId| (self.names.number(path.0), path);
        let ((_, path), _) =
            largest(costs().map(|(row, cost)| (place(blame(row.path).owner), cost)))?;
        let (manner, part) = largest(costs().map(|(row, cost)| (blame(row.path).manner, cost)))?;
        let (kind, _) = largest(rows().map(|row| (row.kind, row.short_term)))?;
        let (later_kind, _) = largest(rows().map(|row| (row.kind, row.long_term)))?;
        Some(Cause {
            subject,
            cost,
            long_term: rows().map(|row| row.long_term).sum(),
            ranks: bulk(costs().map(|(row, cost)| (row.rank, cost))),
            path,
            manner: (manner, part / cost),
            kind: WaitKind::from_code(kind),
            later_kind: WaitKind::from_code(later_kind),
        })
    }

    /// The function whose longest time on a rank is furthest above its mean, and by how much.
    pub fn most_uneven(&self, processes: &[Process]) -> Option<(&'a str, f64)> {
        let mut times = BTreeMap::<&str, (f64, f64)>::new();
        let mut rows = &self.summary.usage.profile[..];
        for process in processes {
            let count = rows.partition_point(|row| row.rank == process.rank.0);
            let detailed = rows.split_off(..count).unwrap_or_default();
            let detailed = detailed.iter().map(|row| (PathId(row.path), row.time));
            let all = detailed.chain(process.undetailed.iter().copied());
            let computed = all.filter_map(|(path, time)| {
                let manner = self.blames[path.index()].manner;
                let subject = self
                    .subject(path.0)
                    .filter(|_| ![Manner::Mpi, Manner::Unsampled].contains(&manner));
                Some((subject?, time as f64))
            });
            for (function, time) in ranked(computed) {
                let (longest, sum) = times.entry(function).or_default();
                (*longest, *sum) = (longest.max(time), *sum + time);
            }
        }
        let ranks = processes.len() as f64;
        largest(
            times.into_iter().map(|(function, (longest, sum))| (function, longest - sum / ranks)),
        )
    }

    /// The mean waiting in a call of the MPI function at the end of a path.
    fn mean_wait(&self, run: &Run, path: PathId) -> f64 {
        let name = self.tree.name(path);
        let waits = self.summary.delays.waiting.iter();
        let waits = waits.filter(|row| self.tree.name(PathId(row.path)) == name);
        let calls = run.processes.iter().flat_map(|process| &process.calls);
        let calls = calls.filter(|call| self.tree.region_name(call.function) == name);
        waits.map(|row| row.time).sum::<f64>() / calls.map(|call| call.count as f64).sum::<f64>()
    }

    pub fn context(&self, run: &Run, cause: &Cause) -> Context {
        let is_own = self.paths_of(cause.subject);
        let Summary { usage, delays, .. } = self.summary;
        let (mut own, mut others, mut longest) = (0.0, 0.0, 0.0);
        for rows in usage.profile.chunk_by(|a, b| a.rank == b.rank) {
            let time = rows
                .iter()
                .filter(|row| is_own[row.path as usize])
                .map(|row| row.time as f64)
                .sum();
            *if cause.ranks.binary_search(&rows[0].rank).is_ok() {
                &mut own
            } else {
                &mut others
            } += time;
            longest = f64::max(longest, time);
        }
        // If the same ranks are always slow, the others wait for as long as their totals fall short.
        let shortfall = longest * usage.ranks.len() as f64 - own - others;
        let other_ranks = usage.ranks.len() - cause.ranks.len();

        let symptoms = delays.symptoms.iter().filter(|row| is_own[row.cause_path as usize]);
        let place = |path: u32| (self.names.number(path), PathId(path));
        let symptoms = ranked(symptoms.map(|row| (place(row.wait_path), row.time)));
        let short_term: f64 = symptoms.iter().map(|symptom| symptom.1).sum();
        let own_time = own / cause.ranks.len() as f64;
        let others_time = (other_ranks > 0).then(|| others / other_ranks as f64);
        let is_slower = others_time.is_some_and(|others| own_time > others);
        let is_steady = cause.kind.is_among_threads() || is_slower && shortfall >= 0.5 * cause.cost;
        let is_fine = |&((_, path), _): &((u32, PathId), f64)| self.mean_wait(run, path) < FINEST;
        Context {
            is_blurred: run.is_sampled
                && !is_steady
                && cause.manner.0 == Manner::Computing
                && symptoms.first().is_some_and(is_fine),
            own_time,
            others_time,
            is_steady,
            symptoms: symptoms
                .into_iter()
                .map(|((_, path), time)| (path, time / short_term))
                .collect(),
        }
    }
}
