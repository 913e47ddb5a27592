//! Cuts timelines into lanes of steps, and finds the step of a call.

use std::ops::Range;

use laggard_analysis::sample::{segments_in, starting_in};
use laggard_analysis::{Span, lifetime_call, lifetime_span, main_path};
use laggard_model::spin::PollGap;
use laggard_model::{CollectiveOp, RegionKind, Segment, TeamEventKind, Timeline, column};

use crate::graph::{FRUITLESS, Graph, KEEPS_POLLING, LOCAL_WORK, Lane, MPI, Node, PROGRESS, Step};
use crate::threads::{CallRole, RunThread, Threads};

/// A timeline leaves out polls if the rank's totals have this many times as many as it shows.
const MIN_FOLDED_POLL_RATIO: f64 = 1.1;

const NO_STEP: Node = Node::MAX;
/// While steps are laid out: the segment starts or completes an operation.
const HAS_OPERATION: Node = Node::MAX - 1;

/// The part of a run that a graph is made of.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    /// The number of threads, from the first on.
    pub threads: usize,
    pub windows: &'a [Span],
}

/// For each segment in a lane, its step.
pub(crate) struct StepIndex {
    windows: usize,
    /// For each thread and window.
    stretches: Vec<IndexedSegments>,
    steps: Vec<Node>,
}

struct IndexedSegments {
    segments: Range<u32>,
    /// Where their entries begin in [`StepIndex::steps`].
    first_entry: usize,
}

impl StepIndex {
    /// Gives the graph its lanes and steps.
    pub fn lay_out(graph: &mut Graph, threads: &Threads, extent: Extent) -> Self {
        let mut index =
            StepIndex { windows: extent.windows.len(), stretches: Vec::new(), steps: Vec::new() };
        let mut never_finalizes = false;
        for thread in 0..extent.threads as u32 {
            let RunThread { process, timeline, host } = threads.get(thread);
            let main = main_part(timeline);
            let is_main = std::ptr::eq(timeline, &process.threads[0]);
            if is_main {
                never_finalizes = lifetime_span(process, CollectiveOp::Finalize).is_none();
            }
            let ends_the_run =
                never_finalizes || lifetime_call(timeline, CollectiveOp::Finalize).is_some();
            for (&span, window) in extent.windows.iter().zip(0..) {
                let Range { start, end } = segments_in(timeline, span);
                let end = end.min(main.end);
                let segments = start.max(main.start).min(end)..end;
                let first_entry = index.steps.len();
                index.stretches.push(IndexedSegments { segments: segments.clone(), first_entry });
                if !timeline.times.is_empty() {
                    let steps = index.add_steps(graph, threads, thread, segments);
                    graph.lanes.push(Lane { thread, window, host, steps, is_main, ends_the_run });
                }
            }
        }
        index
    }

    /// Adds the steps of the next lane, and returns them.
    fn add_steps(
        &mut self,
        graph: &mut Graph,
        threads: &Threads,
        thread: u32,
        segments: Range<u32>,
    ) -> Range<Node> {
        let timeline = threads.get(thread).timeline;
        let first_entry = self.steps.len();
        column::reserve(&mut self.steps, segments.len());
        self.steps.resize(first_entry + segments.len(), NO_STEP);
        let entries = &mut self.steps[first_entry..];
        mark_operations(timeline, &segments, entries);

        let lane = graph.lanes.len() as u32;
        let first_step = graph.steps.len();
        column::push(&mut graph.steps, instant(timeline, lane, segments.start));
        let mut polls = 0;
        let mut is_spinning = false;
        for (segment, entry) in segments.clone().zip(entries) {
            let role = threads.role(timeline, segment);
            let has_operation = *entry == HAS_OPERATION;
            let flags = match role {
                CallRole::Work if !has_operation => continue,
                // A fork is only the instant at which its segment begins, and the rest is work.
                CallRole::Work if is_fork(timeline, segment) => {
                    *entry = graph.steps.len() as Node;
                    column::push(&mut graph.steps, instant(timeline, lane, segment));
                    continue;
                }
                CallRole::Work => 0,
                CallRole::Poll | CallRole::Wait if !has_operation => MPI | PROGRESS | FRUITLESS,
                CallRole::LocalWork => MPI | LOCAL_WORK,
                _ => MPI,
            };
            let enter = timeline.enter(Segment(segment));
            let leave = timeline.leave(Segment(segment));
            let step = Step { enter, leave, lane, segment, after: segment + 1, flags };
            let is_poll = role == CallRole::Poll;
            polls += u64::from(is_poll);
            match graph.steps.last_mut() {
                Some(spin)
                    if is_spinning && is_poll && continues_spin(threads, timeline, spin, &step) =>
                {
                    *spin = Step { enter: spin.enter, segment: spin.segment, ..step };
                }
                _ => column::push(&mut graph.steps, step),
            }
            is_spinning = is_poll && !has_operation;
            *entry = graph.steps.len() as Node - 1;
        }
        column::push(&mut graph.steps, instant(timeline, lane, segments.end));

        for access in timeline.accesses.iter().filter(|access| access.has_gaps) {
            if segments.contains(&access.segment.0) {
                let step = self.steps[first_entry + (access.segment.0 - segments.start) as usize];
                graph
                    .steps
                    .get_mut(step as usize)
                    .into_iter()
                    .for_each(|own| own.flags |= LOCAL_WORK);
            }
        }
        if polls > 0 && leaves_out_polls(threads, thread, &segments, polls) {
            for step in &mut graph.steps[first_step..] {
                if step.is(FRUITLESS) && threads.role(timeline, step.segment) == CallRole::Poll {
                    step.flags |= KEEPS_POLLING;
                }
            }
        }
        first_step as Node..graph.steps.len() as Node
    }

    /// The step of a call, if it is in a lane.
    #[inline]
    pub fn find(&self, thread: u32, segment: Segment) -> Option<Node> {
        let own = self.stretches.get(thread as usize * self.windows..)?.get(..self.windows)?;
        let stretch = own.iter().find(|stretch| stretch.segments.contains(&segment.0))?;
        let step = self.steps[stretch.first_entry + (segment.0 - stretch.segments.start) as usize];
        (step < HAS_OPERATION).then_some(step)
    }
}

/// A step that takes no time, at the enter of a segment.
#[inline]
fn instant(timeline: &Timeline, lane: u32, segment: u32) -> Step {
    let time = timeline.times[segment as usize];
    Step { enter: time, leave: time, lane, segment, after: segment, flags: 0 }
}

/// The segments between `MPI_Init` and `MPI_Finalize`.
fn main_part(timeline: &Timeline) -> Range<u32> {
    let start = lifetime_call(timeline, CollectiveOp::Init).map_or(0, |call| call.0 + 1);
    let finalize = lifetime_call(timeline, CollectiveOp::Finalize);
    start..finalize.map_or(timeline.activities.len() as u32, |call| call.0)
}

/// Whether a rank polled more often in these segments than the `shown` times that they have.
fn leaves_out_polls(threads: &Threads, thread: u32, segments: &Range<u32>, shown: u64) -> bool {
    let RunThread { process, timeline, .. } = threads.get(thread);
    let tree = &threads.run.tree;
    let totals = (process.calls.iter())
        .filter(|calls| CallRole::of(tree.region_mpi_function(calls.function)) == CallRole::Poll);
    let made: f64 = totals.map(|calls| calls.count as f64).sum();
    let length = |range: &Range<u32>| {
        timeline.times[range.end as usize] - timeline.times[range.start as usize]
    };
    let share = length(segments) as f64 / length(&main_part(timeline)).max(1) as f64;
    made * share > MIN_FOLDED_POLL_RATIO * shown as f64
}

/// Whether a thread did no work between a spin and its next poll.
fn continues_spin(threads: &Threads, timeline: &Timeline, spin: &Step, poll: &Step) -> bool {
    let mut gap = PollGap::default();
    for segment in (spin.after..poll.segment).map(Segment) {
        let time = timeline.leave(segment) - timeline.enter(segment);
        match main_path(timeline, segment).map(|path| threads.run.tree.kind(path)) {
            Some(RegionKind::Blocked) => gap.blocked += time,
            Some(RegionKind::Preempted) => gap.preempted += time,
            _ => gap.busy += time,
        }
    }
    // Either step may stand for many polls. Across a sleep, that is not taken for granted.
    let longest = (spin.leave - spin.enter).max(poll.leave - poll.enter);
    gap.continues_spin((gap.blocked == 0).then_some(longest))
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
            entries[(segment.0 - range.start) as usize] = HAS_OPERATION;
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
