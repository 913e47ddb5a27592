//! One-sided transfers and window locks, as their origin saw them.

use serde::{Deserialize, Serialize};

use crate::{CommId, Rank, Segment};

/// Who else may hold a window lock at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LockMode {
    /// Others with a shared lock.
    Shared,
    /// Nobody.
    Exclusive,
}

/// A lock on one rank's part of a window, or on all parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowLock {
    /// The window.
    pub window: CommId,
    /// The rank whose part is locked. `None` for `MPI_Win_lock_all`.
    pub target: Option<Rank>,
    /// Whom it keeps out.
    pub mode: LockMode,
}

impl WindowLock {
    /// Whether two ranks cannot hold these at once.
    pub fn conflicts_with(self, other: WindowLock) -> bool {
        self.window == other.window
            && self.target.zip(other.target).is_none_or(|(own, others)| own == others)
            && (self.mode == LockMode::Exclusive || other.mode == LockMode::Exclusive)
    }
}

/// The time from a lock to its unlock. The library may take the lock in any call of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockEpoch {
    /// What was locked.
    pub lock: WindowLock,
    /// The call that asked for it, or [`Segment::NONE`] if that was cut off.
    pub open: Segment,
    /// The call that gave it up.
    pub close: Segment,
}

/// A call that may need something of a window's target: a transfer, a lock, or the completion of
/// transfers. A call that completes those to several targets has one for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// The call.
    pub segment: Segment,
    /// The window.
    pub window: CommId,
    /// The target. `None` where the call locks or unlocks all.
    pub target: Option<Rank>,
    /// The lock that the origin has asked for there.
    pub lock: Option<LockMode>,
    /// Whether any of the transfers has a datatype with gaps.
    pub has_gaps: bool,
    /// How many transfers the call starts or completes.
    pub transfers: u32,
    /// Their payload, in either direction.
    pub bytes: u64,
}
