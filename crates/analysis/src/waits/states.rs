//! Wait states and synchronisation points, as data.

use std::ops::Range;

use laggard_model::Nanos;

use crate::WaitKind;
use crate::groups::GroupId;
use crate::partition::Call;

/// Time that a thread spent in one call, waiting for a call on another thread to begin.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub time: Nanos,
    /// How long the call went on after both sides had synchronised.
    pub completion: Nanos,
    /// The same for the call that it waited for.
    pub cause_completion: Nanos,
    pub thread: u32,
    pub segment: u32,
    pub cause_rank: u32,
    /// The thread's number in the partition that owns `cause_rank`.
    pub cause_thread: u32,
    pub cause_segment: u32,
    pub kind: WaitKind,
    /// In an obstruction: how many segments before the call are work that ran beside the cause's,
    /// from about the same moment. Only the difference between the two is then a delay.
    pub parallel_segments: u16,
}

impl Wait {
    /// The wait of `call` until `cause` was entered, with no time for completing on either side.
    #[inline(always)]
    pub fn until(kind: WaitKind, call: Call, cause: Call) -> Wait {
        Wait {
            time: cause.enter - call.enter,
            completion: 0,
            cause_completion: 0,
            thread: call.thread,
            segment: call.segment,
            cause_rank: cause.rank,
            cause_thread: cause.thread,
            cause_segment: cause.segment,
            kind,
            parallel_segments: 0,
        }
    }

    /// Tells its call from all others, and orders waits by thread and time.
    #[inline]
    pub(super) fn call_key(&self) -> u64 {
        u64::from(self.thread) << 32 | u64::from(self.segment)
    }

    /// Of several waits in one call, the longest stands.
    #[inline]
    pub(super) fn keep_longer(&mut self, other: &Wait) {
        let wins_tie = other.time == self.time && other.tie_breaker() < self.tie_breaker();
        if other.time > self.time || wins_tie {
            *self = *other;
        }
    }

    /// Makes the choice independent of the order in which they were found.
    #[inline]
    fn tie_breaker(&self) -> impl Ord + use<> {
        let cause = (self.cause_rank, self.cause_thread, self.cause_segment);
        (self.kind, cause, self.completion, self.cause_completion)
    }
}

/// The wait states of a partition.
pub(crate) struct Waits {
    /// In the order of thread and time.
    pub all: Vec<Wait>,
    /// Where each thread's waits begin, and where the last one's end.
    thread_starts: Vec<u32>,
}

impl Waits {
    /// Sorts the candidates, and keeps the longest of each call.
    pub(super) fn new(mut all: Vec<Wait>, threads: u32) -> Waits {
        all.sort_by_key(Wait::call_key);
        all.dedup_by(|next, kept| {
            let is_same_call = next.call_key() == kept.call_key();
            if is_same_call {
                kept.keep_longer(next);
            }
            is_same_call
        });
        Waits::of_sorted(all, threads)
    }

    fn of_sorted(all: Vec<Wait>, threads: u32) -> Waits {
        let thread_starts = (0..=threads)
            .map(|thread| all.partition_point(|wait| wait.thread < thread) as u32)
            .collect();
        Waits { all, thread_starts }
    }

    pub fn retain(&mut self, keep: impl FnMut(&Wait) -> bool) {
        self.all.retain(keep);
        *self =
            Waits::of_sorted(std::mem::take(&mut self.all), self.thread_starts.len() as u32 - 1);
    }

    /// The indices of a thread's waits.
    pub fn of(&self, thread: u32) -> Range<usize> {
        let thread = thread as usize;
        self.thread_starts[thread] as usize..self.thread_starts[thread + 1] as usize
    }

    /// The wait in a call, if it has one.
    pub fn in_call(&self, thread: u32, segment: u32) -> Option<&Wait> {
        let next = self.all.get(self.first_from(thread, segment));
        next.filter(|wait| wait.thread == thread && wait.segment == segment)
    }

    /// The index of a thread's first wait in or after a segment.
    pub fn first_from(&self, thread: u32, segment: u32) -> usize {
        let own = self.of(thread);
        own.start + self.all[own].partition_point(|wait| wait.segment < segment)
    }
}

/// A call in which a thread synchronised with many peers at once, whether or not it waited there.
/// Between just two peers, the waits themselves are the synchronisation points.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SyncPoint {
    /// How long the call went on afterwards.
    pub completion: Nanos,
    pub thread: u32,
    pub segment: u32,
    pub participants: Participants,
}

/// Who took part in a [`SyncPoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Participants {
    /// In a [slice](crate::slices): a rank that waited for this call, in a wait that is folded.
    Released(u32),
    /// Likewise the rank that this call waited for.
    Awaited(u32),
    Ranks(GroupId),
    /// The other threads of the rank.
    Threads,
}
