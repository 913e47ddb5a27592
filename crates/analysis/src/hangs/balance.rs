//! What the ranks had started and what they had finished, when their input ends.

use std::collections::BTreeSet;

use laggard_model::{CollectiveOp, CommId, Envelope, PendingOp, Process, Rank, Run, Segment};
use laggard_workers::{Surplus, Workers};
use rustc_hash::{FxHashMap, FxHashSet};

use super::SHORTEST_STALL;

/// A collective's pattern and root, as one rank took them to be.
pub(super) type Entered = (CollectiveOp, Option<Rank>);

/// Only the first process's is filled.
pub(crate) struct Balance {
    /// Each receiver with the envelopes, as it would see them, of the messages that it has not taken.
    pub(super) unreceived: BTreeSet<(Rank, Envelope)>,
    /// How many collectives each rank has entered, start and end aside, on each communicator on
    /// which any rank stands.
    pub(super) counts: FxHashMap<(Rank, CommId), u64>,
    /// What each rank has entered in the place of one that any rank stands in, by its number.
    pub(super) entered: FxHashMap<(Rank, CommId, u64), Entered>,
}

/// The number, counted from 1, of a collective after which a rank has entered `later` of `count`.
pub(super) fn number(op: CollectiveOp, count: Option<&u64>, later: u64) -> u64 {
    count.filter(|_| op != CollectiveOp::Finalize).map_or(0, |count| count.saturating_sub(later))
}

impl Balance {
    /// `None` unless a call had stood long. This is collective.
    pub fn if_stalled(run: &Run, workers: &Workers) -> Option<Balance> {
        let mut stuck_calls = run.processes.iter().flat_map(|process| &process.stuck_calls);
        workers.any(stuck_calls.any(|stall| stall.waited >= SHORTEST_STALL)).then_some(())?;
        let is_complete = |receive: &laggard_model::Message| receive.completion != Segment::NONE;
        let surplus = Surplus::of(run.processes.iter(), is_complete, workers);

        let (mut counts, mut stood_in) = (Vec::new(), FxHashSet::default());
        for process in &run.processes {
            let own = process.count_collectives();
            for need in process.stuck_calls.iter().flat_map(|stall| &stall.needs) {
                if let &PendingOp::Collective { comm, op, later } = need {
                    stood_in.insert((comm, number(op, own.get(&comm), later)));
                }
            }
            counts.extend(own.into_iter().map(|(comm, count)| ((process.rank, comm), count)));
        }
        let stood_in: FxHashSet<_> = workers.all_gather(stood_in).into_iter().flatten().collect();
        let comms: FxHashSet<_> = stood_in.iter().map(|own| own.0).collect();
        counts.retain(|((_, comm), _)| comms.contains(comm));
        let entered = run.processes.iter().flat_map(numbered);
        let entered = entered.filter(|&((_, comm, number), _)| stood_in.contains(&(comm, number)));
        Some(Balance {
            unreceived: workers.gather(surplus.unreceived().collect()).into_iter().collect(),
            counts: workers.gather(counts).into_iter().collect(),
            entered: workers.gather(entered.collect()).into_iter().collect(),
        })
    }
}

/// A rank's collectives with their numbers, where their order is beyond doubt.
fn numbered(process: &Process) -> impl Iterator<Item = ((Rank, CommId, u64), Entered)> {
    let is_plain = process.threads.len() == 1 && process.threads[0].skipped.is_empty();
    let all = process.threads.iter().filter(move |_| is_plain).flat_map(|own| &own.collectives);
    let mut counts = FxHashMap::<CommId, u64>::default();
    all.filter(|own| !own.op.is_lifetime()).map(move |own| {
        let number = *counts.entry(own.comm).and_modify(|count| *count += 1).or_insert(1);
        ((process.rank, own.comm, number), (own.op, own.root))
    })
}
