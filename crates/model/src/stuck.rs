//! What a thread waits for in the call that the input ends in.

use serde::{Deserialize, Serialize};

use crate::{
    CollectiveOp, CommId, Envelope, EpochSide, MpiFunction, Nanos, Rank, SourceLine, WindowLock,
    is_offset_name,
};

/// An operation that has started and is not known to be complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PendingOp {
    /// A send.
    Send(Envelope),
    /// A receive or a probe.
    Receive {
        /// The communicator.
        comm: CommId,
        /// The sender; `None` for any.
        peer: Option<Rank>,
        /// The tag; `None` for any.
        tag: Option<u32>,
    },
    /// A collective operation.
    Collective {
        /// The communicator, window or file.
        comm: CommId,
        /// The pattern.
        op: CollectiveOp,
        /// How many more the rank has started on that communicator since.
        later: u64,
    },
    /// A one-sided call that needs a lock, or else at least its target's attention.
    Lock(WindowLock),
    /// `MPI_Win_start` on this window, whose targets are not known.
    EpochStart(CommId),
    /// A call in an open epoch of post/start/complete/wait, which needs the other side's.
    Epoch {
        /// The window.
        window: CommId,
        /// This rank's role.
        side: EpochSide,
    },
}

/// What a rank that did not finish had done last. It tells where the ranks' ways parted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastCalls {
    /// The places that the lists here refer to by index, each once.
    pub places: Vec<CallPlace>,
    /// Its last few collectives, the latest last. None went unrecorded since the first of them.
    pub collectives: Vec<PastCollective>,
    /// Where the communicators, windows and files of those were made, but for the predefined ones.
    pub origins: Vec<(CommId, u32)>,
    /// The window locks that it has asked for and not given up, each with the place of that.
    pub locks: Vec<(WindowLock, u32)>,
}

/// A collective that a rank has entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastCollective {
    /// The communicator, window or file.
    pub comm: CommId,
    /// Its number there, counted from 1.
    pub number: u64,
    /// The pattern.
    pub op: CollectiveOp,
    /// The root, where it has one.
    pub root: Option<Rank>,
    /// An index into [`LastCalls::places`].
    pub place: u32,
}

/// An MPI call in the program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallPlace {
    /// The name of the MPI function.
    pub call: String,
    /// What that is.
    pub function: Option<MpiFunction>,
    /// The function that calls it, with the line of the call.
    pub caller: Option<Frame>,
}

/// A thread in an MPI call that it never left.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StuckCall {
    /// The kernel's id for the thread.
    pub tid: u32,
    /// The MPI function.
    pub call: String,
    /// The function that called it.
    pub caller: Option<Frame>,
    /// How long it had been there.
    pub waited: Nanos,
    /// What it waits for. With none, that is not known.
    pub needs: Vec<PendingOp>,
    /// Whether one of those may be enough to end the call.
    pub any: bool,
    /// Whether it polls in a loop, which the program is free to give up.
    pub is_polling: bool,
}

/// One level of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// The function's name.
    pub function: String,
    /// The line that it was at.
    pub source: Option<SourceLine>,
}

impl Frame {
    /// Whether the function is known only by its offset in a binary.
    pub fn is_offset(&self) -> bool {
        is_offset_name(&self.function)
    }
}
