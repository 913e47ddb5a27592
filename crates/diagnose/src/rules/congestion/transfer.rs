//! What the calls show: the time of communication on the critical path, and the parts of it that
//! are not the network's doing.

use laggard_analysis::{PathTime, seconds};
use laggard_model::resources::{Metric, Resources};
use laggard_model::{MpiFunction, PathId, Run};

use crate::evidence::hosts::main_thread;

/// A message wakes both its ranks at most twice, so no more context switches can lengthen it.
const MAX_SWITCHES_PER_CROSSING: f64 = 4.0;
/// The critical path can pass from one rank that lacks a CPU to another, so the losses of this many
/// add up.
const PREEMPTED_RANKS_ON_PATH: usize = 2;

pub(super) struct CriticalTransfer {
    /// The time of communication on the critical path.
    pub seconds: f64,
    /// How much of that a lack of CPUs can account for.
    pub preempted_seconds: f64,
    /// How much of it messages may have lain there until the next poll.
    pub unnoticed_seconds: f64,
    /// How often any one rank waited for a message to cross the network, at most.
    pub crossings: f64,
}

impl CriticalTransfer {
    pub fn of(
        run: &Run,
        critical_path: &[PathTime],
        run_seconds: f64,
        crossings: f64,
    ) -> CriticalTransfer {
        let tree = &run.tree;
        let critical_seconds = |is_counted: fn(MpiFunction) -> bool| {
            let rows = critical_path.iter();
            let rows =
                rows.filter(|row| tree.mpi_function(PathId(row.path)).is_some_and(is_counted));
            seconds(rows.map(|row| row.time as f64).sum())
        };
        let polls = (run.processes.iter().flat_map(|process| &process.calls)).filter(|total| {
            tree.region_mpi_function(total.function).is_some_and(MpiFunction::is_poll)
        });
        let polls_per_rank =
            polls.map(|total| total.count as f64).sum::<f64>() / f64::from(run.world_size);
        let until_next_polls = crossings * run_seconds / polls_per_rank.max(1.0);

        let mut preempted: Vec<f64> =
            run.resources.iter().filter_map(|rank| preempted_seconds(rank, crossings)).collect();
        preempted.sort_by(|a, b| b.total_cmp(a));
        CriticalTransfer {
            seconds: critical_seconds(MpiFunction::transfers_messages),
            preempted_seconds: preempted.iter().take(PREEMPTED_RANKS_ON_PATH).sum(),
            unnoticed_seconds: critical_seconds(MpiFunction::is_poll).min(until_next_polls),
            crossings,
        }
    }
}

/// The part of a rank's time without a CPU that can have held its messages up. Ranks that yield to
/// each other while they spin lack a CPU often, but never for long.
fn preempted_seconds(rank: &Resources, crossings: f64) -> Option<f64> {
    let tid = main_thread(rank)?.tid;
    let runqueue_seconds = rank.growth(Metric::ThreadRunQueue, tid)? as f64 / 1e6;
    let switches = rank.growth(Metric::ThreadInvoluntary, tid).unwrap_or(0).max(1);
    Some(runqueue_seconds * f64::min(MAX_SWITCHES_PER_CROSSING * crossings / switches as f64, 1.0))
}
