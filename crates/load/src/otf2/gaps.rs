//! Keeps operations that are not in the trace from shifting the pairing of those that are.
//!
//! The k-th send matches the k-th receive, so after one that went unrecorded every later pair would
//! be wrong. Where a rank may have such a gap and the counts of the two sides do differ, what that
//! rank has after the gap is left out. The other side then shows as unmatched.

use laggard_model::{CommId, Communicator, Nanos};
use laggard_workers::{Surplus, Workers};
use rustc_hash::FxHashMap;

use super::problems::Problem;
use super::rank::LoadedRank;

/// From when on a rank's operations of each kind may be incomplete.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Gaps {
    pub(super) sends: Nanos,
    pub(super) receives: Nanos,
    pub(super) collectives: Nanos,
}

impl Gaps {
    pub(super) const NONE: Gaps =
        Gaps { sends: Nanos::MAX, receives: Nanos::MAX, collectives: Nanos::MAX };

    pub(super) fn in_sends(&mut self, time: Nanos) {
        self.sends = self.sends.min(time);
    }

    pub(super) fn in_receives(&mut self, time: Nanos) {
        self.receives = self.receives.min(time);
    }

    pub(super) fn in_collectives(&mut self, time: Nanos) {
        self.collectives = self.collectives.min(time);
    }
}

pub(super) fn drop_doubtful_pairs(
    ranks: &mut [LoadedRank],
    communicators: &[Communicator],
    workers: &Workers,
) {
    if workers.any(ranks.iter().any(|rank| rank.gaps.sends.min(rank.gaps.receives) < Nanos::MAX)) {
        drop_messages(ranks, workers);
    }
    if workers.any(ranks.iter().any(|rank| rank.gaps.collectives < Nanos::MAX)) {
        drop_collectives(ranks, communicators, workers);
    }
}

/// Counts that stop at the `end` of a window differ anyway, so they cannot show whether a gap matters.
pub(super) fn warn_before(end: Nanos, ranks: &mut [LoadedRank]) {
    for LoadedRank { gaps, problems, .. } in ranks {
        let first = gaps.sends.min(gaps.receives).min(gaps.collectives);
        problems.add(Problem::Unchecked, u64::from(first < end));
    }
}

fn drop_messages(ranks: &mut [LoadedRank], workers: &Workers) {
    let surplus = Surplus::of(ranks.iter().map(|rank| &rank.process), |_| true, workers);
    for LoadedRank { process, gaps, problems, .. } in ranks {
        let rank = process.rank;
        for thread in &mut process.threads {
            let (times, before) = (&thread.times, thread.sends.len() + thread.receives.len());
            thread.sends.retain(|send| {
                times[send.start.index()] < gaps.sends || surplus.of_send(rank, send.envelope) >= 0
            });
            thread.receives.retain(|receive| {
                times[receive.start.index()] < gaps.receives
                    || surplus.of_receive(rank, receive.envelope) <= 0
            });
            let dropped = before - thread.sends.len() - thread.receives.len();
            if dropped > 0 {
                thread.probes.clear();
            }
            problems.add(Problem::Doubtful, dropped as u64);
        }
    }
}

fn drop_collectives(ranks: &mut [LoadedRank], communicators: &[Communicator], workers: &Workers) {
    let count = |rank: &LoadedRank| rank.process.count_collectives();
    let most_of = |counts: &mut dyn Iterator<Item = (CommId, u64)>| {
        let mut most: FxHashMap<CommId, u64> = FxHashMap::default();
        for (comm, count) in counts {
            most.entry(comm).and_modify(|most| *most = count.max(*most)).or_insert(count);
        }
        most
    };
    let own = most_of(&mut ranks.iter().flat_map(count));
    let most = most_of(&mut workers.all_gather(own).into_iter().flatten());
    for rank in ranks.iter_mut().filter(|rank| rank.gaps.collectives < Nanos::MAX) {
        let (counts, gap) = (count(rank), rank.gaps.collectives);
        for thread in &mut rank.process.threads {
            let (times, before) = (&thread.times, thread.collectives.len());
            thread.collectives.retain(|collective| {
                times[collective.start.index()] < gap
                    || communicators[collective.comm.index()].members.is_empty()
                    || counts.get(&collective.comm) == most.get(&collective.comm)
            });
            rank.problems.add(Problem::Doubtful, (before - thread.collectives.len()) as u64);
        }
    }
}
