//! What is kept of a run in order to compare it, so that only one run is in memory at a time.

use std::collections::BTreeMap;

use laggard_model::{PathId, RegionKind, Run};
use schemars::JsonSchema;
use serde::Serialize;

use crate::findings::{is_startup, owners};
use crate::passes::Summary;
use crate::{Finding, MemoryRow, Options, ReportNotice, report};

/// How a part of the run time was spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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
#[non_exhaustive]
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

/// An analysed run, for [`compare`](super::compare).
#[derive(Clone, Debug, Default)]
pub struct Digest {
    pub(super) figures: RunFigures,
    /// The seconds of the average rank.
    pub(super) causes: BTreeMap<(CauseKind, Option<String>), f64>,
    pub(super) findings: Vec<Finding>,
    pub(super) notices: Vec<ReportNotice>,
    /// The rank on which the MPI library held the most.
    pub(super) memory: Option<MemoryRow>,
    /// The setting of its library that shrinks shared buffers.
    pub(super) smaller_segments: Option<String>,
    pub(super) hosts: usize,
}

impl Digest {
    /// Analyses the run that the user calls `input`. See [`analyse`](crate::analyse).
    pub fn of(
        input: String,
        run: &mut Run,
        options: &Options,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Digest {
        let (mut causes, report) = match crate::summarise(run, options, None, progress) {
            Some((summary, traffic)) => {
                (thread_time(run, &summary), report::build(run, summary, &traffic))
            }
            None => (BTreeMap::new(), report::without_calls(run)),
        };
        let efficiency = &report.efficiency;
        let seconds =
            if run.processes.is_empty() { report.run.seconds } else { efficiency.seconds };
        let known: f64 = causes.values().sum();
        let scale = seconds / known.max(1e9 * efficiency.total_seconds).max(1.0);
        causes.values_mut().for_each(|time| *time *= scale);
        causes.insert((CauseKind::Other, None), (seconds - known * scale).max(0.0));
        let peak = |of: fn(&MemoryRow) -> u64| report.mpi_memory.iter().map(of).max();
        Digest {
            figures: RunFigures {
                input,
                program: report.run.program.clone(),
                ranks: report.run.ranks,
                complete: report.run.complete,
                seconds,
                parallel_efficiency: efficiency.parallel,
                mpi_peak_bytes: peak(|row| row.peak_bytes),
                mpi_peak_heap_bytes: peak(|row| row.peak_heap_bytes),
            },
            causes,
            memory: report.mpi_memory.into_iter().max_by_key(|row| row.peak_bytes),
            smaller_segments: crate::mpi_memory::smaller_segments(run),
            hosts: report.nodes.len(),
            findings: report.findings,
            notices: report.notices,
        }
    }
}

/// The nanoseconds of all threads in the main part of the run, by cause.
fn thread_time(run: &Run, summary: &Summary) -> BTreeMap<(CauseKind, Option<String>), f64> {
    let Summary { usage, delays, .. } = summary;
    let (tree, owners): (_, Vec<_>) = (&run.tree, owners(&run.tree).collect());
    // By path: the time in it, and the waiting that it caused.
    let mut times = vec![[0.0; 2]; tree.path_count()];
    usage.profile.iter().for_each(|row| times[row.path as usize][0] += row.time as f64);
    for &(path, time) in run.processes.iter().flat_map(|process| &process.undetailed) {
        times[path.index()][0] += time as f64;
    }
    for cost in delays.costs.iter().filter(|cost| !is_startup(tree, cost.path)) {
        times[cost.path as usize][1] += cost.short_term + cost.long_term;
    }
    let mut causes = BTreeMap::new();
    for (path, times) in (0..).map(PathId).zip(times) {
        let (owner, kind) = (owners[path.index()], tree.kind(path));
        let own =
            if tree.kind(owner) == RegionKind::Mpi { CauseKind::Mpi } else { CauseKind::Work };
        for (cause, time) in [own, CauseKind::Delay].into_iter().zip(times).filter(|c| c.1 > 0.0) {
            let cause = match kind {
                RegionKind::Unrecorded => continue,
                RegionKind::Preempted => (CauseKind::Preempted, None),
                _ => (cause, Some(tree.name(owner).to_owned())),
            };
            *causes.entry(cause).or_default() += time;
        }
    }
    causes
}
