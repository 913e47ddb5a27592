//! Finds the other sides of every message, collective operation and epoch.
//!
//! A matching holds indices and no times, so it stays valid when clocks are corrected.

mod channels;
mod collectives;
mod links;
mod pairs;

use laggard_model::{Process, Segment, Skipped, Timeline};
use laggard_workers::Workers;

use crate::Notice;
use crate::partition::Partition;
pub(crate) use collectives::{Census, Instance, Instances, Part, in_order_of_start};
pub(crate) use links::{End, Links};
pub(crate) use pairs::messages_to;

/// The dependencies between the operations of a run.
pub(crate) struct Matching {
    /// From sends to receives.
    pub messages: Links,
    /// From a neighbourhood collective to the same on each rank that receives from it.
    pub neighbours: Links,
    /// From exposure epochs to access epochs.
    pub epochs: Links,
    pub collectives: Instances,
    /// What could not be matched, in the whole run.
    pub unmatched_messages: Unmatched,
    pub unmatched_epochs: Unmatched,
}

/// How many operations found their other side, and how many did not.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Unmatched {
    pub matched: u64,
    pub sources: u64,
    pub sinks: u64,
    /// Pairs that were left out because they may be wrong.
    pub doubtful: u64,
}

impl Unmatched {
    pub fn lost(&self) -> u64 {
        self.sources + self.sinks + self.doubtful
    }

    fn of_all(self, workers: &Workers) -> Self {
        let [matched, sources, sinks, doubtful] =
            [self.matched, self.sources, self.sinks, self.doubtful].map(|n| workers.sum(n));
        Unmatched { matched, sources, sinks, doubtful }
    }
}

impl Matching {
    pub fn new(partition: &Partition) -> Self {
        let (messages, unmatched_messages) = messages_to(partition, |_| true);
        let (epochs, unmatched_epochs) = pairs::epochs(partition);
        Matching {
            messages,
            neighbours: pairs::neighbours(partition),
            epochs,
            collectives: Instances::new(partition),
            unmatched_messages: unmatched_messages.of_all(partition.workers),
            unmatched_epochs: unmatched_epochs.of_all(partition.workers),
        }
    }

    /// Says which messages and epochs have no other side.
    pub fn notices(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        let Unmatched { matched, sources, sinks, doubtful } = self.unmatched_messages;
        if self.unmatched_messages.lost() > 0 {
            notices.push(Notice::UnmatchedMessages {
                sends: sources,
                receives: sinks,
                doubtful,
                matched,
            });
        }
        if self.unmatched_epochs.lost() > 0 {
            notices.push(Notice::UnmatchedEpochs { epochs: self.unmatched_epochs.lost() });
        }
        notices
    }
}

/// An operation of a rank, or a number of them that went unrecorded.
pub(crate) enum Entry<'a, T, S> {
    Recorded(&'a Timeline, &'a T, End),
    Skipped(S),
}

/// Hands over the operations of one sort on all threads of a rank, in the order of their start.
#[inline]
fn in_order<'a, T: 'a, S>(
    (process, first_thread): (&'a Process, u32),
    list: impl Fn(&'a Timeline) -> &'a [T],
    start: impl Fn(&T) -> Segment,
    skipped: impl Fn(Skipped) -> Option<S>,
    mut take: impl FnMut(Entry<'a, T, S>),
) {
    let threads = || process.threads.iter().zip(first_thread..);
    let is_active =
        |timeline: &'a Timeline| !list(timeline).is_empty() || !timeline.skipped.is_empty();
    let is_in_order = process.threads.iter().filter(|timeline| is_active(timeline)).count() < 2;
    let mut merged = Vec::new();
    for (timeline, thread) in threads() {
        let mut add = |segment: Segment, entry| match is_in_order {
            true => take(entry),
            false => merged.push(((timeline.enter(segment), thread, segment), entry)),
        };
        let (items, mut done) = (list(timeline), 0);
        let gaps = timeline.skipped.iter().filter_map(|&(at, gap)| Some((at, skipped(gap)?)));
        for gap in gaps.map(Some).chain([None]) {
            let is_due = |item: &T| gap.as_ref().is_none_or(|gap| start(item) <= gap.0);
            let due = done + items[done..].partition_point(is_due);
            for (item, index) in items[done..due].iter().zip(done as u32..) {
                add(start(item), Entry::Recorded(timeline, item, End { thread, index }));
            }
            gap.into_iter().for_each(|(at, gap)| add(at, Entry::Skipped(gap)));
            done = due;
        }
    }
    merged.sort_by_key(|entry| entry.0);
    merged.into_iter().for_each(|entry| take(entry.1));
}
