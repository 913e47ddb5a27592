//! The controlled logical clock: shifts times so that nothing is received before it is sent.
//!
//! Shifts go [`forward`] from each taker that is too early, and each rank then spreads its jumps
//! over the time before them, as far as its own givers allow.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, Process};
use laggard_workers::Workers;

use super::forward::{self, LEAST_LATENCY, faded};
use super::points::{self, Point};
use super::retime;
use crate::matching::Matching;
use crate::partition::Worker;

/// A jump is spread over so many times its length before it.
const RAMP: Nanos = 100;
/// How many points a worker deals with in one exchange.
const BATCH: usize = 1 << 16;

pub(crate) fn repair(worker: &Worker, processes: &mut [Process], matching: &Matching) {
    let (points, joins) = points::find(&worker.partition(processes), matching);
    let (workers, count) = (&worker.workers, joins.count);
    let mut shifts = forward::shifts(workers, &points, joins);
    let earliest = earliest_takers(workers, &points, &shifts, count);
    spread_backward(workers, &points, &mut shifts, &earliest);
    for (process, (points, shifts)) in processes.iter_mut().zip(points.into_iter().zip(shifts)) {
        let knot = |at: usize| Some([points.get(at)?.time, shifts[at]]);
        let mut next = 0;
        retime(process, |time| {
            let is_next = points.get(next).is_none_or(|point| point.time >= time)
                && (next == 0 || points[next - 1].time < time);
            if !is_next {
                next = points.partition_point(|point| point.time < time);
            }
            time.saturating_add(shift(next.checked_sub(1).and_then(knot), knot(next), time))
        });
    }
}

/// The shift at a time between two knots, each a time and its shift.
fn shift(before: Option<[Nanos; 2]>, after: Option<[Nanos; 2]>, time: Nanos) -> Nanos {
    let faded = before.map_or(0, |before| faded(before, time));
    let Some([end, last]) = after else { return faded };
    let ramp = last - (end - time) / RAMP;
    // Where a send could not be moved far enough, the ramp is steeper.
    let chord = before.map_or(ramp, |[start, first]| {
        last - ((last - first) as f64 * ((end - time) as f64 / (end - start) as f64)) as Nanos
    });
    if time == end { last } else { faded.max(ramp.min(chord)) }
}

/// A shifted time at a join.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct Taking {
    time: Nanos,
    join: u32,
}

/// The worker that answers for a join, and the join's place there.
fn home(workers: &Workers, join: u32) -> (usize, usize) {
    (join as usize % workers.count(), join as usize / workers.count())
}

/// For each join that is at [`home`] here, the shifted time of its earliest taker.
fn earliest_takers(
    workers: &Workers,
    points: &[Vec<Point>],
    shifts: &[Vec<Nanos>],
    joins: usize,
) -> Vec<Nanos> {
    let mut earliest = vec![Nanos::MAX; joins.div_ceil(workers.count())];
    let all = points.iter().flatten().zip(shifts.iter().flatten());
    let mut takers = all.filter(|(point, _)| !point.gives()).peekable();
    while workers.any(takers.peek().is_some()) {
        let mut outgoing = workers.empty_lists();
        for (&Point { time, join, .. }, &shift) in takers.by_ref().take(BATCH) {
            outgoing[home(workers, join).0].push(Taking { time: time.saturating_add(shift), join });
        }
        for Taking { time, join } in workers.all_to_all_lists(outgoing).into_iter().flatten() {
            let earliest = &mut earliest[home(workers, join).1];
            *earliest = time.min(*earliest);
        }
    }
    earliest
}

/// Raises the shifts before each jump to a ramp, which must not move a giver past its takers.
fn spread_backward(
    workers: &Workers,
    points: &[Vec<Point>],
    shifts: &mut [Vec<Nanos>],
    earliest: &[Nanos],
) {
    let lanes = points.iter().zip(shifts);
    let mut all =
        lanes.flat_map(|(points, shifts)| points.iter().zip(shifts).rev().enumerate()).peekable();
    let mut after = [0; 2];
    while workers.any(all.peek().is_some()) {
        let (batch, mut questions) =
            (Vec::from_iter(all.by_ref().take(BATCH)), workers.empty_lists());
        for (_, (point, _)) in batch.iter().filter(|(_, (point, _))| point.gives()) {
            questions[home(workers, point.join).0].push(point.join);
        }
        let answer =
            |joins: Vec<u32>| joins.iter().map(|&j| earliest[home(workers, j).1]).collect();
        let answers = workers.all_to_all_lists(questions).into_iter().map(answer).collect();
        let mut answers: Vec<std::vec::IntoIter<Nanos>> =
            workers.all_to_all_lists(answers).into_iter().map(Vec::into_iter).collect();
        for (later, (point @ &Point { time, join, .. }, shift)) in batch {
            let mut ramp = if later > 0 { after[1] - (after[0] - time) / RAMP } else { 0 };
            if point.gives() {
                let taken = answers[home(workers, join).0].next().expect("each has its answer");
                ramp = ramp.min(taken.saturating_sub(time + LEAST_LATENCY));
            }
            *shift = ramp.max(*shift);
            after = [time, *shift];
        }
    }
}
