//! The kinds of waiting.

use schemars::JsonSchema;
use serde::Serialize;

/// What a thread waited for. A call has at most one wait state, so kinds never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitKind {
    /// A receive or a probe waited for the send to start.
    LateSender,
    /// A send waited for the receive to be posted.
    LateReceiver,
    /// For the last rank to reach `MPI_Barrier`.
    WaitAtBarrier,
    /// For the last rank to reach an all-to-all operation, such as `MPI_Allreduce`.
    WaitAtNxn,
    /// For the root of a broadcast or scatter.
    LateBroadcast,
    /// The root of a reduction or gather waited for the last contribution.
    EarlyReduce,
    /// For a lower rank in a scan.
    EarlyScan,
    /// For the last rank to reach `MPI_Finalize`.
    WaitAtFinalize,
    /// For the last neighbour to reach a neighbourhood collective.
    WaitAtNeighbourhood,
    /// For another rank, while creating or freeing a communicator or a window.
    WaitAtManagement,
    /// For another rank to reach `MPI_Win_fence`.
    WaitAtFence,
    /// For another rank to reach collective I/O.
    WaitAtFileIo,
    /// The origin of one-sided access waited for the target's `MPI_Win_post`.
    LatePost,
    /// `MPI_Win_wait` waited for an origin's `MPI_Win_complete`.
    EarlyWait,
    /// For the last thread to reach an OpenMP barrier.
    WaitAtOmpBarrier,
    /// For another thread to give back an OpenMP lock, or to leave a critical section.
    WaitAtOmpLock,
    /// An OpenMP worker waited for the next parallel region.
    IdleThread,
    /// A thread waited for a kernel or a copy on the GPU.
    WaitForGpu,
    /// A rank's GPU had no work on any stream.
    IdleGpu,
    /// A transfer stood still until the other side next entered MPI.
    NoProgress,
    /// A one-sided call waited for a window lock that another rank held.
    WindowLock,
}

impl WaitKind {
    /// Every kind, at the index of its discriminant, which stands for it in plain data.
    pub(crate) const ALL: [WaitKind; 21] = [
        Self::LateSender,
        Self::LateReceiver,
        Self::WaitAtBarrier,
        Self::WaitAtNxn,
        Self::LateBroadcast,
        Self::EarlyReduce,
        Self::EarlyScan,
        Self::WaitAtFinalize,
        Self::WaitAtNeighbourhood,
        Self::WaitAtManagement,
        Self::WaitAtFence,
        Self::WaitAtFileIo,
        Self::LatePost,
        Self::EarlyWait,
        Self::WaitAtOmpBarrier,
        Self::WaitAtOmpLock,
        Self::IdleThread,
        Self::WaitForGpu,
        Self::IdleGpu,
        Self::NoProgress,
        Self::WindowLock,
    ];

    /// The kind that a number in plain data stands for.
    #[inline]
    pub fn from_code(code: u32) -> Self {
        Self::ALL[code as usize]
    }

    pub(crate) fn is_point_to_point(self) -> bool {
        matches!(self, Self::LateSender | Self::LateReceiver)
    }

    /// Whether it is an *obstruction*: waiting for a rank that is not late for anything, but in the way.
    #[inline]
    pub fn is_obstruction(self) -> bool {
        matches!(self, Self::NoProgress | Self::WindowLock)
    }

    /// Whether the two ranks have synchronised by it.
    #[inline]
    pub(crate) fn synchronises_ranks(self) -> bool {
        !self.is_among_threads() && !self.is_obstruction()
    }

    /// Whether it is waiting for another thread of the same rank.
    #[inline]
    pub fn is_among_threads(self) -> bool {
        matches!(self, Self::WaitAtOmpBarrier | Self::WaitAtOmpLock | Self::IdleThread)
    }
}

#[test]
fn codes_are_discriminants() {
    assert!(WaitKind::ALL.into_iter().all(|kind| WaitKind::from_code(kind as u32) == kind));
}
