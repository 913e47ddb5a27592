//! Cuts timelines into lanes of steps, and finds the step of a call.

use std::ops::Range;

use laggard_analysis::sample::{segments_in, starting_in};
use laggard_analysis::{Span, lifetime_call, lifetime_span};
use laggard_model::{
    CallTree, CollectiveOp, Nanos, PathId, Process, RegionKind, Run, Segment, TeamEventKind,
    Timeline, column,
};

use super::graph::{FIXED, Graph, IN_VAIN, Lane, MPI, Node, POLLS_ON, PROGRESS, Step};

/// Polls with less work than this between them are one spin.
const SPIN_GAP: Nanos = 2_000;
/// The same where the thread also slept, and the longest sleep that is still part of a spin.
const SLEEP_OVERHEAD: Nanos = 200_000;
const POLLING_SLEEP: Nanos = 20_000_000;

const NO_STEP: Node = Node::MAX;
/// While steps are laid out: the segment starts or completes something.
const BUSY: Node = Node::MAX - 1;

/// What a call path means for the replay.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    Work,
    /// A test or a probe that does not block.
    Poll,
    Wait,
    SynchronousSend,
    BufferedSend,
    FileIo,
    OtherCall,
}

fn sort(tree: &CallTree, path: PathId) -> Sort {
    if tree.kind(path) != RegionKind::Mpi {
        return Sort::Work;
    }
    let name = tree.name(path).trim_end_matches("_c");
    match name.strip_prefix("MPI_").unwrap_or(name) {
        "Wtime" | "Wtick" => Sort::Work,
        "Test" | "Testall" | "Testany" | "Testsome" | "Iprobe" | "Improbe"
        | "Request_get_status" | "Parrived" => Sort::Poll,
        "Wait" | "Waitall" | "Waitany" | "Waitsome" => Sort::Wait,
        "Ssend" | "Issend" => Sort::SynchronousSend,
        "Bsend" | "Ibsend" => Sort::BufferedSend,
        name if name.starts_with("File_") => Sort::FileIo,
        _ => Sort::OtherCall,
    }
}

#[derive(Clone, Copy)]
pub(super) struct Thread<'a> {
    pub process: &'a Process,
    pub timeline: &'a Timeline,
    /// The host, counted from 0. In a run on one host, each rank counts as one.
    pub host: u32,
}

/// All threads of a run, by their numbers.
pub(super) struct Threads<'a> {
    pub run: &'a Run,
    pub all: Vec<Thread<'a>>,
    pub hosts: usize,
    pub is_one_host: bool,
    sorts: Vec<Sort>,
}

impl<'a> Threads<'a> {
    pub fn new(run: &'a Run) -> Self {
        let mut hosts: Vec<_> = run.processes.iter().map(|process| process.host).collect();
        hosts.sort_unstable();
        hosts.dedup();
        let is_one_host = hosts.len() < 2;
        let mut all = Vec::new();
        for (index, process) in run.processes.iter().enumerate() {
            let own = hosts.partition_point(|&host| host < process.host);
            let host = if is_one_host { index } else { own } as u32;
            all.extend(process.threads.iter().map(|timeline| Thread { process, timeline, host }));
        }
        let paths = (0..run.tree.path_count() as u32).map(PathId);
        let sorts = paths.map(|path| sort(&run.tree, path)).collect();
        let hosts = if is_one_host { run.processes.len() } else { hosts.len() };
        Threads { run, all, hosts, is_one_host, sorts }
    }

    #[inline]
    pub fn get(&self, thread: u32) -> Thread<'a> {
        self.all[thread as usize]
    }

    pub fn is_work(&self, path: PathId) -> bool {
        self.sorts[path.index()] == Sort::Work
    }

    #[inline]
    pub fn sort(&self, timeline: &Timeline, segment: u32) -> Sort {
        let path = timeline.activities.get(segment as usize).and_then(|one| one.path().ok());
        path.map_or(Sort::Work, |path| self.sorts[path.index()])
    }

    /// The function of a call.
    pub fn name(&self, timeline: &Timeline, segment: u32) -> &'a str {
        let path = timeline.activities.get(segment as usize).and_then(|one| one.path().ok());
        path.map_or("", |path| self.run.tree.name(path))
    }
}

/// For each segment in a lane, its step.
pub(super) struct StepIndex {
    windows: usize,
    /// For each thread and window, the segments and where their entries begin.
    stretches: Vec<(Range<u32>, usize)>,
    steps: Vec<Node>,
}

impl StepIndex {
    /// Gives the graph the lanes of the first so many threads.
    pub fn lay_out(graph: &mut Graph, threads: &Threads, count: usize, windows: &[Span]) -> Self {
        let mut index = StepIndex { windows: windows.len(), stretches: vec![], steps: vec![] };
        let mut is_cut_short = false;
        for (&Thread { process, timeline, host }, thread) in threads.all[..count].iter().zip(0..) {
            let main = main_part(timeline);
            let finalize = lifetime_call(timeline, CollectiveOp::Finalize);
            let is_main = std::ptr::eq(timeline, &process.threads[0]);
            if is_main {
                is_cut_short = lifetime_span(process, CollectiveOp::Finalize).is_none();
            }
            let ends_the_run = finalize.is_some() || is_cut_short;
            for (&span, window) in windows.iter().zip(0..) {
                let Range { start, end } = segments_in(timeline, span);
                let end = end.min(main.end);
                let segments = start.max(main.start).min(end)..end;
                index.stretches.push((segments.clone(), index.steps.len()));
                if !timeline.times.is_empty() {
                    let from = graph.steps.len() as Node;
                    index.add_steps(graph, threads, thread, segments);
                    let steps = from..graph.steps.len() as Node;
                    graph.lanes.push(Lane { thread, window, host, steps, is_main, ends_the_run });
                }
            }
        }
        index
    }

    fn add_steps(&mut self, graph: &mut Graph, threads: &Threads, thread: u32, range: Range<u32>) {
        let Thread { process, timeline, .. } = threads.get(thread);
        let base = self.steps.len();
        column::reserve(&mut self.steps, range.len());
        self.steps.resize(base + range.len(), NO_STEP);
        let entries = &mut self.steps[base..];
        mark_operations(timeline, &range, entries);

        let (lane, first) = (graph.lanes.len() as u32, graph.steps.len());
        let instant = |segment: u32| {
            let time = timeline.times[segment as usize];
            Step { enter: time, leave: time, lane, segment, after: segment, flags: 0 }
        };
        column::push(&mut graph.steps, instant(range.start));
        let (mut polls, mut is_spinning) = (0u64, false);
        for (segment, entry) in range.clone().zip(entries) {
            let (sort, is_busy) = (threads.sort(timeline, segment), *entry == BUSY);
            let flags = match sort {
                Sort::Work if !is_busy => continue,
                // A fork is only the instant at which its segment begins, and the rest is work.
                Sort::Work if is_fork(timeline, segment) => {
                    *entry = graph.steps.len() as Node;
                    column::push(&mut graph.steps, instant(segment));
                    continue;
                }
                Sort::Work => 0,
                Sort::Poll | Sort::Wait if !is_busy => MPI | PROGRESS | IN_VAIN,
                Sort::FileIo => MPI | FIXED,
                _ => MPI,
            };
            let (enter, leave) =
                (timeline.enter(Segment(segment)), timeline.leave(Segment(segment)));
            let step = Step { enter, leave, lane, segment, after: segment + 1, flags };
            polls += u64::from(sort == Sort::Poll);
            match graph.steps.last_mut() {
                Some(spin)
                    if is_spinning
                        && sort == Sort::Poll
                        && goes_on(threads, timeline, spin, &step) =>
                {
                    *spin = Step { enter: spin.enter, segment: spin.segment, ..step };
                }
                _ => column::push(&mut graph.steps, step),
            }
            is_spinning = sort == Sort::Poll && !is_busy;
            *entry = graph.steps.len() as Node - 1;
        }
        column::push(&mut graph.steps, instant(range.end));

        // Where a rank polled far more often than its timeline shows, each stands for many.
        let tree = &threads.run.tree;
        let is_poll = |name: &str| name.starts_with("MPI_Test") || name.ends_with("probe");
        let made = process.calls.iter().filter(|calls| is_poll(tree.region_name(calls.function)));
        let length = |span: &Range<u32>| {
            timeline.times[span.end as usize] - timeline.times[span.start as usize]
        };
        let share = length(&range) as f64 / length(&main_part(timeline)).max(1) as f64;
        if polls > 0
            && made.map(|calls| calls.count as f64).sum::<f64>() * share > 1.1 * polls as f64
        {
            let steps = graph.steps[first..].iter_mut().filter(|step| step.is(IN_VAIN));
            let polls = steps.filter(|step| threads.sort(timeline, step.segment) == Sort::Poll);
            polls.for_each(|step| step.flags |= POLLS_ON);
        }
    }

    /// The step of a call, if it is in a lane.
    #[inline]
    pub fn find(&self, thread: u32, segment: Segment) -> Option<Node> {
        let own = self.stretches.get(thread as usize * self.windows..)?.get(..self.windows)?;
        let (segments, base) = own.iter().find(|stretch| stretch.0.contains(&segment.0))?;
        Some(self.steps[base + (segment.0 - segments.start) as usize]).filter(|&step| step < BUSY)
    }
}

/// The segments between `MPI_Init` and `MPI_Finalize`.
fn main_part(timeline: &Timeline) -> Range<u32> {
    let [init, finalize] =
        [CollectiveOp::Init, CollectiveOp::Finalize].map(|op| lifetime_call(timeline, op));
    init.map_or(0, |call| call.0 + 1)
        ..finalize.map_or(timeline.activities.len() as u32, |call| call.0)
}

/// Whether a thread did nothing worth the name between a spin and its next poll.
fn goes_on(threads: &Threads, timeline: &Timeline, spin: &Step, poll: &Step) -> bool {
    let is_idle = |&segment: &u32| {
        let path = timeline.activities[segment as usize].path();
        let path = path
            .ok()
            .or_else(|| Some(timeline.distributions[path.err()?.index()].shares.first()?.0));
        path.is_some_and(|path| {
            matches!(threads.run.tree.kind(path), RegionKind::Blocked | RegionKind::Preempted)
        })
    };
    let length = |segment| timeline.leave(Segment(segment)) - timeline.enter(Segment(segment));
    let idle: Nanos = (spin.after..poll.segment).filter(is_idle).map(length).sum();
    let longest = (spin.leave - spin.enter).max(poll.leave - poll.enter);
    let allowed = if idle > 0 { SLEEP_OVERHEAD } else { SPIN_GAP };
    poll.enter - spin.leave - idle <= allowed.max(longest / 10) && idle <= POLLING_SLEEP
}

fn is_fork(timeline: &Timeline, segment: u32) -> bool {
    let events = &timeline.team_events;
    let own = &events[starting_in(events, |event| event.segment, &(segment..segment + 1))];
    own.iter().any(|event| event.kind == TeamEventKind::Fork)
}

/// Marks the segments in which an operation starts or ends.
fn mark_operations(timeline: &Timeline, range: &Range<u32>, entries: &mut [Node]) {
    let mut mark = |segments: [Segment; 2]| {
        for segment in segments.into_iter().filter(|segment| range.contains(&segment.0)) {
            entries[(segment.0 - range.start) as usize] = BUSY;
        }
    };
    let Timeline { sends, receives, probes, collectives, epochs, team_events, .. } = timeline;
    for list in [sends, receives] {
        let messages = &list[starting_in(list, |message| message.start, range)];
        messages.iter().for_each(|message| mark([message.start, message.completion]));
    }
    for one in &collectives[starting_in(collectives, |one| one.start, range)] {
        mark([one.start, one.completion]);
    }
    for epoch in &epochs[starting_in(epochs, |epoch| epoch.open, range)] {
        mark([epoch.open, epoch.close]);
    }
    for probe in &probes[starting_in(probes, |probe| probe.segment, range)] {
        mark([probe.segment; 2]);
    }
    for event in &team_events[starting_in(team_events, |event| event.segment, range)] {
        mark([event.segment; 2]);
    }
}
