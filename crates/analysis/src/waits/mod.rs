//! Finds wait states and synchronisation points.

mod collective;
mod pairwise;
mod team;
mod wrong_order;

use std::ops::Range;

use laggard_model::{Nanos, Segment};

pub(crate) use self::wrong_order::SendTimes;
use crate::WaitKind;
use crate::clocks::Violations;
use crate::groups::GroupId;
use crate::matching::{Census, Matching};
use crate::partition::{Call, Partition};
use laggard_model::column;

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
}

impl Wait {
    /// Orders waits by thread and time.
    #[inline]
    fn call(&self) -> u64 {
        u64::from(self.thread) << 32 | u64::from(self.segment)
    }

    /// Of several waits in one call the longest stands, whichever was found first.
    #[inline]
    fn keep_longer(&mut self, other: &Wait) {
        let tie = |w: &Wait| {
            (
                w.kind,
                w.cause_rank,
                w.cause_thread,
                w.cause_segment,
                w.completion,
                w.cause_completion,
            )
        };
        if other.time > self.time || other.time == self.time && tie(other) < tie(self) {
            *self = *other;
        }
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

/// How many calls' waits can be found again at once.
const RECENT: usize = 1 << 16;

/// What the passes have found so far, in no order.
struct Found {
    waits: Vec<Wait>,
    /// By a hash of its call, the segment and the index of a recent wait. With it, the many candidates of one
    /// `MPI_Waitall` seldom take room of their own.
    recent: Vec<[u32; 2]>,
    meetings: Vec<Meeting>,
    violations: Violations,
}

/// The synchronisation of one partition.
pub(crate) struct Synchronisation {
    pub waits: Waits,
    /// In the order of thread and time.
    pub meetings: Vec<Meeting>,
    pub sent: SendTimes,
    pub census: Census,
    /// If there are any, the clocks need repair and the rest is not to be used.
    pub violations: Violations,
}

impl Found {
    /// Notes that `call` could not end before `cause` began. Completion counts from `met`, the
    /// earliest end among those that synchronise.
    #[inline(always)]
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
        };
        let hash = call.thread.wrapping_mul(0x9E37_79B1).wrapping_add(call.segment / 2);
        let [segment, index] = &mut self.recent[hash as usize % RECENT];
        // The segment spares a new call the look at an old wait, which has left the cache.
        if *segment == call.segment
            && let Some(known) = self.waits.get_mut(*index as usize)
            && known.call() == wait.call()
        {
            return known.keep_longer(&wait);
        }
        (*segment, *index) = (call.segment, self.waits.len() as u32);
        column::push(&mut self.waits, wait);
    }

    /// As [`offer`](Self::offer), where only these two calls synchronise.
    #[inline(always)]
    fn offer_pair(&mut self, kind: WaitKind, call: Call, cause: Call) {
        self.offer(kind, call, cause, call.leave.min(cause.leave));
    }

    fn meet(&mut self, thread: u32, segment: Segment, company: Company, completion: Nanos) {
        let completion = completion.max(0);
        self.meetings.push(Meeting { completion, thread, segment: segment.0, company });
    }
}

pub(crate) fn find(partition: &Partition, matching: &Matching) -> Synchronisation {
    let violations = Violations::default();
    let mut found =
        Found { waits: vec![], recent: vec![[0; 2]; RECENT], meetings: vec![], violations };
    let sent = pairwise::messages(partition, &matching.messages, &mut found);
    pairwise::epochs(partition, &matching.epochs, &mut found);
    pairwise::neighbours(partition, &matching.neighbours, &mut found);
    let census = collective::find(partition, &matching.collectives, &mut found);
    team::find(partition, &mut found);

    let Found { waits: mut all, mut meetings, violations, .. } = found;

    all.sort_by_key(Wait::call);
    all.dedup_by(|next, kept| {
        let is_same_call = next.call() == kept.call();
        if is_same_call {
            kept.keep_longer(next);
        }
        is_same_call
    });
    let start = |thread| all.partition_point(|wait| wait.thread < thread) as u32;
    let starts = (0..=partition.threads().end).map(start).collect();
    let waits = Waits { all, starts };
    team::share_meetings(partition, &waits, &mut meetings);
    meetings.sort_by_key(|meeting| (meeting.thread, meeting.segment));
    Synchronisation { waits, meetings, sent, census, violations }
}
