//! Finds the synchronisation intervals: on both sides of each wait, the stretch since the two sides
//! last synchronised.
//!
//! Two ranks have synchronised where one waited for the other, or where both were in a collective
//! [`SyncPoint`]. A message for which nobody waited does not count. Each thread is walked once in the
//! order of time, remembering when it last synchronised with whom.
//!
//! An [obstruction](WaitKind::is_obstruction) is no synchronisation. Its cause's interval is the time of the
//! wait itself, so that the delay is what the cause ran meanwhile.

use laggard_model::{Nanos, Rank, RegionKind, Segment, column};
use rustc_hash::FxHashMap;

use super::causes::CausedWait;
use crate::WaitKind;
use crate::groups::{GroupId, Groups};
use crate::partition::Partition;
use crate::profile::SyncInterval;
use crate::waits::{Participants, SyncPoint, Wait, Waits};

/// The intervals on this partition's threads.
pub(super) struct Intervals {
    /// For each of the partition's own waits, the interval that ends with it.
    pub of_waiters: Vec<SyncInterval>,
    /// For each wait that the partition caused, the interval that ends with the late call.
    pub of_causes: Vec<SyncInterval>,
}

/// The beginning of a [`SyncInterval`], whose fields these are.
#[derive(Clone, Copy)]
struct IntervalStart {
    completion: Nanos,
    from: u32,
    first_wait: u32,
}

/// When one thread last synchronised with each of its peers.
struct LastSync {
    /// For a peer with which it has not synchronised yet.
    thread_start: IntervalStart,
    /// With the other threads of its rank.
    with_threads: IntervalStart,
    /// The last single rank is kept out of `with_ranks`, which mostly saves the look-up.
    last_peer: u32,
    with_last_peer: IntervalStart,
    with_ranks: FxHashMap<u32, IntervalStart>,
    /// Each group once, the most recent last.
    with_groups: Vec<(GroupId, IntervalStart)>,
}

impl LastSync {
    fn new(thread_start: IntervalStart) -> Self {
        LastSync {
            thread_start,
            with_threads: thread_start,
            last_peer: 0,
            with_last_peer: thread_start,
            with_ranks: FxHashMap::default(),
            with_groups: Vec::new(),
        }
    }

    /// The start of the interval for a wait of this kind, between this thread and `peer`.
    #[inline]
    fn with(&self, groups: &Groups, kind: WaitKind, peer: u32) -> IntervalStart {
        if kind.is_among_threads() {
            return self.with_threads;
        }
        let pairwise = if peer == self.last_peer {
            self.with_last_peer
        } else {
            self.with_ranks.get(&peer).copied().unwrap_or(self.thread_start)
        };
        for &(group, start) in self.with_groups.iter().rev() {
            if start.from < pairwise.from {
                break;
            }
            if groups.position(group, Rank(peer)).is_some() {
                return start;
            }
        }
        pairwise
    }

    /// Notes a wait between this thread and `peer`, whichever of them waited.
    #[inline]
    fn note_wait(&mut self, kind: WaitKind, peer: u32, start: IntervalStart) {
        // Threads of one rank synchronise at `SyncPoint`s alone.
        if kind.synchronises_ranks() {
            self.note_rank(peer, start);
        }
    }

    #[inline]
    fn note_rank(&mut self, peer: u32, start: IntervalStart) {
        if peer != self.last_peer {
            self.with_ranks.insert(self.last_peer, self.with_last_peer);
            self.last_peer = peer;
        }
        self.with_last_peer = start;
    }

    fn note_sync_point(&mut self, participants: Participants, start: IntervalStart) {
        match participants {
            Participants::Threads => self.with_threads = start,
            Participants::Released(peer) | Participants::Awaited(peer) => {
                self.note_rank(peer, start)
            }
            Participants::Ranks(group) => {
                if let Some(at) = self.with_groups.iter().rposition(|(known, _)| *known == group) {
                    self.with_groups.remove(at);
                }
                self.with_groups.push((group, start));
            }
        }
    }
}

/// The late call behind one of the caused waits.
#[derive(Clone, Copy)]
struct LateCall {
    thread: u32,
    segment: u32,
    /// The index of the caused wait.
    caused: u32,
}

/// The late calls, in the order of thread and time.
fn late_calls(caused_waits: &[CausedWait]) -> Vec<LateCall> {
    let mut calls = column::collect(caused_waits.iter().enumerate().map(|(at, wait)| LateCall {
        thread: wait.cause_thread,
        segment: wait.cause_segment,
        caused: at as u32,
    }));
    calls.sort_by_key(|call| u64::from(call.thread) << 32 | u64::from(call.segment));
    calls
}

/// The whole segments of a thread from one up to another.
fn segments_between(waits: &Waits, thread: u32, from: u32, to: u32) -> SyncInterval {
    let first_wait = waits.first_from(thread, from) as u32;
    SyncInterval {
        completion: 0,
        from,
        to,
        first_wait,
        end_wait: waits.first_from(thread, to) as u32,
    }
}

/// The waiter's interval in an obstruction. It is empty, but for work that ran beside the cause's.
#[cold]
fn before_obstructed_call(wait: &Wait, waits: &Waits) -> SyncInterval {
    let from = wait.segment - u32::from(wait.parallel_segments);
    segments_between(waits, wait.thread, from, wait.segment)
}

/// The cause's interval in an obstruction. It begins with the work or the wait that the cause was in
/// when the waiter entered its call, or else at that very moment.
#[cold]
fn during_obstruction(partition: &Partition, waits: &Waits, caused: &CausedWait) -> SyncInterval {
    let CausedWait { cause_thread: thread, cause_segment: to, .. } = *caused;
    let times = &partition.timeline(thread).times[..=to as usize];
    let began = times[to as usize] - caused.time;
    let from = times.partition_point(|&enter| enter <= began).saturating_sub(1) as u32;
    let is_call = partition.definitions.tree.kind(partition.path(thread, from)) == RegionKind::Mpi;
    let waited = waits.in_call(thread, from).map_or(0, |wait| wait.time);
    if !is_call || times[from as usize] + waited > began {
        return segments_between(waits, thread, from, to);
    }
    let completion = times[from as usize + 1] - began;
    SyncInterval { completion, ..segments_between(waits, thread, from + 1, to) }
}

/// Splits off the leading items for which a condition holds.
#[inline]
fn take_leading<'a, T>(items: &mut &'a [T], holds: impl Fn(&T) -> bool) -> &'a [T] {
    let (leading, rest) = items.split_at(items.iter().take_while(|item| holds(item)).count());
    *items = rest;
    leading
}

pub(super) fn find(
    partition: &Partition,
    waits: &Waits,
    sync_points: Vec<SyncPoint>,
    caused_waits: &[CausedWait],
) -> Intervals {
    let mut intervals = Intervals {
        of_waiters: column::with_capacity(waits.all.len()),
        of_causes: column::filled(SyncInterval::default(), caused_waits.len()),
    };
    let late_calls = late_calls(caused_waits);
    let mut late_calls = &late_calls[..];
    let mut sync_points = &sync_points[..];
    for thread in partition.threads() {
        let own_calls = take_leading(&mut late_calls, |call| call.thread == thread);
        let own_points = take_leading(&mut sync_points, |point| point.thread == thread);
        intervals.add_thread(partition, thread, waits, caused_waits, own_calls, own_points);
    }
    intervals
}

impl Intervals {
    /// Visits, in order, each call of a thread that waited, was late, or is a synchronisation point.
    fn add_thread(
        &mut self,
        partition: &Partition,
        thread: u32,
        waits: &Waits,
        caused_waits: &[CausedWait],
        mut late_calls: &[LateCall],
        mut sync_points: &[SyncPoint],
    ) {
        let groups = &partition.definitions.groups;
        let folded = partition.zones(thread).folded;
        let activities = &partition.timeline(thread).activities;
        let mut own_waits = &waits.all[waits.of(thread)];
        let first_wait = self.of_waiters.len() as u32;
        let mut last_sync = LastSync::new(IntervalStart { completion: 0, from: 0, first_wait });

        while !own_waits.is_empty() || !late_calls.is_empty() {
            let next_wait = own_waits.first().map_or(u32::MAX, |wait| wait.segment);
            let next_late = late_calls.first().map_or(u32::MAX, |call| call.segment);
            let next_point = sync_points.first().map_or(u32::MAX, |point| point.segment);
            let segment = next_wait.min(next_late).min(next_point);
            let own_wait = take_leading(&mut own_waits, |wait| wait.segment == segment).first();
            let late_here = take_leading(&mut late_calls, |call| call.segment == segment);

            // First the intervals that end at this call.
            let waits_before = self.of_waiters.len() as u32;
            let interval_with = |kind, peer| {
                let IntervalStart { completion, from, first_wait } =
                    last_sync.with(groups, kind, peer);
                SyncInterval { completion, from, to: segment, first_wait, end_wait: waits_before }
            };
            if let Some(wait) = own_wait {
                self.of_waiters.push(match wait.kind.is_obstruction() {
                    true => before_obstructed_call(wait, waits),
                    false => interval_with(wait.kind, wait.cause_rank),
                });
            }
            for call in late_here {
                let caused = &caused_waits[call.caused as usize];
                self.of_causes[call.caused as usize] = match caused.kind().is_obstruction() {
                    true => during_obstruction(partition, waits, caused),
                    false => interval_with(caused.kind(), caused.waiter_rank),
                };
            }

            // Then the call becomes the start of later ones.
            let from = segment + 1;
            let first_wait = self.of_waiters.len() as u32;
            // `MPI_Sendrecv` can release one peer and then wait for another. That wait lies in
            // the next interval with the first peer. Profiles subtract the waits in an interval,
            // so the part of this call that counts must include it.
            let after_release = |completion: Nanos| match own_wait {
                Some(wait) => {
                    let call = partition.call(thread, Segment(segment));
                    let completion = (completion + wait.time).min(call.leave - call.enter);
                    IntervalStart { completion, from, first_wait: waits_before }
                }
                // A folded call that waited has that among its shares.
                None if segment < folded && activities[segment as usize].path().is_err() => {
                    IntervalStart { completion: 0, from: segment, first_wait }
                }
                None => IntervalStart { completion, from, first_wait },
            };
            for call in late_here {
                let caused = &caused_waits[call.caused as usize];
                last_sync.note_wait(
                    caused.kind(),
                    caused.waiter_rank,
                    after_release(caused.cause_completion),
                );
            }
            let points_here = take_leading(&mut sync_points, |point| point.segment == segment);
            let is_release =
                |point: &&SyncPoint| matches!(point.participants, Participants::Released(_));
            for point in points_here.iter().filter(is_release) {
                last_sync.note_sync_point(point.participants, after_release(point.completion));
            }
            if let Some(wait) = own_wait {
                let start = IntervalStart { completion: wait.completion, from, first_wait };
                last_sync.note_wait(wait.kind, wait.cause_rank, start);
            }
            for point in points_here.iter().filter(|point| !is_release(point)) {
                let start = IntervalStart { completion: point.completion, from, first_wait };
                last_sync.note_sync_point(point.participants, start);
            }
        }
    }
}
