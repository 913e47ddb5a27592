//! The ranks' totals differ, but nobody was found to wait for that.

use std::collections::BTreeMap;

use laggard_analysis::blame::Manner;
use laggard_analysis::seconds;
use laggard_model::PathId;

use super::{Candidate, Finding};
use crate::code::Function;
use crate::evidence::Evidence;
use crate::evidence::amounts::{bulk, largest};
use crate::evidence::calls::Calls;

/// The work is uneven, but nobody is seen to wait for that.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadImbalance {
    /// The share of its time that the busiest rank is outside MPI.
    pub busiest_share: f64,
    /// The same for the average rank.
    pub mean_share: f64,
    /// The function with the largest difference, if the input shows any.
    pub most_uneven: Option<UnevenFunction>,
    /// Whether the input may hide the waiting. Otherwise the other ranks spend the difference in
    /// calls whose other side had begun.
    pub may_hide_waiting: bool,
}

/// A function that some rank spends more time in than others.
#[derive(Clone, Debug, PartialEq)]
pub struct UnevenFunction {
    /// The function.
    pub function: Function,
    /// Its longest time on a rank, less its mean.
    pub excess_seconds: f64,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let calls = &evidence.calls;
    if !(calls.is_whole() && evidence.has_little_waiting() && calls.is_work_uneven()) {
        return None;
    }
    let run = evidence.run;
    let efficiency = &calls.efficiency;
    let mean_share = efficiency.parallel?;
    let busiest_share = efficiency.communication?;
    let above_mean = (run.processes.iter().zip(&calls.summary.usage.ranks))
        .filter(|(_, usage)| usage.known > 0)
        .map(|(process, usage)| {
            (process.rank.0, usage.useful as f64 / usage.known as f64 - mean_share)
        })
        .filter(|&(_, excess)| excess > 0.0);
    let lost_nanos_per_rank = (busiest_share - mean_share) * efficiency.seconds * 1e9;
    let lost_seconds = seconds(lost_nanos_per_rank * f64::from(run.world_size));
    Some(Candidate {
        finding: Finding::LoadImbalance(LoadImbalance {
            busiest_share,
            mean_share,
            most_uneven: most_uneven(calls),
            may_hide_waiting: calls.may_hide_waiting(),
        }),
        ranks: bulk(above_mean),
        seconds: lost_seconds,
        gain: Some(calls.gain_of_sparing(lost_seconds)),
    })
}

/// The nanoseconds in one function.
#[derive(Default)]
struct Spread {
    longest_on_a_rank: f64,
    sum: f64,
}

/// The function whose longest time on a rank is furthest above its mean.
fn most_uneven(calls: &Calls) -> Option<UnevenFunction> {
    let processes = &calls.run.processes;
    let mut spreads = BTreeMap::<&str, Spread>::new();
    let mut profile = &calls.summary.usage.profile[..];
    for process in processes {
        let own_rows = profile.partition_point(|row| row.rank == process.rank.0);
        let detailed = profile.split_off(..own_rows).unwrap_or_default();
        let detailed = detailed.iter().map(|row| (PathId(row.path), row.time));
        let mut on_rank = BTreeMap::<&str, f64>::new();
        for (path, time) in detailed.chain(process.undetailed.iter().copied()) {
            if let Some(function) = working_function(calls, path) {
                *on_rank.entry(calls.tree.name(function)).or_default() += time as f64;
            }
        }
        for (function, time) in on_rank {
            let spread = spreads.entry(function).or_default();
            spread.longest_on_a_rank = spread.longest_on_a_rank.max(time);
            spread.sum += time;
        }
    }
    let excess = |spread: Spread| spread.longest_on_a_rank - spread.sum / processes.len() as f64;
    let (name, excess) = largest(spreads.into_iter().map(|(name, own)| (name, excess(own))))?;
    let mut owners = calls.functions.blames.iter().map(|blame| blame.owner);
    let path = owners.find(|&owner| calls.tree.name(owner) == name)?;
    Some(UnevenFunction {
        function: Function::of_path(calls.tree, path),
        excess_seconds: seconds(excess),
    })
}

/// The function that answers for a path, if the time there is the application's own work.
fn working_function(calls: &Calls, path: PathId) -> Option<PathId> {
    let blame = calls.functions.blames[path.index()];
    let is_work = !matches!(blame.manner, Manner::Mpi | Manner::Unsampled | Manner::Preempted);
    is_work.then_some(blame.owner)
}
