//! Which rank and thread sat on which core.

use std::io::{self, Write};

use laggard_diagnose::tables::{CpuRow, NodeRow, RankRow};
use laggard_model::GpuNumber;
use laggard_units::{describe_bytes, describe_seconds, describe_share};

use crate::words::describe_cpus;
use crate::{Report, sanitise};

/// More ranks than this do not fit on a line.
const MAX_RANKS: usize = 4;

/// The first node in a line or two.
pub(crate) fn summary(report: &Report) -> Option<String> {
    let node = report.nodes.first()?;
    let place = |rank: &RankRow| match rank.busy_threads {
        0 | 1 => format!("rank {} on {}", rank.rank, describe_cpus(&rank.cpus)),
        threads => {
            format!("rank {} ({threads} threads) on {}", rank.rank, describe_cpus(&rank.cpus))
        }
    };
    let is_whole = report.nodes.len() == 1 && node.ranks.len() <= MAX_RANKS;
    let shown = node.ranks.iter().take(if is_whole { MAX_RANKS } else { 2 });
    let places: Vec<String> = shown.filter(|rank| !rank.cpus.is_empty()).map(place).collect();
    let rest = if is_whole { "" } else { "; `laggard report --placement` has the rest" };
    (!places.is_empty()).then(|| format!("{}: {}{rest}", node.host, places.join("; ")))
}

/// What a program without MPI used, as names and figures.
pub(crate) fn usage(report: &Report) -> [(&'static str, String); 3] {
    let ranks = || report.nodes.iter().flat_map(|node| &node.ranks);
    let sum = |figure: fn(&RankRow) -> Option<u64>| {
        describe_bytes(ranks().filter_map(figure).fold(0, u64::saturating_add))
    };
    let cpu = describe_seconds(ranks().filter_map(|rank| rank.cpu_seconds).sum());
    let waited =
        describe_seconds(report.threads.iter().map(|thread| thread.runqueue_seconds).sum());
    [
        ("CPU time", format!("{cpu}, and {waited} waiting for a CPU")),
        ("Peak memory", sum(|rank| rank.peak_resident_bytes)),
        (
            "Read, written",
            format!("{}, {}", sum(|rank| rank.read_bytes), sum(|rank| rank.written_bytes)),
        ),
    ]
}

/// Writes each node's CPUs with the busy threads that last ran on them, and its GPUs.
pub fn write_placement(report: &Report, out: &mut impl Write) -> io::Result<()> {
    if report.nodes.is_empty() {
        writeln!(out, "The input does not say where the ranks ran; `laggard run` records that.")?;
    }
    for node in &report.nodes {
        writeln!(out, "{}\n  socket  NUMA  core   CPU  busy  threads", sanitise(&node.host))?;
        by_place(&node.cpus).into_iter().try_for_each(|cpu| write_cpu(report, cpu, out))?;
        write_gpus(node, out)?;
        if let Some(energy) = crate::energy::summary(std::slice::from_ref(node)) {
            writeln!(out, "  Energy: {energy}")?;
        }
    }
    out.flush()
}

/// The CPUs by socket, NUMA node and core.
pub(crate) fn by_place(cpus: &[CpuRow]) -> Vec<&CpuRow> {
    let mut cpus = Vec::from_iter(cpus);
    cpus.sort_by_key(|row| (row.place.socket, row.place.numa, row.place.core, row.place.cpu));
    cpus
}

fn figure(number: Option<u32>) -> String {
    number.map_or("-".into(), |number| number.to_string())
}

fn write_cpu(report: &Report, cpu: &CpuRow, out: &mut impl Write) -> io::Result<()> {
    let describe = |key: &(u32, u32)| {
        let found = report.threads.binary_search_by_key(key, |thread| (thread.rank, thread.tid));
        let thread = &report.threads[found.ok()?];
        let range = match thread.cpus.len() {
            0 | 1 => String::new(),
            _ => format!(", free on {}", describe_cpus(&thread.cpus)),
        };
        Some(format!("rank {} {} ({}{range})", thread.rank, sanitise(&thread.name), thread.tid))
    };
    let threads: Vec<String> = cpu.threads.iter().filter_map(describe).collect();
    let busy = cpu.busy_share.map_or("-".into(), describe_share);
    let place = cpu.place;
    let threads = threads.join(", ");
    let socket = figure(place.socket);
    let numa = figure(place.numa);
    let line =
        format!("  {socket:>6}{numa:>6}{:>6}{:>6}{busy:>6}  {threads}", place.core, place.cpu);
    writeln!(out, "{}", line.trim_end())
}

fn write_gpus(node: &NodeRow, out: &mut impl Write) -> io::Result<()> {
    node.gpus.iter().try_for_each(|gpu| {
        let ranks: Vec<String> = gpu.ranks.iter().map(|rank| format!("rank {rank}")).collect();
        let users = if ranks.is_empty() { "no rank".into() } else { ranks.join(", ") };
        let facts = &gpu.facts;
        let busy = gpu.busy.map_or("-".into(), describe_share);
        let name = sanitise(&facts.name);
        let numa = figure(facts.numa);
        let number = GpuNumber::of(facts);
        let bus = sanitise(&facts.bus);
        writeln!(out, "  GPU {number} ({name}, {bus}), NUMA {numa}, busy {busy}: {users}")
    })
}
