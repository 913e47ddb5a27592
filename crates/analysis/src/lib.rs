//! From a [`Run`] to a [`Report`]: who waited, whose delay caused it, and what to change.
//!
//! The ranks are split into partitions. One worker a partition runs the same passes (`passes`),
//! and workers share nothing but the run's definitions and the plain data that they exchange
//! (`laggard_workers`). The result does not depend on the number of workers. `docs/method.md` gives the
//! method.

mod clocks;
mod comparison;
mod cut;
mod delays;
pub mod detail;
mod distributed;
mod findings;
mod groups;
mod hangs;
mod line;
mod matching;
mod mpi_memory;
mod network;
mod partition;
mod passes;
mod predict;
mod profile;
mod report;
mod resources;
mod sensitivity;
mod traffic;
mod usage;
mod wait_kind;
mod waits;
mod words;

use std::num::NonZeroUsize;

use laggard_model::Run;
use laggard_workers::Workers;

pub use comparison::{
    CauseChange, CauseKind, Comparison, Digest, Extrapolation, MemoryGrowth, RunFigures, Scaling,
    ScalingRow, compare,
};
pub use cut::{Pair, Side, cut, pair_messages};
pub use detail::{explore, explore_share};
pub use distributed::analyse_share;
pub use hangs::{Hang, find_hang};
pub(crate) use line::fit_line;
pub use mpi_memory::{LeakRow, MemoryOrigin, MemoryPoint, MemoryRow, NodeMemoryRow, VariableRow};
pub use predict::{
    Assumptions, Bandwidth, CurvePoint, Delivery, IdealNetwork, LatencyCurve, PredictError,
    Prediction, RecordedNetwork, Replay, Scenario, Tolerance,
};
pub use report::{
    CallRow, DelayRow, Efficiency, Finding, ImbalanceRow, MessageRow, Path, PathRow, Report,
    ReportNotice, RunSummary, StackFrame, StoppedRanks, WaitClasses, WaitRow,
};
pub use resources::{
    CpuRow, GpuRow, NodeRow, RankRow, SensorRow, ThreadRow, describe_cpus, resource_findings,
};
pub use sensitivity::{Observation, Regression, Sensitivity, SensitivityError, regress};
pub use wait_kind::WaitKind;
pub use words::{describe_bytes, describe_rate, describe_seconds, describe_share, shorten};

use crate::partition::{Definitions, Worker};
use crate::traffic::Traffic;

/// Every pair of workers has a channel, so their number is bounded.
const MOST_WORKERS: usize = 64;
/// The most [operations](laggard_model::Timeline::count_operations) of all processes together. Messages
/// and waits are numbered through the whole run in 32 bits.
pub const MOST_OPERATIONS: u64 = 4_000_000_000;

/// How to analyse.
#[derive(Clone, Debug)]
pub struct Options {
    /// The number of threads to use. The default is one for each CPU.
    pub workers: usize,
}

impl Default for Options {
    fn default() -> Self {
        Options { workers: std::thread::available_parallelism().map_or(1, NonZeroUsize::get) }
    }
}

/// Analyses a run. Where its clocks contradict its messages, the run's times are corrected.
///
/// `progress` is called with the steps done and the steps in all.
pub fn analyse(run: &mut Run, options: &Options, progress: &(dyn Fn(u64, u64) + Sync)) -> Report {
    match summarise(run, options, None, progress) {
        Some((summary, traffic)) => report::build(run, summary, &traffic),
        None => report::without_calls(run),
    }
}

/// Runs the passes, unless the program has no MPI. With `subjects`, single waits are kept too.
fn summarise(
    run: &mut Run,
    options: &Options,
    subjects: Option<&[u32]>,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Option<(passes::Summary, Traffic)> {
    if run.processes.is_empty() && !run.resources.is_empty() {
        return None;
    }
    let mut definitions = Definitions::new(&run.tree, &run.communicators, run.ends_early);
    definitions.subjects = subjects;
    let summary = laggard_workers::on_threads(
        options.workers.clamp(1, MOST_WORKERS),
        |count| partition::split(&mut run.processes, count),
        |processes, workers| {
            passes::run(&Worker::new(&definitions, processes, workers), processes, progress)
        },
    );
    Some((summary, Traffic::of(run, &Workers::default())))
}
