//! The critical path: the chain of activities that sets the length of the run.
//!
//! It runs back in time from the *finish*, where the last rank enters `MPI_Finalize`. At each wait that
//! it meets, it changes to the late call of the cause. So it contains no waiting.
//!
//! A [slice](crate::slices) that is not the last has no finish, and follows a path back from the end of each
//! thread. Where two paths meet, their *branches* end and a common one begins.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};
use laggard_model::{CollectiveOp, Nanos};

use crate::partition::Partition;
use crate::profile::{Profiler, SyncInterval};
use crate::span::lifetime_call;
use crate::waits::Waits;

/// The enter of a segment on one of this partition's threads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ThreadPosition {
    pub thread: u32,
    pub segment: u32,
    /// The index of the first wait after it.
    pub end_wait: u32,
}

/// What comes before a branch in time.
#[derive(Clone, Copy)]
pub(crate) enum BranchOrigin {
    Branch(u32),
    /// The path that led to the end of this thread, by its number in the run, in the slice before.
    Thread(u32),
}

/// Time in one call path on one rank and one branch.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct BranchTime {
    pub time: Nanos,
    pub branch: u32,
    pub rank: u32,
    pub path: u32,
}

/// The critical paths of a slice. Only the first worker's are filled.
pub(crate) struct Branches {
    /// The first so many branches are those from the ends.
    pub ends: usize,
    pub origins: Vec<BranchOrigin>,
    pub times: Vec<BranchTime>,
}

/// The places of this partition from which a critical path runs back. All workers must call this together.
pub(super) fn find_ends(partition: &Partition, waits: &Waits) -> Vec<ThreadPosition> {
    if partition.definitions.slice.is_none_or(|slice| slice.counted.end == Nanos::MAX) {
        return Vec::from_iter(find_finish(partition, waits));
    }
    let ends = partition.threads().map(|thread| {
        let segment = partition.counted(thread).end;
        ThreadPosition { thread, segment, end_wait: waits.first_from(thread, segment) as u32 }
    });
    ends.collect()
}

/// The last finish among one worker's ranks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FinishCandidate {
    time: Nanos,
    worker: usize,
}

/// The finish, on the one worker that has it. A rank that never entered `MPI_Finalize` counts with
/// its last event. All workers must call this together.
fn find_finish(partition: &Partition, waits: &Waits) -> Option<ThreadPosition> {
    // Each is a thread and a segment.
    let mut ends = Vec::new();
    for (process, first_thread) in partition.processes() {
        let threads = process.threads.iter().zip(first_thread..);
        let finalize = threads.clone().find_map(|(timeline, thread)| {
            Some((thread, lifetime_call(timeline, CollectiveOp::Finalize)?.0))
        });
        match finalize {
            Some(end) => ends.push(end),
            None => ends.extend(
                threads.map(|(timeline, thread)| (thread, timeline.activities.len() as u32)),
            ),
        }
    }
    let timed_ends = ends.into_iter().filter_map(|(thread, segment)| {
        let time = *partition.timeline(thread).times.get(segment as usize)?;
        let end_wait = waits.first_from(thread, segment) as u32;
        Some((time, ThreadPosition { thread, segment, end_wait }))
    });
    // Unlike `max_by_key`, this takes the first in a tie, which is the lowest rank.
    let own = timed_ends.min_by_key(|&(time, _)| Reverse(time));

    let worker = partition.workers.own();
    let own_candidate = own.map(|(time, _)| FinishCandidate { time, worker });
    let candidates = partition.workers.all_gather_lists(own_candidate.as_slice());
    let last = candidates.into_iter().min_by_key(|candidate| Reverse(candidate.time))?;
    own.filter(|_| last.worker == worker).map(|(_, position)| position)
}

/// This partition's time on each branch. Each stretch ends at one of `stretch_ends`, and begins where the
/// thread's last wait before that ended.
pub(super) fn profile(
    partition: &Partition,
    waits: &Waits,
    mut stretch_ends: Vec<(u32, ThreadPosition)>,
) -> Vec<BranchTime> {
    stretch_ends.sort();
    let mut rows = Vec::new();
    let mut profiler = Profiler::new(partition, waits);
    for ends in stretch_ends.chunk_by(|a, b| (a.0, a.1.thread) == (b.0, b.1.thread)) {
        let (branch, ThreadPosition { thread, .. }) = ends[0];
        let timeline = partition.timeline(thread);
        let counted = partition.counted(thread);
        // No segment before this one is added, or added again.
        let mut covered =
            lifetime_call(timeline, CollectiveOp::Init).map_or(0, |init| init.0).max(counted.start);
        for (_, end) in ends {
            let earlier_waits = &waits.all[waits.of(thread).start..end.end_wait as usize];
            let last_wait = earlier_waits.last().filter(|wait| wait.segment >= covered);
            let from = last_wait.map_or(covered, |wait| wait.segment);
            let to = end.segment.min(counted.end);
            if from < to {
                let first_wait = end.end_wait - u32::from(last_wait.is_some());
                profiler.add(
                    thread,
                    &SyncInterval { completion: 0, from, to, first_wait, end_wait: end.end_wait },
                );
            }
            covered = covered.max(to);
        }
        profiler.profile.expand_samples(timeline);
        let rank = partition.rank(thread).0;
        profiler.profile.drain(|path, time| rows.push(BranchTime { time, branch, rank, path }));
    }
    rows
}
