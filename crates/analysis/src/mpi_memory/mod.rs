//! How much memory the MPI library holds, why, and what gives it back.

mod backlog;
mod buffering;
mod leaks;
mod nodes;
mod peers;
mod piles;
mod remedies;
mod rows;

use std::collections::{BTreeMap, BTreeSet};

use laggard_model::mpi_memory::{AllocationOrigin, MpiMemory};
use laggard_model::{CallTree, Nanos, Process, Run, describe_ranks};
use laggard_workers::Workers;

pub use self::nodes::NodeMemoryRow;
pub use self::rows::{LeakRow, MemoryOrigin, MemoryPoint, MemoryRow, VariableRow};
use crate::report::Names;
use crate::{Finding, Report, describe_bytes};

/// From so many bytes on, growth is worth a word even if its cause is not known.
const LARGE: u64 = 64 << 20;

/// A rank whose memory was accounted for.
#[derive(Clone, Copy)]
struct Accounted<'a> {
    process: &'a Process,
    memory: &'a MpiMemory,
}

impl Accounted<'_> {
    fn rank(&self) -> u32 {
        self.process.rank.0
    }

    /// What each origin held at the peak beyond what it had after `MPI_Init`.
    fn growth(&self) -> impl Iterator<Item = (&AllocationOrigin, u64)> {
        let own = self.memory.origins.iter().filter(|origin| origin.stock.is_library_memory());
        own.map(|origin| (origin, origin.last.at_peak.saturating_sub(origin.at_start)))
    }
}

fn accounted(run: &Run) -> Vec<Accounted<'_>> {
    let one = |process| Some(Accounted { process, memory: process.mpi_memory.as_ref()? });
    run.processes.iter().filter_map(one).collect()
}

/// What the findings need to know of the ranks' messages.
#[derive(Default)]
pub(crate) struct Survey {
    piles: piles::Piles,
    /// For the ranks that a finding may name, those that they exchange messages with.
    partners: BTreeMap<u32, BTreeSet<u32>>,
}

impl Survey {
    /// This is collective.
    pub fn of(run: &Run, workers: &Workers) -> Survey {
        let ranks = accounted(run);
        if !workers.any(!ranks.is_empty()) {
            return Survey::default();
        }
        let partners = workers.gather(peers::of_notable(run, &ranks)).into_iter().collect();
        Survey { piles: piles::survey(run, &ranks, workers), partners }
    }
}

/// Adds the rows and the findings. These cost memory and not time, so they come last.
pub(crate) fn add_to(
    report: &mut Report,
    run: &Run,
    survey: &Survey,
    names: &mut Names,
    start: Nanos,
) {
    let ranks = accounted(run);
    let detail = rows::Detail::of(run.world_size);
    let row = |&rank: &Accounted| rows::row(rank, &run.tree, names, start, detail);
    report.mpi_memory = ranks.iter().map(row).collect();
    let hosts = nodes::hosts(&ranks);
    report.mpi_memory_nodes = hosts.iter().map(|ranks| nodes::row(ranks)).collect();

    let mut findings = piles::find(run, &ranks, &survey.piles);
    findings.extend(leaks::find(&run.tree, &ranks));
    let is_explained = |rank: &&Accounted| {
        findings.iter().any(|finding| finding.ranks.binary_search(&rank.rank()).is_ok())
    };
    let others: Vec<Accounted> = ranks.iter().filter(|rank| !is_explained(rank)).copied().collect();
    findings.extend(large_calls(&run.tree, &others));
    findings.extend(peers::find(run, &hosts, &survey.partners));
    report.findings.extend(findings);
}

/// The setting that makes each rank's shared buffers smaller, if the run's library has one.
pub(crate) fn smaller_segments(run: &Run) -> Option<String> {
    let process = run.processes.first()?;
    remedies::smaller_segments(Accounted { process, memory: process.mpi_memory.as_ref()? })
}

/// A call in words: "MPI_Send in exchange (halo.c:12)".
fn describe_call(tree: &CallTree, origin: &AllocationOrigin) -> String {
    let mut words = tree.name(origin.path).to_owned();
    if let Some(caller) = tree.parent(origin.path) {
        words += &format!(" in {}", tree.name(caller));
    }
    if let Some(line) = origin.source.as_ref().or(tree.source(origin.path)) {
        words += &format!(" ({})", line.short());
    }
    words
}

/// A finding about the worst of some ranks, and about a call if there is one.
fn finding(
    (mut message, advice): (String, String),
    worst: u32,
    mut ranks: Vec<u32>,
    call: Option<(&CallTree, &AllocationOrigin)>,
) -> Finding {
    ranks.sort_unstable();
    ranks.dedup();
    let others: Vec<u32> = ranks.iter().copied().filter(|&rank| rank != worst).collect();
    if !others.is_empty() {
        message += &format!(" The same goes for {}.", describe_ranks(&others));
    }
    let function =
        call.and_then(|(tree, origin)| Some(tree.name(tree.parent(origin.path)?).into()));
    let line = call.and_then(|(tree, origin)| origin.source.as_ref().or(tree.source(origin.path)));
    let source = line.map(ToString::to_string);
    Finding { kind: "mpi_memory", message, advice, ranks, function, source, ..Finding::default() }
}

/// The call in which the library grew most, where that is much.
fn large_calls(tree: &CallTree, ranks: &[Accounted]) -> Option<Finding> {
    let largest = ranks.iter().filter_map(|rank| {
        let (origin, bytes) = rank.growth().max_by_key(|growth| growth.1)?;
        (bytes >= LARGE).then_some((rank, origin, bytes))
    });
    let largest: Vec<_> = largest.collect();
    let &(rank, origin, bytes) = largest.iter().rev().max_by_key(|case| case.2)?;
    let is_kept = origin.at_end.level >= origin.last.at_peak / 2;
    let message = format!(
        "The MPI library took {} on rank {} for {}. That is of {} at its peak, and it {}.",
        describe_bytes(bytes),
        rank.rank(),
        describe_call(tree, origin),
        describe_bytes(rank.memory.peaks.total),
        if is_kept { "kept it to the end" } else { "gave it back" },
    );
    let advice = match tree.name(origin.path) {
        name if name.starts_with("MPI_File") => {
            "If memory is short, read or write in smaller pieces, or lower the hint cb_buffer_size."
        }
        _ if is_kept => {
            "If memory is short, keep fewer operations open at once and post receives before their \
             messages are sent: the library keeps what it once needed."
        }
        _ => {
            "If memory is short, do the operation in several smaller pieces, from contiguous \
             buffers: the library's temporary copy is as large as its data."
        }
    };
    let alike = largest.iter().filter(|case| case.1.path == origin.path);
    let ranks = alike.map(|case| case.0.rank()).collect();
    Some(finding((message, advice.into()), rank.rank(), ranks, Some((tree, origin))))
}
