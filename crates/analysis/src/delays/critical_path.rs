//! The chain of activities that sets the length of the run.

use std::cmp::Reverse;

use laggard_model::{CollectiveOp, Nanos};

use crate::partition::Partition;
use crate::profile::{Interval, Profile};
use crate::usage::{PathTime, lifetime_call};
use crate::waits::Waits;

/// The place where the critical path ends.
#[derive(Clone, Copy)]
pub(super) struct Finish {
    pub worker: usize,
    pub thread: u32,
    pub segment: u32,
    /// The first wait of that worker after the place.
    pub end_wait: u32,
}

/// The last enter of `MPI_Finalize`, or the last event of a rank that never got there.
pub(super) fn finish(partition: &Partition, waits: &Waits) -> Option<Finish> {
    let mut ends = Vec::new();
    for (process, first) in partition.processes() {
        let threads = || process.threads.iter().zip(first..);
        let finalize = threads()
            .find_map(|(t, thread)| Some((thread, lifetime_call(t, CollectiveOp::Finalize)?.0)));
        match finalize {
            Some(end) => ends.push(end),
            None => ends.extend(threads().map(|(t, thread)| (thread, t.activities.len() as u32))),
        }
    }
    let describe = |(thread, segment): (u32, u32)| {
        let time = *partition.timeline(thread).times.get(segment as usize)?;
        let (worker, end_wait) = (partition.workers.own(), waits.first_from(thread, segment));
        Some([time, worker as i64, thread.into(), segment.into(), end_wait as i64])
    };
    let latest = |end: &[Nanos; 5]| Reverse(end[0]);
    let own = ends.into_iter().filter_map(describe).min_by_key(latest);
    let all = partition.workers.all_gather_lists(own.as_slice());
    let [_, worker, thread, segment, end_wait] = all.into_iter().min_by_key(latest)?;
    let [thread, segment, end_wait] = [thread, segment, end_wait].map(|value| value as u32);
    Some(Finish { worker: worker as usize, thread, segment, end_wait })
}

/// This partition's time on the critical path, given the thread and interval of each cause on it.
pub(super) fn profile(
    partition: &Partition,
    waits: &Waits,
    finish: Option<Finish>,
    causes: impl Iterator<Item = (u32, Interval)>,
) -> Vec<PathTime> {
    let mut legs: Vec<_> =
        causes.map(|(thread, before)| (thread, before.to, before.end_wait)).collect();
    let own_finish = finish.filter(|finish| finish.worker == partition.workers.own());
    legs.extend(own_finish.map(|finish| (finish.thread, finish.segment, finish.end_wait)));
    legs.sort();

    let mut rows = Vec::new();
    let mut profile = Profile::new(partition.definitions.tree);
    for legs in legs.chunk_by(|a, b| a.0 == b.0) {
        let thread = legs[0].0;
        let timeline = partition.timeline(thread);
        let init = lifetime_call(timeline, CollectiveOp::Init).map_or(0, |segment| segment.0);
        let mut covered = init;
        for &(_, to, end_wait) in legs {
            let wait = waits.all[waits.of(thread).start..end_wait as usize].last();
            let wait = wait.filter(|wait| wait.segment >= covered);
            let from = wait.map_or(covered, |wait| wait.segment);
            profile.add_segments(timeline, from as usize..to as usize, wait.copied().as_slice());
            covered = covered.max(to);
        }
        profile.settle(timeline);
        let rank = partition.rank(thread).0;
        profile.drain(|path, time| rows.push(PathTime { time, rank, path }));
    }
    rows
}
