//! Adds up costs and waiting by call path and rank.

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use rustc_hash::FxHashMap;

use super::Cause;
use super::compare::{Entry, UNKNOWN};
use super::graph::scale;
use crate::WaitKind;

/// The waiting, in nanoseconds, that one call path on one rank caused.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Cost {
    pub short_term: f64,
    pub long_term: f64,
    pub rank: u32,
    pub path: u32,
    pub kind: u32,
}

/// The waiting, in nanoseconds, in one call path on one rank.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Waiting {
    pub time: f64,
    pub wrong_order: f64,
    /// Each as a whole, and between point-to-point waits only.
    pub indirect: [f64; 2],
    pub propagating: [f64; 2],
    pub rank: u32,
    pub path: u32,
    pub kind: u32,
}

/// The short-term cost of one call path that was suffered in another, on all ranks.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Symptom {
    pub time: f64,
    pub cause_path: u32,
    pub wait_path: u32,
}

/// Rounds to 1/256 ns. Sums of such values are exact up to hours, so their order does not matter.
#[inline]
pub(super) fn quantise(time: f64) -> f64 {
    const SHIFT: f64 = (1u64 << 44) as f64;
    time + SHIFT - SHIFT
}

/// The costs of the delays on one partition.
pub(super) struct Ledger<'a> {
    /// The kinds of waiting that the run has, each with every cause's later waiting of that kind.
    later: &'a [(WaitKind, Vec<f64>)],
    /// For a rank and a path, where its sums begin.
    rows: FxHashMap<(u32, u32), usize>,
    /// Short-term and long-term cost, one pair for each kind.
    sums: Vec<[f64; 2]>,
    symptoms: FxHashMap<(u32, u32), f64>,
    factors: Vec<[f64; 2]>,
    unexplained: f64,
}

impl<'a> Ledger<'a> {
    pub fn new(later: &'a [(WaitKind, Vec<f64>)]) -> Self {
        let (rows, symptoms) = Default::default();
        Ledger { later, rows, sums: vec![], symptoms, factors: vec![], unexplained: 0.0 }
    }

    /// Charges a delay on `rank` with its share of the wait at `index` and of all that followed.
    #[inline]
    pub fn charge(
        &mut self,
        index: usize,
        cause: &Cause,
        rank: u32,
        whole: Nanos,
        delay: &[Entry],
    ) {
        self.unexplained += (cause.time - whole).max(0) as f64;
        if whole == 0 {
            self.unexplained += quantise(self.later.iter().map(|kind| kind.1[index]).sum());
            return;
        }
        let scale = scale(cause.time, whole);
        self.factors.clear();
        self.factors.extend(self.later.iter().map(|(kind, later)| {
            [if *kind == cause.kind() { scale } else { 0.0 }, later[index] / whole as f64]
        }));
        for &Entry { time, path } in delay {
            let time = time as f64;
            if path == UNKNOWN {
                self.unexplained +=
                    quantise(time * self.factors.as_flattened().iter().sum::<f64>());
                continue;
            }
            let row = *self.rows.entry((rank, path)).or_insert_with(|| {
                self.sums.extend(self.later.iter().map(|_| [0.0; 2]));
                self.sums.len() - self.later.len()
            });
            for (sum, factor) in self.sums[row..].iter_mut().zip(&self.factors) {
                *sum = [sum[0] + quantise(time * factor[0]), sum[1] + quantise(time * factor[1])];
            }
            *self.symptoms.entry((path, cause.wait_path)).or_default() += quantise(time * scale);
        }
    }

    /// The costs, where they showed, and the waiting that nothing explains.
    pub fn close(self) -> (Vec<Cost>, Vec<Symptom>, f64) {
        let mut costs = Vec::new();
        for ((rank, path), row) in self.rows {
            for (&(kind, _), &[short_term, long_term]) in self.later.iter().zip(&self.sums[row..]) {
                if short_term + long_term > 0.0 {
                    costs.push(Cost { short_term, long_term, rank, path, kind: kind as u32 });
                }
            }
        }
        let symptom = |((cause_path, wait_path), time)| Symptom { time, cause_path, wait_path };
        (costs, self.symptoms.into_iter().map(symptom).collect(), self.unexplained)
    }
}
