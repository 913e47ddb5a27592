//! Who waits for whom in a job that hangs, as a graph small enough to draw.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use laggard_model::{Run, describe_ranks};

use super::waits::{Ledger, Others};
use super::words::Teller;
use super::{Balance, waiters};

const MOST_PARTIES: usize = 8;

/// The ranks of a hang.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Standstill {
    /// Those that the first waiting rank leads to, and then others while there is room.
    pub parties: Vec<Party>,
    /// How many more ranks wait.
    pub more: usize,
}

/// Ranks that wait in the same call for the same others, or one that is waited for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Party {
    /// "rank 3" or "ranks 0-2".
    pub label: String,
    /// The call that they wait in, if they do.
    pub call: Option<String>,
    /// What they do, as a sentence.
    pub message: String,
    /// The indices of the parties that they wait for.
    pub awaited: Vec<usize>,
}

pub(crate) fn standstill(run: &Run, balance: &Balance) -> Standstill {
    let mut ledger = Ledger::new(run, balance);
    let waiters = waiters(run, &mut ledger);
    let teller = Teller { run, ledger: &ledger, waiters: &waiters };
    let awaited = |rank: u32| -> Vec<&Rc<Others>> {
        let calls = waiters.get(&rank).into_iter().flat_map(|waiter| &waiter.calls);
        calls.flat_map(|call| &call.1).map(|wait| &wait.others).collect()
    };
    // Ranks in one collective share their list of others, so its address tells them apart.
    let mut companies = BTreeMap::<_, Vec<u32>>::new();
    let key = |rank| awaited(rank).first().map(|others| Rc::as_ptr(others));
    waiters.keys().for_each(|&rank| companies.entry(key(rank)).or_default().push(rank));

    let (mut parties, mut queue) = (Vec::<Vec<u32>>::new(), VecDeque::new());
    let mut starts = waiters.keys().copied();
    while let Some(rank) = queue.pop_front().or_else(|| starts.next()) {
        if parties.len() < MOST_PARTIES && !parties.iter().any(|p| p.binary_search(&rank).is_ok()) {
            parties.push(companies.get(&key(rank)).cloned().unwrap_or_else(|| vec![rank]));
            queue.extend(awaited(rank).iter().flat_map(|others| &others.ranks));
        }
    }
    let describe = |(own, ranks): (usize, &Vec<u32>)| {
        let is_awaited = |at: usize| {
            let is_in = |rank: &u32| parties[at].binary_search(rank).is_ok();
            // A receive from any rank lists the receiver too.
            (awaited(ranks[0]).iter())
                .any(|others| (at != own || !others.any) && others.ranks.iter().any(is_in))
        };
        Party {
            label: describe_ranks(ranks),
            call: waiters.get(&ranks[0]).map(|waiter| waiter.calls[0].0.call.clone()),
            message: teller.about(ranks[0]),
            awaited: (0..parties.len()).filter(|&at| is_awaited(at)).collect(),
        }
    };
    let shown = parties.iter().flatten().filter(|rank| waiters.contains_key(rank)).count();
    let parties = parties.iter().enumerate().map(describe).collect();
    Standstill { parties, more: waiters.len() - shown }
}
