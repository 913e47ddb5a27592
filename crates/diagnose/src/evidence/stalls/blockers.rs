//! Whom each stalled call waits for, given all that the other ranks have done.

use std::rc::Rc;

use laggard_model::{
    CollectiveOp, CommId, Communicator, Envelope, PendingOp, Process, Rank, Run, StuckCall,
};
use rustc_hash::FxHashMap;

use super::open::{Entered, OpenOperations, Slot};
use super::release::Needs;

/// The ranks that an operation cannot do without.
#[derive(Debug)]
pub(crate) struct Blockers {
    /// In order.
    pub ranks: Vec<u32>,
    /// Whether it needs all of them, or one may be enough.
    pub needs: Needs,
    /// They have entered another kind of collective in this one's place, or named another root.
    pub is_mismatch: bool,
}

/// An operation that cannot complete as things stand. Ranks in one collective share its `blockers`.
pub(crate) struct Wait {
    pub need: PendingOp,
    pub blockers: Rc<Blockers>,
}

/// Finds the blockers of operations, and keeps those that many ranks share.
pub(super) struct BlockerFinder<'a> {
    run: &'a Run,
    open: &'a OpenOperations,
    of_collectives: FxHashMap<(Slot, Entered), Rc<Blockers>>,
    of_wildcard_receives: FxHashMap<CommId, Rc<Blockers>>,
}

impl<'a> BlockerFinder<'a> {
    pub fn new(run: &'a Run, open: &'a OpenOperations) -> BlockerFinder<'a> {
        BlockerFinder {
            run,
            open,
            of_collectives: FxHashMap::default(),
            of_wildcard_receives: FxHashMap::default(),
        }
    }

    pub fn process(&self, rank: u32) -> Option<&'a Process> {
        let processes = &self.run.processes;
        Some(&processes[processes.binary_search_by_key(&rank, |process| process.rank.0).ok()?])
    }

    /// The envelopes of the messages that were sent to a rank and that it has not received.
    fn unreceived_by(&self, rank: Rank) -> impl Iterator<Item = Envelope> {
        let least = Envelope { comm: CommId(0), peer: Rank(0), tag: 0 };
        (self.open.unreceived.range((rank, least)..))
            .take_while(move |&&(receiver, _)| receiver == rank)
            .map(|&(_, envelope)| envelope)
    }

    /// Those of them that none of its posted receives would take.
    pub fn unexpected_at(&self, rank: u32) -> impl Iterator<Item = Envelope> {
        self.unreceived_by(Rank(rank)).filter(move |&envelope| !self.is_expected(rank, envelope))
    }

    fn is_expected(&self, receiver: u32, envelope: Envelope) -> bool {
        self.process(receiver)
            .is_some_and(|process| process.posted.iter().any(|posted| takes(posted, envelope)))
    }

    /// What keeps a call from returning. With nothing, it may return by itself.
    pub fn waits(&mut self, process: &Process, stall: &StuckCall) -> Vec<Wait> {
        let mut waits: Vec<Wait> = (stall.needs.iter())
            .filter_map(|&need| Some(Wait { need, blockers: self.blockers(process.rank, need)? }))
            .collect();
        let is_send = |wait: &Wait| matches!(wait.need, PendingOp::Send(_));
        if stall.any && waits.len() < stall.needs.len() {
            waits.clear();
        } else if !stall.any && !waits.iter().all(is_send) {
            // A small send completes unreceived, so beside anything else it proves nothing.
            waits.retain(|wait| !is_send(wait));
        }
        waits
    }

    /// `None` for an operation that can complete.
    fn blockers(&mut self, rank: Rank, need: PendingOp) -> Option<Rc<Blockers>> {
        match need {
            PendingOp::Send(envelope) => {
                let receiver = envelope.peer;
                let as_received = Envelope { peer: rank, ..envelope };
                let is_blocked = self.open.unreceived.contains(&(receiver, as_received))
                    && !self.is_expected(receiver.0, as_received);
                is_blocked.then(|| only(receiver))
            }
            PendingOp::Receive { .. }
                if self.unreceived_by(rank).any(|sent| takes(&need, sent)) =>
            {
                None
            }
            PendingOp::Receive { peer: Some(sender), .. } => Some(only(sender)),
            PendingOp::Receive { peer: None, comm, .. } => {
                let communicator = self.run.communicators.get(comm.index())?;
                let blockers = self.of_wildcard_receives.entry(comm).or_insert_with(|| {
                    let ranks = members_where(communicator, |_| true);
                    Rc::new(Blockers { ranks, needs: Needs::Any, is_mismatch: false })
                });
                Some(blockers.clone())
            }
            PendingOp::Collective { comm, op, later } => {
                let count = self.open.collective_counts.get(&(rank, comm)).copied();
                let slot = Slot::of(comm, op, count, later);
                let root = self.open.entered.get(&(rank, slot)).and_then(|own| own.root);
                let key = (slot, Entered { op, root });
                if !self.of_collectives.contains_key(&key) {
                    let blockers = self.absent_from(slot, Entered { op, root })?;
                    self.of_collectives.insert(key, Rc::new(blockers));
                }
                Some(self.of_collectives[&key].clone()).filter(|own| !own.ranks.is_empty())
            }
        }
    }

    /// The members that have put something else in a slot, or else those that have not come to it.
    fn absent_from(&self, slot: Slot, own: Entered) -> Option<Blockers> {
        use CollectiveOp::{AllToAll, Barrier, Finalize};
        let communicator = self.run.communicators.get(slot.comm.index())?;
        // The sides of an intercommunicator name the root differently, and a rank whose
        // collectives are not numbered has no known root.
        let must_agree_on_root = communicator.second_group.is_none() && own.root.is_some();
        let mismatched = members_where(communicator, |rank| {
            self.open.entered.get(&(rank, slot)).is_some_and(|theirs| {
                theirs.op != own.op || must_agree_on_root && theirs.root != own.root
            })
        });
        if !mismatched.is_empty() {
            return Some(Blockers { ranks: mismatched, needs: Needs::All, is_mismatch: true });
        }
        let ranks = members_where(communicator, |rank| match own.op {
            Finalize => !self.process(rank.0).is_some_and(has_finalized),
            _ => (self.open.collective_counts.get(&(rank, slot.comm)))
                .is_none_or(|&count| count < slot.number),
        });
        // In the other patterns it depends on the library's algorithm who needs whom.
        let needs =
            if matches!(own.op, Barrier | AllToAll | Finalize) { Needs::All } else { Needs::Any };
        Some(Blockers { ranks, needs, is_mismatch: false })
    }
}

/// Whether `need` is a receive that matches a message.
fn takes(need: &PendingOp, message: Envelope) -> bool {
    let PendingOp::Receive { comm, peer, tag } = *need else { return false };
    comm == message.comm
        && peer.is_none_or(|peer| peer == message.peer)
        && tag.is_none_or(|tag| tag == message.tag)
}

fn only(rank: Rank) -> Rc<Blockers> {
    Rc::new(Blockers { ranks: vec![rank.0], needs: Needs::All, is_mismatch: false })
}

fn members_where(communicator: &Communicator, test: impl Fn(Rank) -> bool) -> Vec<u32> {
    let members = communicator.members.iter().filter(|&&rank| test(rank));
    let mut ranks: Vec<u32> = members.map(|rank| rank.0).collect();
    ranks.sort_unstable();
    ranks
}

/// Whether a rank has entered `MPI_Finalize`.
pub(super) fn has_finalized(process: &Process) -> bool {
    let mut last = process.threads.iter().filter_map(|thread| thread.collectives.last());
    last.any(|collective| collective.op == CollectiveOp::Finalize)
}
