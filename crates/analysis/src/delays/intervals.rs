//! Finds, for both ends of each wait, the stretch since the two sides last synchronised.

use laggard_model::{Nanos, Rank, Segment, column};
use rustc_hash::FxHashMap;

use super::Cause;
use crate::WaitKind;
use crate::groups::{GroupId, Groups};
use crate::partition::Partition;
use crate::profile::Interval;
use crate::waits::{Company, Meeting, Waits};

/// Where an interval that begins at a synchronisation point starts.
#[derive(Clone, Copy)]
struct Start {
    completion: Nanos,
    from: u32,
    first_wait: u32,
}

/// The latest synchronisation points of one thread.
struct Latest {
    /// The start of the thread, for a peer that it has not met.
    origin: Start,
    threads: Start,
    /// The last peer that it met alone, and those before.
    last: (u32, Start),
    ranks: FxHashMap<u32, Start>,
    /// The most recent last, each group once.
    groups: Vec<(GroupId, Start)>,
}

impl Latest {
    #[inline]
    fn with(&self, groups: &Groups, kind: WaitKind, peer: u32) -> Start {
        if kind.is_among_threads() {
            return self.threads;
        }
        let pair = match self.last {
            (last, start) if last == peer => start,
            _ => self.ranks.get(&peer).copied().unwrap_or(self.origin),
        };
        let mut since = self.groups.iter().rev().take_while(|(_, start)| start.from >= pair.from);
        since.find(|(group, _)| groups.position(*group, Rank(peer)).is_some()).map_or(pair, |g| g.1)
    }

    #[inline]
    fn note_pair(&mut self, kind: WaitKind, peer: u32, start: Start) {
        if !kind.is_among_threads() {
            let (last, since) = std::mem::replace(&mut self.last, (peer, start));
            if last != peer {
                self.ranks.insert(last, since);
            }
        }
    }

    fn note(&mut self, company: Company, start: Start) {
        match company {
            Company::Threads => self.threads = start,
            Company::Ranks(group) => {
                if let Some(at) = self.groups.iter().rposition(|known| known.0 == group) {
                    self.groups.remove(at);
                }
                self.groups.push((group, start));
            }
        }
    }
}

/// Splits off the leading items for which a condition holds.
#[inline]
fn leading<'a, T>(items: &mut &'a [T], holds: impl Fn(&T) -> bool) -> &'a [T] {
    let (first, rest) = items.split_at(items.iter().take_while(|item| holds(item)).count());
    *items = rest;
    first
}

/// The interval before each wait, and the one before each cause.
pub(super) fn find(
    partition: &Partition,
    waits: &Waits,
    meetings: Vec<Meeting>,
    causes: &[Cause],
) -> (Vec<Interval>, Vec<Interval>) {
    let groups = &partition.definitions.groups;
    let mut before_waits = column::with_capacity(waits.all.len());
    let mut before_causes = column::filled(Interval::default(), causes.len());
    let place = |(at, cause): (usize, &Cause)| (cause.thread, cause.segment, at as u32);
    let mut order = column::collect(causes.iter().enumerate().map(place));
    order.sort_by_key(|&(thread, segment, _)| u64::from(thread) << 32 | u64::from(segment));
    let (mut order, mut meetings) = (&order[..], &meetings[..]);

    for thread in partition.threads() {
        let mut own_causes = leading(&mut order, |cause| cause.0 == thread);
        let mut own_meetings = leading(&mut meetings, |meeting| meeting.thread == thread);
        let mut own_waits = &waits.all[waits.of(thread)];
        let origin = Start { completion: 0, from: 0, first_wait: before_waits.len() as u32 };
        let (last, ranks) = ((0, origin), Default::default());
        let mut latest = Latest { origin, threads: origin, last, ranks, groups: vec![] };
        while !own_waits.is_empty() || !own_causes.is_empty() {
            let to = (own_waits.first().map_or(u32::MAX, |wait| wait.segment))
                .min(own_causes.first().map_or(u32::MAX, |cause| cause.1))
                .min(own_meetings.first().map_or(u32::MAX, |meeting| meeting.segment));
            let wait = leading(&mut own_waits, |wait| wait.segment == to).first();
            let caused = leading(&mut own_causes, |cause| cause.1 == to);

            // Every interval that ends in this call is measured before the call counts as a start.
            let end_wait = before_waits.len() as u32;
            let interval = |kind, peer| {
                let Start { completion, from, first_wait } = latest.with(groups, kind, peer);
                Interval { completion, from, to, first_wait, end_wait }
            };
            before_waits.extend(wait.map(|wait| interval(wait.kind, wait.cause_rank)));
            for &(.., at) in caused {
                let cause = &causes[at as usize];
                before_causes[at as usize] = interval(cause.kind(), cause.waiter);
            }

            let first_wait = before_waits.len() as u32;
            let start = |completion| Start { completion, from: to + 1, first_wait };
            for cause in caused.iter().map(|cause| &causes[cause.2 as usize]) {
                // A call that releases one peer and then waits for another, as `MPI_Sendrecv` can, has
                // that wait in the interval. It must not be taken for the completion.
                let start = wait.map_or(start(cause.completion), |wait| {
                    let call = partition.call(thread, Segment(to));
                    let completion = (cause.completion + wait.time).min(call.leave - call.enter);
                    Start { completion, from: to + 1, first_wait: end_wait }
                });
                latest.note_pair(cause.kind(), cause.waiter, start);
            }
            if let Some(wait) = wait {
                latest.note_pair(wait.kind, wait.cause_rank, start(wait.completion));
            }
            for meeting in leading(&mut own_meetings, |meeting| meeting.segment == to) {
                latest.note(meeting.company, start(meeting.completion));
            }
        }
    }
    (before_waits, before_causes)
}
