//! Finds the absence from MPI with whose end another rank's long call ended.
//!
//! A *gap* is the time between two calls that can make progress. Going back from the end of the long
//! call, the *re-entry* is the end of the first gap that is long beside what came after it. It counts if
//! the rank was in such gaps for most of the time until then, and still had its side of the operation
//! open.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{
    CallTree, CommId, Message, MpiClass, Nanos, PathId, Process, RegionKind, Segment, Timeline,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::suspects::{Part, Suspect, Suspects};
use crate::partition::{Call, Definitions, Partition};
use crate::span::extent;

/// A shorter gap is the code around a call.
const MIN_GAP_NANOS: Nanos = 20_000;
/// The long call may go on for up to this many times the gap.
const MAX_REST_TO_GAP_RATIO: Nanos = 2;
/// A rank that polls more often than this makes progress, also where the input folds its polls.
const MIN_RARE_POLL_INTERVAL_NANOS: Nanos = 1_000_000;
/// The searches go back no further than this many segments, or operations, so that one question costs
/// a bounded time.
const MAX_SEGMENTS: usize = 1024;
const MAX_OPERATIONS: usize = 512;

/// The time in which a suspect did not enter MPI.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Absence {
    /// The call with which it ended.
    pub reentry: Call,
    /// When its last gap began.
    pub began: Nanos,
    /// The suspect's host.
    pub host: u32,
    /// Whether the data cannot move without the suspect's CPU, as it receives them or must pack them.
    needs_its_cpu: u32,
}

impl Absence {
    /// Stands for none in plain data.
    fn none() -> Absence {
        Absence { reentry: Call { enter: Nanos::MIN, ..Call::zeroed() }, ..Absence::zeroed() }
    }

    pub fn needs_its_cpu(&self) -> bool {
        self.needs_its_cpu != 0
    }
}

/// A long call, as it is told to a suspect's worker.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Question {
    since: Nanos,
    leave: Nanos,
    waiter: u32,
    suspect: u32,
    comm: u32,
    /// The code of a [`Part`].
    part: u32,
}

/// For each long call, the absence that ended last. All workers must call this together.
pub(super) fn find(partition: &Partition, suspects: &Suspects) -> Vec<Option<Absence>> {
    let may_be_absent = |suspect: &&Suspect| {
        let long = &suspects.calls[suspect.call];
        suspect.rank != long.call.rank && long.call.leave - long.since > MIN_GAP_NANOS
    };
    let asked = suspects.all.iter().filter(may_be_absent);
    let questions = asked.clone().map(|suspect| {
        let long = &suspects.calls[suspect.call];
        let question = Question {
            since: long.since,
            leave: long.call.leave,
            waiter: long.call.rank,
            suspect: suspect.rank,
            comm: suspect.comm.0,
            part: suspect.part as u32,
        };
        (suspect.rank, question)
    });
    let mut search = Search::new(partition);
    let answers =
        partition.ask(questions, |question| search.absence(question).unwrap_or(Absence::none()));

    let mut absences: Vec<Option<Absence>> = vec![None; suspects.calls.len()];
    for (suspect, answer) in asked.zip(answers) {
        let latest = &mut absences[suspect.call];
        if answer.reentry.enter > latest.unwrap_or(Absence::none()).reentry.enter {
            *latest = Some(answer);
        }
    }
    absences
}

/// Where a thread is in a segment.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    /// Outside MPI, or in a call that only looks something up.
    Absent,
    InPoll,
    /// In any other call. Unrecorded time may be one too.
    InCall,
}

impl Presence {
    fn of(tree: &CallTree, path: PathId) -> Presence {
        // A spin that sleeps has a path below its call.
        let function = tree.mpi_function(path).or_else(|| tree.mpi_function(tree.parent(path)?));
        match function {
            None if tree.kind(path) == RegionKind::Unrecorded => Presence::InCall,
            None => Presence::Absent,
            Some(function) if function.is_poll() => Presence::InPoll,
            Some(function) => match function.class {
                MpiClass::Clock | MpiClass::LocalObject | MpiClass::Pack | MpiClass::Other => {
                    Presence::Absent
                }
                _ => Presence::InCall,
            },
        }
    }
}

/// Answers the questions about one partition's ranks.
struct Search<'a> {
    partition: &'a Partition<'a>,
    /// By path.
    presences: Vec<Presence>,
    /// For each thread that has been asked about: its polls that completed something, or `None` if it
    /// polls rarely.
    successful_polls: FxHashMap<u32, Option<FxHashSet<Segment>>>,
}

impl<'a> Search<'a> {
    fn new(partition: &'a Partition<'a>) -> Self {
        let tree = partition.definitions.tree;
        let paths = (0..tree.path_count() as u32).map(PathId);
        let presences = paths.map(|path| Presence::of(tree, path)).collect();
        Search { partition, presences, successful_polls: FxHashMap::default() }
    }

    #[inline]
    fn presence(&self, timeline: &Timeline, segment: usize) -> Presence {
        let path = timeline.activities[segment].path();
        path.map_or(Presence::Absent, |path| self.presences[path.index()])
    }

    fn absence(&mut self, question: Question) -> Option<Absence> {
        let partition = self.partition;
        let (process, first_thread) = partition.process_of_rank(question.suspect)?;
        let mut threads = first_thread..first_thread + process.threads.len() as u32;
        let (thread, gap) = (threads.clone())
            .filter_map(|thread| Some((thread, self.last_gap(thread, question)?)))
            .max_by_key(|(thread, gap)| partition.timeline(*thread).times[gap.end])?;
        let timeline = partition.timeline(thread);
        let reentry = partition.call(thread, Segment(gap.end as u32));
        let began = timeline.times[gap.start];

        let middle = began.max(question.since).midpoint(reentry.enter);
        if threads.any(|other| other != thread && self.is_present_at(other, middle)) {
            return None;
        }
        let part = Part::ALL[question.part as usize];
        let has_gaps = match part {
            Part::Target => false,
            _ => process.threads.iter().find_map(|own| open_side(own, question, reentry.enter))?,
        };
        let needs_its_cpu = u32::from(has_gaps || part == Part::Receiver);
        Some(Absence { reentry, began, host: process.host, needs_its_cpu })
    }

    /// The segments of the gap with whose end a long call ended, if the thread was mostly absent
    /// until then.
    fn last_gap(&mut self, thread: u32, question: Question) -> Option<Range<usize>> {
        let Question { since, leave, .. } = question;
        let timeline = self.partition.timeline(thread);
        let times = &timeline.times;
        let entered = times[..timeline.activities.len()].partition_point(|&enter| enter < leave);
        let least =
            entered.saturating_sub(MAX_SEGMENTS).max(self.partition.zones(thread).folded as usize);
        let mut found: Option<Range<usize>> = None;
        let mut absent = 0;
        let mut end = entered;
        while end > least && times[end] > since {
            let is_absent = |&segment: &usize| self.presence(timeline, segment) == Presence::Absent;
            let start = end - (least..end).rev().take_while(is_absent).count();
            // A gap that outlasts the long call did not hold it up.
            if start < end && end < entered && !self.follows_frequent_polls(thread, start) {
                let length = times[end] - times[start].max(since);
                let rest = leave - times[end];
                if length >= MIN_GAP_NANOS && rest <= MAX_REST_TO_GAP_RATIO * length {
                    found.get_or_insert(start..end);
                }
                absent += if found.is_some() { length } else { 0 };
            }
            end = start.saturating_sub(1);
        }
        found.filter(|gap| 2 * absent >= times[gap.end] - since.max(times[least]))
    }

    /// Whether a gap may be the work between many polls, which a recording lays out as one of each.
    fn follows_frequent_polls(&mut self, thread: u32, gap_start: usize) -> bool {
        let partition = self.partition;
        let timeline = partition.timeline(thread);
        let Some(before) = gap_start.checked_sub(1) else { return false };
        if self.presence(timeline, before) != Presence::InPoll {
            return false;
        }
        if !self.successful_polls.contains_key(&thread) {
            let is_frequent = polls_often(partition.definitions, partition.process(thread));
            let polls = is_frequent.then(|| self.find_successful_polls(timeline));
            self.successful_polls.insert(thread, polls);
        }
        let polls = self.successful_polls[&thread].as_ref();
        polls.is_some_and(|polls| !polls.contains(&Segment(before as u32)))
    }

    fn find_successful_polls(&self, timeline: &Timeline) -> FxHashSet<Segment> {
        let messages = timeline.sends.iter().chain(&timeline.receives).map(|own| own.completion);
        let calls = messages.chain(timeline.collectives.iter().map(|own| own.completion));
        let is_poll = |&call: &Segment| {
            call != Segment::NONE && self.presence(timeline, call.index()) == Presence::InPoll
        };
        calls.filter(is_poll).collect()
    }

    fn is_present_at(&self, thread: u32, time: Nanos) -> bool {
        let timeline = self.partition.timeline(thread);
        let entered = timeline.times.partition_point(|&enter| enter <= time);
        (1..=timeline.activities.len()).contains(&entered)
            && self.presence(timeline, entered - 1) != Presence::Absent
    }
}

fn polls_often(definitions: &Definitions, process: &Process) -> bool {
    let tree = definitions.tree;
    let life = definitions.slice.map(|slice| slice.run.whole).or(extent(process));
    let is_poll = |function| tree.region_mpi_function(function).is_some_and(|own| own.is_poll());
    let totals = process.calls.iter().filter(|total| is_poll(total.function));
    let polls: f64 = totals.map(|total| total.count as f64).sum();
    polls * MIN_RARE_POLL_INTERVAL_NANOS as f64 > life.unwrap_or_default().length() as f64
}

/// If a thread had its side of the operation open at a time: whether that has a datatype with gaps.
fn open_side(timeline: &Timeline, question: Question, time: Nanos) -> Option<bool> {
    let comm = CommId(question.comm);
    // The first segment that is entered at that time or later.
    let now = Segment(timeline.times.partition_point(|&enter| enter < time) as u32);
    let open_message = |messages: &[Message]| {
        let started = &messages[..messages.partition_point(|own| own.start < now)];
        let open = started.iter().rev().take(MAX_OPERATIONS).find(|own| {
            let is_open = own.completion >= now || own.is_buffered;
            is_open && own.envelope.comm == comm && own.envelope.peer.0 == question.waiter
        });
        open.map(|own| own.start)
    };
    let start = match Part::ALL[question.part as usize] {
        Part::Sender => open_message(&timeline.sends)?,
        Part::Receiver => open_message(&timeline.receives)?,
        Part::Member | Part::Target => {
            let all = &timeline.collectives;
            let started = &all[..all.partition_point(|own| own.start < now)];
            let mut latest = started.iter().rev().take(MAX_OPERATIONS);
            latest.find(|own| own.completion >= now && own.comm == comm)?.start
        }
    };
    Some(timeline.has_gaps(start))
}
