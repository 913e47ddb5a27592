//! Waiting among the threads of one rank, in OpenMP teams.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use laggard_model::{Nanos, Process, Rank, Segment, TeamEventKind, Timeline};

use super::collector::Collector;
use super::states::{Participants, SyncPoint, Waits};
use crate::WaitKind;
use crate::partition::{Call, Partition};

/// For each thread, some of its segments in order.
type SegmentsByThread = BTreeMap<u32, Vec<Segment>>;

#[derive(Default)]
struct Team {
    /// In the order of time.
    forks: Vec<Call>,
    idle: SegmentsByThread,
    barriers: SegmentsByThread,
}

pub(super) fn find(partition: &Partition, collector: &mut Collector) {
    for (process, main_thread) in partition.processes() {
        for team in teams_of(partition, process, main_thread).values() {
            find_idle_threads(partition, team, main_thread, collector);
            find_barrier_waits(partition, team, collector);
        }
    }
}

fn teams_of(partition: &Partition, process: &Process, main_thread: u32) -> BTreeMap<u32, Team> {
    let mut teams = BTreeMap::<u32, Team>::new();
    for (timeline, thread) in process.threads.iter().zip(main_thread..) {
        for event in &timeline.team_events {
            let team = teams.entry(event.team).or_default();
            let segment = event.segment;
            match event.kind {
                TeamEventKind::Fork => team.forks.push(partition.call(thread, segment)),
                TeamEventKind::Idle => team.idle.entry(thread).or_default().push(segment),
                TeamEventKind::Barrier => team.barriers.entry(thread).or_default().push(segment),
            }
        }
    }
    for team in teams.values_mut() {
        team.forks.sort_by_key(|fork| fork.enter);
    }
    teams
}

/// A thread's k-th idle segment waits for the team's k-th fork.
fn find_idle_threads(
    partition: &Partition,
    team: &Team,
    main_thread: u32,
    collector: &mut Collector,
) {
    for fork in &team.forks {
        // The fork is the enter of its segment, so all of that segment comes after it.
        let completion = fork.leave - fork.enter;
        collector.add_sync_point(
            fork.thread,
            Segment(fork.segment),
            Participants::Threads,
            completion,
        );
    }
    let master = team.forks.last().map_or(main_thread, |fork| fork.thread);
    for (&thread, segments) in &team.idle {
        for (number, &segment) in segments.iter().enumerate() {
            let idle = partition.call(thread, segment);
            let fork = team.forks.get(number).copied();
            // After the last parallel region, it waits for whatever the master still does.
            let Some(cause) = fork.or_else(|| segment_at(partition, master, idle.leave)) else {
                continue;
            };
            collector.offer_pair(WaitKind::IdleThread, idle, cause);
            let completion = idle.leave - cause.enter.max(idle.enter);
            collector.add_sync_point(thread, segment, Participants::Threads, completion);
        }
    }
}

/// The last segment that a thread had entered by a time.
fn segment_at(partition: &Partition, thread: u32, time: Nanos) -> Option<Call> {
    let timeline = partition.timeline(thread);
    let enters = &timeline.times[..timeline.activities.len()];
    let segment = enters.partition_point(|&enter| enter <= time).checked_sub(1)?;
    Some(partition.call(thread, Segment(segment as u32)))
}

/// In their k-th barrier, all threads wait for the last.
fn find_barrier_waits(partition: &Partition, team: &Team, collector: &mut Collector) {
    let mut threads: Vec<_> = team.barriers.iter().collect();
    let mut calls = Vec::new();
    for number in 0.. {
        threads.retain(|(_, segments)| number < segments.len());
        calls.clear();
        calls.extend(threads.iter().map(|&(&thread, own)| partition.call(thread, own[number])));
        let Some(&cause) = calls.iter().min_by_key(|call| Reverse(call.enter)) else { return };
        let synchronised = calls.iter().map(|call| call.leave).fold(cause.leave, Nanos::min);
        for &call in &calls {
            collector.offer(WaitKind::WaitAtOmpBarrier, call, cause, synchronised);
            let completion = call.leave - synchronised.max(cause.enter);
            let segment = Segment(call.segment);
            collector.add_sync_point(call.thread, segment, Participants::Threads, completion);
        }
    }
}

/// The end of a collective on one thread of a rank that has several.
struct RankSync {
    rank: Rank,
    time: Nanos,
    thread: u32,
    participants: Participants,
}

/// A collective synchronises a whole rank, so its other threads that communicate get a synchronisation
/// point too. Otherwise a thread that sends, but takes no part in collectives, would be blamed for all
/// that it did since it began.
pub(super) fn share_sync_points(partition: &Partition, waits: &Waits, points: &mut Vec<SyncPoint>) {
    let mut syncs = Vec::new();
    for &SyncPoint { thread, segment, participants, .. } in &*points {
        let is_among_ranks = matches!(participants, Participants::Ranks(_));
        if is_among_ranks && partition.process(thread).threads.len() > 1 {
            let time = partition.timeline(thread).leave(Segment(segment));
            syncs.push(RankSync { rank: partition.rank(thread), time, thread, participants });
        }
    }
    if syncs.is_empty() {
        return;
    }
    syncs.sort_by_key(|sync| (sync.rank, sync.time, sync.thread));
    for thread in partition.threads().filter(|&thread| communicates(partition.timeline(thread))) {
        let times = &partition.timeline(thread).times;
        let (Some(&start), Some(&end)) = (times.first(), times.last()) else { continue };
        let rank = partition.rank(thread);
        let from = syncs.partition_point(|sync| (sync.rank, sync.time) < (rank, start));
        let to = syncs.partition_point(|sync| (sync.rank, sync.time) < (rank, end));
        for sync in syncs[from..to].iter().filter(|sync| sync.thread != thread) {
            points.extend(on_other_thread(partition, waits, thread, sync));
        }
    }
}

fn communicates(timeline: &Timeline) -> bool {
    let Timeline { sends, receives, collectives, epochs, .. } = timeline;
    sends.len() + receives.len() + collectives.len() + epochs.len() > 0
}

fn on_other_thread(
    partition: &Partition,
    waits: &Waits,
    thread: u32,
    sync: &RankSync,
) -> Option<SyncPoint> {
    let call = segment_at(partition, thread, sync.time)?;
    let has_wait =
        waits.first_from(thread, call.segment) < waits.first_from(thread, call.segment + 1);
    let time_after = call.leave - sync.time;
    let mut point =
        SyncPoint { completion: 0, thread, segment: call.segment, participants: sync.participants };
    if !has_wait {
        point.completion = time_after;
    } else if sync.time - call.enter < time_after {
        // A wait cannot be divided, so it goes whole to the side that has most of it.
        point.segment = call.segment.checked_sub(1)?;
    }
    Some(point)
}
