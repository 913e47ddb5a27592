//! What the ranks had started and what they had finished, when their input ends.

use std::collections::BTreeSet;

use laggard_model::{
    CollectiveOp, CommId, Envelope, EpochSide, Message, Nanos, PendingOp, Process, Rank, Run,
    Segment,
};
use laggard_workers::{Surplus, Workers};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// The ranks' files end at slightly different moments, so a shorter call may only seem stuck.
pub(super) const MIN_STALL_NANOS: Nanos = 500_000_000;

/// A place in the order of a communicator's collectives. All its members must put the same
/// operation there.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Slot {
    pub comm: CommId,
    /// Counted from 1. `MPI_Finalize` has 0.
    pub number: u64,
}

impl Slot {
    /// The slot of a collective, on a rank that has entered `count` of them on that communicator,
    /// `later` of those after this one.
    pub fn of(comm: CommId, op: CollectiveOp, count: Option<u64>, later: u64) -> Slot {
        let count = count.filter(|_| op != CollectiveOp::Finalize);
        Slot { comm, number: count.map_or(0, |count| count.saturating_sub(later)) }
    }
}

/// What one rank has put in a slot.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Entered {
    pub op: CollectiveOp,
    pub root: Option<Rank>,
}

/// One rank's epochs on a window with one other rank.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct EpochChannel {
    pub window: CommId,
    pub rank: Rank,
    pub peer: Rank,
    /// The role of `rank`.
    pub side: EpochSide,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct EpochCounts {
    pub opened: u64,
    pub closed: u64,
}

/// Only the first process's is filled.
pub(crate) struct OpenOperations {
    /// Each receiver with the envelopes, as it would see them, of the messages that it has not taken.
    pub(super) unreceived: BTreeSet<(Rank, Envelope)>,
    /// How many collectives each rank has entered, start and end aside, on each communicator on
    /// which any rank is stalled.
    pub(super) collective_counts: FxHashMap<(Rank, CommId), u64>,
    /// What each rank has put in each slot in which any rank is stalled.
    pub(super) entered: FxHashMap<(Rank, Slot), Entered>,
    /// The epochs on each window on which any rank is stalled in one.
    pub(super) epochs: FxHashMap<EpochChannel, EpochCounts>,
}

impl OpenOperations {
    /// `None` unless a call had stood long. This is collective.
    pub fn if_stalled(run: &Run, workers: &Workers) -> Option<OpenOperations> {
        let mut stalls = run.processes.iter().flat_map(|process| &process.stuck_calls);
        if !workers.any(stalls.any(|stall| stall.waited >= MIN_STALL_NANOS)) {
            return None;
        }
        let is_complete = |receive: &Message| receive.completion != Segment::NONE;
        let surplus = Surplus::of(run.processes.iter(), is_complete, workers);

        let mut counts = Vec::new();
        let mut stalled_slots = FxHashSet::default();
        for process in &run.processes {
            let own_counts = process.count_collectives();
            for need in process.stuck_calls.iter().flat_map(|stall| &stall.needs) {
                if let &PendingOp::Collective { comm, op, later } = need {
                    stalled_slots.insert(Slot::of(comm, op, own_counts.get(&comm).copied(), later));
                }
            }
            counts.extend(own_counts.into_iter().map(|(comm, n)| ((process.rank, comm), n)));
        }
        let stalled_slots: FxHashSet<Slot> =
            workers.all_gather(stalled_slots).into_iter().flatten().collect();
        let stalled_comms: FxHashSet<CommId> = stalled_slots.iter().map(|slot| slot.comm).collect();
        counts.retain(|((_, comm), _)| stalled_comms.contains(comm));

        let mut entered = Vec::new();
        for process in &run.processes {
            let own = slots(process).filter(|(slot, _)| stalled_slots.contains(slot));
            entered.extend(own.map(|(slot, what)| ((process.rank, slot), what)));
        }
        Some(OpenOperations {
            unreceived: workers.gather(surplus.unreceived().collect()).into_iter().collect(),
            collective_counts: workers.gather(counts).into_iter().collect(),
            entered: workers.gather(entered).into_iter().collect(),
            epochs: count_epochs(run, workers),
        })
    }
}

/// This is collective.
fn count_epochs(run: &Run, workers: &Workers) -> FxHashMap<EpochChannel, EpochCounts> {
    let stalls = run.processes.iter().flat_map(|process| &process.stuck_calls);
    let windows = stalls.flat_map(|stall| &stall.needs).filter_map(|need| match *need {
        PendingOp::EpochStart(window) | PendingOp::Epoch { window, .. } => Some(window),
        _ => None,
    });
    let windows: FxHashSet<CommId> = windows.collect();
    let windows: FxHashSet<CommId> = workers.all_gather(windows).into_iter().flatten().collect();
    let mut counts = FxHashMap::<EpochChannel, EpochCounts>::default();
    for process in &run.processes {
        let epochs = process.threads.iter().flat_map(|thread| &thread.epochs);
        for epoch in epochs.filter(|epoch| windows.contains(&epoch.window)) {
            for &peer in &epoch.peers {
                let channel = EpochChannel {
                    window: epoch.window,
                    rank: process.rank,
                    peer,
                    side: epoch.side,
                };
                let counts = counts.entry(channel).or_default();
                counts.opened += 1;
                counts.closed += u64::from(epoch.close != Segment::NONE);
            }
        }
    }
    workers.gather(Vec::from_iter(counts)).into_iter().collect()
}

/// What a rank has put in each slot, if the order of its collectives is beyond doubt.
fn slots(process: &Process) -> impl Iterator<Item = (Slot, Entered)> {
    let mut threads =
        process.threads.iter().filter(|own| !own.collectives.is_empty() || !own.skipped.is_empty());
    let collectives = match (threads.next(), threads.next()) {
        (Some(only), None) if only.skipped.is_empty() => &only.collectives[..],
        _ => &[],
    };
    let mut counts: FxHashMap<CommId, u64> = process.earlier_collectives.iter().copied().collect();
    collectives.iter().filter(|own| !own.op.is_lifetime()).map(move |own| {
        let count = counts.entry(own.comm).or_default();
        *count += 1;
        (Slot { comm: own.comm, number: *count }, Entered { op: own.op, root: own.root })
    })
}
