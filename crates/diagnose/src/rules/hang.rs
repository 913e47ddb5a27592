//! Ranks that have waited long for one that may yet come.

use laggard_analysis::seconds;
use laggard_model::Nanos;

use super::{Candidate, Finding};
use crate::evidence::amounts::first_max_by_key;
use crate::evidence::stalls::positions::{BlockedCall, Whereabouts};
use crate::evidence::stalls::{WaitForGraph, Waiter};

/// A shorter wait is ordinary in any job that is killed…
const MIN_HANG_NANOS: Nanos = 1_000_000_000;
/// …and so is one for less than this share of the run…
const MIN_HANG_SHARE: f64 = 0.2;
/// …unless it has lasted a minute.
const ALWAYS_A_HANG_NANOS: Nanos = 60_000_000_000;

/// Ranks have waited long for one that may yet come. The finding's ranks are those waited for.
#[derive(Clone, Debug, PartialEq)]
pub struct Hang {
    /// All ranks that wait.
    pub waiting_ranks: Vec<u32>,
    /// The longest of their waits.
    pub waited_seconds: f64,
    /// The rank that this wait leads to.
    pub absent: u32,
    /// Where that one is.
    pub whereabouts: Box<Whereabouts>,
    /// The call that waits for it at first hand.
    pub call: BlockedCall,
}

pub(super) fn find(graph: &WaitForGraph) -> Option<Candidate> {
    let longest = first_max_by_key(graph.waiters.values(), |waiter| waiter.waited())?;
    if !graph.deadlocked().is_empty() || !is_long(longest)? {
        return None;
    }
    let start = longest.process.rank.0;
    let mut chain = graph.follow(start, |rank| !graph.is_waiting(rank));
    if chain.links.is_empty() {
        chain = graph.follow(start, |_| true);
    }
    let last = *chain.links.last().filter(|_| !graph.is_waiting(chain.end))?;
    let blockers = last.wait.blockers.ranks.iter().copied();
    Some(Candidate {
        gain: None,
        finding: Finding::Hang(Hang {
            waiting_ranks: graph.waiters.keys().copied().collect(),
            waited_seconds: seconds(longest.waited() as f64),
            absent: chain.end,
            whereabouts: Box::new(graph.whereabouts(chain.end)),
            call: graph.blocked_call(last),
        }),
        ranks: blockers.filter(|&rank| !graph.is_waiting(rank)).collect(),
        seconds: graph.waited_seconds(),
    })
}

fn is_long(waiter: &Waiter) -> Option<bool> {
    let times = &waiter.process.threads.first()?.times;
    let waited = waiter.waited();
    let share = waited as f64 / (times.last()? - times.first()?) as f64;
    Some(waited >= ALWAYS_A_HANG_NANOS || waited >= MIN_HANG_NANOS && share >= MIN_HANG_SHARE)
}
