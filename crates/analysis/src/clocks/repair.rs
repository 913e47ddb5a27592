//! The controlled logical clock: shifts times so that nothing is received before it is sent.
//!
//! After the [`forward`] pass, each rank spreads its jumps over the time before them. That moves its
//! sources too, which must stay before their targets on other ranks.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, Process};
use laggard_workers::Workers;

use super::events::{self, Event};
use super::forward::{self, MIN_LATENCY_NANOS, Shift};
use super::times;
use crate::matching::Matching;
use crate::partition::Worker;

/// A jump is spread over this many times its length, which stretches that time by only 1%.
const RAMP_LENGTH_PER_JUMP: Nanos = 100;
/// How many events a worker deals with in one exchange, which bounds the memory under way.
const BATCH_EVENTS: usize = 1 << 16;

/// All workers must call this together.
pub(crate) fn repair(worker: &Worker, processes: &mut [Process], matching: &Matching) {
    let workers = &worker.workers;
    let (events, edges) = events::find(&worker.partition(processes), matching);
    let edge_count = edges.count;
    let mut shifts = forward::shifts(workers, &events, edges);
    let targets = EarliestTargets::new(workers, &events, &shifts, edge_count);
    add_ramps(&targets, &events, &mut shifts);
    for (process, (events, shifts)) in processes.iter_mut().zip(events.into_iter().zip(shifts)) {
        apply(process, &events, &shifts);
    }
}

/// The height at an earlier `time` of the ramp that leads up to `shift`. It may be negative.
fn ramp_at(shift: Shift, time: Nanos) -> Nanos {
    shift.amount - (shift.time - time) / RAMP_LENGTH_PER_JUMP
}

/// Shifts all times of a rank, given the shifts at its events.
fn apply(process: &mut Process, events: &[Event], shifts: &[Nanos]) {
    let shift_at =
        |index: usize| Some(Shift { time: events.get(index)?.time, amount: shifts[index] });
    // The first event at or after the last time that was asked for. Times mostly come in order.
    let mut next = 0;
    times::retime(process, |time| {
        let is_still_next = events.get(next).is_none_or(|event| event.time >= time)
            && (next == 0 || events[next - 1].time < time);
        if !is_still_next {
            next = events.partition_point(|event| event.time < time);
        }
        let before = next.checked_sub(1).and_then(shift_at);
        time.saturating_add(interpolate(before, shift_at(next), time))
    });
}

/// The shift at a time between two events.
fn interpolate(before: Option<Shift>, after: Option<Shift>, time: Nanos) -> Nanos {
    let faded = before.map_or(0, |before| before.faded_at(time));
    let Some(after) = after else { return faded };
    if time == after.time {
        return after.amount;
    }
    let mut ramp = ramp_at(after, time);
    // Where a source could not be moved far enough, the ramp is steeper and starts from there.
    if let Some(before) = before {
        let remaining = (after.time - time) as f64 / (after.time - before.time) as f64;
        ramp =
            ramp.min(after.amount - ((after.amount - before.amount) as f64 * remaining) as Nanos);
    }
    faded.max(ramp)
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct ShiftedTarget {
    time: Nanos,
    edge: u32,
}

/// For each edge, the shifted time of its earliest target. The edges are dealt to the workers in turn.
struct EarliestTargets<'a> {
    workers: &'a Workers,
    times: Vec<Nanos>,
}

impl<'a> EarliestTargets<'a> {
    fn new(
        workers: &'a Workers,
        events: &[Vec<Event>],
        shifts: &[Vec<Nanos>],
        edge_count: usize,
    ) -> Self {
        let times = vec![Nanos::MAX; edge_count.div_ceil(workers.count())];
        let mut earliest = EarliestTargets { workers, times };
        let all = events.iter().flatten().zip(shifts.iter().flatten());
        let mut targets = all.filter(|(event, _)| !event.is_source()).peekable();
        while workers.any(targets.peek().is_some()) {
            let mut outgoing = workers.empty_lists();
            for (event, &shift) in targets.by_ref().take(BATCH_EVENTS) {
                let target =
                    ShiftedTarget { time: event.time.saturating_add(shift), edge: event.edge };
                outgoing[earliest.owner(event.edge)].push(target);
            }
            for ShiftedTarget { time, edge } in
                workers.all_to_all_lists(outgoing).into_iter().flatten()
            {
                let index = earliest.index(edge);
                earliest.times[index] = earliest.times[index].min(time);
            }
        }
        earliest
    }

    fn owner(&self, edge: u32) -> usize {
        edge as usize % self.workers.count()
    }

    fn index(&self, edge: u32) -> usize {
        edge as usize / self.workers.count()
    }

    /// Asks the owners of these edges, and gives each owner's answers in the order of the questions.
    fn look_up(&self, edges: impl Iterator<Item = u32>) -> Vec<std::vec::IntoIter<Nanos>> {
        let mut questions = self.workers.empty_lists();
        for edge in edges {
            questions[self.owner(edge)].push(edge);
        }
        let answers = self
            .workers
            .all_to_all_lists(questions)
            .into_iter()
            .map(|edges| edges.into_iter().map(|edge| self.times[self.index(edge)]).collect());
        self.workers.all_to_all_lists(answers.collect()).into_iter().map(Vec::into_iter).collect()
    }
}

/// Goes through each rank's events backwards, and raises their shifts to the ramp of the next one.
fn add_ramps(targets: &EarliestTargets, events: &[Vec<Event>], shifts: &mut [Vec<Nanos>]) {
    let ranks = events.iter().zip(shifts);
    let mut backwards =
        ranks.flat_map(|(events, shifts)| events.iter().zip(shifts).rev().enumerate()).peekable();
    let mut next_shift = Shift::default();
    while targets.workers.any(backwards.peek().is_some()) {
        let batch: Vec<_> = backwards.by_ref().take(BATCH_EVENTS).collect();
        let sources = batch.iter().map(|(_, (event, _))| event).filter(|event| event.is_source());
        let mut answers = targets.look_up(sources.map(|event| event.edge));
        for (later_events, (event, shift)) in batch {
            let mut ramp = if later_events > 0 { ramp_at(next_shift, event.time) } else { 0 };
            if event.is_source() {
                let target =
                    answers[targets.owner(event.edge)].next().expect("each has its answer");
                ramp = ramp.min(target.saturating_sub(event.time + MIN_LATENCY_NANOS));
            }
            *shift = ramp.max(*shift);
            next_shift = Shift { time: event.time, amount: *shift };
        }
    }
}
