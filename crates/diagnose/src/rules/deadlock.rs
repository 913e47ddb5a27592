//! Ranks that can never go on.

use laggard_analysis::seconds;
use laggard_model::{CollectiveOp, PendingOp, SourceLine};

use super::{Candidate, Finding};
use crate::evidence::amounts::sorted_ranks;
use crate::evidence::stalls::divergence::Divergence;
use crate::evidence::stalls::positions::{BlockedCall, Whereabouts, call_site};
use crate::evidence::stalls::{ChainLink, WaitForGraph};

/// The rest of a longer cycle is mostly more of the same.
const MAX_CALLS_OF_CYCLE: usize = 4;

/// Ranks wait for one another for good.
#[derive(Clone, Debug, PartialEq)]
pub struct Deadlock {
    /// Where the waits end.
    pub shape: Shape,
    /// How long the last call on the way there has waited.
    pub waited_seconds: f64,
    /// Where that call is, or the one that a rank has left out before.
    pub source: Option<SourceLine>,
    /// The other ranks that can never go on.
    pub also_held_up: Vec<u32>,
    /// What most likely went wrong.
    pub mistake: Mistake,
    /// Whether it is proved. A rank that polls, or has a sleeping thread, might still go on.
    pub is_certain: bool,
}

/// Where the waits of a deadlock end.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// Each rank waits for the next, and the last for the first. One rank may be a cycle by itself.
    Cycle {
        /// The ranks, in ascending order.
        ranks: Vec<u32>,
        /// The calls of the first few, in the order of the cycle.
        calls: Vec<BlockedCall>,
    },
    /// A rank waits for one that has ended, or that has entered another collective.
    DeadEnd {
        /// The rank that waits.
        waiter: u32,
        /// Its call.
        call: Box<BlockedCall>,
        /// The rank that will never come.
        absent: u32,
        /// Where that one is.
        whereabouts: Box<Whereabouts>,
    },
}

/// The usual mistakes behind a deadlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    /// The ranks do not call the same collectives in the same order.
    CollectivesDiffer,
    /// They call the same collective on different communicators.
    CommunicatorsDiffer,
    /// A rank waits for others while it holds a window lock.
    LockHeld,
    /// The two sides of post/start/complete/wait do not agree.
    EpochsDiffer,
    /// A message lacks its send or its receive.
    UnmatchedMessage,
    /// All ranks send before they receive.
    AllSendFirst,
    /// Ranks receive before they send, or name the wrong peer or tag.
    ReceiveFirst,
    /// A Python script has ended with an exception, which ends only its own rank.
    UncaughtException,
}

pub(super) fn find(graph: &WaitForGraph) -> Option<Candidate> {
    let deadlocked = graph.deadlocked();
    let chain = graph.follow(*deadlocked.first()?, |rank| graph.is_stuck(rank));
    let last = *chain.links.last()?;
    let cycle_start = (chain.links.iter())
        .position(|link| link.rank == chain.end)
        .filter(|_| !last.wait.blockers.is_mismatch);
    let core = &chain.links[cycle_start.unwrap_or(chain.links.len() - 1)..];
    let core_ranks = sorted_ranks(core.iter().map(|link| link.rank).chain([chain.end]));

    let shape = match cycle_start {
        Some(_) => Shape::Cycle {
            ranks: core_ranks.clone(),
            calls: core.iter().take(MAX_CALLS_OF_CYCLE).map(|&l| graph.blocked_call(l)).collect(),
        },
        None => Shape::DeadEnd {
            waiter: last.rank,
            call: Box::new(graph.blocked_call(last)),
            absent: chain.end,
            whereabouts: Box::new(graph.whereabouts(chain.end)),
        },
    };
    let calls = match &shape {
        Shape::Cycle { calls, .. } => &calls[..],
        Shape::DeadEnd { call, .. } => std::slice::from_ref(&**call),
    };
    let divergence = calls.iter().find_map(|call| Some(&call.divergence.as_ref()?.1));
    let source = match divergence {
        Some(Divergence::Skipped { call, .. }) => call.source.clone(),
        _ => call_site(last.stall).source,
    };
    let has_raised = matches!(&shape, Shape::DeadEnd { whereabouts, .. }
        if matches!(**whereabouts, Whereabouts::Raised { .. }));
    let mistake = match divergence {
        _ if has_raised => Mistake::UncaughtException,
        Some(Divergence::OtherCommunicator { .. }) => Mistake::CommunicatorsDiffer,
        _ => mistake(core, cycle_start.is_some()),
    };
    let is_outside_core = |rank: &u32| core_ranks.binary_search(rank).is_err();
    let deadlock = Deadlock {
        shape,
        waited_seconds: seconds(last.stall.waited as f64),
        source,
        also_held_up: deadlocked.iter().copied().filter(is_outside_core).collect(),
        mistake,
        is_certain: deadlocked.iter().all(|rank| graph.waiters[rank].is_certain),
    };
    Some(Candidate {
        finding: Finding::Deadlock(deadlock),
        ranks: sorted_ranks(core_ranks.into_iter().chain(deadlocked)),
        seconds: graph.waited_seconds(),
        gain: None,
    })
}

fn mistake(links: &[ChainLink], is_cycle: bool) -> Mistake {
    let needs = links.iter().map(|link| link.wait.need);
    let is_collective =
        |need| matches!(need, PendingOp::Collective { op, .. } if op != CollectiveOp::Finalize);
    let is_epoch = |need| matches!(need, PendingOp::EpochStart(_) | PendingOp::Epoch { .. });
    if needs.clone().any(|need| matches!(need, PendingOp::Lock(_))) {
        Mistake::LockHeld
    } else if needs.clone().any(is_epoch) {
        Mistake::EpochsDiffer
    } else if needs.clone().any(is_collective) {
        Mistake::CollectivesDiffer
    } else if !is_cycle {
        Mistake::UnmatchedMessage
    } else if needs.clone().all(|need| matches!(need, PendingOp::Send(_))) {
        Mistake::AllSendFirst
    } else {
        Mistake::ReceiveFirst
    }
}
