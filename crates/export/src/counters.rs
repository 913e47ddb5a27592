//! The figures of a rank that change over time.

use laggard_diagnose::tables::{MemoryPoint, MemoryRow};
use laggard_model::resources::{Metric, Resources};
use laggard_model::{ListedGpu, Nanos, Process, Rank, Run, Selection, list_gpus};
use laggard_output::Report;

/// A running sum has at most about this many points, which is as many as a chart has pixels.
const MAX_POINTS: usize = 1000;

/// A figure of one rank over time.
pub struct Counter {
    pub(crate) rank: u32,
    pub(crate) name: String,
    pub(crate) points: Vec<CounterPoint>,
}

/// A value that holds from its time until the next point.
pub(crate) struct CounterPoint {
    /// Since the run's start.
    pub seconds: f64,
    pub value: f64,
}

impl Counter {
    /// The points in a window, whose edges are in seconds. `None` if there are none.
    fn within(mut self, from: f64, to: f64) -> Option<Counter> {
        let points = &mut self.points;
        points.truncate(points.partition_point(|point| point.seconds <= to));
        points.drain(..points.partition_point(|point| point.seconds <= from).saturating_sub(1));
        let first = points.first_mut()?;
        first.seconds = first.seconds.max(from);
        Some(self)
    }
}

/// The counters of a part, from the whole run and its report.
pub fn counters(run: &Run, report: &Report, selection: &Selection) -> Vec<Counter> {
    let origin = run.span().start;
    let seconds = |time: Nanos| (time - origin) as f64 / 1e9;
    let from = selection.from.unwrap_or(0) as f64 / 1e9;
    let to = selection.to.map_or(f64::INFINITY, |to| to as f64 / 1e9);
    let sent = selection.processes(run).map(|process| sent_bytes(process, seconds));
    let mut gpus = list_gpus(&run.resources);
    gpus.sort_by_key(|gpu| gpu.reader.rank);
    let used = run.resources.iter().flat_map(|own| {
        let first = gpus.partition_point(|gpu| gpu.reader.rank < own.rank);
        resources(run, own, &gpus[first..], seconds)
    });
    (sent.chain(used).chain(report.mpi_memory.iter().flat_map(mpi_memory)))
        .filter(|counter| selection.has(Rank(counter.rank)))
        .filter_map(|counter| counter.within(from, to))
        .collect()
}

fn sent_bytes(process: &Process, seconds: impl Fn(Nanos) -> f64) -> Counter {
    let mut payloads = Vec::new();
    for timeline in &process.threads {
        payloads.extend(timeline.payloads().map(|(start, bytes)| (timeline.enter(start), bytes)));
    }
    payloads.sort_unstable();
    let mut sum = 0.0;
    let mut points = Vec::new();
    for batch in payloads.chunks(payloads.len() / MAX_POINTS + 1) {
        let (last_time, _) = batch[batch.len() - 1];
        sum += batch.iter().map(|&(_, bytes)| bytes as f64).sum::<f64>();
        points.push(CounterPoint { seconds: seconds(last_time), value: sum });
    }
    Counter { rank: process.rank.0, name: "sent_bytes".into(), points }
}

/// `gpus` begin with those that the rank has read.
fn resources(
    run: &Run,
    own: &Resources,
    gpus: &[ListedGpu],
    seconds: impl Fn(Nanos) -> f64,
) -> Vec<Counter> {
    let mut counters = Vec::new();
    let mut add = |name: String, metric, subject| {
        // A history's value is for the time since the point before.
        let mut previous = None;
        let points = run.history(own, metric, subject).map(|(time, value)| CounterPoint {
            seconds: seconds(previous.replace(time).unwrap_or(time)),
            value,
        });
        counters.push(Counter { rank: own.rank, name, points: points.collect() });
    };
    add("busy_cpus".into(), Metric::ProcessCpu, 0);
    add("resident_bytes".into(), Metric::Resident, 0);
    for gpu in gpus.iter().take_while(|gpu| gpu.reader.rank == own.rank) {
        add(format!("gpu{}_busy_percent", gpu.number), Metric::GpuBusy, gpu.subject);
        add(format!("gpu{}_memory_bytes", gpu.number), Metric::GpuMemory, gpu.subject);
    }
    counters
}

fn mpi_memory(row: &MemoryRow) -> [Counter; 2] {
    [
        memory_counter(row, "mpi_heap_bytes", |point| point.heap_bytes),
        memory_counter(row, "mpi_mapped_bytes", |point| point.mapped_bytes),
    ]
}

fn memory_counter(row: &MemoryRow, name: &str, bytes: fn(&MemoryPoint) -> u64) -> Counter {
    let points = row
        .timeline
        .iter()
        .map(|own| CounterPoint { seconds: own.seconds, value: bytes(own) as f64 });
    Counter { rank: row.rank, name: name.into(), points: points.collect() }
}
