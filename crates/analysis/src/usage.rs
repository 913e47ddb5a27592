//! How each rank spent the main part of the run.

use bytemuck::{Pod, Zeroable};
use laggard_model::{CollectiveOp, Ending, Nanos, PathId, Process, RegionKind, Segment, Timeline};
use rustc_hash::FxHashMap;

use crate::partition::Partition;
use crate::profile::Profile;
use crate::waits::{Wait, Waits};

/// Time in one call path on one rank.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PathTime {
    /// The time.
    pub time: Nanos,
    /// The rank.
    pub rank: u32,
    /// The call path's id.
    pub path: u32,
}

/// A stretch of time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    /// When it begins.
    pub start: Nanos,
    /// When it ends.
    pub end: Nanos,
}

impl Span {
    /// Its length, and 0 if it ends before it begins.
    #[inline]
    pub fn length(self) -> Nanos {
        self.overlap(self.start, self.end)
    }

    /// How much of the time from `start` to `end` is within it.
    #[inline]
    pub fn overlap(self, start: Nanos, end: Nanos) -> Nanos {
        end.min(self.end).saturating_sub(start.max(self.start)).max(0)
    }
}

/// One rank within the window.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RankUsage {
    /// The time outside MPI, of the thread that is most in MPI.
    pub useful: Nanos,
    /// The time of which it is known whether it was useful.
    pub known: Nanos,
    /// All time, summed over its threads.
    pub thread_time: Nanos,
    /// The part of that in wait states.
    pub waiting: Nanos,
    /// The part in which measurement was off.
    pub unrecorded: Nanos,
}

/// One partition's use of its time.
pub struct Usage {
    /// From the first event to the last.
    pub whole: Span,
    /// From when all ranks have left `MPI_Init` until all have entered `MPI_Finalize`.
    pub window: Span,
    /// In the order of the ranks.
    pub ranks: Vec<RankUsage>,
    /// The time not spent waiting, within the window. A rank has a row for each thread.
    pub profile: Vec<PathTime>,
    /// The same outside the window, summed over ranks.
    pub outside: Vec<PathTime>,
}

/// A thread's call of `MPI_Init` or `MPI_Finalize`.
pub fn lifetime_call(timeline: &Timeline, op: CollectiveOp) -> Option<Segment> {
    let mut collectives = timeline.collectives.iter();
    let found = match op {
        CollectiveOp::Init => collectives.find(|collective| collective.op == op),
        _ => collectives.rfind(|collective| collective.op == op),
    };
    found.map(|collective| collective.start)
}

/// From a rank's first event to its last.
pub(crate) fn extent(process: &Process) -> Option<Span> {
    let start = process.threads.iter().filter_map(|thread| thread.times.first()).min()?;
    let end = process.threads.iter().filter_map(|thread| thread.times.last()).max()?;
    Some(Span { start: *start, end: *end })
}

/// When a rank was in `MPI_Init` or `MPI_Finalize`.
pub fn lifetime_span(process: &Process, op: CollectiveOp) -> Option<Span> {
    process.threads.iter().find_map(|timeline| {
        let call = lifetime_call(timeline, op)?;
        Some(Span { start: timeline.enter(call), end: timeline.leave(call) })
    })
}

/// The whole run, and its window.
pub(crate) fn spans(partition: &Partition) -> (Span, Span) {
    let mut latest = [Nanos::MIN; 4];
    for process in partition.processes {
        let Some(own) = extent(process) else { continue };
        let init = lifetime_span(process, CollectiveOp::Init).map_or(own.start, |call| call.end);
        let finalize = lifetime_span(process, CollectiveOp::Finalize).map_or(own.end, |c| c.start);
        for (latest, time) in latest.iter_mut().zip([!own.start, own.end, init, finalize]) {
            *latest = time.max(*latest);
        }
    }
    // The complement reverses the order, so the earliest start is found as a maximum too.
    let [start, end, init, finalize] = latest.map(|time| partition.workers.max(time));
    let whole = Span { start: !start, end };
    (whole, Span { start: init, end: finalize })
}

pub(crate) fn measure(
    partition: &Partition,
    waits: &Waits,
    (whole, window): (Span, Span),
) -> Usage {
    let tree = partition.definitions.tree;

    let mut usage = Usage { whole, window, ranks: vec![], profile: vec![], outside: vec![] };
    let (mut within, mut outside) = (Profile::new(tree), Profile::new(tree));
    let mut all_outside = FxHashMap::<u32, Nanos>::default();
    for (process, first) in partition.processes() {
        let extent = extent(process).unwrap_or_default();
        let end =
            lifetime_span(process, CollectiveOp::Finalize).map_or(extent.end, |call| call.end);
        let own_window = Span { end: window.end.min(end), ..window };
        let mut rank = RankUsage::zeroed();
        // The most that a thread was in MPI, the main thread's unrecorded time, and all MPI time.
        let (mut most_in_mpi, mut hidden, mut all_in_mpi) = (0, 0, 0);
        for (timeline, thread) in process.threads.iter().zip(first..) {
            let (Some(&start), Some(&end)) = (timeline.times.first(), timeline.times.last()) else {
                continue;
            };
            let waits = &waits.all[waits.of(thread)];
            let mut in_mpi = 0;
            for wait in waits {
                let enter = timeline.enter(Segment(wait.segment));
                let time = own_window.overlap(enter, enter + wait.time);
                rank.waiting += time;
                if !wait.kind.is_among_threads() {
                    (in_mpi, all_in_mpi) = (in_mpi + time, all_in_mpi + wait.time);
                }
            }
            // A call that never returned is no work of the MPI library's, and no profile's part.
            let mut segments = timeline.activities.len();
            let last = timeline.activities.last().and_then(|activity| activity.path().ok());
            if matches!(process.ending, Ending::Stopped { in_call: true, .. })
                && last.is_some_and(|path| tree.kind(path) == RegionKind::Mpi)
            {
                segments -= 1;
                in_mpi += own_window.overlap(timeline.times[segments], end);
            }
            divide(timeline, segments, waits, own_window, &mut within, &mut outside);
            within.drain(|path, time| {
                usage.profile.push(PathTime { time, rank: process.rank.0, path });
                match tree.kind(PathId(path)) {
                    RegionKind::Mpi => (in_mpi, all_in_mpi) = (in_mpi + time, all_in_mpi + time),
                    RegionKind::Unrecorded => rank.unrecorded += time,
                    _ => {}
                }
            });
            outside.drain(|path, time| {
                let sum = all_outside.entry(path).or_default();
                *sum = sum.saturating_add(time);
                all_in_mpi += if tree.kind(PathId(path)) == RegionKind::Mpi { time } else { 0 };
            });
            rank.thread_time += own_window.overlap(start, end);
            most_in_mpi = most_in_mpi.max(in_mpi);
            if thread == first {
                hidden = rank.unrecorded;
            }
        }
        // Where totals were kept while detail was not, they say how much of the gap was MPI.
        let totals = process.calls.iter().fold(0, |sum: Nanos, call| sum.saturating_add(call.time));
        if totals > all_in_mpi + hidden / 1000 {
            most_in_mpi += (totals - all_in_mpi).min(std::mem::take(&mut hidden));
        }
        let until = if process.ending == Ending::Finished { window.end } else { extent.end };
        rank.known = window.overlap(extent.start, until) - hidden;
        rank.useful = (own_window.overlap(extent.start, extent.end) - most_in_mpi - hidden).max(0);
        usage.ranks.push(rank);
    }
    usage.outside.extend(all_outside.into_iter().map(|(path, time)| PathTime {
        time,
        rank: 0,
        path,
    }));
    usage
}

/// Adds what is not waiting, of a thread's first `segments`, to the profile on its side of the window.
fn divide(
    timeline: &Timeline,
    segments: usize,
    waits: &[Wait],
    window: Span,
    within: &mut Profile,
    outside: &mut Profile,
) {
    let from = timeline.times[..segments].partition_point(|&enter| enter < window.start);
    let to =
        from + timeline.times[from + 1..=segments].partition_point(|&leave| leave <= window.end);
    let first_wait = |segment| waits.partition_point(|wait| (wait.segment as usize) < segment);
    within.add_segments(timeline, from..to, &waits[first_wait(from)..first_wait(to)]);
    for segment in (0..from).chain(to..segments) {
        let wait = waits.get(first_wait(segment)).filter(|wait| wait.segment as usize == segment);
        let start = timeline.times[segment] + wait.map_or(0, |wait| wait.time);
        let (end, activity) = (timeline.times[segment + 1], timeline.activities[segment]);
        within.add(activity, window.overlap(start, end));
        outside.add(activity, end - start - window.overlap(start, end));
    }
    within.settle(timeline);
    outside.settle(timeline);
}
