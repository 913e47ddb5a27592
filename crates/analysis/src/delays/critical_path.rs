//! The critical path: the chain of activities that sets the length of the run.
//!
//! It runs back in time from the *finish*, where the last rank enters `MPI_Finalize`. At each wait that
//! it meets, it changes to the late call of the cause. So it contains no waiting.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};
use laggard_model::{CollectiveOp, Nanos};

use crate::partition::Partition;
use crate::profile::{PathTime, Profile};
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

/// The last finish among one worker's ranks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FinishCandidate {
    time: Nanos,
    worker: usize,
}

/// The finish, on the one worker that has it. A rank that never entered `MPI_Finalize` counts with
/// its last event. All workers must call this together.
pub(super) fn find_finish(partition: &Partition, waits: &Waits) -> Option<ThreadPosition> {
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

/// This partition's time on the critical path. Each stretch of the path ends at one of `late_calls` or
/// at the `finish`, and begins where the thread's last wait before that ended.
pub(super) fn profile(
    partition: &Partition,
    waits: &Waits,
    finish: Option<ThreadPosition>,
    late_calls: Vec<ThreadPosition>,
) -> Vec<PathTime> {
    let mut stretch_ends = late_calls;
    stretch_ends.extend(finish);
    stretch_ends.sort();

    let mut rows = Vec::new();
    let mut profile = Profile::new(partition.definitions.tree);
    for ends in stretch_ends.chunk_by(|a, b| a.thread == b.thread) {
        let thread = ends[0].thread;
        let timeline = partition.timeline(thread);
        // No segment before this one is added, or added again.
        let mut covered = lifetime_call(timeline, CollectiveOp::Init).map_or(0, |init| init.0);
        for end in ends {
            let earlier_waits = &waits.all[waits.of(thread).start..end.end_wait as usize];
            let last_wait = earlier_waits.last().filter(|wait| wait.segment >= covered).copied();
            let from = last_wait.map_or(covered, |wait| wait.segment);
            profile.add_segments(
                timeline,
                from as usize..end.segment as usize,
                last_wait.as_slice(),
            );
            covered = covered.max(end.segment);
        }
        profile.expand_samples(timeline);
        let rank = partition.rank(thread).0;
        profile.drain(|path, time| rows.push(PathTime { time, rank, path }));
    }
    rows
}
