//! Keeps operations that are not in the trace from shifting the pairing of those that are.
//!
//! The k-th send matches the k-th receive, so after one that went unrecorded every later pair would
//! be wrong. Where a rank may have such a hole and the counts of the two sides do differ, what that
//! rank has after the hole is left out. The other side then shows as unmatched.

use laggard_model::{CommId, Communicator, Nanos, TraceProblem};
use laggard_workers::{Surplus, Workers};
use rustc_hash::FxHashMap;

use super::loaded_rank::LoadedRank;

pub(super) fn drop_doubtful_pairs(
    ranks: &mut [LoadedRank],
    communicators: &[Communicator],
    workers: &Workers,
) {
    if workers.any(ranks.iter().any(|rank| rank.holes.sends.min(rank.holes.receives) < Nanos::MAX))
    {
        drop_messages(ranks, workers);
    }
    if workers.any(ranks.iter().any(|rank| rank.holes.collectives < Nanos::MAX)) {
        drop_collectives(ranks, communicators, workers);
    }
}

/// Counts that stop at the `end` of a window differ anyway, so they cannot show whether a hole matters.
pub(super) fn warn_before(end: Nanos, ranks: &mut [LoadedRank]) {
    for LoadedRank { holes, problems, .. } in ranks {
        let first = holes.sends.min(holes.receives).min(holes.collectives);
        problems.add(TraceProblem::Unchecked, u64::from(first < end));
    }
}

fn drop_messages(ranks: &mut [LoadedRank], workers: &Workers) {
    let surplus = Surplus::of(ranks.iter().map(|rank| &rank.process), |_| true, workers);
    for LoadedRank { process, holes, problems, .. } in ranks {
        let rank = process.rank;
        for thread in &mut process.threads {
            let times = &thread.times;
            let before = thread.sends.len() + thread.receives.len();
            thread.sends.retain(|send| {
                times[send.start.index()] < holes.sends || surplus.of_send(rank, send.envelope) >= 0
            });
            thread.receives.retain(|receive| {
                times[receive.start.index()] < holes.receives
                    || surplus.of_receive(rank, receive.envelope) <= 0
            });
            let dropped = before - thread.sends.len() - thread.receives.len();
            if dropped > 0 {
                thread.probes.clear();
            }
            problems.add(TraceProblem::Doubtful, dropped as u64);
        }
    }
}

fn largest_counts(counts: impl Iterator<Item = (CommId, u64)>) -> FxHashMap<CommId, u64> {
    let mut largest = FxHashMap::<CommId, u64>::default();
    for (comm, count) in counts {
        let known = largest.entry(comm).or_default();
        *known = count.max(*known);
    }
    largest
}

fn drop_collectives(ranks: &mut [LoadedRank], communicators: &[Communicator], workers: &Workers) {
    let own_most = largest_counts(ranks.iter().flat_map(|rank| rank.process.count_collectives()));
    let most = largest_counts(workers.all_gather(own_most).into_iter().flatten());
    for rank in ranks.iter_mut().filter(|rank| rank.holes.collectives < Nanos::MAX) {
        let counts = rank.process.count_collectives();
        let hole = rank.holes.collectives;
        for thread in &mut rank.process.threads {
            let times = &thread.times;
            let before = thread.collectives.len();
            thread.collectives.retain(|collective| {
                times[collective.start.index()] < hole
                    || communicators[collective.comm.index()].members.is_empty()
                    || counts.get(&collective.comm) == most.get(&collective.comm)
            });
            rank.problems.add(TraceProblem::Doubtful, (before - thread.collectives.len()) as u64);
        }
    }
}
