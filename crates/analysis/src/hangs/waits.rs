//! Whom each stalled call waits for, given all that the other ranks have done.

use std::rc::Rc;

use laggard_model::{CollectiveOp, CommId, Envelope, PendingOp, Process, Rank, Run, StuckCall};
use rustc_hash::FxHashMap;

use super::balance::{Balance, number};

/// The ranks that an operation cannot do without.
#[derive(Debug, Default)]
pub(super) struct Others {
    /// In order.
    pub ranks: Vec<u32>,
    /// Whether one of them may be enough.
    pub any: bool,
    /// They have entered another kind of collective in this one's place, or named another root.
    pub is_mismatch: bool,
}

/// An operation that cannot complete as things stand. Ranks in one collective share its `others`.
pub(super) struct Wait {
    pub need: PendingOp,
    pub others: Rc<Others>,
}

/// A collective by its communicator and its number there, then what a rank takes it to be.
type Instance = (CommId, u64, CollectiveOp, Option<Rank>);

pub(super) struct Ledger<'a> {
    run: &'a Run,
    balance: &'a Balance,
    collectives: FxHashMap<Instance, Rc<Others>>,
    senders: FxHashMap<CommId, Rc<Others>>,
}

fn admits(need: &PendingOp, seen: Envelope) -> bool {
    matches!(*need, PendingOp::Receive { comm, peer, tag }
        if comm == seen.comm && peer.is_none_or(|p| p == seen.peer) && tag.is_none_or(|t| t == seen.tag))
}

impl<'a> Ledger<'a> {
    pub fn new(run: &'a Run, balance: &'a Balance) -> Ledger<'a> {
        Ledger { run, balance, collectives: FxHashMap::default(), senders: FxHashMap::default() }
    }

    pub fn process(&self, rank: u32) -> Option<&'a Process> {
        let processes = &self.run.processes;
        Some(&processes[processes.binary_search_by_key(&rank, |process| process.rank.0).ok()?])
    }

    /// The envelopes of the messages that were sent to a rank and that it has not received.
    fn inbox(&self, rank: Rank) -> impl Iterator<Item = Envelope> {
        let least = Envelope { comm: CommId(0), peer: Rank(0), tag: 0 };
        let keys = self.balance.unreceived.range((rank, least)..);
        keys.take_while(move |key| key.0 == rank).map(|key| key.1)
    }

    /// Those of them that none of its receives would take.
    pub fn strays(&self, rank: u32) -> impl Iterator<Item = Envelope> {
        let posted = self.process(rank).map_or(&[][..], |process| &process.posted);
        self.inbox(Rank(rank))
            .filter(move |&seen| !posted.iter().any(|receive| admits(receive, seen)))
    }

    /// What keeps a call from returning. With nothing, it may return by itself.
    pub fn waits(&mut self, process: &Process, stall: &StuckCall) -> Vec<Wait> {
        let wait = |&need| Some(Wait { need, others: self.others(process, need)? });
        let mut waits: Vec<Wait> = stall.needs.iter().filter_map(wait).collect();
        let is_send = |wait: &Wait| matches!(wait.need, PendingOp::Send(_));
        if stall.any && waits.len() < stall.needs.len() {
            waits.clear();
        } else if !stall.any && !waits.iter().all(is_send) {
            // A small send completes unreceived, so beside anything else it proves nothing.
            waits.retain(|wait| !is_send(wait));
        }
        waits
    }

    fn others(&mut self, process: &Process, need: PendingOp) -> Option<Rc<Others>> {
        let one = |peer: Rank| Rc::new(Others { ranks: vec![peer.0], ..Others::default() });
        match need {
            PendingOp::Send(envelope) => {
                let seen = Envelope { peer: process.rank, ..envelope };
                let mut posted =
                    self.process(envelope.peer.0).into_iter().flat_map(|peer| &peer.posted);
                let is_open = self.balance.unreceived.contains(&(envelope.peer, seen));
                (is_open && !posted.any(|receive| admits(receive, seen)))
                    .then(|| one(envelope.peer))
            }
            PendingOp::Receive { .. }
                if self.inbox(process.rank).any(|seen| admits(&need, seen)) =>
            {
                None
            }
            PendingOp::Receive { peer: Some(peer), .. } => Some(one(peer)),
            PendingOp::Receive { comm, .. } => {
                let members = &self.run.communicators.get(comm.index())?.members;
                let all = || {
                    let mut ranks: Vec<u32> = members.iter().map(|rank| rank.0).collect();
                    ranks.sort_unstable();
                    Rc::new(Others { ranks, any: true, is_mismatch: false })
                };
                Some(self.senders.entry(comm).or_insert_with(all).clone())
            }
            PendingOp::Collective { comm, op, later } => {
                let Balance { counts, entered, .. } = self.balance;
                let number = number(op, counts.get(&(process.rank, comm)), later);
                let root = entered.get(&(process.rank, comm, number)).and_then(|own| own.1);
                let instance = (comm, number, op, root);
                if !self.collectives.contains_key(&instance) {
                    let others = Rc::new(self.absent_from(instance)?);
                    self.collectives.insert(instance, others);
                }
                Some(self.collectives[&instance].clone()).filter(|others| !others.ranks.is_empty())
            }
        }
    }

    fn absent_from(&self, (comm, number, op, root): Instance) -> Option<Others> {
        use CollectiveOp::{AllToAll, Barrier, Finalize};
        let communicator = self.run.communicators.get(comm.index())?;
        let chosen = |test: &dyn Fn(Rank) -> bool| {
            let mut ranks: Vec<u32> = communicator
                .members
                .iter()
                .filter(|&&rank| test(rank))
                .map(|rank| rank.0)
                .collect();
            ranks.sort_unstable();
            ranks
        };
        let different = chosen(&|rank| {
            let theirs = self.balance.entered.get(&(rank, comm, number));
            // A rank whose collectives are not numbered has no known root.
            let has_one_root = communicator.second_group.is_none() && root.is_some();
            theirs.is_some_and(|theirs| theirs.0 != op || has_one_root && theirs.1 != root)
        });
        if !different.is_empty() {
            return Some(Others { ranks: different, any: false, is_mismatch: true });
        }
        let ranks = chosen(&|rank| match op {
            Finalize => !self.process(rank.0).is_some_and(has_finalized),
            _ => self.balance.counts.get(&(rank, comm)).is_none_or(|&count| count < number),
        });
        // In the other patterns it depends on the library's algorithm who needs whom.
        Some(Others {
            ranks,
            any: !matches!(op, Barrier | AllToAll | Finalize),
            is_mismatch: false,
        })
    }
}

/// Whether a rank has entered `MPI_Finalize`.
pub(super) fn has_finalized(process: &Process) -> bool {
    let mut last = process.threads.iter().filter_map(|thread| thread.collectives.last());
    last.any(|collective| collective.op == CollectiveOp::Finalize)
}
