//! Waiting among the threads of one rank.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use laggard_model::{Segment, TeamEventKind};

use super::{Company, Found, Meeting, Waits};
use crate::WaitKind;
use crate::partition::{Call, Partition};

/// One team's events of one kind: for each thread, its segments in order.
type ByThread = BTreeMap<u32, Vec<Segment>>;

#[derive(Default)]
struct Team {
    forks: Vec<Call>,
    idle: ByThread,
    barriers: ByThread,
}

pub(super) fn find(partition: &Partition, found: &mut Found) {
    for (process, main) in partition.processes() {
        let mut teams = BTreeMap::<u32, Team>::new();
        for (timeline, thread) in process.threads.iter().zip(main..) {
            for event in &timeline.team_events {
                let team = teams.entry(event.team).or_default();
                let segment = event.segment;
                match event.kind {
                    TeamEventKind::Fork => team.forks.push(partition.call(thread, segment)),
                    TeamEventKind::Idle => team.idle.entry(thread).or_default().push(segment),
                    TeamEventKind::Barrier => {
                        team.barriers.entry(thread).or_default().push(segment)
                    }
                }
            }
        }
        for team in teams.values_mut() {
            team.forks.sort_by_key(|fork| fork.enter);
            idle_threads(partition, team, main, found);
            barriers(partition, team, found);
        }
    }
}

fn idle_threads(partition: &Partition, team: &Team, main: u32, found: &mut Found) {
    for fork in &team.forks {
        // The fork is the enter of its segment, so all of that segment comes after it.
        found.meet(fork.thread, Segment(fork.segment), Company::Threads, fork.leave - fork.enter);
    }
    let master = team.forks.last().map_or(main, |fork| fork.thread);
    for (&thread, segments) in &team.idle {
        for (number, &segment) in segments.iter().enumerate() {
            let idle = partition.call(thread, segment);
            // After the last parallel region, a worker waits for whatever the master still does.
            let cause = team.forks.get(number).copied().or_else(|| {
                let timeline = partition.timeline(master);
                let enters = &timeline.times[..timeline.activities.len()];
                let last = enters.partition_point(|&enter| enter <= idle.leave).checked_sub(1)?;
                Some(partition.call(master, Segment(last as u32)))
            });
            let Some(cause) = cause else { continue };
            found.offer_pair(WaitKind::IdleThread, idle, cause);
            found.meet(thread, segment, Company::Threads, idle.leave - cause.enter.max(idle.enter));
        }
    }
}

fn barriers(partition: &Partition, team: &Team, found: &mut Found) {
    let mut threads: Vec<_> = team.barriers.iter().collect();
    let mut calls = Vec::new();
    for number in 0.. {
        threads.retain(|(_, segments)| number < segments.len());
        calls.clear();
        calls.extend(threads.iter().map(|(thread, at)| partition.call(**thread, at[number])));
        let Some(&cause) = calls.iter().min_by_key(|call| Reverse(call.enter)) else { return };
        let met = calls.iter().fold(cause.leave, |met, call| met.min(call.leave));
        for &call in &calls {
            found.offer(WaitKind::WaitAtOmpBarrier, call, cause, met);
            let completion = call.leave - met.max(cause.enter);
            found.meet(call.thread, Segment(call.segment), Company::Threads, completion);
        }
    }
}

/// A collective synchronises a whole rank. Without this, a thread that sends but takes no part in
/// collectives would answer for all that it did since it began.
pub(super) fn share_meetings(partition: &Partition, waits: &Waits, meetings: &mut Vec<Meeting>) {
    let mut shared = Vec::new();
    for meeting in meetings.iter().filter(|m| partition.process(m.thread).threads.len() > 1) {
        if let Company::Ranks(_) = meeting.company {
            let time = partition.timeline(meeting.thread).leave(Segment(meeting.segment));
            shared.push(((partition.rank(meeting.thread), time), meeting.thread, meeting.company));
        }
    }
    shared.sort_by_key(|meeting| (meeting.0, meeting.1));
    for thread in partition.threads().take_while(|_| !shared.is_empty()) {
        let (own, rank) = (partition.timeline(thread), partition.rank(thread));
        let (Some(&start), Some(&end)) = (own.times.first(), own.times.last()) else { continue };
        if own.sends.len() + own.receives.len() + own.collectives.len() + own.epochs.len() == 0 {
            continue;
        }
        let [from, to] = [start, end].map(|time| shared.partition_point(|m| m.0 < (rank, time)));
        for &((_, time), _, company) in shared[from..to].iter().filter(|m| m.1 != thread) {
            let at = own.times.partition_point(|&enter| enter <= time) as u32 - 1;
            let call = partition.call(thread, Segment(at));
            // A wait cannot be divided, so it goes whole to the side that has most of it.
            let has_wait = waits.first_from(thread, at) < waits.first_from(thread, at + 1);
            let (segment, completion) = match has_wait {
                false => (Some(at), call.leave - time),
                true if time - call.enter < call.leave - time => (at.checked_sub(1), 0),
                true => (Some(at), 0),
            };
            meetings.extend(segment.map(|segment| Meeting {
                completion,
                thread,
                segment,
                company,
            }));
        }
    }
}
