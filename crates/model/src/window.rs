//! Keeps only a window of time, while a run is loaded.
//!
//! Operations match by their order. So those before the window are kept by number, as
//! [`Skipped`] in a first segment that stands for all that went before. Those after it are dropped,
//! as if the files ended there.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{
    CallTotal, CallTree, Collective, CommId, Envelope, Message, Nanos, RegionId, RegionKind,
    Segment, Skipped, Timeline,
};

/// The operations before a window, by number.
#[derive(Default)]
pub struct Forgotten(FxHashMap<Skipped, u64>);

impl Forgotten {
    /// Counts one operation, given as none of its sort.
    pub fn add(&mut self, sort: Skipped) {
        *self.0.entry(sort).or_default() += 1;
    }

    /// Counts one collective.
    pub fn add_collective(&mut self, collective: &Collective) {
        if !collective.op.is_lifetime() {
            self.add(Skipped::Collectives(collective.comm, 0));
        }
    }

    /// Puts the counts in a timeline's first segment.
    pub fn enter_in(self, timeline: &mut Timeline) {
        let counted = self.0.into_iter().map(|(sort, count)| match sort {
            Skipped::Sends(envelope, _) => Skipped::Sends(envelope, count),
            Skipped::Receives(envelope, _) => Skipped::Receives(envelope, count),
            Skipped::Collectives(comm, _) => Skipped::Collectives(comm, count),
        });
        timeline.skipped.splice(..0, counted.map(|skipped| (Segment(0), skipped)));
    }

    /// Drops the counts of a communicator that does not exist.
    pub fn retain(&mut self, is_real: impl Fn(CommId) -> bool) {
        self.0.retain(|sort, _| match *sort {
            Skipped::Sends(envelope, _) | Skipped::Receives(envelope, _) => is_real(envelope.comm),
            Skipped::Collectives(comm, _) => is_real(comm),
        });
    }
}

/// Indices into a timeline's sends, receives and collectives, each in order.
pub type Indices = [Vec<u32>; 3];

/// What a segment is called once those before `first` have become one.
pub fn renumber(segment: &mut Segment, first: Segment) {
    if *segment != Segment::NONE {
        segment.0 = (segment.0 + 1).saturating_sub(first.0);
    }
}

/// Retains the items for which `stays` holds, and gives their former indices.
fn sift<T>(list: &mut Vec<T>, mut stays: impl FnMut(u32, &T) -> bool) -> Vec<u32> {
    let (mut kept, mut indices) = (Vec::new(), 0..);
    list.retain(|item| {
        let index = indices.next().filter(|&index| stays(index, item));
        kept.extend(index);
        index.is_some()
    });
    kept
}

impl Timeline {
    /// Makes one segment of those before `first`, which is not 0. Of the operations that start in
    /// them, only the `open` ones stay. Gives the former indices of all that stay.
    pub fn forget_before(
        &mut self,
        first: Segment,
        open: &Indices,
        forgotten: &mut Forgotten,
    ) -> Indices {
        let stays =
            |list: usize, index, start| start >= first || open[list].binary_search(&index).is_ok();
        let mut messages = |list, messages, sort: fn(Envelope, u64) -> Skipped| {
            sift(messages, |index, message: &Message| {
                stays(list, index, message.start) || {
                    forgotten.add(sort(message.envelope, 0));
                    false
                }
            })
        };
        let sends = messages(0, &mut self.sends, Skipped::Sends);
        let receives = messages(1, &mut self.receives, Skipped::Receives);
        let collectives = sift(&mut self.collectives, |index, collective| {
            stays(2, index, collective.start) || {
                forgotten.add_collective(collective);
                false
            }
        });
        self.probes.retain_mut(|probe| {
            let place = receives.binary_search(&probe.receive);
            place.inspect(|&place| probe.receive = place as u32).is_ok() && probe.segment >= first
        });
        self.for_each_segment(|segment| renumber(segment, first));
        self.times.drain(1..first.index());
        self.activities.drain(1..first.index());
        [sends, receives, collectives]
    }

    /// Drops the segments from `end` on, which is not 0, and the operations that start in them.
    fn drop_from(&mut self, end: Segment) {
        self.sends.retain(|send| send.start < end);
        self.receives.retain(|receive| receive.start < end);
        self.probes.retain(|p| p.segment < end && (p.receive as usize) < self.receives.len());
        self.collectives.retain(|collective| collective.start < end);
        self.epochs.retain(|epoch| epoch.open < end);
        self.team_events.retain(|event| event.segment < end);
        self.skipped.retain(|skipped| skipped.0 < end);
        self.for_each_segment(|segment| {
            if *segment >= end {
                *segment = Segment::NONE;
            }
        });
        self.times.truncate(end.index() + 1);
        self.activities.truncate(end.index());
    }

    /// The segments that reach into a window.
    pub fn segments_in(&self, window: &Range<Nanos>) -> Range<u32> {
        let leaves = self.times.get(1..).unwrap_or_default();
        let first = leaves.partition_point(|&leave| leave <= window.start);
        let end = self.times[..leaves.len()].partition_point(|&enter| enter < window.end);
        first as u32..first.max(end) as u32
    }

    /// Shortens the first and the last of these segments so that they end at a window's edges.
    pub fn clip(&mut self, Range { start, end }: Range<u32>, window: &Range<Nanos>) {
        if start == end {
            return;
        }
        let head = window.start.saturating_sub(self.times[start as usize]).max(0);
        let tail = self.times[end as usize].saturating_sub(window.end).max(0);
        self.times[start as usize] += head;
        self.times[end as usize] -= tail;
        let (first, last) = (Segment(start), Segment(end - 1));
        for collective in &mut self.collectives {
            if collective.start == first {
                collective.begin_after = (collective.begin_after - head).max(0);
            }
            if collective.completion == last {
                collective.end_before = (collective.end_before - tail).max(0);
            }
        }
        self.sends.iter_mut().filter(|m| m.start == first).for_each(|send| send.inset = 0);
        self.receives.iter_mut().filter(|m| m.completion == last).for_each(|m| m.inset = 0);
    }

    /// Adds the MPI calls among these segments to the totals of their functions.
    pub fn add_up_calls(
        &self,
        tree: &CallTree,
        segments: Range<u32>,
        totals: &mut BTreeMap<RegionId, CallTotal>,
    ) {
        let mut add = |segment: Segment, count, time, bytes: u64| {
            let path = self.activities[segment.index()].path().ok();
            if let Some(path) = path.filter(|&path| tree.kind(path) == RegionKind::Mpi) {
                let function = tree.region_of(path);
                let none = CallTotal { function, count: 0, time: 0, bytes_sent: 0 };
                let total = totals.entry(function).or_insert(none);
                (total.count, total.time) = (total.count + count, total.time + time);
                total.bytes_sent = total.bytes_sent.saturating_add(bytes);
            }
        };
        for segment in segments.clone().map(Segment) {
            add(segment, 1, self.leave(segment) - self.enter(segment), 0);
        }
        let sends = self.sends.iter().map(|send| (send.start, send.bytes));
        let collectives = self.collectives.iter().map(|c| (c.start, c.bytes_sent));
        for (start, bytes) in sends.chain(collectives).filter(|op| segments.contains(&op.0.0)) {
            add(start, 0, 0, bytes);
        }
    }

    /// Drops all that is outside a window.
    pub fn keep_window(&mut self, window: &Range<Nanos>) {
        let Range { start: first, end } = self.segments_in(window);
        self.clip(first..end, window);
        if end == 0 {
            let activity = self.activities[0];
            *self = Timeline {
                distributions: std::mem::take(&mut self.distributions),
                ..Timeline::default()
            };
            (self.times, self.activities) = (vec![window.start; 2], vec![activity]);
            return;
        }
        self.drop_from(Segment(end));
        if first > 0 {
            let mut forgotten = Forgotten::default();
            self.forget_before(Segment(first), &Indices::default(), &mut forgotten);
            forgotten.enter_in(self);
            // The counts of one thread must come before the operations of any other.
            (self.times[0], self.times[1]) = (window.start - 1, self.times[1].max(window.start));
        }
        self.shrink_to_fit();
    }
}
