//! Waiting that hides inside calls whose other side has long begun.
//!
//! Most libraries move data only while a rank is inside MPI. A transfer that needs a rank which has gone
//! back to its work stands still until that rank's next call. That is *no progress*:
//!
//! ```text
//! waiter      enter ├──────────── wait ────────────┼── rest ──┤ leave
//! cause    MPI_Isend ├┤├────────── absence ────────┤├ MPI_Wait ┤
//! ```
//!
//! A *window lock* is waited for until its holder's unlock has returned. Both are *obstructions*: the
//! cause is not late for any call, and the two sides have not synchronised.
//!
//! | Step | Module | Gives |
//! |---|---|---|
//! | 1 | [`suspects`] | The long calls, each with the ranks that it needs |
//! | 2 | [`absence`] | For each such rank, the absence from MPI with whose end the call ended |
//! | 3 | [`pace`] | Whether the call's bytes account for its length anyway |
//! | 4 | [`locks`] | For a one-sided call, the holder with whose unlock it ended |
//!
//! A call has one wait state. If it has waited for a late partner first, the longer part names the kind.

mod absence;
mod locks;
mod pace;
mod suspects;

use laggard_model::{Nanos, RegionKind};

use self::absence::Absence;
use self::locks::Holding;
use self::pace::Paces;
use self::suspects::{LongCall, Suspects};
use super::states::{Wait, Waits};
use crate::WaitKind;
use crate::matching::Collectives;
use crate::partition::{Call, Partition};
use crate::span::extent;

/// A call that was preempted may end just after another rank's next call by chance. Up to this share of
/// all ranks' time, such calls prove nothing.
const MAX_CHANCE_SHARE: f64 = 0.002;
/// Two stretches of work ran beside each other if they began within the wait's length over this.
const WAIT_TO_OFFSET_RATIO: Nanos = 4;

/// The obstructions of this partition's threads. `waits` has all other kinds. All workers must call
/// this together.
pub(super) fn find(partition: &Partition, collectives: &Collectives, waits: &Waits) -> Vec<Wait> {
    let suspects = Suspects::find(partition, collectives, waits);
    let absences = absence::find(partition, &suspects);
    let holdings = locks::find(partition, &suspects);
    let paces = Paces::measure(partition, &suspects.calls, &absences);

    let mut obstructions = Vec::new();
    for ((long, absence), holding) in suspects.calls.iter().zip(absences).zip(holdings) {
        let stall = absence.filter(|absence| paces.stood_still(long, absence));
        obstructions.extend(match (stall, holding) {
            (Some(stall), Some(holding)) if !is_held_by_work(long, &stall, &holding) => {
                no_progress(partition, long, &stall)
            }
            (_, Some(holding)) => {
                Some(Wait::until(WaitKind::WindowLock, long.call, holding.release))
            }
            (Some(stall), None) => no_progress(partition, long, &stall),
            (None, None) => None,
        });
    }
    // Of a run in slices, that is known only in the end.
    if partition.definitions.slice.is_none() && is_rare(partition, &obstructions) {
        obstructions.retain(|wait| wait.kind != WaitKind::NoProgress);
    }
    obstructions
}

/// Whether the run has so little waiting for progress that it may all be chance. All workers must call
/// this together.
fn is_rare(partition: &Partition, obstructions: &[Wait]) -> bool {
    let stalls = obstructions.iter().filter(|wait| wait.kind == WaitKind::NoProgress);
    let waiting: f64 = stalls.map(|wait| wait.time as f64).sum();
    let lengths = partition.processes.iter().filter_map(extent);
    let all_time: f64 = lengths.map(|span| span.length() as f64).sum();
    let workers = partition.workers;
    is_chance(workers.sum(waiting as u64) as f64, workers.sum(all_time as u64) as f64)
}

/// The same, given that waiting and all ranks' time.
pub(crate) fn is_chance(waiting: f64, all_time: f64) -> bool {
    waiting < MAX_CHANCE_SHARE * all_time
}

/// Ranks also queue for a lock while its target is absent. The lock itself is at fault only if its
/// holders worked for most of the time.
fn is_held_by_work(long: &LongCall, stall: &Absence, holding: &Holding) -> bool {
    2 * holding.worked >= stall.reentry.enter - long.since
}

/// `None` if the call has waited longer for a late partner.
fn no_progress(partition: &Partition, long: &LongCall, stall: &Absence) -> Option<Wait> {
    if stall.reentry.enter - long.since < long.since - long.call.enter {
        return None;
    }
    let wait = Wait::until(WaitKind::NoProgress, long.call, stall.reentry);
    let parallel_segments = parallel_segments(partition, long, stall.began, wait.time);
    Some(Wait { parallel_segments: parallel_segments.unwrap_or(0), ..wait })
}

/// The number of segments of work before a call, if that began along with the cause's absence.
fn parallel_segments(
    partition: &Partition,
    long: &LongCall,
    absence_began: Nanos,
    wait_time: Nanos,
) -> Option<u16> {
    if long.is_one_sided {
        return None;
    }
    let Call { thread, segment, .. } = long.call;
    let timeline = partition.timeline(thread);
    let tolerance = wait_time / WAIT_TO_OFFSET_RATIO;
    let first = timeline.times.partition_point(|&enter| enter < absence_began - tolerance) as u32;
    let is_work = |&own: &u32| {
        partition.definitions.tree.kind(partition.path(thread, own)) != RegionKind::Mpi
    };
    let count = (first..segment).rev().take_while(is_work).count();
    let began = timeline.times[segment as usize - count];
    u16::try_from(count).ok().filter(|_| began <= absence_began + tolerance)
}
