//! Messages, collectives and other synchronisation, as one side saw them. Nothing is matched yet.

use serde::{Deserialize, Serialize};

use crate::{CommId, Nanos, Rank, Segment};

/// A group of ranks with its own order of operations: a communicator, a window or a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Communicator {
    /// The world ranks, in the communicator's order. Empty for one like `MPI_COMM_SELF`, on which
    /// every rank is alone.
    pub members: Vec<Rank>,
    /// For an inter-communicator, where in `members` the second group begins.
    pub second_group: Option<u32>,
}

/// What matches a send with a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Envelope {
    /// The communicator.
    pub comm: CommId,
    /// The other side.
    pub peer: Rank,
    /// The tag as it was sent.
    pub tag: u32,
}

impl Envelope {
    /// Partitioned messages match only each other, so their tags have this bit, which no tag of
    /// MPI's has.
    pub const PARTITIONED: u32 = 1 << 31;

    /// The tag as the program gave it.
    pub fn plain_tag(self) -> u32 {
        self.tag & !Envelope::PARTITIONED
    }
}

/// One side of a point-to-point message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// Whom it went to or came from.
    pub envelope: Envelope,
    /// The call that started the send or posted the receive.
    pub start: Segment,
    /// The call that completed it, or [`Segment::NONE`]. In a blocking call it equals `start`.
    pub completion: Segment,
    /// Whether the completing call blocks for this message: not so a single `MPI_Test`, nor a
    /// buffered send.
    pub blocks: bool,
    /// Whether it is a send in buffered mode, which never waits for its receiver.
    pub is_buffered: bool,
    /// Nanoseconds, at least, from the enter of `start` until a send went out, or from the arrival
    /// of a receive to the leave of `completion`. It sharpens the check of clocks; 0 always holds.
    pub inset: u16,
    /// The payload.
    pub bytes: u64,
}

/// A blocking probe, or a spin on probes, that ended because a message had come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    /// The probing call.
    pub segment: Segment,
    /// The index in [`Timeline::receives`](crate::Timeline::receives) of the message that it found.
    pub receive: u32,
}

/// Who depends on whom in a collective operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CollectiveOp {
    /// `MPI_Init` and `MPI_Init_thread`.
    Init,
    /// `MPI_Finalize`.
    Finalize,
    /// `MPI_Barrier`.
    Barrier,
    /// All depend on all: the Allreduce, Allgather, Alltoall and Reduce_scatter families.
    AllToAll,
    /// Each may depend on any, but need not on all: Alltoallv and Alltoallw. That a rank leaves
    /// before another enters is no sign of a wrong clock.
    AllToSome,
    /// All depend on the root: Bcast and Scatter.
    OneToAll,
    /// The root depends on all: Reduce and Gather.
    AllToOne,
    /// Each depends on the lower ranks: Scan and Exscan.
    Scan,
    /// Each depends on its [`Process::neighbours`](crate::Process::neighbours).
    Neighbourhood,
    /// Creating or freeing a communicator or a window.
    Management,
    /// `MPI_Win_fence`.
    Fence,
    /// Collective I/O, with opening and closing the file.
    FileIo,
}

impl CollectiveOp {
    /// Every pattern, at the place that `as usize` gives. Exported traces hold these numbers.
    pub const ALL: [CollectiveOp; 12] = {
        use CollectiveOp::*;
        [
            Init,
            Finalize,
            Barrier,
            AllToAll,
            AllToSome,
            OneToAll,
            AllToOne,
            Scan,
            Neighbourhood,
            Management,
            Fence,
            FileIo,
        ]
    };

    /// Whether it is the start or the end of MPI, which no communicator counts.
    pub fn is_lifetime(self) -> bool {
        matches!(self, CollectiveOp::Init | CollectiveOp::Finalize)
    }
}

/// One rank's part in a collective operation. The k-th on a communicator matches the others' k-th.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collective {
    /// The communicator, window or file.
    pub comm: CommId,
    /// The pattern.
    pub op: CollectiveOp,
    /// The root, where the operation has one and this rank knows it.
    pub root: Option<Rank>,
    /// The call that started it.
    pub start: Segment,
    /// The call that completed it, or [`Segment::NONE`]. In a blocking call it equals `start`.
    pub completion: Segment,
    /// Whether the completing call blocks for it: not so a single `MPI_Test`.
    pub blocks: bool,
    /// How long after the enter of `start` the operation began.
    pub begin_after: Nanos,
    /// How long before the leave of `completion` it ended.
    pub end_before: Nanos,
    /// The payload that this rank contributes.
    pub bytes_sent: u64,
    /// The payload that this rank gets.
    pub bytes_received: u64,
}

/// The role of a rank in an [`Epoch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum EpochSide {
    /// The origin, from `MPI_Win_start` to `MPI_Win_complete`.
    Access,
    /// The target, from `MPI_Win_post` to `MPI_Win_wait`.
    Exposure,
}

/// A one-sided epoch. On a window, an origin's k-th access to a target matches that target's k-th
/// exposure to the origin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    /// The window.
    pub window: CommId,
    /// This rank's role.
    pub side: EpochSide,
    /// The ranks on the other side.
    pub peers: Vec<Rank>,
    /// The call that opened it.
    pub open: Segment,
    /// The call that closed it, or [`Segment::NONE`].
    pub close: Segment,
}

/// What a thread does in a [`TeamEvent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TeamEventKind {
    /// The master opens a parallel region at the enter of the segment.
    Fork,
    /// A worker idles through the segment, until the team's next fork.
    Idle,
    /// The thread spends the segment in a barrier of the team.
    Barrier,
}

/// Synchronisation among a rank's threads. In a team, the k-th barriers match one another, and
/// each worker's k-th idle segment matches the master's k-th fork.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TeamEvent {
    /// Tells the teams of one rank apart.
    pub team: u32,
    /// What happened.
    pub kind: TeamEventKind,
    /// Where.
    pub segment: Segment,
}

/// Operations known only by their number. They keep their places in the order of matching.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Skipped {
    /// The number of sends with this envelope.
    Sends(Envelope, u64),
    /// The number of receives with this envelope.
    Receives(Envelope, u64),
    /// The number of collectives on this communicator.
    Collectives(CommId, u64),
}

impl Skipped {
    /// How many they are.
    pub fn count(self) -> u64 {
        let (Skipped::Sends(_, count)
        | Skipped::Receives(_, count)
        | Skipped::Collectives(_, count)) = self;
        count
    }

    /// Their communicator.
    pub fn comm(self) -> CommId {
        match self {
            Skipped::Sends(envelope, _) | Skipped::Receives(envelope, _) => envelope.comm,
            Skipped::Collectives(comm, _) => comm,
        }
    }

    /// The same on another communicator.
    pub fn with_comm(self, comm: CommId) -> Skipped {
        match self {
            Skipped::Sends(envelope, count) => Skipped::Sends(Envelope { comm, ..envelope }, count),
            Skipped::Receives(envelope, count) => {
                Skipped::Receives(Envelope { comm, ..envelope }, count)
            }
            Skipped::Collectives(_, count) => Skipped::Collectives(comm, count),
        }
    }

    /// Another number of the same.
    pub fn with_count(self, count: u64) -> Skipped {
        match self {
            Skipped::Sends(envelope, _) => Skipped::Sends(envelope, count),
            Skipped::Receives(envelope, _) => Skipped::Receives(envelope, count),
            Skipped::Collectives(comm, _) => Skipped::Collectives(comm, count),
        }
    }
}
