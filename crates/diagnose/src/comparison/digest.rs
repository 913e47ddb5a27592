//! What is kept of a run in order to compare it, so that only one run is in memory at a time.

use std::collections::BTreeMap;

use laggard_analysis::blame::{is_startup, owners};
use laggard_analysis::{Options, Summary};
use laggard_model::{PathId, RegionKind, Run};
use schemars::JsonSchema;
use serde::Serialize;

use crate::evidence::memory::{RankMemory, settings};
use crate::tables::MemoryRow;
use crate::{Conclusion, Diagnosis, Measurements, Notice, Setting};

/// How a part of the run time was spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    /// In the function itself, and in the runtime below it.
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

/// A part of the run time: how it was spent, and in or because of which function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TimeUse {
    pub kind: CauseKind,
    pub function: Option<String>,
}

/// An analysed run, for [`compare`](super::compare).
#[derive(Clone, Debug, Default)]
pub struct Digest {
    pub(super) figures: RunFigures,
    /// The seconds of the average rank.
    pub(super) times: BTreeMap<TimeUse, f64>,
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
/// add up to `run_seconds`.
fn scaled_to(
    run_seconds: f64,
    mut times: BTreeMap<TimeUse, f64>,
    thread_seconds: f64,
) -> BTreeMap<TimeUse, f64> {
    let known: f64 = times.values().sum();
    let scale = run_seconds / known.max(1e9 * thread_seconds).max(1.0);
    times.values_mut().for_each(|time| *time *= scale);
    let other = TimeUse { kind: CauseKind::Other, function: None };
    times.insert(other, (run_seconds - known * scale).max(0.0));
    times
}

/// The nanoseconds of all threads in the main part of the run.
fn thread_nanos(run: &Run, summary: &Summary) -> BTreeMap<TimeUse, f64> {
    let tree = &run.tree;
    // By path.
    let mut spent = vec![0.0; tree.path_count()];
    let mut caused = vec![0.0; tree.path_count()];
    for row in &summary.usage.profile {
        spent[row.path as usize] += row.time as f64;
    }
    for &(path, time) in run.processes.iter().flat_map(|process| &process.undetailed) {
        spent[path.index()] += time as f64;
    }
    for cost in summary.delays.costs.iter().filter(|cost| !is_startup(tree, cost.path)) {
        caused[cost.path as usize] += cost.short_term + cost.long_term;
    }

    let mut times = BTreeMap::new();
    for (path, owner) in (0..).map(PathId).zip(owners(tree)) {
        let spent_as =
            if tree.kind(owner) == RegionKind::Mpi { CauseKind::Mpi } else { CauseKind::Work };
        let parts = [(spent_as, spent[path.index()]), (CauseKind::Delay, caused[path.index()])];
        for (kind, time) in parts.into_iter().filter(|&(_, time)| time > 0.0) {
            let time_use = match tree.kind(path) {
                RegionKind::Unrecorded => continue,
                RegionKind::Preempted => TimeUse { kind: CauseKind::Preempted, function: None },
                _ => TimeUse { kind, function: Some(tree.name(owner).to_owned()) },
            };
            *times.entry(time_use).or_default() += time;
        }
    }
    times
}
