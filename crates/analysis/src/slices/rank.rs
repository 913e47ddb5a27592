//! What is carried from slice to slice for one rank, and how its timelines grow.

use std::mem::take;

use laggard_model::{CommId, Ending, Nanos, Piece, PieceSource, Process, Segment, Timeline};

use super::eras::ERAS;
use super::overview::Cell;
use super::plan::SLICE_TO_MARGIN_RATIO;
use crate::partition::Zones;
use crate::rows::merge_rows;
use crate::usage::ThreadUsage;
use crate::waits::SyncPoint;

pub(super) struct RankState {
    pub threads: Vec<ThreadState>,
    /// What the alignment of clocks has added to its times so far.
    pub shift: Nanos,
    /// Whether its last pieces have been read.
    pub has_ended: bool,
    /// How many collectives on each communicator the next slice no longer has.
    pub dropped_collectives: Vec<(CommId, u64)>,
    /// These are on its own clock, and get its shift in the end.
    ending: Ending,
    lanes: Vec<Timeline>,
}

#[derive(Default)]
pub(super) struct ThreadState {
    pub zones: Zones,
    /// The segments that the next piece's stand-ins are, in its order.
    pub open: Vec<Segment>,
    /// The synchronisation that waits in the folded zone have left behind, in order.
    pub syncs: Vec<SyncPoint>,
    /// For each era, the end of the segments that were counted in it.
    pub era_ends: [u32; ERAS],
    /// How many of the timeline's sample distributions are the input's. The rest are of folded segments.
    pub distributions: usize,
    /// The timeline that the next slice starts from, with only the distributions of folded segments.
    pub folded: Option<Folded>,
    pub usage: ThreadUsage,
    pub excerpts: Timeline,
    pub cells: Vec<Cell>,
}

/// A timeline after folding, and its thread's references to it.
pub(super) struct Folded {
    pub timeline: Timeline,
    pub zones: Zones,
    pub open: Vec<Segment>,
    pub syncs: Vec<SyncPoint>,
    pub era_ends: [u32; ERAS],
}

impl RankState {
    /// Empties the rank's outlines.
    pub fn new(process: &mut Process) -> RankState {
        let mut threads = Vec::new();
        for timeline in &mut process.threads {
            *timeline = Timeline {
                distributions: take(&mut timeline.distributions),
                ..Timeline::default()
            };
            threads.push(ThreadState {
                distributions: timeline.distributions.len(),
                ..ThreadState::default()
            });
        }
        let lanes = process.team.as_mut().map(|team| take(&mut team.lanes)).unwrap_or_default();
        RankState {
            threads,
            shift: 0,
            has_ended: false,
            dropped_collectives: Vec::new(),
            ending: process.ending.clone(),
            lanes,
        }
    }

    /// Folds the past, and reads on until a time on the rank's own clock.
    pub fn read(&mut self, process: &mut Process, source: &dyn PieceSource, until: Nanos) {
        for (thread, timeline) in self.threads.iter_mut().zip(&mut process.threads) {
            thread.take_folded(timeline);
        }
        process.earlier_collectives.append(&mut self.dropped_collectives);
        merge_rows(
            &mut process.earlier_collectives,
            |&(comm, _)| comm,
            |sum, more| sum.1 += more.1,
        );
        if !self.has_ended {
            let pieces = source.read(process.rank, until);
            self.has_ended = pieces.is_last;
            let threads = self.threads.iter_mut().zip(&mut process.threads);
            for ((thread, timeline), piece) in threads.zip(pieces.threads) {
                thread.append(timeline, piece, self.shift);
            }
        }
        process.ending = self.ending.clone();
        if let Ending::Stopped { time, .. } = &mut process.ending {
            *time = time.saturating_add(self.shift);
        }
    }

    /// Leaves the rank with its excerpts.
    pub fn finish(mut self, process: &mut Process) {
        process.threads = self.threads.into_iter().map(|thread| thread.excerpts).collect();
        let times = self.lanes.iter_mut().flat_map(|lane| &mut lane.times);
        times.for_each(|time| *time = time.saturating_add(self.shift));
        process.team.iter_mut().for_each(|team| team.lanes = take(&mut self.lanes));
    }
}

impl ThreadState {
    fn take_folded(&mut self, timeline: &mut Timeline) {
        let Some(mut folded) = self.folded.take() else { return };
        let mut distributions = take(&mut timeline.distributions);
        distributions.truncate(self.distributions);
        distributions.append(&mut folded.timeline.distributions);
        *timeline = Timeline { distributions, ..folded.timeline };
        self.zones = folded.zones;
        self.open = folded.open;
        self.syncs = folded.syncs;
        self.era_ends = folded.era_ends;
    }

    fn append(&mut self, timeline: &mut Timeline, piece: Piece, shift: Nanos) {
        let Piece { timeline: mut more, stand_ins, open } = piece;
        let first = timeline.activities.len() as u32;
        let place = |segment: Segment| match segment.0.checked_sub(stand_ins) {
            _ if segment == Segment::NONE => segment,
            Some(new) => Segment(first + new),
            None => self.open[segment.index()],
        };
        more.for_each_segment(|segment| *segment = place(*segment));
        self.open = open.into_iter().map(place).collect();

        more.activities.drain(..stand_ins as usize);
        more.times.drain(..stand_ins as usize);
        if !(timeline.activities.is_empty() && more.activities.is_empty()) {
            more.times.iter_mut().for_each(|time| *time = time.saturating_add(shift));
            timeline.append(more);
        }
    }

    /// Counts the segments that are left by `end`. A later piece may yet lengthen the last.
    pub fn count_until(
        &mut self,
        timeline: &Timeline,
        end: Nanos,
        least_margin: usize,
        era: usize,
    ) {
        let count = timeline.activities.len();
        let left = match end {
            Nanos::MAX => count,
            _ => timeline
                .times
                .get(1..count)
                .unwrap_or_default()
                .partition_point(|&leave| leave <= end),
        };
        let zones = &mut self.zones;
        zones.counted = zones.counted.end..zones.counted.end.max(left as u32);
        let margin = least_margin.max(zones.counted.len() / SLICE_TO_MARGIN_RATIO) as u32;
        zones.next_folded = zones.folded.max(zones.counted.end.saturating_sub(margin));
        self.era_ends[era] = zones.counted.end;
    }

    /// Whether an operation will be given again by the next piece.
    #[inline]
    pub fn is_open(&self, start: Segment, completion: Segment) -> bool {
        completion == Segment::NONE && self.open.binary_search(&start).is_ok()
    }

    /// Whether no wait that a later slice needs is in an operation's calls.
    #[inline]
    pub fn is_old(&self, start: Segment, completion: Segment) -> bool {
        let last = if completion == Segment::NONE { start } else { completion };
        last.0 < self.zones.next_folded && !self.is_open(start, completion)
    }
}
