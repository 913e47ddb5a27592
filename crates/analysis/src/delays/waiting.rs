//! Adds up waiting by the rank and the call path that waited, and classifies it.
//!
//! The classes overlap. Of a wait, the part `s·W` is *indirect*: its cause had waited itself. Of a wait
//! `u`, the largest `s(v)·w(u)` over the later waits `v` is *propagating*: it made others wait.

use bytemuck::{Pod, Zeroable};
use laggard_model::column;
use rustc_hash::FxHashMap;

use super::causes::CausedWait;
use super::costs::quantise;
use super::range_values::RangeValues;
use crate::WaitKind;
use crate::partition::Partition;
use crate::waits::Waits;

/// The waiting of one kind, in nanoseconds, in one call path on one rank.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Waiting {
    /// All of it.
    pub time: f64,
    /// The part in late senders after which a message was received that had been sent earlier.
    pub wrong_order: f64,
    /// The part that other waiting caused.
    pub indirect: f64,
    /// The part that caused other waiting.
    pub propagating: f64,
    /// The part that caused point-to-point waiting, which is how Scalasca counts it.
    pub propagating_to_messages: f64,
    /// The rank that waited.
    pub rank: u32,
    /// The call path in which it waited.
    pub path: u32,
    /// The code of a [`WaitKind`].
    pub kind: u32,
}

impl Waiting {
    pub(crate) fn scale(&mut self, factor: f64) {
        self.time *= factor;
        self.wrong_order *= factor;
        self.indirect *= factor;
        self.propagating *= factor;
        self.propagating_to_messages *= factor;
    }
}

/// Says that some waits of this partition propagated to a later wait `v`: they lie in the interval
/// of its cause.
pub(super) struct Propagation {
    /// `s(v)`.
    pub scale: f64,
    /// The earlier waits are `first_wait..end_wait`.
    pub first_wait: u32,
    pub end_wait: u32,
    /// The kind of `v`.
    pub kind: WaitKind,
    /// Whether `v` counts in this slice.
    pub is_counted: bool,
}

/// Rows by rank, path and kind.
#[derive(Default)]
pub(super) struct WaitingTable {
    rows: Vec<Waiting>,
    index_of_key: FxHashMap<[u32; 3], usize>,
    /// The last row that was asked for, which is mostly the next one too.
    last_index: usize,
}

impl WaitingTable {
    #[inline]
    fn row(&mut self, rank: u32, path: u32, kind: u32) -> &mut Waiting {
        let key = [rank, path, kind];
        let last_row = self.rows.get(self.last_index);
        if last_row.is_none_or(|row| [row.rank, row.path, row.kind] != key) {
            self.last_index = *self.index_of_key.entry(key).or_insert_with(|| {
                self.rows.push(Waiting { rank, path, kind, ..Waiting::zeroed() });
                self.rows.len() - 1
            });
        }
        &mut self.rows[self.last_index]
    }

    /// Only the worker of the cause knows the indirect part, so that gets rows of its own there.
    pub fn add_indirect(&mut self, wait: &CausedWait, time: f64) {
        self.row(wait.waiter_rank, wait.waiter_path, wait.kind.into()).indirect += quantise(time);
    }

    pub fn into_rows(self) -> Vec<Waiting> {
        self.rows
    }
}

/// The rows of this partition's own waits, with all classes but the indirect one.
pub(super) fn add_up(
    partition: &Partition,
    waits: &Waits,
    propagations: &[Propagation],
    is_wrong_order: &[bool],
) -> Vec<Waiting> {
    let to_any = largest_scales(propagations, |_| true);
    let to_messages = largest_scales(propagations, WaitKind::is_point_to_point);
    let mut table = WaitingTable::default();
    let all = waits.all.iter().enumerate();
    for (index, wait) in all.filter(|(_, wait)| partition.counts(wait.thread, wait.segment)) {
        let rank = partition.rank(wait.thread);
        let path = partition.path(wait.thread, wait.segment);
        let row = table.row(rank.0, path.0, wait.kind as u32);
        let time = wait.time as f64;
        row.time += time;
        row.wrong_order += if is_wrong_order[index] { time } else { 0.0 };
        if index < to_any.len() {
            row.propagating += quantise(to_any[index] * time);
            row.propagating_to_messages += quantise(to_messages[index] * time);
        }
    }
    table.rows
}

/// For each wait up to the last that propagated at all: the largest `s(v)` among the later waits `v`
/// whose kind counts.
fn largest_scales(propagations: &[Propagation], counts: impl Fn(WaitKind) -> bool) -> Vec<f64> {
    let waits = propagations.iter().map(|one| one.end_wait as usize).max().unwrap_or(0);
    let mut scales = RangeValues::new(column::filled(0.0, waits), f64::max);
    for one in propagations.iter().filter(|one| counts(one.kind)) {
        scales.apply(one.first_wait as usize..one.end_wait as usize, one.scale);
    }
    scales.into_values()
}
