//! The wait-for graph of a job that hangs, made small enough to draw.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use super::blockers::Blockers;
use super::positions::{BlockedCall, Whereabouts};
use super::release::Needs;
use super::{ChainLink, WaitForGraph};

/// More circles than this do not fit in a ring on the page.
const MAX_PARTIES: usize = 8;

/// The ranks of a hang.
#[derive(Clone, Debug, PartialEq)]
pub struct Standstill {
    /// Those that the first waiting rank leads to, and then others while there is room.
    pub parties: Vec<Party>,
    /// How many more ranks wait.
    pub more: usize,
}

/// Ranks that wait in the same call for the same others, or one that is waited for.
#[derive(Clone, Debug, PartialEq)]
pub struct Party {
    /// In order.
    pub ranks: Vec<u32>,
    /// What they do.
    pub state: PartyState,
    /// The indices of the parties that they wait for.
    pub awaited: Vec<usize>,
}

/// What a [`Party`] does.
#[derive(Clone, Debug, PartialEq)]
pub enum PartyState {
    /// It waits for others.
    Waiting(Box<BlockedCall>),
    /// It is one rank, which waits for no other.
    Elsewhere(Whereabouts),
}

impl Standstill {
    pub(crate) fn of(graph: &WaitForGraph) -> Standstill {
        let groups = choose_groups(graph);
        let drawn = groups.iter().flatten().filter(|&&rank| graph.is_waiting(rank)).count();
        Standstill {
            parties: (0..groups.len()).map(|index| party(graph, &groups, index)).collect(),
            more: graph.waiters.len() - drawn,
        }
    }
}

fn blockers_of<'a>(graph: &'a WaitForGraph, rank: u32) -> impl Iterator<Item = &'a Rc<Blockers>> {
    let waits = graph.waiters.get(&rank).into_iter().flat_map(|waiter| waiter.waits());
    waits.map(|wait| &wait.blockers)
}

/// The ranks of each party, by a breadth-first search along the waits.
fn choose_groups(graph: &WaitForGraph) -> Vec<Vec<u32>> {
    // Ranks in one collective share their blockers, so the address of those tells them apart.
    let operation_of = |rank| blockers_of(graph, rank).next().map(Rc::as_ptr);
    let mut by_operation = BTreeMap::<_, Vec<u32>>::new();
    for &rank in graph.waiters.keys() {
        by_operation.entry(operation_of(rank)).or_default().push(rank);
    }

    let mut groups = Vec::<Vec<u32>>::new();
    let mut queue = VecDeque::new();
    let mut starts = graph.waiters.keys().copied();
    while groups.len() < MAX_PARTIES
        && let Some(rank) = queue.pop_front().or_else(|| starts.next())
    {
        if groups.iter().all(|group| group.binary_search(&rank).is_err()) {
            groups.push(by_operation.get(&operation_of(rank)).cloned().unwrap_or(vec![rank]));
            queue.extend(blockers_of(graph, rank).flat_map(|blockers| &blockers.ranks));
        }
    }
    groups
}

fn party(graph: &WaitForGraph, groups: &[Vec<u32>], index: usize) -> Party {
    let rank = groups[index][0];
    let state = match graph.waiters.get(&rank).map(|waiter| &waiter.calls[0]) {
        Some(call) => {
            let link = ChainLink { rank, stall: call.stall, wait: &call.waits[0] };
            PartyState::Waiting(Box::new(graph.blocked_call(link)))
        }
        None => PartyState::Elsewhere(graph.whereabouts(rank)),
    };
    let waits_for = |other: usize| {
        blockers_of(graph, rank)
            // A receive from any rank lists the receiver too.
            .filter(|blockers| other != index || blockers.needs == Needs::All)
            .flat_map(|blockers| &blockers.ranks)
            .any(|blocker| groups[other].binary_search(blocker).is_ok())
    };
    Party {
        ranks: groups[index].clone(),
        state,
        awaited: (0..groups.len()).filter(|&other| waits_for(other)).collect(),
    }
}
