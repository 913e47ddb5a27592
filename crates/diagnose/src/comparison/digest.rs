//! What is kept of a run in order to compare it, so that only one run is in memory at a time.

use laggard_analysis::blame::is_startup;
use laggard_analysis::{Options, Summary};
use laggard_model::{CallTree, PathId, RegionKind, Run};
use schemars::JsonSchema;
use serde::Serialize;

use crate::evidence::memory::{RankMemory, settings};
use crate::tables::MemoryRow;
use crate::{Conclusion, Diagnosis, Measurements, Notice, Setting};

/// How a part of the run time was spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    /// In the function, and in those below it that have no row of their own.
    Work,
    /// Waiting that a delay in the function caused.
    Delay,
    /// In the MPI call, not waiting.
    Mpi,
    /// Ready to run but without a CPU, and the waiting that this caused.
    Preempted,
    /// Unrecorded time, an uneven start, and waiting without a known cause.
    Other,
}

/// One run as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct RunFigures {
    /// The input as it was named.
    pub input: String,
    /// The program's name.
    pub program: Option<String>,
    /// The number of ranks.
    pub ranks: u32,
    /// Whether the input holds every rank from start to end.
    pub complete: bool,
    /// From the end of `MPI_Init` to the start of `MPI_Finalize`.
    pub seconds: f64,
    /// The share of that time which the average rank spends outside MPI.
    pub parallel_efficiency: Option<f64>,
    /// The MPI library's peak memory, on the rank where it is highest.
    pub mpi_peak_bytes: Option<u64>,
    /// The same for its heap alone.
    pub mpi_peak_heap_bytes: Option<u64>,
}

/// The seconds of the average rank, by call path.
#[derive(Clone, Debug, Default)]
pub(super) struct PathTimes {
    /// In the path, not waiting.
    pub spent: Vec<f64>,
    /// The waiting that it caused.
    pub caused: Vec<f64>,
}

/// An analysed run, for [`compare`](super::compare).
#[derive(Clone, Debug, Default)]
pub struct Digest {
    pub(super) figures: RunFigures,
    pub(super) tree: CallTree,
    pub(super) times: PathTimes,
    pub(super) conclusions: Vec<Conclusion>,
    pub(super) notices: Vec<Notice>,
    /// The rank on which the MPI library held the most.
    pub(super) memory: Option<MemoryRow>,
    /// The setting of its library that shrinks shared buffers.
    pub(super) smaller_segments: Option<Setting>,
    pub(super) hosts: usize,
}

impl Digest {
    /// Analyses the run that the user calls `input`. See [`diagnose`](crate::diagnose).
    pub fn of(
        input: String,
        run: &mut Run,
        options: &Options,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Digest {
        let measurements = Measurements::take(run, options, None, progress);
        let thread_nanos = measurements.as_ref().map(|own| thread_nanos(run, &own.summary));
        let diagnosis = Diagnosis::new(run, measurements);
        let efficiency = &diagnosis.efficiency;
        let seconds =
            if run.processes.is_empty() { diagnosis.run.seconds } else { efficiency.seconds };
        let memory = diagnosis.memory.ranks;
        let first_rank = run.processes.first().and_then(RankMemory::of);
        Digest {
            figures: RunFigures {
                input,
                program: diagnosis.run.program,
                ranks: diagnosis.run.ranks,
                complete: diagnosis.run.complete,
                seconds,
                parallel_efficiency: efficiency.parallel,
                mpi_peak_bytes: memory.iter().map(|row| row.peak_bytes).max(),
                mpi_peak_heap_bytes: memory.iter().map(|row| row.peak_heap_bytes).max(),
            },
            tree: run.tree.clone(),
            times: scaled_to(seconds, thread_nanos.unwrap_or_default(), efficiency.total_seconds),
            memory: memory.into_iter().max_by_key(|row| row.peak_bytes),
            smaller_segments: first_rank.and_then(settings::smaller_segments),
            hosts: diagnosis.resources.nodes.len(),
            conclusions: diagnosis.conclusions,
            notices: diagnosis.notices,
        }
    }
}

/// Turns the nanoseconds of all threads, which ran for `thread_seconds` together, into seconds that
/// add up to at most `run_seconds`.
fn scaled_to(run_seconds: f64, mut times: PathTimes, thread_seconds: f64) -> PathTimes {
    let known: f64 = times.spent.iter().chain(&times.caused).sum();
    let scale = run_seconds / known.max(1e9 * thread_seconds).max(1.0);
    times.spent.iter_mut().chain(&mut times.caused).for_each(|time| *time *= scale);
    times
}

/// The nanoseconds of all threads in the main part of the run, without those that went unrecorded.
fn thread_nanos(run: &Run, summary: &Summary) -> PathTimes {
    let tree = &run.tree;
    let mut spent = vec![0.0; tree.path_count()];
    let mut caused = vec![0.0; tree.path_count()];
    for row in &summary.usage.profile {
        if tree.kind(PathId(row.path)) != RegionKind::Unrecorded {
            spent[row.path as usize] += row.time as f64;
        }
    }
    for &(path, time) in run.processes.iter().flat_map(|process| &process.undetailed) {
        spent[path.index()] += time as f64;
    }
    for cost in summary.delays.costs.iter().filter(|cost| !is_startup(tree, cost.path)) {
        caused[cost.path as usize] += cost.short_term + cost.long_term;
    }
    PathTimes { spent, caused }
}
