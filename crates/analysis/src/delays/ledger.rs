//! Adds up costs by call path and rank.

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use rustc_hash::FxHashMap;

use super::Cause;
use super::compare::{Entry, UNKNOWN};
use crate::WaitKind;
use crate::partition::Partition;
use crate::waits::Waits;

/// The waiting, in nanoseconds, that one call path on one rank caused.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Cost {
    /// Waiting for this rank.
    pub short_term: f64,
    /// Waiting for ranks that had waited for this one.
    pub long_term: f64,
    /// The rank.
    pub rank: u32,
    /// The call path's id.
    pub path: u32,
    /// The [code](crate::WaitKind::from_code) of the kind of waiting.
    pub kind: u32,
}

/// The short-term cost of one call path that was suffered in another, on all ranks.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Symptom {
    /// In nanoseconds.
    pub time: f64,
    /// Where it was caused.
    pub cause_path: u32,
    /// Where it was suffered.
    pub wait_path: u32,
}

/// Rounds to 1/256 ns. Sums of such values are exact up to hours, so their order does not matter.
#[inline]
pub(super) fn quantise(time: f64) -> f64 {
    const SHIFT: f64 = (1u64 << 44) as f64;
    time + SHIFT - SHIFT
}

/// The costs of the delays on one partition.
pub(super) struct Ledger {
    /// The kinds of waiting that the run has.
    pub kinds: Vec<WaitKind>,
    /// By a kind's code, its place in `kinds`.
    columns: [usize; WaitKind::ALL.len()],
    /// The row of a rank and a path.
    rows: FxHashMap<(u32, u32), usize>,
    /// By path, the last entry's rank, row and waiting call, with the cost not yet in `symptoms`.
    /// Delays come in long runs of the same, so this saves nearly all look-ups.
    recent: Vec<Recent>,
    /// Short-term and long-term cost: in each row, one pair for each kind.
    sums: Vec<[f64; 2]>,
    symptoms: FxHashMap<(u32, u32), f64>,
    factors: Vec<f64>,
    unexplained: f64,
}

#[derive(Clone, Copy)]
struct Recent {
    rank: u32,
    wait_path: u32,
    row: usize,
    cost: f64,
}

impl Ledger {
    pub fn new(partition: &Partition, waits: &Waits) -> Self {
        let own = waits.all.iter().fold(0u32, |kinds, wait| kinds | 1 << wait.kind as u32);
        let all =
            partition.workers.all_gather_lists(&[own]).into_iter().fold(0, |all, own| all | own);
        let kinds: Vec<_> =
            WaitKind::ALL.into_iter().filter(|&kind| all >> kind as u32 & 1 != 0).collect();
        let columns = WaitKind::ALL.map(|kind| kinds.partition_point(|&known| known < kind));
        let paths = partition.definitions.tree.path_count();
        let recent = vec![Recent { rank: u32::MAX, wait_path: 0, row: 0, cost: 0.0 }; paths];
        let (rows, sums, symptoms, factors) = Default::default();
        Ledger { kinds, columns, rows, recent, sums, symptoms, factors, unexplained: 0.0 }
    }

    fn book_symptom(&mut self, path: u32) {
        let Recent { wait_path, cost, .. } = &mut self.recent[path as usize];
        if *cost > 0.0 {
            *self.symptoms.entry((path, *wait_path)).or_default() += std::mem::take(cost);
        }
    }

    fn turn_to(&mut self, path: u32, rank: u32, wait_path: u32) {
        self.book_symptom(path);
        let row = *self.rows.entry((rank, path)).or_insert_with(|| {
            self.sums.extend(self.kinds.iter().map(|_| [0.0; 2]));
            self.sums.len() - self.kinds.len()
        });
        self.recent[path as usize] = Recent { rank, wait_path, row, cost: 0.0 };
    }

    /// Charges a delay on `rank` with its share of the wait that it caused, given the `whole` that
    /// could explain the wait. Returns the charge on a nanosecond, which is at most as much again.
    #[inline]
    pub fn charge_short_term(
        &mut self,
        rank: u32,
        cause: &Cause,
        whole: Nanos,
        delay: &[Entry],
    ) -> f64 {
        self.unexplained += (cause.time - whole).max(0) as f64;
        let scale = (cause.time as f64 / whole as f64).min(1.0);
        let column = self.columns[cause.kind as usize];
        for &Entry { time, path } in delay {
            let cost = quantise(time as f64 * scale);
            if path == UNKNOWN {
                self.unexplained += cost;
                continue;
            }
            let recent = &self.recent[path as usize];
            if (recent.rank, recent.wait_path) != (rank, cause.wait_path) {
                self.turn_to(path, rank, cause.wait_path);
            }
            let recent = &mut self.recent[path as usize];
            recent.cost += cost;
            self.sums[recent.row + column][0] += cost;
        }
        scale
    }

    /// Charges the same delay with its share of the waiting, of each kind, that followed the wait.
    #[inline]
    pub fn charge_long_term(
        &mut self,
        rank: u32,
        later: impl Iterator<Item = f64>,
        whole: Nanos,
        delay: &[Entry],
    ) {
        if whole == 0 {
            return self.unexplained += quantise(later.sum());
        }
        self.factors.clear();
        self.factors.extend(later.map(|later| later / whole as f64));
        for &Entry { time, path } in delay {
            let time = time as f64;
            if path == UNKNOWN {
                self.unexplained += quantise(time * self.factors.iter().sum::<f64>());
                continue;
            }
            if self.recent[path as usize].rank != rank {
                self.turn_to(path, rank, 0);
            }
            let sums = &mut self.sums[self.recent[path as usize].row..];
            sums.iter_mut().zip(&self.factors).for_each(|(sum, by)| sum[1] += quantise(time * by));
        }
    }

    /// The costs, where they showed, and the waiting that nothing explains.
    pub fn close(mut self) -> (Vec<Cost>, Vec<Symptom>, f64) {
        (0..self.recent.len() as u32).for_each(|path| self.book_symptom(path));
        let mut costs = Vec::new();
        for ((rank, path), row) in self.rows {
            for (&kind, &[short_term, long_term]) in self.kinds.iter().zip(&self.sums[row..]) {
                if short_term + long_term > 0.0 {
                    costs.push(Cost { short_term, long_term, rank, path, kind: kind as u32 });
                }
            }
        }
        let symptom = |((cause_path, wait_path), time)| Symptom { time, cause_path, wait_path };
        (costs, self.symptoms.into_iter().map(symptom).collect(), self.unexplained)
    }
}
