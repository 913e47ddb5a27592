//! Finds wait states and synchronisation points.

mod collective;
mod pairwise;
mod team;

use std::cmp::Reverse;
use std::ops::Range;

use laggard_model::{Nanos, Segment};

use crate::WaitKind;
use crate::exchange::Exchange;
use crate::groups::GroupId;
use crate::matching::{Census, Matching};
use crate::partition::{Call, Partition};

/// Time that a thread spent in one call, waiting for a call on another thread to begin.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub time: Nanos,
    /// How long the call went on after both sides had met.
    pub completion: Nanos,
    /// The same for the call that it waited for.
    pub cause_completion: Nanos,
    pub thread: u32,
    pub segment: u32,
    pub cause_rank: u32,
    pub cause_thread: u32,
    pub cause_segment: u32,
    pub kind: WaitKind,
    pub wrong_order: bool,
}

impl Wait {
    /// Of several in one call, the least in this order stands.
    fn precedence(&self) -> impl Ord + use<> {
        let cause = (self.cause_rank, self.cause_thread, self.cause_segment);
        (Reverse(self.time), self.kind, cause, self.completion, self.cause_completion)
    }
}

/// Whom a [`Meeting`] is with.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Company {
    Ranks(GroupId),
    /// The other threads of the rank.
    Threads,
}

/// A synchronisation point with many peers at once. Those with one peer are the ends of waits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Meeting {
    pub completion: Nanos,
    pub thread: u32,
    pub segment: u32,
    pub company: Company,
}

/// The wait states of a partition, in the order of thread and time.
pub(crate) struct Waits {
    pub all: Vec<Wait>,
    /// Where each thread's waits begin, and where the last one's end.
    starts: Vec<u32>,
}

impl Waits {
    /// The indices of a thread's waits.
    pub fn of(&self, thread: u32) -> Range<usize> {
        self.starts[thread as usize] as usize..self.starts[thread as usize + 1] as usize
    }

    /// The index of a thread's first wait in or after a segment.
    pub fn first_from(&self, thread: u32, segment: u32) -> usize {
        let own = self.of(thread);
        own.start + self.all[own].partition_point(|wait| wait.segment < segment)
    }
}

/// What the passes have found so far, in no order.
#[derive(Default)]
struct Found {
    waits: Vec<Wait>,
    meetings: Vec<Meeting>,
}

impl Found {
    /// Notes that `call` could not end before `cause` began. Completion counts from `met`, the
    /// earliest end among those that synchronise.
    #[inline]
    fn offer(&mut self, kind: WaitKind, call: Call, cause: Call, met: Nanos) {
        let released = cause.enter.min(call.leave);
        if released <= call.enter || (cause.rank, cause.thread) == (call.rank, call.thread) {
            return;
        }
        let wait = Wait {
            time: released - call.enter,
            completion: (call.leave - met.max(released)).max(0),
            cause_completion: (cause.leave - met.max(cause.enter)).max(0),
            thread: call.thread,
            segment: call.segment,
            cause_rank: cause.rank,
            cause_thread: cause.thread,
            cause_segment: cause.segment,
            kind,
            wrong_order: false,
        };
        match self.waits.last_mut() {
            Some(last) if (last.thread, last.segment) == (wait.thread, wait.segment) => {
                if wait.precedence() < last.precedence() {
                    *last = wait;
                }
            }
            _ => self.waits.push(wait),
        }
    }

    /// As [`offer`](Self::offer), where only these two calls synchronise.
    #[inline]
    fn offer_pair(&mut self, kind: WaitKind, call: Call, cause: Call) {
        self.offer(kind, call, cause, call.leave.min(cause.leave));
    }

    fn meet(&mut self, thread: u32, segment: Segment, company: Company, completion: Nanos) {
        let completion = completion.max(0);
        self.meetings.push(Meeting { completion, thread, segment: segment.0, company });
    }
}

/// The waits, the meetings in the order of thread and time, and this worker's count of collectives.
pub(crate) fn find<E: Exchange>(
    partition: &Partition<E>,
    matching: &Matching,
) -> (Waits, Vec<Meeting>, Census) {
    let mut found = Found::default();
    let sent = pairwise::messages(partition, &matching.messages, &mut found);
    pairwise::epochs(partition, &matching.epochs, &mut found);
    pairwise::neighbours(partition, &matching.neighbours, &mut found);
    let census = collective::find(partition, &matching.collectives, &mut found);
    team::find(partition, &mut found);

    let Found { waits: mut all, mut meetings } = found;
    meetings.sort_by_key(|meeting| (meeting.thread, meeting.segment));
    all.sort_by_key(|wait| (wait.thread, wait.segment));
    all.dedup_by(|next, kept| {
        let is_same_call = (next.thread, next.segment) == (kept.thread, kept.segment);
        if is_same_call && next.precedence() < kept.precedence() {
            *kept = *next;
        }
        is_same_call
    });
    all.shrink_to_fit();
    let start = |thread| all.partition_point(|wait| wait.thread < thread) as u32;
    let starts = (0..=partition.threads().end).map(start).collect();
    let mut waits = Waits { all, starts };
    sent.mark_wrong_order(partition, &mut waits);
    (waits, meetings, census)
}
