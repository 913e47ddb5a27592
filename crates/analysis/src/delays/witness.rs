//! Keeps each single wait with what came before its cause, for those who ask for more than sums.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, Segment};

use super::Cause;
use super::compare::{Entry, UNKNOWN};
use super::critical_path::Finish;
use crate::partition::Partition;
use crate::profile::Interval;
use crate::waits::Waits;

/// One wait. Threads and waits have their numbers in the whole run.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Traced {
    /// When it began.
    pub start: Nanos,
    /// How long it was.
    pub time: Nanos,
    /// What came before its cause.
    pub origin: Origin,
    /// The thread that waited.
    pub thread: u32,
    /// The rank.
    pub rank: u32,
    /// The call path's id.
    pub path: u32,
    /// The [code](crate::WaitKind::from_code) of the kind of waiting.
    pub kind: u32,
}

impl Traced {
    /// When it ended.
    #[inline]
    pub fn end(&self) -> Nanos {
        self.start + self.time
    }
}

/// What the late side of a wait did since the two sides last met.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Origin {
    /// When they last met.
    pub since: Nanos,
    /// When it entered the call that was waited for.
    pub arrival: Nanos,
    /// Its own waiting in that time, which is that of the waits `first_wait..end_wait`.
    pub waited: Nanos,
    /// Its work beyond the waiter's.
    pub delay: Nanos,
    /// The largest part of that, which is in `subject`.
    pub largest: Nanos,
    /// The path that has that part.
    pub subject: u32,
    /// The path of the call that was waited for.
    pub call: u32,
    /// Its thread.
    pub thread: u32,
    /// Its rank.
    pub rank: u32,
    /// The first of its own waits in that time.
    pub first_wait: u32,
    /// The first after them.
    pub end_wait: u32,
}

/// Where the critical path ends.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct End {
    /// When.
    pub time: Nanos,
    /// On which thread.
    pub thread: u32,
    /// The first wait after it.
    pub end_wait: u32,
}

/// All waits of a run, in the order of thread and time. Only the first worker's is filled.
#[derive(Default)]
pub struct Testimony {
    /// The waits.
    pub waits: Vec<Traced>,
    /// Where the critical path ends.
    pub end: Option<End>,
}

/// Looks on while one partition's delays are computed.
pub(super) struct Witness<'a> {
    partition: &'a Partition<'a>,
    subjects: &'a [u32],
    first_thread: u32,
    first_wait: u32,
    /// Where each worker's begin among the causes.
    firsts: Vec<usize>,
    origins: Vec<Origin>,
    parts: Vec<(u32, Nanos)>,
}

impl<'a> Witness<'a> {
    /// `None` unless single waits were asked for.
    pub fn new(
        partition: &'a Partition<'a>,
        waits: &Waits,
        (causes, firsts): (&[Cause], &[usize]),
    ) -> Option<Self> {
        Some(Witness {
            partition,
            subjects: partition.definitions.subjects?,
            first_thread: partition.workers.offset(partition.threads().len()) as u32,
            first_wait: partition.workers.offset(waits.all.len()) as u32,
            firsts: firsts.to_vec(),
            origins: vec![Origin::zeroed(); causes.len()],
            parts: Vec::new(),
        })
    }

    /// Notes the delay behind the cause with the index `at`, and its own `waited` time.
    #[inline(never)]
    pub fn note(
        &mut self,
        (at, cause): (usize, &Cause),
        interval: &Interval,
        waited: Nanos,
        delay: &[Entry],
    ) {
        let known = delay.iter().filter(|entry| entry.path != UNKNOWN);
        self.parts.clear();
        self.parts.extend(known.map(|entry| (self.subjects[entry.path as usize], entry.time)));
        self.parts.sort_unstable();
        let sums = (self.parts.chunk_by(|a, b| a.0 == b.0))
            .map(|parts| (parts.iter().map(|part| part.1).sum::<Nanos>(), parts[0].0));
        let (largest, subject) = sums.max().unwrap_or_default();
        let timeline = self.partition.timeline(cause.thread);
        self.origins[at] = Origin {
            since: timeline.enter(Segment(interval.from)) - interval.completion,
            arrival: timeline.enter(Segment(cause.segment)),
            waited,
            delay: delay.iter().fold(0, |sum: Nanos, entry| sum.saturating_add(entry.time)),
            largest,
            subject,
            call: self.partition.path(cause.thread, cause.segment).0,
            thread: self.first_thread + cause.thread,
            rank: self.partition.rank(cause.thread).0,
            first_wait: self.first_wait + interval.first_wait,
            end_wait: self.first_wait + interval.end_wait,
        };
    }

    /// Returns each origin to the worker of its wait, and gathers the pairs.
    pub fn testify(mut self, waits: &Waits, finish: Option<Finish>) -> Testimony {
        let (partition, workers) = (self.partition, self.partition.workers);
        let mut outgoing: Vec<_> =
            self.firsts.iter().rev().map(|&first| self.origins.split_off(first)).collect();
        drop(self.origins);
        outgoing.reverse();
        let mut origins: Vec<_> =
            workers.all_to_all_lists(outgoing).into_iter().map(Vec::into_iter).collect();
        let traced = waits.all.iter().map(|wait| Traced {
            start: partition.timeline(wait.thread).enter(Segment(wait.segment)),
            time: wait.time,
            origin: (origins[partition.owner(wait.cause_rank)].next())
                .expect("each wait has a cause"),
            thread: self.first_thread + wait.thread,
            rank: partition.rank(wait.thread).0,
            path: partition.path(wait.thread, wait.segment).0,
            kind: wait.kind as u32,
        });
        let traced = traced.collect();
        drop(origins);
        let end = finish.filter(|finish| finish.worker == workers.own()).map(|finish| End {
            time: partition.timeline(finish.thread).enter(Segment(finish.segment)),
            thread: self.first_thread + finish.thread,
            end_wait: self.first_wait + finish.end_wait,
        });
        let end = workers.gather_lists(Vec::from_iter(end)).pop();
        Testimony { waits: workers.gather_lists(traced), end }
    }
}
