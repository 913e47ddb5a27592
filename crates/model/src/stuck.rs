//! What a thread waits for in the call that the input ends in.

use serde::{Deserialize, Serialize};

use crate::{CollectiveOp, CommId, Envelope, Nanos, Rank, SourceLine, is_offset_name};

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
