//! Adds up waiting by call path and rank, with its classes.

use bytemuck::{Pod, Zeroable};
use laggard_model::column;
use rustc_hash::FxHashMap;

use super::ledger::quantise;
use super::spread::Spread;
use super::{Cause, Claim, settle};
use crate::WaitKind;
use crate::partition::Partition;
use crate::waits::Waits;

/// The waiting, in nanoseconds, in one call path on one rank.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Waiting {
    /// All of it.
    pub time: f64,
    /// The part during which a later message lay ready.
    pub wrong_order: f64,
    /// The part that is due to the other side's own waiting.
    pub indirect: f64,
    /// To any wait, and to point-to-point waits.
    pub propagating: [f64; 2],
    /// The rank.
    pub rank: u32,
    /// The call path's id.
    pub path: u32,
    /// The [code](crate::WaitKind::from_code) of the kind of waiting.
    pub kind: u32,
}

/// Rows by rank, path and kind.
#[derive(Default)]
pub(super) struct Tally {
    rows: Vec<Waiting>,
    places: FxHashMap<[u32; 3], usize>,
    last: usize,
}

impl Tally {
    #[inline]
    fn row(&mut self, rank: u32, path: u32, kind: u32) -> &mut Waiting {
        if self.rows.get(self.last).is_none_or(|r| (r.rank, r.path, r.kind) != (rank, path, kind)) {
            self.last = *self.places.entry([rank, path, kind]).or_insert_with(|| {
                self.rows.push(Waiting { rank, path, kind, ..Waiting::zeroed() });
                self.rows.len() - 1
            });
        }
        &mut self.rows[self.last]
    }

    /// What is indirect is known at the worker of the cause, so it has rows of its own there.
    pub fn add_indirect(&mut self, cause: &Cause, time: f64) {
        self.row(cause.waiter, cause.wait_path, cause.kind).indirect += quantise(time);
    }

    pub fn into_rows(self) -> Vec<Waiting> {
        self.rows
    }
}

/// This partition's waits, with all but their indirect part.
pub(super) fn add_up_waiting(
    partition: &Partition,
    waits: &Waits,
    claims: &[Claim],
    is_wrong_order: &[bool],
) -> Vec<Waiting> {
    let claimed = claims.iter().map(|claim| claim.end_wait as usize).max().unwrap_or(0);
    let propagating = [|_| true, WaitKind::is_point_to_point].map(|counts| {
        settle(
            claims,
            counts,
            |wait| wait as usize,
            Spread::new(column::filled(0.0, claimed), f64::max),
        )
    });
    let mut tally = Tally::default();
    for (at, wait) in waits.all.iter().enumerate() {
        let (rank, path) = (partition.rank(wait.thread), partition.path(wait.thread, wait.segment));
        let (row, time) = (tally.row(rank.0, path.0, wait.kind as u32), wait.time as f64);
        row.time += time;
        row.wrong_order += if is_wrong_order[at] { time } else { 0.0 };
        if at < claimed {
            let sums = row.propagating;
            row.propagating = [0, 1].map(|to| sums[to] + quantise(propagating[to][at] * time));
        }
    }
    tally.rows
}
