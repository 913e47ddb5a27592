//! Keeps a part of a timeline.
//!
//! Whoever cuts a timeline does it in two steps. [`Timeline::retain_operations`] drops operations,
//! and [`Timeline::retain_segments`] then drops segments and renumbers what refers to the others.
//! Operations match by their order, so the caller must see to it that dropping some does not pair
//! the rest wrongly.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{DistributionId, Segment, Timeline};

/// One of the lists of a [`Timeline`] whose items refer to segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the field of that name")]
pub enum OperationList {
    Sends,
    Receives,
    Probes,
    Collectives,
    Epochs,
    /// The lists that nothing is matched by: `accesses`, `locks` and `calls_with_gaps`.
    Unordered,
    TeamEvents,
    Skipped,
}

/// The segments of a timeline that stay.
///
/// A segment that stays lasts until the next one that stays, and so covers those between.
#[derive(Clone, Debug, Default)]
pub struct KeptSegments {
    /// In ascending order. The first is not empty.
    stretches: Vec<Stretch>,
}

#[derive(Clone, Debug)]
struct Stretch {
    former: Range<u32>,
    /// The new number of its first segment.
    first: u32,
}

impl KeptSegments {
    /// The ranges must be in ascending order, and must not overlap. An empty one at the end has the
    /// segment before it cover all up to there.
    pub fn new(ranges: impl IntoIterator<Item = Range<u32>>) -> KeptSegments {
        let mut stretches = Vec::new();
        let mut first = 0;
        for former in ranges.into_iter().skip_while(Range::is_empty) {
            let length = former.end - former.start;
            stretches.push(Stretch { former, first });
            first += length;
        }
        KeptSegments { stretches }
    }

    /// The new number of the segment that is or covers a former one. It is [`Segment::NONE`]
    /// before the first that stays and after the last.
    #[inline]
    pub fn renumber(&self, former: Segment) -> Segment {
        let begun = self.stretches.partition_point(|stretch| stretch.former.start <= former.0);
        let Some(stretch) = self.stretches[..begun].last() else { return Segment::NONE };
        if begun == self.stretches.len() && former.0 >= stretch.former.end {
            return Segment::NONE;
        }
        Segment(stretch.first + former.0.min(stretch.former.end - 1) - stretch.former.start)
    }

    /// Moves the items of the segments that stay to the front of a column, and drops the others.
    fn apply<T: Copy>(&self, column: &mut Vec<T>) {
        let mut length = 0;
        for Stretch { former, .. } in &self.stretches {
            if former.start as usize != length {
                column.copy_within(former.start as usize..former.end as usize, length);
            }
            length += former.len();
        }
        column.truncate(length);
    }
}

impl Timeline {
    /// Keeps the operations that `keep` accepts. It is given the list, the index in that, and the
    /// segment in which the operation starts. A probe also goes if its receive does.
    pub fn retain_operations(&mut self, mut keep: impl FnMut(OperationList, u32, Segment) -> bool) {
        use OperationList::*;
        retain(&mut self.sends, |index, send| keep(Sends, index, send.start));
        retain(&mut self.collectives, |index, collective| {
            keep(Collectives, index, collective.start)
        });
        retain(&mut self.epochs, |index, epoch| keep(Epochs, index, epoch.open));
        retain(&mut self.accesses, |index, access| keep(Unordered, index, access.segment));
        retain(&mut self.locks, |index, epoch| keep(Unordered, index, epoch.close));
        retain(&mut self.calls_with_gaps, |index, &mut call| keep(Unordered, index, call));
        retain(&mut self.team_events, |index, event| keep(TeamEvents, index, event.segment));
        retain(&mut self.skipped, |index, &mut (segment, _)| keep(Skipped, index, segment));

        let has_probes = !self.probes.is_empty();
        let mut kept_receives = Vec::new();
        retain(&mut self.receives, |index, receive| {
            let stays = keep(Receives, index, receive.start);
            if stays && has_probes {
                kept_receives.push(index);
            }
            stays
        });
        retain(&mut self.probes, |index, probe| {
            let Ok(receive) = kept_receives.binary_search(&probe.receive) else { return false };
            probe.receive = receive as u32;
            keep(Probes, index, probe.segment)
        });
    }

    /// Drops all other segments, and [renumbers](KeptSegments::renumber) what refers to any. The
    /// timeline need not be finished.
    pub fn retain_segments(&mut self, kept: &KeptSegments) {
        let last_stretch = kept.stretches.last();
        let end = last_stretch.and_then(|last| self.times.get(last.former.end as usize)).copied();
        kept.apply(&mut self.times);
        kept.apply(&mut self.activities);
        self.times.extend(end);
        self.for_each_segment(|segment| *segment = kept.renumber(*segment));
    }

    /// Drops the sample distributions that no segment has.
    pub fn drop_unused_distributions(&mut self) {
        let mut former = std::mem::take(&mut self.distributions);
        let mut new_ids = FxHashMap::default();
        for activity in &mut self.activities {
            let Err(former_id) = activity.path() else { continue };
            let new_id = new_ids.entry(former_id).or_insert_with(|| {
                self.distributions.push(std::mem::take(&mut former[former_id.index()]));
                DistributionId(self.distributions.len() as u32 - 1)
            });
            *activity = (*new_id).into();
        }
    }
}

/// As [`Vec::retain_mut`], with each item's former index.
#[inline]
fn retain<T>(list: &mut Vec<T>, mut keep: impl FnMut(u32, &mut T) -> bool) {
    let mut seen = 0;
    list.retain_mut(|item| {
        seen += 1;
        keep(seen - 1, item)
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CommId, Envelope, Message, PathId, Probe, Rank};

    /// Six segments of 10 ns. Each of the first five posts a receive that the next completes, and
    /// the fourth of those receives was probed for.
    fn timeline() -> Timeline {
        let mut timeline = Timeline::default();
        for number in 0..6 {
            timeline.begin(10 * i64::from(number), PathId(number));
        }
        timeline.finish(60);
        timeline.receives.extend((0..5).map(|number| Message {
            envelope: Envelope { comm: CommId(0), peer: Rank(0), tag: number },
            start: Segment(number),
            completion: Segment(number + 1),
            blocks: true,
            is_buffered: false,
            inset: 0,
            bytes: 0,
        }));
        timeline.probes.push(Probe { segment: Segment(3), receive: 3 });
        timeline
    }

    #[test]
    fn a_segment_that_stays_covers_those_up_to_the_next() {
        let mut timeline = timeline();
        timeline.retain_segments(&KeptSegments::new([0..1, 3..5]));
        assert_eq!(timeline.times, [0, 30, 40, 50]);
        assert_eq!(timeline.activities, [0, 3, 4].map(|path| PathId(path).into()));
        let completions: Vec<_> = timeline.receives.iter().map(|own| own.completion.0).collect();
        assert_eq!(completions, [0, 0, 1, 2, Segment::NONE.0]);
    }

    #[test]
    fn one_segment_can_cover_all() {
        let mut timeline = timeline();
        timeline.retain_segments(&KeptSegments::new([0..1, 6..6]));
        assert_eq!(timeline.times, [0, 60]);
        assert!(timeline.receives.iter().all(|receive| receive.completion == Segment(0)));
    }

    #[test]
    fn a_probe_follows_its_receive() {
        let mut timeline = timeline();
        timeline.retain_operations(|_, _, start| start >= Segment(2));
        assert_eq!(timeline.probes, [Probe { segment: Segment(3), receive: 1 }]);
        timeline.retain_operations(|list, index, _| (list, index) != (OperationList::Receives, 1));
        assert_eq!((timeline.receives.len(), timeline.probes.len()), (2, 0));
    }
}
