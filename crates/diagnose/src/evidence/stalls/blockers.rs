//! Whom each stalled call waits for, given all that the other ranks have done.

use std::rc::Rc;

use laggard_model::{
    CollectiveOp, CommId, Communicator, Envelope, EpochSide, PendingOp, Process, Rank, Run,
    StuckCall, WindowLock,
};
use rustc_hash::FxHashMap;

use super::divergence;
use super::open::{Entered, OpenOperations, Slot};
use super::release::Needs;
use super::windows::{self, EpochPair};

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
    of_collectives: FxHashMap<(Slot, Entered, Option<&'a str>), Rc<Blockers>>,
    of_locks: FxHashMap<WindowLock, Rc<Blockers>>,
    of_wildcard_receives: FxHashMap<CommId, Rc<Blockers>>,
}

impl<'a> BlockerFinder<'a> {
    pub fn new(run: &'a Run, open: &'a OpenOperations) -> BlockerFinder<'a> {
        BlockerFinder {
            run,
            open,
            of_collectives: FxHashMap::default(),
            of_locks: FxHashMap::default(),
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
                let slot = self.slot(rank, comm, op, later);
                let process = self.process(rank.0)?;
                let root = self.open.entered.get(&(rank, slot)).and_then(|own| own.root);
                let key =
                    (slot, Entered { op, root }, divergence::call_at(process, comm, slot.number));
                if !self.of_collectives.contains_key(&key) {
                    let blockers = self.absent_from(process, slot, Entered { op, root })?;
                    self.of_collectives.insert(key, Rc::new(blockers));
                }
                Some(self.of_collectives[&key].clone()).filter(|own| !own.ranks.is_empty())
            }
            PendingOp::Lock(lock) => {
                let blockers = self.of_locks.entry(lock).or_insert_with(|| {
                    let mut ranks = windows::holders(self.run, lock);
                    if ranks.is_empty() {
                        ranks = windows::absent_targets(self.run, lock);
                    }
                    // A library may take a lock later than it is asked for, so not all need have it.
                    Rc::new(Blockers { ranks, needs: Needs::Any, is_mismatch: false })
                });
                Some(blockers.clone()).filter(|own| !own.ranks.is_empty())
            }
            PendingOp::EpochStart(window) => self.among_members(window, Needs::Any, |peer| {
                let epochs = EpochPair::of(self.open, window, EpochSide::Access, rank, peer);
                peer != rank && epochs.lacks_next_post()
            }),
            PendingOp::Epoch { window, side } => self.among_members(window, Needs::All, |peer| {
                EpochPair::of(self.open, window, side, rank, peer).lacks_answer(side)
            }),
        }
    }

    /// The slot of a rank's open collective.
    pub(super) fn slot(&self, rank: Rank, comm: CommId, op: CollectiveOp, later: u64) -> Slot {
        Slot::of(comm, op, self.open.collective_counts.get(&(rank, comm)).copied(), later)
    }

    /// The members of a window that pass a test, if any does.
    fn among_members(
        &self,
        window: CommId,
        needs: Needs,
        test: impl Fn(Rank) -> bool,
    ) -> Option<Rc<Blockers>> {
        let ranks = members_where(self.run.communicators.get(window.index())?, test);
        (!ranks.is_empty()).then(|| Rc::new(Blockers { ranks, needs, is_mismatch: false }))
    }

    /// The members that have put something else in a slot, or else those that have not come to it.
    fn absent_from(&self, waiter: &Process, slot: Slot, own: Entered) -> Option<Blockers> {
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
        // Where all have come, they may have called different functions of one pattern.
        if ranks.is_empty() {
            let ranks = members_where(communicator, |rank| {
                self.process(rank.0).is_some_and(|other| {
                    divergence::have_mismatch(waiter, other, slot.comm, slot.number)
                })
            });
            return Some(Blockers { ranks, needs: Needs::All, is_mismatch: true });
        }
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
