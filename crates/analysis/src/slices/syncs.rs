//! Remembers when a thread last synchronised with whom, once the waits that tell it are folded.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::delays::CausedWait;
use crate::partition::Partition;
use crate::waits::{Participants, SyncPoint, Synchronisation};

/// The last synchronisation of one thread with each partner, before each call at which an interval may
/// yet end.
pub(super) struct LastSyncs {
    /// The segments of those calls that are folded, in order. All segments from `next_folded` on follow.
    ends: Vec<u32>,
    next_folded: u32,
    /// By the first of the ends after it.
    last: FxHashMap<(u32, Participants), SyncPoint>,
}

impl LastSyncs {
    pub fn new(ends: Vec<u32>, next_folded: u32) -> LastSyncs {
        LastSyncs { ends, next_folded, last: FxHashMap::default() }
    }

    #[inline]
    fn offer(&mut self, point: SyncPoint) {
        let end = if point.segment < self.next_folded {
            let next = self.ends.partition_point(|&end| end <= point.segment);
            self.ends.get(next).copied().unwrap_or(self.next_folded)
        } else {
            point.segment + 1
        };
        match self.last.entry((end, point.participants)) {
            Entry::Occupied(known) if known.get().segment > point.segment => {}
            entry => _ = entry.insert_entry(point),
        }
    }

    /// In the order of time.
    pub fn into_points(self) -> Vec<SyncPoint> {
        let mut points: Vec<SyncPoint> = self.last.into_values().collect();
        points.sort_by_key(|point| (point.segment, point.participants));
        points
    }
}

/// Offers all that is about to be folded, and what was carried so far, to the threads that it is on.
pub(super) fn offer_all(
    partition: &Partition,
    synchronisation: &Synchronisation,
    caused: &[CausedWait],
    threads: &mut [LastSyncs],
) {
    let mut offer = |point: SyncPoint| threads[point.thread as usize].offer(point);
    let is_folded = |thread, segment| segment < partition.zones(thread).next_folded;
    for &point in &synchronisation.sync_points {
        // A collective's own point is found again, until it is folded.
        let is_of_wait =
            !matches!(point.participants, Participants::Ranks(_) | Participants::Threads);
        if is_of_wait || is_folded(point.thread, point.segment) {
            offer(point);
        }
    }
    for wait in
        caused.iter().filter(|wait| wait.is_to_be_folded() && wait.kind().synchronises_ranks())
    {
        offer(SyncPoint {
            completion: wait.cause_completion,
            thread: wait.cause_thread,
            segment: wait.cause_segment,
            participants: Participants::Released(wait.waiter_rank),
        });
    }
    for wait in &synchronisation.waits.all {
        if is_folded(wait.thread, wait.segment) && wait.kind.synchronises_ranks() {
            let participants = Participants::Awaited(wait.cause_rank);
            offer(SyncPoint {
                completion: wait.completion,
                thread: wait.thread,
                segment: wait.segment,
                participants,
            });
        }
    }
}
