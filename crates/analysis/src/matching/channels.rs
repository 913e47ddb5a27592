//! Pairs the k-th source with the k-th target of each channel, at the target's worker.
//!
//! If one side of a channel has fewer operations than the other, the missing ones may have been
//! anywhere, and every later pair would then be wrong. Such a channel is *doubtful* and left out whole,
//! unless the missing ones must have been the last:
//!
//! - the rank on the short side stopped early, or
//! - the spare sources began only after the last target had completed.

use std::hash::{Hash, Hasher};

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, column};
use laggard_workers::Workers;
use rustc_hash::FxHashMap;

use super::pairs::{BATCH_ITEMS, OperationId, Pairs};
use crate::partition::Partition;

/// As an index into the slots: there is none.
const NO_SLOT: u32 = u32::MAX;
/// As the thread of an operation: it is no recorded one, or is not to be paired.
const NO_THREAD: u32 = u32::MAX;

/// Operations that match in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Channel {
    pub comm: u32,
    pub tag: u32,
    pub from: u32,
    pub to: u32,
}

/// Two words hash faster than four fields.
impl Hash for Channel {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        bytemuck::cast::<_, [u64; 2]>(*self).into_iter().for_each(|half| hasher.write_u64(half));
    }
}

/// One side's next operation on a channel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ChannelOperation {
    pub channel: Channel,
    /// When a source started, or a target completed.
    pub time: Nanos,
    /// If it is not 0, this stands for that many operations that went unrecorded.
    pub skipped: u64,
}

impl ChannelOperation {
    #[inline]
    pub fn recorded(channel: Channel, time: Nanos) -> Self {
        ChannelOperation { channel, time, skipped: 0 }
    }

    pub fn skipped(channel: Channel, count: u64) -> Self {
        ChannelOperation { channel, time: Nanos::MIN, skipped: count }
    }
}

/// How many operations found their other side, and how many did not.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PairCounts {
    pub matched: u64,
    pub spare_sources: u64,
    pub spare_targets: u64,
    /// The pairs on doubtful channels.
    pub doubtful: u64,
}

impl PairCounts {
    pub fn unmatched(&self) -> u64 {
        self.spare_sources + self.spare_targets + self.doubtful
    }

    pub fn add(&mut self, more: PairCounts) {
        self.matched += more.matched;
        self.spare_sources += more.spare_sources;
        self.spare_targets += more.spare_targets;
        self.doubtful += more.doubtful;
    }

    pub fn of_all_workers(self, workers: &Workers) -> Self {
        PairCounts {
            matched: workers.sum(self.matched),
            spare_sources: workers.sum(self.spare_sources),
            spare_targets: workers.sum(self.spare_targets),
            doubtful: workers.sum(self.doubtful),
        }
    }
}

/// Pairs sources with targets. Every worker adds all its targets, then its sources, each in the order
/// of matching, and then finishes.
pub(super) struct Pairing<'a> {
    partition: &'a Partition<'a>,
    targets: TargetQueues,
    /// The sources that are still to be sent, by the worker of their target, and their number.
    outgoing: Vec<Vec<ChannelOperation>>,
    unsent: usize,
    /// Until the end, it has an entry for every source, and the index of a target is its slot.
    pairs: Pairs,
}

impl<'a> Pairing<'a> {
    pub fn new(partition: &'a Partition) -> Self {
        Pairing {
            partition,
            targets: TargetQueues::default(),
            outgoing: partition.workers.empty_lists(),
            unsent: 0,
            pairs: Pairs::empty(partition.workers),
        }
    }

    #[inline]
    pub fn add_target(&mut self, operation: ChannelOperation, id: OperationId) {
        self.targets.push(&operation, id);
    }

    #[inline]
    pub fn add_source(&mut self, operation: ChannelOperation, id: OperationId) {
        let owner = self.partition.owner(operation.channel.to);
        self.outgoing[owner].push(operation);
        column::push(&mut self.pairs.sources[owner], id);
        self.unsent += 1;
        if self.unsent == BATCH_ITEMS {
            self.exchange_sources();
        }
    }

    /// One round of exchange. Returns whether any worker had something to send.
    fn exchange_sources(&mut self) -> bool {
        let workers = self.partition.workers;
        let any_sent = workers.any(self.unsent > 0);
        self.unsent = 0;
        let empty = self.outgoing.iter().map(|list| Vec::with_capacity(list.len())).collect();
        let incoming = workers.all_to_all_lists(std::mem::replace(&mut self.outgoing, empty));
        for (targets, sources) in self.pairs.targets.iter_mut().zip(incoming) {
            column::reserve(targets, sources.len());
            let slots = sources.iter().map(|source| self.targets.pop_for(source));
            targets.extend(slots.map(|slot| OperationId { thread: NO_THREAD, index: slot }));
        }
        any_sent
    }

    /// Gives the pairs, and this worker's counts.
    pub fn finish(mut self) -> (Pairs, PairCounts) {
        while self.exchange_sources() {}
        let Pairing { partition, mut targets, mut pairs, .. } = self;
        targets.reject_doubtful_channels(partition);
        let mut are_all_paired = true;
        for target in pairs.targets.iter_mut().flatten() {
            if let Some(slot) = targets.slots.get(target.index as usize) {
                *target = slot.id;
            }
            are_all_paired &= target.thread != NO_THREAD;
        }
        if partition.workers.any(!are_all_paired) {
            remove_unpaired(&mut pairs, partition.workers);
        }
        let matched = pairs.targets.iter().map(|targets| targets.len() as u64).sum();
        (pairs, PairCounts { matched, ..targets.counts })
    }
}

/// Removes the entries with no target, on both sides.
fn remove_unpaired(pairs: &mut Pairs, workers: &Workers) {
    let flags = pairs
        .targets
        .iter()
        .map(|targets| targets.iter().map(|target| u8::from(target.thread != NO_THREAD)).collect());
    let flags = workers.all_to_all_lists(flags.collect());
    for (sources, flags) in pairs.sources.iter_mut().zip(flags) {
        let mut is_paired = flags.into_iter();
        sources.retain(|_| is_paired.next() == Some(1));
    }
    for targets in &mut pairs.targets {
        targets.retain(|target| target.thread != NO_THREAD);
    }
}

/// The targets of all channels. Each channel's are a linked list in one shared array, since a run can
/// have millions of channels with one message each.
#[derive(Default)]
struct TargetQueues {
    queues: FxHashMap<Channel, Queue>,
    slots: Vec<ChannelSlot>,
    /// For each slot of skipped targets, how many of them are not yet paired.
    skipped_left: Vec<u64>,
    counts: PairCounts,
}

struct ChannelSlot {
    /// For skipped targets, it has [`NO_THREAD`] and an index into `skipped_left`.
    id: OperationId,
    next: u32,
}

impl ChannelSlot {
    #[inline]
    fn is_recorded(&self) -> bool {
        self.id.thread != NO_THREAD
    }
}

struct Queue {
    first: u32,
    /// The next slot to be paired.
    head: u32,
    last: u32,
    latest_completion: Nanos,
    /// A target is missing, and not provably after all the others.
    lacks_target: bool,
}

impl TargetQueues {
    #[inline(always)]
    fn push(&mut self, target: &ChannelOperation, mut id: OperationId) {
        if target.skipped > 0 {
            id = OperationId { thread: NO_THREAD, index: self.skipped_left.len() as u32 };
            self.skipped_left.push(target.skipped);
        }
        let slot = self.slots.len() as u32;
        column::push(&mut self.slots, ChannelSlot { id, next: NO_SLOT });
        if let Some(queue) = self.queues.get_mut(&target.channel) {
            self.slots[queue.last as usize].next = slot;
            queue.last = slot;
            queue.latest_completion = queue.latest_completion.max(target.time);
        } else {
            let queue = Queue {
                first: slot,
                head: slot,
                last: slot,
                latest_completion: target.time,
                lacks_target: false,
            };
            self.queues.insert(target.channel, queue);
        }
    }

    /// Uses up as many targets as `source` stands for. Returns the slot of the target if both sides
    /// were recorded, and otherwise [`NO_SLOT`].
    #[inline]
    fn pop_for(&mut self, source: &ChannelOperation) -> u32 {
        let is_recorded = source.skipped == 0;
        let Some(queue) = self.queues.get_mut(&source.channel) else {
            self.counts.spare_sources += u64::from(is_recorded);
            return NO_SLOT;
        };
        let mut sources_left = source.skipped.max(1);
        while sources_left > 0 {
            let head = queue.head;
            let Some(slot) = self.slots.get(head as usize) else {
                if is_recorded {
                    self.counts.spare_sources += 1;
                    queue.lacks_target |= self.slots[queue.last as usize].is_recorded()
                        && source.time < queue.latest_completion;
                }
                break;
            };
            if slot.is_recorded() {
                queue.head = slot.next;
                if is_recorded {
                    return head;
                }
                sources_left -= 1;
            } else {
                let targets_left = &mut self.skipped_left[slot.id.index as usize];
                let paired = sources_left.min(*targets_left);
                sources_left -= paired;
                *targets_left -= paired;
                if *targets_left == 0 {
                    queue.head = slot.next;
                }
            }
        }
        NO_SLOT
    }

    /// Counts the spare targets, and unpairs those of doubtful channels.
    fn reject_doubtful_channels(&mut self, partition: &Partition) {
        for (channel, queue) in &self.queues {
            let mut spare_targets = 0;
            let mut at = queue.head;
            while let Some(slot) = self.slots.get(at as usize) {
                spare_targets += u64::from(slot.is_recorded());
                at = slot.next;
            }
            self.counts.spare_targets += spare_targets;

            let lacks_target = queue.lacks_target && !partition.is_stopped(channel.to);
            let lacks_source = spare_targets > 0 && !partition.is_stopped(channel.from);
            if lacks_target || lacks_source {
                let mut at = queue.first;
                while at != queue.head {
                    let slot = &mut self.slots[at as usize];
                    self.counts.doubtful += u64::from(slot.is_recorded());
                    slot.id.thread = NO_THREAD;
                    at = slot.next;
                }
            }
        }
    }
}
