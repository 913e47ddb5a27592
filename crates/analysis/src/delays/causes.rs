//! Tells each wait to the worker that has its cause, since that is where its costs are charged.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, Segment, column};

use crate::WaitKind;
use crate::partition::Partition;
use crate::profile::SyncInterval;
use crate::span::Span;
use crate::waits::Waits;

/// A wait, as the worker of its cause knows it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct CausedWait {
    /// `w`, the length of the wait.
    pub time: Nanos,
    /// How long the cause's call went on after the two sides had synchronised.
    pub cause_completion: Nanos,
    pub cause_thread: u32,
    pub cause_segment: u32,
    pub waiter_rank: u32,
    /// The call path in which it waited.
    pub waiter_path: u32,
    /// The code of a [`WaitKind`].
    pub kind: u16,
    /// Whether it is in the [zones](crate::partition::Zones) of those names.
    is_counted: u8,
    is_to_be_folded: u8,
}

impl CausedWait {
    #[inline]
    pub fn kind(&self) -> WaitKind {
        WaitKind::from_code(self.kind.into())
    }

    #[inline]
    pub fn is_counted(&self) -> bool {
        self.is_counted != 0
    }

    #[inline]
    pub fn is_to_be_folded(&self) -> bool {
        self.is_to_be_folded != 0
    }
}

/// The waits that this partition's ranks caused.
pub(super) struct Causes {
    /// Grouped by the worker of the waiter, and in the order that they have there. So further data
    /// on them can travel in that order, without an address.
    pub waits: Vec<CausedWait>,
    /// For each of `waits`, the synchronisation interval of its cause.
    pub intervals: Vec<SyncInterval>,
    /// For each worker, where its group begins in `waits`.
    pub worker_starts: Vec<usize>,
}

/// Sends off this partition's waits, and returns [`Causes::waits`] and [`Causes::worker_starts`].
pub(super) fn exchange(partition: &Partition, waits: &Waits) -> (Vec<CausedWait>, Vec<usize>) {
    let mut outgoing = partition.workers.empty_lists();
    for wait in &waits.all {
        let caused = CausedWait {
            time: wait.time,
            cause_completion: wait.cause_completion,
            cause_thread: wait.cause_thread,
            cause_segment: wait.cause_segment,
            waiter_rank: partition.rank(wait.thread).0,
            waiter_path: partition.path(wait.thread, wait.segment).0,
            kind: wait.kind as u16,
            is_counted: partition.counts(wait.thread, wait.segment).into(),
            is_to_be_folded: (wait.segment < partition.zones(wait.thread).next_folded).into(),
        };
        column::push(&mut outgoing[partition.owner(wait.cause_rank)], caused);
    }
    let (incoming, counts) = partition.workers.all_to_all_joined(outgoing);
    let mut worker_starts = Vec::with_capacity(counts.len());
    let mut start = 0;
    for count in counts {
        worker_starts.push(start);
        start += count;
    }
    (incoming, worker_starts)
}

impl Causes {
    /// The synchronisation interval of a wait's cause, in time.
    #[inline]
    pub fn span(&self, partition: &Partition, caused: usize) -> Span {
        let timeline = partition.timeline(self.waits[caused].cause_thread);
        let SyncInterval { from, to, .. } = self.intervals[caused];
        Span { start: timeline.enter(Segment(from)), end: timeline.enter(Segment(to)) }
    }
}
