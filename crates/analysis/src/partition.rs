//! A partition: the ranks that one worker owns.
//!
//! Within it, threads are numbered from 0, rank by rank. A rank's own number is always that of the run.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{
    CallTree, Communicator, Ending, Nanos, PathId, Process, Rank, Segment, Timeline,
};
use laggard_workers::{Owners, Workers};

use crate::groups::Groups;
use crate::span::{RunSpans, Span};

/// What every worker knows of the run.
pub(crate) struct Definitions<'a> {
    pub tree: &'a CallTree,
    pub groups: Groups<'a>,
    /// If single waits are to be kept: for each path, the one that stands for all blamed alike.
    pub subjects: Option<&'a [u32]>,
    /// Whether the end of the run was not loaded.
    ends_early: bool,
    /// If the timelines are one [slice](crate::slices) of a long run.
    pub slice: Option<SliceFacts>,
}

/// What the passes must know of a slice.
#[derive(Clone, Copy)]
pub(crate) struct SliceFacts {
    /// The time that it counts, as far as that is known before its clocks are aligned.
    pub counted: Span,
    /// Those of the whole run.
    pub run: RunSpans,
    /// The paths from this one on stand for folded waiting.
    pub first_era: u32,
    /// About how many of its waits are kept singly, if any are.
    pub recorded_waits: usize,
}

/// What the segments of a thread are to a [slice](crate::slices).
#[derive(Clone, Debug, Default)]
pub(crate) struct Zones {
    /// Those before this one are folded, and their waits are no longer known singly.
    pub folded: u32,
    /// Those that count here and in no other slice.
    pub counted: Range<u32>,
    /// Those before this one will be folded for the next slice.
    pub next_folded: u32,
}

impl Zones {
    /// In a run that is held whole.
    pub const WHOLE: Zones = Zones { folded: 0, counted: 0..u32::MAX, next_folded: 0 };
}

impl<'a> Definitions<'a> {
    pub fn new(tree: &'a CallTree, communicators: &'a [Communicator], ends_early: bool) -> Self {
        Definitions {
            tree,
            groups: Groups::new(communicators),
            subjects: None,
            ends_early,
            slice: None,
        }
    }

    /// The paths from this one on stand for folded waiting. Those of a whole run are all below it.
    #[inline]
    pub fn first_era(&self) -> u32 {
        self.slice.map_or(self.tree.path_count() as u32, |slice| slice.first_era)
    }
}

/// A call on any rank, as it is told to other workers.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Call {
    pub enter: Nanos,
    pub leave: Nanos,
    pub rank: u32,
    /// The thread's number in the partition that owns `rank`.
    pub thread: u32,
    pub segment: u32,
}

/// Ranks in the same clock domain have no offset between them that may be estimated. All clocks whose
/// offsets are known form one.
pub(crate) fn clock_domain(process: &Process) -> u32 {
    const ALIGNED: u32 = u32::MAX;
    if process.clock.unaligned { process.clock.id.min(ALIGNED - 1) } else { ALIGNED }
}

/// One worker's place among the others.
pub(crate) struct Worker<'a> {
    /// For each of its threads, in a slice.
    pub zones: Vec<Zones>,
    pub definitions: &'a Definitions<'a>,
    pub workers: Workers,
    owners: Owners,
    /// The ranks of all workers that end early, or whose detail does, in order.
    stopped: Vec<u32>,
}

impl<'a> Worker<'a> {
    /// All workers must call this together.
    pub fn new(definitions: &'a Definitions, processes: &[Process], workers: Workers) -> Self {
        let lowest = processes.first().map_or(u32::MAX, |process| process.rank.0);
        let owners = Owners::new(workers.all_gather_lists(&[lowest]));
        let stopped = processes.iter().filter(|process| {
            process.ending != Ending::Finished
                || process.lacks_operations
                || !process.undetailed.is_empty()
        });
        let stopped = workers.all_gather_lists(&stopped.map(|p| p.rank.0).collect::<Vec<_>>());
        Worker { zones: Vec::new(), definitions, workers, owners, stopped }
    }

    /// A view of this worker's processes.
    pub fn partition(&'a self, processes: &'a [Process]) -> Partition<'a> {
        let mut threads = Vec::new();
        for (process, index) in processes.iter().zip(0..) {
            let rank = process.rank;
            let timelines = process.threads.iter();
            threads.extend(timelines.map(|timeline| Thread { timeline, rank, process: index }));
        }
        let Worker { zones, definitions, workers, owners, stopped } = self;
        Partition { definitions, processes, workers, threads, zones, owners, stopped }
    }
}

struct Thread<'a> {
    timeline: &'a Timeline,
    rank: Rank,
    process: u32,
}

/// Consecutive ranks, and the way to the workers that own the others.
pub(crate) struct Partition<'a> {
    pub definitions: &'a Definitions<'a>,
    pub processes: &'a [Process],
    pub workers: &'a Workers,
    threads: Vec<Thread<'a>>,
    zones: &'a [Zones],
    owners: &'a Owners,
    stopped: &'a [u32],
}

impl Partition<'_> {
    /// The worker that owns a rank, or would if the input held it.
    #[inline]
    pub fn owner(&self, rank: u32) -> usize {
        self.owners.of(rank)
    }

    /// Whether the last operations of a rank, on any worker, may be missing.
    pub fn is_stopped(&self, rank: u32) -> bool {
        self.definitions.ends_early || self.stopped.binary_search(&rank).is_ok()
    }

    pub fn threads(&self) -> Range<u32> {
        0..self.threads.len() as u32
    }

    #[inline]
    pub fn zones(&self, thread: u32) -> &Zones {
        self.zones.get(thread as usize).unwrap_or(&Zones::WHOLE)
    }

    /// The segments of a thread that count. In a whole run, those are all.
    pub fn counted(&self, thread: u32) -> Range<u32> {
        let Range { start, end } = self.zones(thread).counted;
        start..end.min(self.timeline(thread).activities.len() as u32)
    }

    #[inline]
    pub fn counts(&self, thread: u32, segment: u32) -> bool {
        self.zones(thread).counted.contains(&segment)
    }

    /// Each process with the number of its first thread.
    pub fn processes(&self) -> impl Iterator<Item = (&Process, u32)> {
        self.processes.iter().scan(0, |next, process| {
            let first = std::mem::replace(next, *next + process.threads.len() as u32);
            Some((process, first))
        })
    }

    /// A rank's process with the number of its first thread, if this partition has it.
    pub fn process_of_rank(&self, rank: u32) -> Option<(&Process, u32)> {
        let first_thread = self.threads.partition_point(|thread| thread.rank.0 < rank);
        let thread = self.threads.get(first_thread).filter(|thread| thread.rank.0 == rank)?;
        Some((&self.processes[thread.process as usize], first_thread as u32))
    }

    /// Has each question answered by the worker that owns its rank, and gives the answers in the
    /// order of the questions. All workers must call this together.
    pub fn ask<Question: Pod + Send, Answer: Pod + Send>(
        &self,
        questions: impl Iterator<Item = (u32, Question)>,
        mut answer: impl FnMut(Question) -> Answer,
    ) -> Vec<Answer> {
        let mut outgoing = self.workers.empty_lists();
        let mut owners = Vec::new();
        for (rank, question) in questions {
            let owner = self.owner(rank);
            outgoing[owner].push(question);
            owners.push(owner as u32);
        }
        let incoming = self.workers.all_to_all_lists(outgoing).into_iter();
        let answers = incoming.map(|list| list.into_iter().map(&mut answer).collect()).collect();
        let mut answers: Vec<_> =
            self.workers.all_to_all_lists(answers).into_iter().map(Vec::into_iter).collect();
        owners.into_iter().filter_map(|owner| answers[owner as usize].next()).collect()
    }

    /// The place in `processes` of a thread's process.
    #[inline]
    pub fn process_index(&self, thread: u32) -> usize {
        self.threads[thread as usize].process as usize
    }

    #[inline]
    pub fn process(&self, thread: u32) -> &Process {
        &self.processes[self.process_index(thread)]
    }

    #[inline]
    pub fn rank(&self, thread: u32) -> Rank {
        self.threads[thread as usize].rank
    }

    #[inline]
    pub fn timeline(&self, thread: u32) -> &Timeline {
        self.threads[thread as usize].timeline
    }

    #[inline]
    pub fn call(&self, thread: u32, segment: Segment) -> Call {
        let timeline = self.timeline(thread);
        Call {
            enter: timeline.enter(segment),
            leave: timeline.leave(segment),
            rank: self.rank(thread).0,
            thread,
            segment: segment.0,
        }
    }

    /// The [main path](main_path) of a segment.
    #[inline]
    pub fn path(&self, thread: u32, segment: u32) -> PathId {
        main_path(self.timeline(thread), Segment(segment)).unwrap_or(PathId(0))
    }
}

/// The call path of a segment. For sampled time, it is the first of the distribution.
#[inline]
pub fn main_path(timeline: &Timeline, segment: Segment) -> Option<PathId> {
    match timeline.activities[segment.index()].path() {
        Ok(path) => Some(path),
        Err(sampled) => {
            timeline.distributions[sampled.index()].shares.first().map(|&(path, _)| path)
        }
    }
}

/// Splits the ranks into at most `workers` consecutive shares of about equal size.
pub(crate) fn split(mut processes: &mut [Process], workers: usize) -> Vec<&mut [Process]> {
    let size = |process: &Process| 1 + process.threads.iter().map(|t| t.times.len()).sum::<usize>();
    let sizes: Vec<usize> = processes.iter().map(size).collect();
    let lengths = share_lengths(&sizes, workers).into_iter();
    lengths.map(|length| processes.split_off_mut(..length).unwrap_or_default()).collect()
}

/// How many ranks of these sizes each of those shares has.
pub(crate) fn share_lengths(mut sizes: &[usize], workers: usize) -> Vec<usize> {
    let mut left: usize = sizes.iter().sum();
    let mut lengths = Vec::new();
    for workers_left in (2..=workers.min(sizes.len())).rev() {
        // A share takes another rank if most of that fits, and each later worker still gets one.
        let mut count = 1;
        let mut taken = sizes[0];
        while count + workers_left <= sizes.len() && taken + sizes[count] / 2 < left / workers_left
        {
            taken += sizes[count];
            count += 1;
        }
        lengths.push(count);
        sizes = &sizes[count..];
        left -= taken;
    }
    lengths.push(sizes.len());
    lengths
}
