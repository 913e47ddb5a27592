//! Finds the wait states and the synchronisation points.
//!
//! A *wait state* is the time in one call before its *cause*, another thread, entered the call that
//! it depends on. It ends when the waiter leaves, at the latest:
//!
//! ```text
//! waiter   enter ├────── wait ──────┼─────────────┼── completion ──┤ leave
//! cause                       enter ├─────────────┤ leave
//!                                                 ↑ the first of the two leaves: they have synchronised
//! ```
//!
//! A call has at most one, the longest. The *completion* is what is left of a call after both sides have
//! synchronised. The delay analysis counts it to the interval that follows.
//!
//! [`pairwise`], [`collective`] and [`team`] say who depends on whom, and offer each such dependency to
//! the [`Collector`]. `docs/method.md` has a table of them. [`obstructions`] then looks into what is left
//! of the long calls.

mod collective;
mod collector;
mod obstructions;
mod pairwise;
mod states;
mod team;
mod wrong_order;

use self::collector::Collector;
pub(crate) use self::obstructions::is_chance;
pub(crate) use self::states::{Participants, SyncPoint, Wait, Waits};
pub(crate) use self::wrong_order::SendTimes;
use crate::clocks::Violations;
use crate::matching::{CollectiveCounts, Matching};
use crate::partition::Partition;

/// How the threads of one partition synchronised.
pub(crate) struct Synchronisation {
    pub waits: Waits,
    /// In the order of thread and time.
    pub sync_points: Vec<SyncPoint>,
    pub send_times: SendTimes,
    /// Of the collectives that this worker handled.
    pub collective_counts: CollectiveCounts,
    /// If any worker has some, the clocks need repair and the rest is not to be used.
    pub violations: Violations,
}

impl Synchronisation {
    /// What was found in the folded zone of a slice rests on too few operations. The points that were
    /// `carried` from earlier slices take its place.
    pub fn replace_folded(
        &mut self,
        partition: &Partition,
        carried: impl Iterator<Item = SyncPoint>,
    ) {
        let is_whole = |thread, segment| segment >= partition.zones(thread).folded;
        self.waits.retain(|wait| is_whole(wait.thread, wait.segment));
        self.sync_points.retain(|point| is_whole(point.thread, point.segment));
        self.sync_points.extend(carried);
        self.sync_points.sort_by_key(|point| (point.thread, point.segment));
    }
}

/// All workers must call this together.
pub(crate) fn find(partition: &Partition, matching: &Matching) -> Synchronisation {
    let mut collector = Collector::new();
    let send_times = pairwise::messages(partition, &matching.messages, &mut collector);
    pairwise::epochs(partition, &matching.epochs, &mut collector);
    pairwise::neighbours(partition, &matching.neighbours, &mut collector);
    let collective_counts = collective::find(partition, &matching.collectives, &mut collector);
    team::find(partition, &mut collector);

    let Collector { waits, mut sync_points, violations, .. } = collector;
    let mut waits = Waits::new(waits, partition.threads().end);
    let obstructions = obstructions::find(partition, &matching.collectives, &waits);
    if !obstructions.is_empty() {
        waits.all.extend(obstructions);
        waits = Waits::new(waits.all, partition.threads().end);
    }
    team::share_sync_points(partition, &waits, &mut sync_points);
    sync_points.sort_by_key(|point| (point.thread, point.segment));
    Synchronisation { waits, sync_points, send_times, collective_counts, violations }
}
