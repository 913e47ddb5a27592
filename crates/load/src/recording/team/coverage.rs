//! The time for which a team is accounted: from `MPI_Init` to `MPI_Finalize`, within the window, and
//! without what was not recorded in detail.

use std::ops::Range;

use laggard_model::{COURSE_INTERVALS, CallTree, CollectiveOp, PathId, RegionKind, Timeline};
use rustc_hash::FxHashSet;

use super::RankContext;
use crate::recording::scale::Ticks;

/// Lengths are ticks.
pub(super) struct Coverage {
    /// From its start to its end.
    pub extent: Range<Ticks>,
    /// The stretches of that which count, in order.
    spans: Vec<Range<Ticks>>,
    pub length: f64,
    /// Whether some of the extent does not count.
    pub has_holes: bool,
    /// The main thread's time in MPI calls outside parallel regions, and inside them.
    pub serial_mpi: f64,
    pub parallel_mpi: f64,
    /// The time of the other threads in MPI calls inside parallel regions.
    pub workers_mpi: f64,
}

impl Coverage {
    /// Nothing counts after `until`.
    pub fn new(rank: &RankContext, tree: &CallTree, until: Ticks) -> Coverage {
        let main = &rank.timelines[0];
        let own = main_part(main);
        let start = own.start.max(rank.window.start);
        let extent = start..own.end.min(rank.window.end).min(until).max(start);
        let mut spans = Vec::new();
        let mut from = extent.start;
        for (_, hole) in segments_of_kind(main, tree, RegionKind::Unrecorded) {
            spans.push(from..hole.start.min(extent.end));
            from = from.max(hole.end);
        }
        let has_holes = !spans.is_empty();
        spans.push(from..extent.end);
        spans.retain(|span| !span.is_empty());

        let mut coverage = Coverage {
            length: spans.iter().map(|span| (span.end - span.start) as f64).sum(),
            extent,
            spans,
            has_holes,
            serial_mpi: 0.0,
            parallel_mpi: 0.0,
            workers_mpi: 0.0,
        };
        coverage.add_up_calls(rank, tree);
        coverage
    }

    fn add_up_calls(&mut self, rank: &RankContext, tree: &CallTree) {
        let sites = rank.sites.iter().filter(|site| site.stack.is_in_parallel_region());
        let in_regions: FxHashSet<PathId> = sites.map(|site| site.path).collect();
        for (thread, timeline) in rank.timelines.iter().enumerate() {
            for (path, call) in segments_of_kind(timeline, tree, RegionKind::Mpi) {
                let time = self.overlap(&call);
                match (thread, in_regions.contains(&path)) {
                    (0, false) => self.serial_mpi += time,
                    (0, true) => self.parallel_mpi += time,
                    (_, true) => self.workers_mpi += time,
                    (_, false) => {}
                }
            }
        }
    }

    /// The main thread's time in MPI.
    pub fn mpi(&self) -> f64 {
        self.serial_mpi + self.parallel_mpi
    }

    /// How much of a stretch counts.
    pub fn overlap(&self, stretch: &Range<Ticks>) -> f64 {
        let first = self.spans.partition_point(|span| span.end <= stretch.start);
        let spans = self.spans[first..].iter().take_while(|span| span.start < stretch.end);
        spans.map(|span| (span.end.min(stretch.end) - span.start.max(stretch.start)) as f64).sum()
    }

    /// The share of a stretch that counts. One of no length is taken for a tick.
    pub fn share_of(&self, stretch: &Range<Ticks>) -> f64 {
        let end = stretch.end.max(stretch.start + 1);
        self.overlap(&(stretch.start..end)) / (end - stretch.start) as f64
    }

    pub fn contains(&self, time: Ticks) -> bool {
        self.share_of(&(time..time)) > 0.0
    }

    /// The interval of a [course](laggard_model::ThreadLoss::course) that a time is in.
    pub fn interval_of(&self, time: Ticks) -> u8 {
        let share =
            (time - self.extent.start) as f64 / (self.extent.end - self.extent.start) as f64;
        ((share * COURSE_INTERVALS as f64) as usize).min(COURSE_INTERVALS - 1) as u8
    }
}

fn main_part(main: &Timeline) -> Range<Ticks> {
    let call = |op| main.collectives.iter().find(|own| own.op == op).map(|own| own.start);
    let first = main.times.first().copied().unwrap_or(0);
    let last = main.times.last().copied().unwrap_or(0);
    let start = call(CollectiveOp::Init).map_or(first, |init| main.leave(init));
    start..call(CollectiveOp::Finalize).map_or(last, |finalize| main.enter(finalize))
}

fn segments_of_kind<'a>(
    timeline: &'a Timeline,
    tree: &'a CallTree,
    kind: RegionKind,
) -> impl Iterator<Item = (PathId, Range<Ticks>)> + 'a {
    let segments = timeline.activities.iter().zip(timeline.times.windows(2));
    segments.filter_map(move |(activity, ends)| {
        let path = activity.path().ok().filter(|&path| tree.kind(path) == kind)?;
        Some((path, ends[0]..ends[1]))
    })
}
