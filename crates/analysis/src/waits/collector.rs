//! Turns dependencies between calls into wait states.

use laggard_model::{Nanos, Segment, column};

use super::states::{Participants, SyncPoint, Wait};
use crate::WaitKind;
use crate::clocks::Violations;
use crate::partition::Call;

/// The size of the table of recent waits. It has room for the calls of several batches of messages.
const RECENT_WAITS: usize = 1 << 16;
/// Knuth's multiplicative hash: 2³² over the golden ratio.
const HASH_MULTIPLIER: u32 = 0x9E37_79B1;

/// What has been found so far, in no order.
pub(super) struct Collector {
    /// A call may still have several.
    pub waits: Vec<Wait>,
    pub sync_points: Vec<SyncPoint>,
    pub violations: Violations,
    /// By a hash of its call, a wait that was lately found. With it, the many candidates of one
    /// `MPI_Waitall` seldom take room of their own.
    recent: Vec<RecentWait>,
}

#[derive(Clone, Copy, Default)]
struct RecentWait {
    /// Comparing this first spares a new call the look at an old wait, which has left the cache.
    segment: u32,
    index: u32,
}

impl Collector {
    pub fn new() -> Self {
        Collector {
            waits: Vec::new(),
            sync_points: Vec::new(),
            violations: Violations::default(),
            recent: vec![RecentWait::default(); RECENT_WAITS],
        }
    }

    /// Notes that `call` could not end before `cause` began, which is a wait if it came first.
    /// `synchronised` is the earliest end among all the calls that synchronise.
    #[inline(always)]
    pub fn offer(&mut self, kind: WaitKind, call: Call, cause: Call, synchronised: Nanos) {
        let wait_end = cause.enter.min(call.leave);
        let is_same_thread = cause.rank == call.rank && cause.thread == call.thread;
        if wait_end <= call.enter || is_same_thread {
            return;
        }
        let wait = Wait {
            time: wait_end - call.enter,
            completion: (call.leave - synchronised.max(wait_end)).max(0),
            cause_completion: (cause.leave - synchronised.max(cause.enter)).max(0),
            ..Wait::until(kind, call, cause)
        };
        // Calls and work alternate, so only every second segment is a call.
        let hash = call.thread.wrapping_mul(HASH_MULTIPLIER).wrapping_add(call.segment / 2);
        let recent = &mut self.recent[hash as usize % RECENT_WAITS];
        if recent.segment == call.segment
            && let Some(known) = self.waits.get_mut(recent.index as usize)
            && known.call_key() == wait.call_key()
        {
            known.keep_longer(&wait);
            return;
        }
        *recent = RecentWait { segment: call.segment, index: self.waits.len() as u32 };
        column::push(&mut self.waits, wait);
    }

    /// As [`offer`](Self::offer), where only these two calls synchronise.
    #[inline(always)]
    pub fn offer_pair(&mut self, kind: WaitKind, call: Call, cause: Call) {
        self.offer(kind, call, cause, call.leave.min(cause.leave));
    }

    pub fn add_sync_point(
        &mut self,
        thread: u32,
        segment: Segment,
        participants: Participants,
        completion: Nanos,
    ) {
        let completion = completion.max(0);
        self.sync_points.push(SyncPoint { completion, thread, segment: segment.0, participants });
    }
}
