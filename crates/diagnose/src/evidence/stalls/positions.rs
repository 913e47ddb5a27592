//! Where each rank of a standstill is, and what it waits for there.

use std::rc::Rc;

use laggard_model::python::installed_path;
use laggard_model::resources::ThreadState;
use laggard_model::{Ending, EpochSide, Frame, Label, PendingOp, Rank, StuckCall, WindowLock};

use super::blockers::{Wait, has_finalized};
use super::divergence::{self, Divergence};
use super::{ChainLink, WaitForGraph, is_gone, resources_of};
use crate::code::{CallSite, Function};
use crate::evidence::hosts::main_thread;

/// An MPI call that cannot return as things stand.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockedCall {
    /// The rank that is in it. For a collective, all that are.
    pub ranks: Vec<u32>,
    /// The call.
    pub site: CallSite,
    /// Whether it is polled in a loop.
    pub is_polling: bool,
    /// The ranks that it waits for.
    pub blockers: Vec<u32>,
    /// What it needs of them.
    pub awaited: Awaited,
    /// For a collective: the first of them whose collectives are known to differ, and how.
    pub divergence: Option<(u32, Divergence)>,
}

/// What a blocked call needs of other ranks.
#[derive(Clone, Debug, PartialEq)]
pub enum Awaited {
    /// That they receive its message.
    Receive {
        /// The message's tag.
        tag: u32,
    },
    /// That they send it a message.
    Message {
        /// Whether any rank may.
        is_from_any: bool,
        /// `None` for any.
        tag: Option<u32>,
        /// A message that the right rank did send, and that no receive takes.
        near_miss: Option<NearMiss>,
    },
    /// That they enter the same collective.
    Collective,
    /// The same, but they have entered another in its place, or named another root.
    MismatchedCollective,
    /// That they give up a window lock.
    Unlock {
        /// The rank whose part of the window it needs. `None` for all.
        target: Option<u32>,
        /// Where the first of them took the lock.
        locked_at: CallSite,
    },
    /// That they enter MPI, as the targets of a one-sided call.
    Progress,
    /// That they call `MPI_Win_post` for it.
    Post {
        /// Whether it is known that they are its targets. Otherwise some of them are.
        are_targets: bool,
    },
    /// That they call `MPI_Win_complete` for it.
    Complete,
}

/// How a message from the right rank differs from what a receive asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NearMiss {
    /// It is on another communicator.
    OtherCommunicator,
    /// It has this tag.
    OtherTag(u32),
}

/// Where a rank is that waits for no other.
#[derive(Clone, Debug, PartialEq)]
pub enum Whereabouts {
    /// The input does not hold the rank.
    NotRecorded,
    /// It has entered `MPI_Finalize`.
    Finalizing,
    /// It has entered `MPI_Finalize` because its Python script has ended.
    ScriptEnded,
    /// Its Python script has ended with an exception.
    Raised {
        /// The exception's class.
        class: String,
        /// Its text, which may be empty.
        message: String,
        /// The innermost of the application's frames in its traceback.
        frame: Option<Frame>,
    },
    /// It has exited.
    Exited,
    /// It is in a call that may return by itself.
    InCall(CallSite),
    /// It is outside MPI.
    OutsideMpi {
        /// The state of its main thread.
        state: Option<ThreadState>,
        /// The innermost of the application's frames.
        frame: Option<Frame>,
    },
}

impl WaitForGraph<'_> {
    pub fn blocked_call(&self, ChainLink { rank, stall, wait }: ChainLink) -> BlockedCall {
        BlockedCall {
            ranks: self.participants(rank, wait),
            site: call_site(stall),
            is_polling: stall.is_polling,
            blockers: wait.blockers.ranks.clone(),
            awaited: self.awaited(rank, wait),
            divergence: self.divergence(rank, wait),
        }
    }

    fn divergence(&self, rank: u32, wait: &Wait) -> Option<(u32, Divergence)> {
        let PendingOp::Collective { comm, op, later } = wait.need else { return None };
        let waiter = self.finder.process(rank)?;
        let number = self.finder.slot(Rank(rank), comm, op, later).number;
        wait.blockers.ranks.iter().find_map(|&blocker| {
            let other = self.finder.process(blocker)?;
            Some((blocker, divergence::find(self.run, waiter, other, comm, number)?))
        })
    }

    /// Where a rank took a lock that keeps this one out, if it has.
    fn locked_at(&self, rank: u32, wanted: WindowLock) -> Option<CallSite> {
        let last = &self.finder.process(rank)?.last_calls;
        let &(_, place) = last.locks.iter().find(|(own, _)| own.conflicts_with(wanted))?;
        Some(divergence::site(&last.places[place as usize]))
    }

    fn awaited(&self, rank: u32, wait: &Wait) -> Awaited {
        match wait.need {
            PendingOp::Send(envelope) => Awaited::Receive { tag: envelope.tag },
            PendingOp::Receive { comm, peer, tag } => {
                let sent = self.finder.unexpected_at(rank).find(|sent| Some(sent.peer) == peer);
                let near_miss = sent.map(|sent| match sent.comm == comm {
                    true => NearMiss::OtherTag(sent.tag),
                    false => NearMiss::OtherCommunicator,
                });
                Awaited::Message { is_from_any: peer.is_none(), tag, near_miss }
            }
            PendingOp::Collective { .. } if wait.blockers.is_mismatch => {
                Awaited::MismatchedCollective
            }
            PendingOp::Collective { .. } => Awaited::Collective,
            PendingOp::Lock(lock) => match self.locked_at(wait.blockers.ranks[0], lock) {
                Some(locked_at) => {
                    Awaited::Unlock { target: lock.target.map(|own| own.0), locked_at }
                }
                None => Awaited::Progress,
            },
            PendingOp::EpochStart(_) => {
                Awaited::Post { are_targets: wait.blockers.ranks.len() == 1 }
            }
            PendingOp::Epoch { side: EpochSide::Access, .. } => Awaited::Post { are_targets: true },
            PendingOp::Epoch { side: EpochSide::Exposure, .. } => Awaited::Complete,
        }
    }

    /// The ranks that are in the same collective, or else this one alone.
    fn participants(&self, rank: u32, wait: &Wait) -> Vec<u32> {
        if !matches!(wait.need, PendingOp::Collective { .. }) {
            return vec![rank];
        }
        let is_same = |other: &Wait| Rc::ptr_eq(&other.blockers, &wait.blockers);
        let alike = self.waiters.iter().filter(|(_, waiter)| waiter.waits().any(is_same));
        alike.map(|(&rank, _)| rank).collect()
    }

    pub fn whereabouts(&self, rank: u32) -> Whereabouts {
        let Some(process) = self.finder.process(rank) else { return Whereabouts::NotRecorded };
        if let Some(exception) = &process.exception {
            return Whereabouts::Raised {
                class: exception.class.clone(),
                message: exception.message.clone(),
                frame: own_frame(&exception.stack).cloned(),
            };
        }
        if has_finalized(process) {
            let caller = process.stuck_calls.first().and_then(|call| call.caller.as_ref());
            return match caller.and_then(|frame| Label::named(&frame.function)) {
                Some(Label::Interpreter) => Whereabouts::ScriptEnded,
                _ => Whereabouts::Finalizing,
            };
        }
        let stack = match &process.ending {
            Ending::Stopped { stack, .. } if !is_gone(process) => stack,
            _ => return Whereabouts::Exited,
        };
        if let Some(stall) = process.stuck_calls.first() {
            return Whereabouts::InCall(call_site(stall));
        }
        let resources = resources_of(self.run, rank);
        Whereabouts::OutsideMpi {
            state: resources.and_then(|own| Some(own.state(main_thread(own)?.tid))),
            frame: own_frame(&process.last_second_stack).or_else(|| own_frame(stack)).cloned(),
        }
    }
}

pub(crate) fn call_site(stall: &StuckCall) -> CallSite {
    CallSite {
        call: stall.call.clone(),
        caller: stall.caller.as_ref().map(Function::of_frame),
        source: stall.caller.as_ref().and_then(|caller| caller.source.clone()),
    }
}

/// The innermost frame that looks like the application's, or else the innermost of all.
fn own_frame(stack: &[Frame]) -> Option<&Frame> {
    stack.iter().rfind(|frame| is_in_application(frame)).or(stack.last())
}

/// The system's libraries, where they have source lines at all, have them by relative paths.
fn is_in_application(frame: &Frame) -> bool {
    let Some(source) = &frame.source else { return false };
    !source.file.starts_with('.')
        && !source.file.starts_with("/usr/")
        && installed_path(&source.file).is_none()
}
