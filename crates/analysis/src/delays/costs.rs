//! Adds up the costs of delays by rank, call path and kind of waiting.

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use rustc_hash::FxHashMap;

use super::causes::CausedWait;
use super::compare::{DelayEntry, UNKNOWN_PATH};
use crate::WaitKind;
use crate::partition::Partition;
use crate::waits::Waits;

/// The waiting of one kind, in nanoseconds, that one call path on one rank caused.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Cost {
    /// The waiting that it caused directly.
    pub short_term: f64,
    /// The waiting that those waits caused in turn.
    pub long_term: f64,
    /// The rank that was late.
    pub rank: u32,
    /// The call path that holds the delay.
    pub path: u32,
    /// The code of the [`WaitKind`] that was finally suffered.
    pub kind: u32,
    /// The code of the [obstruction](WaitKind::is_obstruction) that it caused at first hand, if any.
    pub(crate) obstruction: u32,
}

/// In place of an obstruction's code: the rank was late.
const LATENESS: u32 = u32::MAX;

impl Cost {
    /// Waiting that a late path causes directly, and that goes no further.
    pub(crate) fn direct(short_term: f64, rank: u32, path: u32, kind: u32) -> Cost {
        Cost { short_term, long_term: 0.0, rank, path, kind, obstruction: LATENESS }
    }

    /// The way in which the rank held others up, unless it was simply late.
    pub fn obstruction(&self) -> Option<WaitKind> {
        (self.obstruction != LATENESS).then(|| WaitKind::from_code(self.obstruction))
    }
}

/// A rank that causes waiting, and in which way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Culprit {
    rank: u32,
    obstruction: u32,
}

impl Culprit {
    #[inline]
    pub fn of(partition: &Partition, wait: &CausedWait) -> Culprit {
        let obstruction = if wait.kind().is_obstruction() { wait.kind.into() } else { LATENESS };
        Culprit { rank: partition.rank(wait.cause_thread).0, obstruction }
    }
}

/// The short-term cost of one call path that was suffered in another, on all ranks.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Symptom {
    /// The cost, in nanoseconds.
    pub time: f64,
    /// The call path that holds the delay.
    pub cause_path: u32,
    /// The call path that waited.
    pub wait_path: u32,
}

/// Rounds to 1/256 ns. Sums of such values are exact up to hours, so their order does not matter, and
/// the result is the same for any number of workers.
#[inline]
pub(super) fn quantise(time: f64) -> f64 {
    // Beside 2^44, the 52 bits of a float's fraction reach down to 2^-8.
    const SHIFT: f64 = (1u64 << 44) as f64;
    time + SHIFT - SHIFT
}

/// The costs of the delays on one partition: a row for each culprit and path, and a column for each kind.
pub(super) struct CostTable {
    /// The kinds of waiting that the run has, which are the columns.
    kinds: Vec<WaitKind>,
    /// For the code of each kind, its column.
    column_of_kind: [usize; WaitKind::ALL.len()],
    /// For a culprit and a path, where its row begins in `cells`.
    row_starts: FxHashMap<(Culprit, u32), usize>,
    cells: Vec<CostCell>,
    /// For each path, its last charge. Delays come in long runs of the same, so this saves nearly all
    /// look-ups in the two maps.
    last_charges: Vec<LastCharge>,
    /// For a cause's path and a waiter's path, the short-term cost.
    symptoms: FxHashMap<(u32, u32), f64>,
    /// Room for the `L / D` of each kind, kept to save allocations.
    long_term_scales: Vec<f64>,
    unexplained: f64,
}

#[derive(Clone, Copy, Default)]
struct CostCell {
    short_term: f64,
    long_term: f64,
}

#[derive(Clone, Copy)]
struct LastCharge {
    culprit: Culprit,
    wait_path: u32,
    row_start: usize,
    /// The short-term cost that is not yet in `symptoms`.
    pending_symptom: f64,
}

/// What a [`CostTable`] holds in the end.
pub(super) struct CostTotals {
    pub costs: Vec<Cost>,
    pub symptoms: Vec<Symptom>,
    pub unexplained: f64,
}

/// The kinds of waiting that any worker has, in order.
fn kinds_in_run(partition: &Partition, waits: &Waits, idles_gpu: bool) -> Vec<WaitKind> {
    let gpu_bit = u32::from(idles_gpu) << WaitKind::IdleGpu as u32;
    let own_bits = waits.all.iter().fold(gpu_bit, |bits, wait| bits | 1 << wait.kind as u32);
    let all_bits =
        partition.workers.all_gather_lists(&[own_bits]).into_iter().fold(0, |a, b| a | b);
    WaitKind::ALL.into_iter().filter(|&kind| all_bits & (1 << kind as u32) != 0).collect()
}

impl CostTable {
    /// `idles_gpu` says whether a GPU idled during any of the waits. All workers must call this together.
    pub fn new(partition: &Partition, waits: &Waits, idles_gpu: bool) -> Self {
        let kinds = kinds_in_run(partition, waits, idles_gpu);
        let column_of_kind = WaitKind::ALL.map(|kind| kinds.partition_point(|&known| known < kind));
        let nobody = Culprit { rank: u32::MAX, obstruction: LATENESS };
        let never =
            LastCharge { culprit: nobody, wait_path: 0, row_start: 0, pending_symptom: 0.0 };
        CostTable {
            kinds,
            column_of_kind,
            row_starts: FxHashMap::default(),
            cells: Vec::new(),
            last_charges: vec![never; partition.definitions.tree.path_count()],
            symptoms: FxHashMap::default(),
            long_term_scales: Vec::new(),
            unexplained: 0.0,
        }
    }

    /// The kinds of waiting that the run has. They are the same on all workers.
    pub fn kinds(&self) -> &[WaitKind] {
        &self.kinds
    }

    #[inline]
    pub fn add_unexplained(&mut self, time: f64) {
        self.unexplained += time;
    }

    /// Charges `s·d` to each path of the delay that caused `wait`.
    #[inline]
    pub fn charge_short_term(
        &mut self,
        culprit: Culprit,
        wait: &CausedWait,
        scale: f64,
        delay: &[DelayEntry],
    ) {
        let column = self.column_of_kind[wait.kind as usize];
        for &DelayEntry { time, path } in delay {
            let cost = quantise(time as f64 * scale);
            if path == UNKNOWN_PATH {
                self.unexplained += cost;
                continue;
            }
            let last = &self.last_charges[path as usize];
            if last.culprit != culprit || last.wait_path != wait.waiter_path {
                self.look_up(path, culprit, wait.waiter_path);
            }
            let last = &mut self.last_charges[path as usize];
            last.pending_symptom += cost;
            self.cells[last.row_start + column].short_term += cost;
        }
    }

    /// Charges `L·d / D` to each path of a delay. `later_waiting` has the `L` of each of the
    /// [`kinds`](Self::kinds), and `total_excess` is `D`.
    #[inline]
    pub fn charge_long_term(
        &mut self,
        culprit: Culprit,
        later_waiting: impl Iterator<Item = f64>,
        total_excess: Nanos,
        delay: &[DelayEntry],
    ) {
        if total_excess == 0 {
            self.unexplained += quantise(later_waiting.sum());
            return;
        }
        self.long_term_scales.clear();
        self.long_term_scales.extend(later_waiting.map(|later| later / total_excess as f64));
        for &DelayEntry { time, path } in delay {
            let time = time as f64;
            if path == UNKNOWN_PATH {
                self.unexplained += quantise(time * self.long_term_scales.iter().sum::<f64>());
                continue;
            }
            if self.last_charges[path as usize].culprit != culprit {
                // Long-term costs have no symptoms, so any waiter's path will do.
                self.look_up(path, culprit, 0);
            }
            let row = &mut self.cells[self.last_charges[path as usize].row_start..];
            for (cell, scale) in row.iter_mut().zip(&self.long_term_scales) {
                cell.long_term += quantise(time * scale);
            }
        }
    }

    /// Makes a path's last charge one to this culprit, and adds the row if it is new.
    fn look_up(&mut self, path: u32, culprit: Culprit, wait_path: u32) {
        self.flush_symptom(path);
        let row_start = *self.row_starts.entry((culprit, path)).or_insert_with(|| {
            let row_start = self.cells.len();
            self.cells.resize(row_start + self.kinds.len(), CostCell::default());
            row_start
        });
        self.last_charges[path as usize] =
            LastCharge { culprit, wait_path, row_start, pending_symptom: 0.0 };
    }

    fn flush_symptom(&mut self, path: u32) {
        let last = &mut self.last_charges[path as usize];
        if last.pending_symptom > 0.0 {
            *self.symptoms.entry((path, last.wait_path)).or_default() += last.pending_symptom;
            last.pending_symptom = 0.0;
        }
    }

    pub fn into_totals(mut self) -> CostTotals {
        for path in 0..self.last_charges.len() as u32 {
            self.flush_symptom(path);
        }
        let mut costs = Vec::new();
        for ((Culprit { rank, obstruction }, path), row_start) in self.row_starts {
            let row = self.kinds.iter().zip(&self.cells[row_start..]);
            for (&kind, &CostCell { short_term, long_term }) in row {
                if short_term + long_term > 0.0 {
                    costs.push(Cost {
                        short_term,
                        long_term,
                        rank,
                        path,
                        kind: kind as u32,
                        obstruction,
                    });
                }
            }
        }
        let symptoms = self
            .symptoms
            .into_iter()
            .map(|((cause_path, wait_path), time)| Symptom { time, cause_path, wait_path })
            .collect();
        CostTotals { costs, symptoms, unexplained: self.unexplained }
    }
}
