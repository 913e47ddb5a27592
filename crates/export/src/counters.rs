//! The figures of a rank that change over time.

use laggard_diagnose::tables::MemoryRow;
use laggard_model::resources::{Metric, Resources};
use laggard_model::{Nanos, Process, Rank, Run, Selection};
use laggard_output::Report;

/// A running sum has at most about so many points.
const MOST_POINTS: usize = 1000;

/// A figure of one rank over time.
pub struct Counter {
    pub(crate) rank: u32,
    pub(crate) name: String,
    /// Each value holds from its time, in seconds since the run's start, until the next.
    pub(crate) points: Vec<(f64, f64)>,
}

/// The counters of a part, from the whole run and its report.
pub fn counters(run: &Run, report: &Report, selection: &Selection) -> Vec<Counter> {
    let origin = run.span().start;
    let seconds = |time: Nanos| (time - origin) as f64 / 1e9;
    let (from, to) =
        (selection.from.unwrap_or(0) as f64 / 1e9, selection.to.map(|to| to as f64 / 1e9));
    let sent = selection.processes(run).map(|process| sent_bytes(process, seconds));
    let used = run.resources.iter().flat_map(|own| resources(run, own, seconds));
    let all = sent.chain(used).chain(report.mpi_memory.iter().flat_map(mpi_memory));
    let within = |mut counter: Counter| {
        let points = &mut counter.points;
        points.truncate(points.partition_point(|point| to.is_none_or(|to| point.0 <= to)));
        points.drain(..points.partition_point(|point| point.0 <= from).saturating_sub(1));
        let first = points.first_mut()?;
        first.0 = first.0.max(from);
        Some(counter)
    };
    all.filter(|counter| selection.has(Rank(counter.rank))).filter_map(within).collect()
}

fn sent_bytes(process: &Process, seconds: impl Fn(Nanos) -> f64) -> Counter {
    let mut starts = Vec::new();
    for timeline in &process.threads {
        let sends = timeline.sends.iter().map(|send| (send.start, send.bytes));
        let collectives = timeline.collectives.iter().map(|c| (c.start, c.bytes_sent));
        starts.extend(sends.chain(collectives).map(|(at, bytes)| (timeline.enter(at), bytes)));
    }
    starts.sort_unstable();
    let mut sum = 0.0;
    let points = starts.chunks(starts.len() / MOST_POINTS + 1).map(|starts| {
        sum += starts.iter().map(|start| start.1 as f64).sum::<f64>();
        (seconds(starts[starts.len() - 1].0), sum)
    });
    Counter { rank: process.rank.0, name: "sent_bytes".into(), points: points.collect() }
}

fn resources(run: &Run, own: &Resources, seconds: impl Fn(Nanos) -> f64) -> Vec<Counter> {
    let mut figures = vec![
        ("busy_cpus".to_owned(), Metric::ProcessCpu, 0),
        ("resident_bytes".to_owned(), Metric::Resident, 0),
    ];
    for (gpu, subject) in own.gpus.iter().zip(0..) {
        figures.push((format!("gpu{}_busy_percent", gpu.index), Metric::GpuBusy, subject));
        figures.push((format!("gpu{}_memory_bytes", gpu.index), Metric::GpuMemory, subject));
    }
    let counter = |(name, metric, subject)| {
        // A history's value is for the time since the point before.
        let mut since = None;
        let points = run
            .history(own, metric, subject)
            .map(|(time, value)| (seconds(since.replace(time).unwrap_or(time)), value));
        Counter { rank: own.rank, name, points: points.collect() }
    };
    figures.into_iter().map(counter).collect()
}

fn mpi_memory(row: &MemoryRow) -> [Counter; 2] {
    [("mpi_heap_bytes", true), ("mpi_mapped_bytes", false)].map(|(name, is_heap)| {
        let points = row.timeline.iter().map(|point| {
            (point.seconds, if is_heap { point.heap_bytes } else { point.mapped_bytes } as f64)
        });
        Counter { rank: row.rank, name: name.into(), points: points.collect() }
    })
}
