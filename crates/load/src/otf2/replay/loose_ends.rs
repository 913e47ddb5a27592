//! Requests that a thread starts and does not complete, or completes and did not start.
//!
//! The model keeps both ends of an operation on one thread. A receive or a collective that changes
//! threads belongs to the one that waits for it, and starts in the segment that this one was in at
//! the time. A send stays with the thread that started it, since that is whom a receiver waits for.

use laggard_model::{CommId, Nanos, Segment, Timeline, TraceProblem};
use rustc_hash::FxHashMap;

use super::Replay;
use super::requests::{Request, RequestKind};
use crate::otf2::loaded_rank::LoadedRank;

/// Marks a message or a collective that is to be removed.
pub(super) const NO_COMM: CommId = CommId(u32::MAX);

impl Request {
    pub(super) fn cancel(self, timeline: &mut Timeline) {
        // A receive or a collective is a mere placeholder until it completes.
        if matches!(self.kind, RequestKind::Send | RequestKind::Buffered) {
            timeline.sends[self.index as usize].envelope.comm = NO_COMM;
        }
    }
}

/// The start or the completion of a request whose other end is not on its thread.
struct LooseEnd {
    /// The request's, in the archive.
    id: u64,
    time: Nanos,
    thread: usize,
    is_start: bool,
    request: Request,
}

#[derive(Default)]
pub(super) struct LooseEnds {
    ends: Vec<LooseEnd>,
    /// Whether any operation has [`NO_COMM`].
    pub(super) has_placeholders: bool,
    /// Whether a thread was read only up to the end of a window.
    pub(super) is_stopped_early: bool,
}

impl Replay<'_, '_> {
    #[cold]
    pub(super) fn left_open(&mut self, id: u64, request: Request) {
        self.loose_end(id, self.timeline.enter(request.call), true, request);
    }

    #[cold]
    pub(super) fn started_elsewhere(&mut self, id: u64, kind: RequestKind, index: usize) {
        let request = Request { kind, index: index as u32, call: Segment::NONE, function: None };
        self.loose_end(id, self.now, false, request);
    }

    fn loose_end(&mut self, id: u64, time: Nanos, is_start: bool, request: Request) {
        let thread = self.state.loaded.process.threads.len();
        self.state.loose_ends.ends.push(LooseEnd { id, time, thread, is_start, request });
    }
}

impl LooseEnds {
    /// Those of a thread's that refer to one of its operations.
    pub(super) fn requests_of(&mut self, thread: usize) -> impl Iterator<Item = &mut Request> {
        let refers = |end: &LooseEnd| end.is_start || end.request.kind != RequestKind::Send;
        let own = self.ends.iter_mut().filter(move |end| end.thread == thread && refers(end));
        own.map(|end| &mut end.request)
    }

    /// Joins the ends that belong together, and brings the rank's timelines into their final form.
    pub(super) fn tie(mut self, rank: &mut LoadedRank) {
        let threads = rank.process.threads.len();
        self.ends.retain(|end| end.thread < threads);
        self.ends.sort_by_key(|end| (end.time, !end.is_start));
        let mut open: FxHashMap<u64, &LooseEnd> = FxHashMap::default();
        let mut has_moved = false;
        for end in &self.ends {
            if end.is_start {
                open.insert(end.id, end).inspect(|start| never_completed(start, true, rank));
            } else if let Some(start) = open.remove(&end.id) {
                has_moved |= join(start, end, rank);
            }
        }
        // What is open where a file breaks off may well have been completed later.
        let is_whole = !self.is_stopped_early && !rank.problems.has(TraceProblem::Truncated);
        open.values().for_each(|start| never_completed(start, is_whole, rank));

        for timeline in &mut rank.process.threads {
            if self.has_placeholders || !self.ends.is_empty() {
                remove_placeholders(timeline);
            }
            // Probes name their receives by index, so they go if the receives change their order.
            let receives = if has_moved { 0 } else { timeline.receives.len() };
            timeline.probes.retain(|probe| (probe.receive as usize) < receives);
            if has_moved {
                timeline.receives.sort_by_key(|receive| receive.start);
                timeline.collectives.sort_by_key(|collective| collective.start);
            }
            make_collective_times_relative(timeline);
            timeline.shrink_to_fit();
        }
    }
}

fn remove_placeholders(timeline: &mut Timeline) {
    timeline.sends.retain(|send| send.envelope.comm != NO_COMM);
    timeline.receives.retain(|receive| receive.envelope.comm != NO_COMM);
    timeline.collectives.retain(|collective| collective.comm != NO_COMM);
}

/// Until this, `begin_after` and `end_before` hold the times of the begin and the end record.
fn make_collective_times_relative(timeline: &mut Timeline) {
    for collective in &mut timeline.collectives {
        let enter = timeline.times[collective.start.index()];
        collective.begin_after = collective.begin_after.saturating_sub(enter).max(0);
        collective.end_before = match collective.completion {
            Segment::NONE => 0,
            call => timeline.times[call.index() + 1].saturating_sub(collective.end_before).max(0),
        };
    }
}

/// Says whether an operation now starts earlier than its place in the list.
fn join(start: &LooseEnd, end: &LooseEnd, rank: &mut LoadedRank) -> bool {
    let timeline = &mut rank.process.threads[end.thread];
    let begun = timeline.times.partition_point(|&time| time <= start.time).saturating_sub(1);
    let begun = Segment(begun as u32);
    let index = end.request.index as usize;
    match (start.request.kind, end.request.kind) {
        (RequestKind::Receive, RequestKind::Receive) => {
            let receive = &mut timeline.receives[index];
            receive.start = receive.start.min(begun);
            return true;
        }
        (RequestKind::Collective, RequestKind::Collective) => {
            let collective = &mut timeline.collectives[index];
            collective.start = collective.start.min(begun);
            collective.begin_after = start.time;
            return true;
        }
        (_, RequestKind::Cancelled) => {
            start.request.cancel(&mut rank.process.threads[start.thread])
        }
        (RequestKind::Send, RequestKind::Send) => {
            rank.problems.add(TraceProblem::CompletedElsewhere, 1)
        }
        _ => never_completed(start, true, rank),
    }
    false
}

/// A send needs no completion, since its request may be freed.
fn never_completed(start: &LooseEnd, is_certain: bool, rank: &mut LoadedRank) {
    match start.request.kind {
        RequestKind::Receive if is_certain => rank.holes.in_receives(start.time),
        RequestKind::Collective if is_certain => rank.holes.in_collectives(start.time),
        _ => return,
    }
    rank.problems.add(TraceProblem::Uncompleted, 1);
}
