//! Pairs the k-th source with the k-th sink of each channel, at the sink's worker.

use std::hash::{Hash, Hasher};

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, column};
use rustc_hash::FxHashMap;

use super::Unmatched;
use super::links::{BATCH, End, Links};
use crate::partition::Partition;

const NONE: u32 = u32::MAX;

/// Operations that match in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Channel {
    pub comm: u32,
    pub tag: u32,
    pub from: u32,
    pub to: u32,
}

impl Hash for Channel {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        bytemuck::cast::<_, [u64; 2]>(*self).into_iter().for_each(|half| hasher.write_u64(half));
    }
}

/// One side's next operation on a channel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Operation {
    pub channel: Channel,
    /// When a source started, or a sink completed.
    pub time: Nanos,
    /// If not 0, this stands for so many operations that are known only by their number.
    pub skipped: u64,
}

/// A sink in its channel's list. One for skipped operations has no thread, and an index into
/// `Sinks::skipped`.
struct Slot {
    end: End,
    next: u32,
}

struct Queue {
    first: u32,
    /// The next slot to be paired.
    head: u32,
    last: u32,
    latest_completion: Nanos,
    /// A sink is missing, and not provably after all the others.
    doubtful: bool,
}

#[derive(Default)]
struct Sinks {
    queues: FxHashMap<Channel, Queue>,
    slots: Vec<Slot>,
    skipped: Vec<u64>,
    unmatched: Unmatched,
}

/// Links sources to sinks. Every worker adds all its sinks, then its sources, each in the order of
/// matching, and then finishes.
pub(super) struct Pairing<'a> {
    partition: &'a Partition<'a>,
    sinks: Sinks,
    outgoing: Vec<Vec<Operation>>,
    unsent: usize,
    /// Until the end, a sink's index is its slot.
    links: Links,
}

impl<'a> Pairing<'a> {
    pub fn new(partition: &'a Partition) -> Self {
        let workers = partition.workers;
        let links = Links { sources: workers.empty_lists(), sinks: workers.empty_lists() };
        Pairing {
            partition,
            sinks: Sinks::default(),
            outgoing: workers.empty_lists(),
            unsent: 0,
            links,
        }
    }

    #[inline]
    pub fn sink(&mut self, operation: Operation, end: End) {
        self.sinks.push(&operation, end);
    }

    #[inline]
    pub fn source(&mut self, operation: Operation, end: End) {
        let owner = self.partition.owner(operation.channel.to);
        self.outgoing[owner].push(operation);
        column::push(&mut self.links.sources[owner], end);
        self.unsent += 1;
        if self.unsent == BATCH {
            self.flush();
        }
    }

    /// One round of exchange. Returns whether any worker had something to send.
    fn flush(&mut self) -> bool {
        let workers = self.partition.workers;
        let is_busy = workers.any(std::mem::take(&mut self.unsent) > 0);
        let next = self.outgoing.iter().map(|list| Vec::with_capacity(list.len())).collect();
        let incoming = workers.all_to_all_lists(std::mem::replace(&mut self.outgoing, next));
        for (ends, sources) in self.links.sinks.iter_mut().zip(incoming) {
            column::reserve(ends, sources.len());
            ends.extend(
                sources.iter().map(|source| End { thread: NONE, index: self.sinks.take(source) }),
            );
        }
        is_busy
    }

    pub fn finish(mut self) -> (Links, Unmatched) {
        while self.flush() {}
        let Pairing { partition, mut sinks, mut links, .. } = self;
        sinks.reject_doubtful(|rank| partition.is_stopped(rank));
        let mut is_whole = true;
        for end in links.sinks.iter_mut().flatten() {
            *end = sinks.slots.get(end.index as usize).map_or(*end, |slot| slot.end);
            is_whole &= end.thread != NONE;
        }
        if partition.workers.any(!is_whole) {
            let is_paired = |end: &End| end.thread != NONE;
            let answers = links
                .sinks
                .iter()
                .map(|ends| ends.iter().map(|e| u8::from(is_paired(e))).collect());
            for (ends, paired) in
                links.sources.iter_mut().zip(partition.workers.all_to_all_lists(answers.collect()))
            {
                let mut paired = paired.into_iter();
                ends.retain(|_| paired.next() == Some(1));
            }
            links.sinks.iter_mut().for_each(|ends| ends.retain(is_paired));
        }
        let matched = links.sinks.iter().map(|ends| ends.len() as u64).sum();
        (links, Unmatched { matched, ..sinks.unmatched })
    }
}

impl Sinks {
    #[inline]
    fn push(&mut self, operation: &Operation, mut end: End) {
        if operation.skipped > 0 {
            end = End { thread: NONE, index: self.skipped.len() as u32 };
            self.skipped.push(operation.skipped);
        }
        let slot = self.slots.len() as u32;
        column::push(&mut self.slots, Slot { end, next: NONE });
        if let Some(queue) = self.queues.get_mut(&operation.channel) {
            self.slots[std::mem::replace(&mut queue.last, slot) as usize].next = slot;
            queue.latest_completion = queue.latest_completion.max(operation.time);
        } else {
            let latest_completion = operation.time;
            let queue =
                Queue { first: slot, head: slot, last: slot, latest_completion, doubtful: false };
            self.queues.insert(operation.channel, queue);
        }
    }

    /// The slot that a source is paired with, or `NONE`.
    #[inline]
    fn take(&mut self, source: &Operation) -> u32 {
        let is_recorded = source.skipped == 0;
        let Some(queue) = self.queues.get_mut(&source.channel) else {
            self.unmatched.sources += u64::from(is_recorded);
            return NONE;
        };
        let mut left = source.skipped.max(1);
        while left > 0 {
            let at = queue.head;
            let Some(slot) = self.slots.get(at as usize) else {
                // A source that started after the last sink completed cannot have displaced any.
                let ends_recorded = self.slots[queue.last as usize].end.thread != NONE;
                queue.doubtful |=
                    is_recorded && ends_recorded && source.time < queue.latest_completion;
                self.unmatched.sources += u64::from(is_recorded);
                break;
            };
            if slot.end.thread != NONE {
                queue.head = slot.next;
                if is_recorded {
                    return at;
                }
                left -= 1;
            } else {
                let count = &mut self.skipped[slot.end.index as usize];
                let both = left.min(*count);
                (left, *count) = (left - both, *count - both);
                if *count == 0 {
                    queue.head = slot.next;
                }
            }
        }
        NONE
    }

    /// Where one side of a channel is short, and not because its rank stopped, the gap may be
    /// anywhere and every pair after it wrong. Such a channel is left out whole.
    fn reject_doubtful(&mut self, is_stopped: impl Fn(u32) -> bool) {
        for (channel, queue) in &self.queues {
            let mut surplus = 0;
            let mut at = queue.head;
            while let Some(slot) = self.slots.get(at as usize) {
                surplus += u64::from(slot.end.thread != NONE);
                at = slot.next;
            }
            self.unmatched.sinks += surplus;
            if queue.doubtful && !is_stopped(channel.to) || surplus > 0 && !is_stopped(channel.from)
            {
                at = queue.first;
                while at != queue.head {
                    let slot = &mut self.slots[at as usize];
                    self.unmatched.doubtful += u64::from(slot.end.thread != NONE);
                    slot.end.thread = NONE;
                    at = slot.next;
                }
            }
        }
    }
}
