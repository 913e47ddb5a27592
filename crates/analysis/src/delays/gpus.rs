//! Waiting between a rank's threads and its GPU, where the input has the GPU's streams.
//!
//! **A thread waits for the GPU.** The loader has divided such calls by the kernels that ran meanwhile.
//! Each piece is a wait in the call, and a short-term cost of its kernel. To other ranks it is no wait
//! but work, so a kernel that is longer on one rank is a delay like any other. As a wait it would count
//! in `W` in full, however long the other side had waited for its own GPU.
//!
//! **The GPU idles** when none of the rank's streams has work, within the main part. That is a short-term
//! cost of whatever the thread that drives the GPU ran meanwhile. Where that thread waited itself, for
//! `t` of a wait `u`, the idle time is later waiting: `L(u)` grows by `t`, and reaches the delays on other
//! ranks as their long-term cost.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use laggard_model::{CallTree, Ending, Label, Nanos, PathId, Process, RegionKind, Timeline};
use laggard_workers::Workers;

use super::costs::Cost;
use super::waiting::{Propagation, Waiting};
use crate::WaitKind;
use crate::partition::Partition;
use crate::profile::PathTime;
use crate::span::{Span, extent};
use crate::waits::Waits;

/// The waiting for GPUs and of GPUs. It is no part of the ranks' waiting. Times are nanoseconds.
#[derive(Default)]
pub struct GpuDelays {
    /// The ranks that have GPU streams, in order.
    pub ranks: Vec<GpuUsage>,
    /// Of the kinds [`WaitKind::WaitForGpu`] and [`WaitKind::IdleGpu`].
    pub waiting: Vec<Waiting>,
    /// The causes of that.
    pub costs: Vec<Cost>,
    /// The part of the short-term costs of idle GPUs that came before their first work.
    pub set_up: Vec<PathTime>,
}

/// One rank's GPU within the main part.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct GpuUsage {
    /// The time in which some stream had work.
    pub busy: Nanos,
    /// The time in which none had.
    pub idle: Nanos,
    /// The rank.
    pub rank: u32,
}

/// Idle time, by what the driving thread did meanwhile.
#[derive(Default)]
struct IdleTime {
    by_path: BTreeMap<PathId, Nanos>,
    /// By the index of the thread's wait.
    by_wait: BTreeMap<usize, Nanos>,
}

impl GpuDelays {
    /// All but the long-term costs. Also gives the waits during which a GPU idled, in order.
    pub(super) fn find(
        partition: &Partition,
        waits: &Waits,
        main: Span,
    ) -> (GpuDelays, Vec<Propagation>) {
        let mut delays = GpuDelays::default();
        let mut propagations = Vec::new();
        let tree = partition.definitions.tree;
        let mut with_gpus =
            partition.processes().filter(|(process, _)| !process.gpu_streams.is_empty()).peekable();
        let mut paths = (0..tree.path_count() as u32).map(PathId);
        let is_idle = |&path: &PathId| tree.label(path) == Some(Label::GpuIdle);
        let Some(idle_path) = with_gpus.peek().and_then(|_| paths.find(is_idle)) else {
            return (delays, propagations);
        };
        for (process, first_thread) in with_gpus {
            delays.add_waits_for_gpu(process, tree);
            let span = known_span(process, main);
            let gaps = gaps(process, span);
            let thread = first_thread + driving_thread(process, tree);
            let idle = IdleTime::of(&gaps, partition.timeline(thread), waits, thread, tree);
            let before_work = gaps.first().filter(|gap| gap.start == span.start).copied();
            let set_up = IdleTime::of(
                before_work.as_slice(),
                partition.timeline(thread),
                waits,
                thread,
                tree,
            );
            delays.set_up.extend(set_up.by_path.into_iter().map(|(path, time)| PathTime {
                time,
                rank: process.rank.0,
                path: path.0,
            }));
            let all_gaps: Nanos = gaps.iter().map(|gap| gap.length()).sum();
            delays.add_idle_time(process.rank.0, span.length() - all_gaps, &idle, idle_path);
            propagations.extend(idle.by_wait.into_iter().map(|(wait, time)| Propagation {
                scale: time as f64 / waits.all[wait].time as f64,
                first_wait: wait as u32,
                end_wait: wait as u32 + 1,
                kind: WaitKind::IdleGpu,
                is_counted: true,
            }));
        }
        (delays, propagations)
    }

    fn add_waits_for_gpu(&mut self, process: &Process, tree: &CallTree) {
        let mut by_path = BTreeMap::<PathId, Nanos>::new();
        for thread in &process.threads {
            for (activity, times) in thread.activities.iter().zip(thread.times.windows(2)) {
                if let Some(path) = activity.path().ok().filter(|&path| tree.is_gpu_work(path)) {
                    *by_path.entry(path).or_default() += times[1] - times[0];
                }
            }
        }
        let rank = process.rank.0;
        let kind = WaitKind::WaitForGpu as u32;
        for (work, time) in by_path {
            let time = time as f64;
            let path = tree.parent(work).unwrap_or(work).0;
            self.waiting.push(Waiting { time, rank, path, kind, ..Waiting::zeroed() });
            self.costs.push(Cost::direct(time, rank, work.0, kind));
        }
    }

    fn add_idle_time(&mut self, rank: u32, busy: Nanos, idle: &IdleTime, idle_path: PathId) {
        let kind = WaitKind::IdleGpu as u32;
        for (path, &time) in &idle.by_path {
            let short_term = time as f64;
            self.costs.push(Cost::direct(short_term, rank, path.0, kind));
        }
        let indirect: Nanos = idle.by_wait.values().sum();
        let time = indirect + idle.by_path.values().sum::<Nanos>();
        self.ranks.push(GpuUsage { busy, idle: time, rank });
        self.waiting.extend((time > 0).then_some(Waiting {
            time: time as f64,
            indirect: indirect as f64,
            rank,
            path: idle_path.0,
            kind,
            ..Waiting::zeroed()
        }));
    }

    /// Those of all workers, on the first.
    pub(crate) fn gather(self, workers: &Workers) -> GpuDelays {
        GpuDelays {
            ranks: workers.gather_lists(self.ranks),
            waiting: workers.gather_lists(self.waiting),
            costs: workers.gather_lists(self.costs),
            set_up: workers.gather_lists(self.set_up),
        }
    }
}

/// The part of the main part for which a rank's streams are whole. Tracers fetch a GPU's events in
/// batches, so a rank that stopped early has lost the last of them.
fn known_span(process: &Process, main: Span) -> Span {
    let lifetime = extent(process).unwrap_or_default();
    let last_work = process.gpu_streams.iter().filter_map(|stream| stream.work.last());
    let end = match process.ending {
        Ending::Finished => lifetime.end,
        Ending::Stopped { .. } => last_work.map(|work| work.end).max().unwrap_or(lifetime.start),
    };
    let start = main.start.max(lifetime.start);
    Span { start, end: main.end.min(end).max(start) }
}

/// The stretches of a span in which none of a rank's streams had work, in order.
fn gaps(process: &Process, span: Span) -> Vec<Span> {
    let window = span.start..span.end;
    let mut all: Vec<_> =
        process.gpu_streams.iter().flat_map(|stream| stream.within(&window)).collect();
    all.sort_by_key(|work| work.start);
    let mut gaps = Vec::new();
    let mut busy_until = span.start;
    for work in all {
        if work.start > busy_until {
            gaps.push(Span { start: busy_until, end: work.start });
        }
        busy_until = busy_until.max(work.end);
    }
    gaps.extend((span.end > busy_until).then_some(Span { start: busy_until, end: span.end }));
    gaps
}

/// The number in its rank of the first thread that makes the most calls of a GPU's runtime.
fn driving_thread(process: &Process, tree: &CallTree) -> u32 {
    let is_call = |path| matches!(tree.kind(path), RegionKind::GpuWait | RegionKind::GpuRuntime);
    let calls = |thread: &Timeline| {
        thread.activities.iter().filter(|activity| activity.path().is_ok_and(is_call)).count()
    };
    let threads = process.threads.iter().enumerate().rev();
    threads.max_by_key(|(_, thread)| calls(thread)).map_or(0, |(number, _)| number as u32)
}

impl IdleTime {
    /// While measurement was off, or the thread was not there, nothing is known of the GPU either.
    fn of(gaps: &[Span], timeline: &Timeline, waits: &Waits, thread: u32, tree: &CallTree) -> Self {
        let mut idle = IdleTime::default();
        let own_waits = waits.of(thread);
        for gap in gaps {
            for segment in timeline.segments_in(&(gap.start..gap.end)) {
                let mut start = timeline.times[segment as usize];
                let end = timeline.times[segment as usize + 1];
                let index = waits.first_from(thread, segment);
                if own_waits.contains(&index) && waits.all[index].segment == segment {
                    let wait_end = start + waits.all[index].time;
                    add(&mut idle.by_wait, index, gap.overlap(start, wait_end));
                    start = wait_end;
                }
                let path = timeline.activities[segment as usize].path().ok();
                if let Some(path) = path.filter(|&path| tree.kind(path) != RegionKind::Unrecorded) {
                    add(&mut idle.by_path, path, gap.overlap(start, end));
                }
            }
        }
        idle
    }
}

fn add<K: Ord>(sums: &mut BTreeMap<K, Nanos>, key: K, time: Nanos) {
    if time > 0 {
        *sums.entry(key).or_default() += time;
    }
}
