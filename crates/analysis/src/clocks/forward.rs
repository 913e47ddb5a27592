//! The forward pass of the controlled logical clock: the least shift of each event that keeps every
//! target after its sources.
//!
//! A shift travels along chains of any length, so the first worker computes them all. It gets the events
//! in rounds, the earliest first, and holds only those that cannot go on yet.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use laggard_workers::Workers;

use super::events::{Edges, Event};

/// The `μ` of the method. No message takes less, even in shared memory.
pub(super) const MIN_LATENCY_NANOS: Nanos = 100;
/// A shift fades by a nanosecond in each such time. That is the method's usual γ = 0.99999.
const FADE_PERIOD_NANOS: Nanos = 100_000;
/// One event in this many helps to choose the ends of the rounds. A prime does not fall in step with
/// the program.
const SAMPLE_STRIDE: usize = 1021;
/// A round has at least about this many samples, and so a megabyte of events.
const MIN_SAMPLES_PER_ROUND: usize = 64;

const NO_RANK: u32 = u32::MAX;

/// How far a rank's times are moved forward at one of them.
#[derive(Clone, Copy, Default)]
pub(super) struct Shift {
    pub time: Nanos,
    pub amount: Nanos,
}

impl Shift {
    /// What is left of it at a later time.
    pub fn faded_at(self, time: Nanos) -> Nanos {
        (self.amount - time.saturating_sub(self.time).max(0) / FADE_PERIOD_NANOS).max(0)
    }
}

/// A rank's shift grows to `amount` at one of its events. Here, ranks go by their place among those
/// that the run has.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Jump {
    amount: Nanos,
    rank: u32,
    event: u32,
}

#[derive(Clone, Copy)]
struct EdgeState {
    /// The latest shifted time of its sources so far.
    latest_source: Nanos,
    sources_left: u32,
    /// The head of a list of the ranks that are blocked on it, linked by [`RankState::next_blocked`].
    first_blocked: u32,
}

#[derive(Clone, Default)]
struct RankState {
    /// The events that have come and are not done. Some stay only while it is blocked.
    pending: VecDeque<Event>,
    /// How many events are done.
    done: u32,
    next_blocked: u32,
    last_jump: Shift,
}

/// A rank that stands at a target whose sources have not all come. The earliest sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Blocked {
    time: Nanos,
    rank: u32,
    event: u32,
}

/// It is empty but on the first worker.
struct Solver {
    edges: Vec<EdgeState>,
    ranks: Vec<RankState>,
    /// The ranks that may be able to go on.
    ready: Vec<u32>,
    /// Those found in this round.
    jumps: Vec<Jump>,
}

/// The shift of each event of each of this worker's ranks. All workers must call this together.
pub(super) fn shifts(workers: &Workers, events: &[Vec<Event>], edges: Edges) -> Vec<Vec<Nanos>> {
    let all_ranks = workers.sum(events.len() as u64) as usize;
    let first_rank = workers.offset(events.len()) as u32;
    let first_ranks = workers.all_gather_lists(&[first_rank]);
    let mut solver = Solver::new(workers, edges, all_ranks);
    let mut shifts: Vec<_> = events.iter().map(|events| vec![0; events.len()]).collect();
    let mut unsent: Vec<_> = events.iter().map(Vec::as_slice).collect();

    let mut round_ends = round_ends(workers, events, all_ranks);
    round_ends.push(Nanos::MAX);
    for (round, &end) in round_ends.iter().enumerate() {
        let mut due = Vec::new();
        for (unsent, rank) in unsent.iter_mut().zip(first_rank..) {
            let count = unsent.iter().take_while(|event| event.time <= end).count();
            let events = unsent.split_off(..count).unwrap_or_default();
            due.extend(events.iter().map(|event| event.with_rank(rank)));
        }
        for event in workers.gather_lists(due) {
            solver.add(event);
        }
        solver.advance(|_| ());
        if round + 1 == round_ends.len() {
            solver.break_cycles();
        }

        let mut outgoing = workers.empty_lists();
        for jump in solver.jumps.drain(..) {
            let owner = first_ranks.partition_point(|&first| first <= jump.rank) - 1;
            outgoing[owner].push(jump);
        }
        for jump in workers.all_to_all_lists(outgoing).swap_remove(0) {
            shifts[(jump.rank - first_rank) as usize][jump.event as usize] = jump.amount;
        }
    }
    for (events, shifts) in events.iter().zip(&mut shifts) {
        fade_between_jumps(events, shifts);
    }
    shifts
}

/// Fills in the shifts of the events at which the rank did not jump.
fn fade_between_jumps(events: &[Event], shifts: &mut [Nanos]) {
    let mut last_jump = Shift::default();
    for (event, amount) in events.iter().zip(shifts) {
        if *amount > 0 {
            last_jump = Shift { time: event.time, amount: *amount };
        }
        *amount = last_jump.faded_at(event.time);
    }
}

/// Times that cut all events of the run into rounds of about equal size.
fn round_ends(workers: &Workers, events: &[Vec<Event>], all_ranks: usize) -> Vec<Nanos> {
    let samples = events.iter().flatten().step_by(SAMPLE_STRIDE).map(|event| event.time);
    let mut samples = workers.gather_lists(samples.collect());
    samples.sort_unstable();
    // Each round looks at every rank, and so should have an event for each.
    let samples_per_round = MIN_SAMPLES_PER_ROUND.max(all_ranks / SAMPLE_STRIDE);
    workers
        .all_gather_lists(&Vec::from_iter(samples.into_iter().step_by(samples_per_round).skip(1)))
}

impl Solver {
    fn new(workers: &Workers, edges: Edges, all_ranks: usize) -> Solver {
        let source_counts = workers.gather_lists(edges.source_counts);
        let mut solver =
            Solver { edges: Vec::new(), ranks: Vec::new(), ready: Vec::new(), jumps: Vec::new() };
        if workers.is_first() {
            solver.ranks.resize(all_ranks, RankState::default());
            solver.edges.extend((0..edges.count).map(|edge| EdgeState {
                latest_source: Nanos::MIN,
                sources_left: u32::from(edge < edges.messages),
                first_blocked: NO_RANK,
            }));
            for count in source_counts {
                solver.edges[count.edge as usize].sources_left = count.sources;
            }
        }
        solver
    }

    fn add(&mut self, event: Event) {
        let pending = &mut self.ranks[event.rank() as usize].pending;
        if pending.is_empty() {
            self.ready.push(event.rank());
        }
        pending.push_back(event);
    }

    /// Lets the targets of an edge go on, now and later.
    fn release(&mut self, edge: u32) {
        let edge = &mut self.edges[edge as usize];
        edge.sources_left = 0;
        while edge.first_blocked != NO_RANK {
            self.ready.push(edge.first_blocked);
            edge.first_blocked = self.ranks[edge.first_blocked as usize].next_blocked;
        }
    }

    /// Takes every rank as far as it can go, and tells `on_block` whenever one is blocked.
    fn advance(&mut self, mut on_block: impl FnMut(Blocked)) {
        while let Some(rank) = self.ready.pop() {
            while let Some(&event) = self.ranks[rank as usize].pending.front() {
                let state = &mut self.ranks[rank as usize];
                let edge = &mut self.edges[event.edge as usize];
                let shifted = event.time.saturating_add(state.last_jump.faded_at(event.time));
                let earliest_allowed = edge.latest_source.saturating_add(MIN_LATENCY_NANOS);
                if event.is_source() {
                    edge.latest_source = edge.latest_source.max(shifted);
                    edge.sources_left = edge.sources_left.saturating_sub(1);
                } else if edge.sources_left > 0 {
                    state.next_blocked = edge.first_blocked;
                    edge.first_blocked = rank;
                    on_block(Blocked { time: event.time, rank, event: state.done });
                    break;
                } else if shifted < earliest_allowed {
                    let amount = earliest_allowed.saturating_sub(event.time);
                    state.last_jump = Shift { time: event.time, amount };
                    self.jumps.push(Jump { amount, rank, event: state.done });
                }
                state.pending.pop_front();
                state.done += 1;
                if edge.sources_left == 0 {
                    self.release(event.edge);
                }
            }
        }
    }

    /// Ranks that are still blocked at the end wait for one another in a cycle, which no real run
    /// does. The earliest goes on regardless.
    fn break_cycles(&mut self) {
        let mut blocked = BinaryHeap::new();
        for (state, rank) in self.ranks.iter().zip(0..) {
            if let Some(event) = state.pending.front() {
                blocked.push(Reverse(Blocked { time: event.time, rank, event: state.done }));
            }
        }
        while let Some(Reverse(earliest)) = blocked.pop() {
            let state = &self.ranks[earliest.rank as usize];
            let is_still_there = state.done == earliest.event;
            if let Some(event) = state.pending.front().filter(|_| is_still_there) {
                self.release(event.edge);
                self.advance(|again| blocked.push(Reverse(again)));
            }
        }
    }
}
