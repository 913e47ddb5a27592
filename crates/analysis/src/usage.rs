//! How each rank spent the main part of the run: from when all have left `MPI_Init` until all have
//! entered `MPI_Finalize`. POP's efficiencies are made of this.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{
    CallTree, CollectiveOp, Ending, Nanos, PathId, Process, RegionKind, Segment, Timeline,
};
use rustc_hash::FxHashMap;

use crate::lifetimes::Lifetimes;
use crate::partition::Partition;
use crate::profile::{PathTime, Profile};
use crate::span::{RunSpans, Span, extent, lifetime_span};
use crate::waits::{Wait, Waits};

/// A rank's totals show MPI calls in its unrecorded time only if they exceed the timeline's by that time
/// over this. Less is rounding.
const UNRECORDED_TO_ROUNDING_RATIO: Nanos = 1000;

/// One rank within the main part.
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
    /// The part of that waiting which is for other threads of the rank.
    pub waiting_for_threads: Nanos,
    /// The part in which measurement was off.
    pub unrecorded: Nanos,
}

/// How the ranks used their time.
pub struct Usage {
    /// From the first event to the last.
    pub whole: Span,
    /// The main part.
    pub window: Span,
    /// In the order of the ranks.
    pub ranks: Vec<RankUsage>,
    /// Which ranks those are.
    pub(crate) rank_numbers: Vec<u32>,
    /// The time not spent waiting, within the main part. A rank has a row for each thread.
    pub profile: Vec<PathTime>,
    /// The same outside the main part, summed over ranks.
    pub outside: Vec<PathTime>,
    /// Start-up and shutdown, rank by rank.
    pub lifetimes: Lifetimes,
}

/// The usage of this partition's ranks. It makes no exchange.
///
/// `threads` has the sums over all earlier slices, and this one is added. So [`Usage::ranks`] covers those
/// too, and is right for the run once its end is in.
pub(crate) fn measure(
    partition: &Partition,
    waits: &Waits,
    spans: RunSpans,
    threads: &mut [ThreadUsage],
) -> Usage {
    let tree = partition.definitions.tree;
    let mut meter = Meter {
        tree,
        partition,
        within: Profile::new(tree),
        outside: Profile::new(tree),
        rows: Vec::new(),
        outside_sums: FxHashMap::default(),
    };
    let ranks = partition
        .processes()
        .map(|(process, first_thread)| {
            meter.measure_rank(process, first_thread, waits, spans.main, threads)
        })
        .collect();
    let outside =
        meter.outside_sums.into_iter().map(|(path, time)| PathTime { time, rank: 0, path });
    Usage {
        whole: spans.whole,
        window: spans.main,
        ranks,
        rank_numbers: partition.processes.iter().map(|process| process.rank.0).collect(),
        profile: meter.rows,
        outside: outside.collect(),
        lifetimes: Lifetimes::measure(tree, partition.processes, spans.main),
    }
}

/// One thread within the main part.
#[derive(Default)]
pub(crate) struct ThreadUsage {
    time: Nanos,
    waiting: Nanos,
    waiting_for_threads: Nanos,
    unrecorded: Nanos,
    /// Waiting for other ranks included.
    in_mpi: Nanos,
    /// The same over the whole run, in calls that returned. The rank's totals count just that.
    in_returned_calls: Nanos,
}

struct Meter<'a> {
    tree: &'a CallTree,
    partition: &'a Partition<'a>,
    /// Room for one thread's profiles.
    within: Profile,
    outside: Profile,
    /// What becomes [`Usage::profile`] and [`Usage::outside`].
    rows: Vec<PathTime>,
    outside_sums: FxHashMap<u32, Nanos>,
}

impl Meter<'_> {
    fn measure_rank(
        &mut self,
        process: &Process,
        first_thread: u32,
        waits: &Waits,
        main: Span,
        threads: &mut [ThreadUsage],
    ) -> RankUsage {
        let extent = extent(process).unwrap_or_default();
        let finalize = lifetime_span(process, CollectiveOp::Finalize);
        let own_main =
            Span { end: main.end.min(finalize.map_or(extent.end, |call| call.end)), ..main };
        let mut rank = RankUsage::zeroed();
        let mut most_in_mpi = 0;
        let mut in_returned_calls = 0;
        // The time of the main thread that may or may not have been in MPI.
        let mut unknown = 0;
        for thread in (first_thread..).take(process.threads.len()) {
            let usage = &mut threads[thread as usize];
            self.measure_thread(thread, waits, own_main, usage);
            rank.thread_time += usage.time;
            rank.waiting += usage.waiting;
            rank.waiting_for_threads += usage.waiting_for_threads;
            rank.unrecorded += usage.unrecorded;
            most_in_mpi = most_in_mpi.max(usage.in_mpi);
            in_returned_calls += usage.in_returned_calls;
            if thread == first_thread {
                unknown = usage.unrecorded;
            }
        }
        // Where totals were kept while detail was not, they say how much of the gap was MPI.
        let totals = process.calls.iter().fold(0, |sum: Nanos, call| sum.saturating_add(call.time));
        if totals > in_returned_calls + unknown / UNRECORDED_TO_ROUNDING_RATIO {
            most_in_mpi += (totals - in_returned_calls).min(unknown);
            unknown = 0;
        }
        // A rank that has finished is known to do nothing useful while the others go on.
        let known_until = if process.ending == Ending::Finished { main.end } else { extent.end };
        rank.known = main.overlap(extent.start, known_until) - unknown;
        rank.useful = (own_main.overlap(extent.start, extent.end) - most_in_mpi - unknown).max(0);
        rank
    }

    fn measure_thread(&mut self, thread: u32, waits: &Waits, main: Span, usage: &mut ThreadUsage) {
        let process = self.partition.process(thread);
        let timeline = self.partition.timeline(thread);
        let counted = self.partition.counted(thread);
        if counted.is_empty() {
            return;
        }
        let waits = &waits.all
            [waits.first_from(thread, counted.start)..waits.first_from(thread, counted.end)];
        let mut segments = counted.start as usize..counted.end as usize;
        let end = timeline.times[segments.end];
        usage.time += main.overlap(timeline.times[segments.start], end);
        for wait in waits {
            let enter = timeline.enter(Segment(wait.segment));
            let time = main.overlap(enter, enter + wait.time);
            usage.waiting += time;
            if wait.kind.is_among_threads() {
                usage.waiting_for_threads += time;
            } else {
                usage.in_mpi += time;
                usage.in_returned_calls += wait.time;
            }
        }

        // A call that never returned is no work of the MPI library's, and in no profile.
        let tree = self.tree;
        let last_path = timeline.activities.last().and_then(|activity| activity.path().ok());
        if segments.end == timeline.activities.len()
            && matches!(process.ending, Ending::Stopped { in_call: true, .. })
            && last_path.is_some_and(|path| tree.kind(path) == RegionKind::Mpi)
        {
            segments.end -= 1;
            usage.in_mpi += main.overlap(timeline.times[segments.end], end);
        }

        self.fill_profiles(timeline, segments, waits, main);
        self.within.drain(|path, time| {
            self.rows.push(PathTime { time, rank: process.rank.0, path });
            match tree.kind(PathId(path)) {
                RegionKind::Mpi => {
                    usage.in_mpi += time;
                    usage.in_returned_calls += time;
                }
                RegionKind::Unrecorded => usage.unrecorded += time,
                _ => {}
            }
        });
        self.outside.drain(|path, time| {
            let sum = self.outside_sums.entry(path).or_default();
            *sum = sum.saturating_add(time);
            if tree.kind(PathId(path)) == RegionKind::Mpi {
                usage.in_returned_calls += time;
            }
        });
    }

    /// Divides what is not waiting, of some of a thread's segments, between the two profiles.
    fn fill_profiles(
        &mut self,
        timeline: &Timeline,
        segments: Range<usize>,
        waits: &[Wait],
        main: Span,
    ) {
        let times = &timeline.times;
        let first_wait = |segment| waits.partition_point(|wait| (wait.segment as usize) < segment);
        // These are wholly within the main part.
        let from =
            segments.start + times[segments.clone()].partition_point(|&enter| enter < main.start);
        let to = from + times[from + 1..=segments.end].partition_point(|&leave| leave <= main.end);
        self.within.add_segments(timeline, from..to, &waits[first_wait(from)..first_wait(to)]);
        for segment in (segments.start..from).chain(to..segments.end) {
            let wait =
                waits.get(first_wait(segment)).filter(|wait| wait.segment as usize == segment);
            let start = times[segment] + wait.map_or(0, |wait| wait.time);
            let end = times[segment + 1];
            let within = main.overlap(start, end);
            self.within.add(timeline.activities[segment], within);
            self.outside.add(timeline.activities[segment], end - start - within);
        }
        self.within.expand_samples(timeline);
        self.outside.expand_samples(timeline);
    }
}
