//! Pairs the k-th source with the k-th sink of each channel, at the sink's worker.

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use rustc_hash::FxHashMap;

use super::Unmatched;
use super::links::{BATCH, End, Links, carry};
use crate::exchange::Exchange;
use crate::partition::Partition;

const NONE: u32 = u32::MAX;

/// Operations that match in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Channel {
    pub comm: u32,
    pub tag: u32,
    pub from: u32,
    pub to: u32,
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

/// Links sources to sinks. Both come in the order of matching.
pub(super) fn pair<E: Exchange>(
    partition: &Partition<E>,
    mut sources: impl Iterator<Item = (Operation, End)>,
    sinks: impl Iterator<Item = (Operation, End)>,
) -> (Links, Unmatched) {
    let exchange = &partition.exchange;
    let mut waiting = Sinks::default();
    sinks.for_each(|(operation, end)| waiting.push(&operation, end));

    let mut offered = exchange.lists();
    let mut taken: Vec<Vec<u32>> = exchange.lists();
    loop {
        let mut outgoing = exchange.lists();
        for (operation, end) in sources.by_ref().take(BATCH) {
            let owner = partition.owner(operation.channel.to);
            outgoing[owner].push(operation);
            offered[owner].push(end);
        }
        if !exchange.any(outgoing.iter().any(|list| !list.is_empty())) {
            break;
        }
        for (taken, operations) in taken.iter_mut().zip(exchange.all_to_all(outgoing)) {
            taken.extend(operations.iter().map(|operation| waiting.take(operation)));
        }
    }
    waiting.reject_doubtful(|rank| partition.is_stopped(rank));

    let sink = |slot: u32| Some(waiting.slots.get(slot as usize)?.end).filter(|e| e.thread != NONE);
    let resolve = |slots: &Vec<u32>| slots.iter().filter_map(|&slot| sink(slot)).collect();
    let sinks: Vec<Vec<End>> = taken.iter().map(resolve).collect();
    if exchange.any(sinks.iter().zip(&taken).any(|(sinks, taken)| sinks.len() < taken.len())) {
        let address =
            |(worker, ends): (usize, Vec<End>)| ends.iter().map(|&e| (worker, e)).collect();
        let all: Vec<Vec<_>> = offered.into_iter().enumerate().map(address).collect();
        offered = exchange.lists();
        let is_paired = |slot| u8::from(sink(slot).is_some());
        carry(exchange, &taken, &all, is_paired, |(worker, end), paired| {
            offered[worker].extend((paired != 0).then_some(end));
        });
    }
    let mut unmatched = waiting.unmatched;
    unmatched.matched = sinks.iter().map(|ends| ends.len() as u64).sum();
    (Links { sources: offered, sinks }, unmatched)
}

impl Sinks {
    fn push(&mut self, operation: &Operation, mut end: End) {
        if operation.skipped > 0 {
            end = End { thread: NONE, index: self.skipped.len() as u32 };
            self.skipped.push(operation.skipped);
        }
        let slot = self.slots.len() as u32;
        let queue = self.queues.entry(operation.channel).or_insert(Queue {
            first: slot,
            head: slot,
            last: NONE,
            latest_completion: Nanos::MIN,
            doubtful: false,
        });
        if let Some(last) = self.slots.get_mut(queue.last as usize) {
            last.next = slot;
        }
        queue.last = slot;
        queue.latest_completion = queue.latest_completion.max(operation.time);
        self.slots.push(Slot { end, next: NONE });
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
