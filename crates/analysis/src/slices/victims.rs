//! Hands a correction of the waiting on to the costs, by whom each rank delayed.
//!
//! Totals tell how long each rank really waited, but not for whom. If the windows missed a tenth of a
//! rank's waiting, they probably missed a tenth of the costs of the ranks that it waited for.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::WaitKind;
use crate::delays::{Delays, Link, Waiting};

/// How long each rank's delays kept each other rank waiting, by cause and waiter.
#[derive(Default)]
pub(super) struct Victims(BTreeMap<(u32, u32), f64>);

/// The factors for the costs.
pub(super) struct Correction {
    of_ranks: FxHashMap<u32, f64>,
    of_kinds: [f64; WaitKind::ALL.len()],
}

impl Victims {
    /// Adds a slice that counts `weight` times.
    pub fn add(&mut self, links: &[Link], weight: f64) {
        for link in links {
            *self.0.entry((link.cause, link.waiter)).or_default() += weight * link.direct;
        }
    }

    /// `delays` has the corrected waiting, in the rows of `before`, and still the old costs.
    pub fn correction(&self, before: &[Waiting], delays: &Delays) -> Correction {
        let changes = || before.iter().zip(&delays.waiting);
        let of_waiters = ratios(changes().map(|(old, new)| (old.rank, new.time, old.time)));
        // Among many ranks, the waiter in a collective is a call path. The kind's factor covers that.
        let of_ranks = ratios(self.0.iter().map(|(&(cause, waiter), &time)| {
            (cause, time * of_waiters.get(&waiter).unwrap_or(&1.0), time)
        }));
        let mut correction = Correction { of_ranks, of_kinds: [1.0; WaitKind::ALL.len()] };

        let due = ratios(changes().map(|(old, new)| (old.kind, new.time, old.time)));
        let reached = ratios(delays.costs.iter().map(|cost| {
            let time = cost.short_term + cost.long_term;
            (cost.kind, time * correction.of(cost.rank, cost.kind), time)
        }));
        for (kind, reached) in reached {
            correction.of_kinds[kind as usize] = ratio(*due.get(&kind).unwrap_or(&1.0), reached);
        }
        correction
    }
}

impl Correction {
    /// For the costs of a rank, with the code of a [`WaitKind`].
    pub fn of(&self, rank: u32, kind: u32) -> f64 {
        self.of_ranks.get(&rank).unwrap_or(&1.0) * self.of_kinds[kind as usize]
    }
}

pub(super) fn ratio(after: f64, before: f64) -> f64 {
    if before > 0.0 { after / before } else { 1.0 }
}

/// From rows of a key, a time after and a time before: the ratio of the sums for each key.
fn ratios(rows: impl Iterator<Item = (u32, f64, f64)>) -> FxHashMap<u32, f64> {
    let mut sums = FxHashMap::<u32, [f64; 2]>::default();
    for (key, after, before) in rows {
        let sum = sums.entry(key).or_default();
        *sum = [sum[0] + after, sum[1] + before];
    }
    sums.into_iter().map(|(key, [after, before])| (key, ratio(after, before))).collect()
}
