//! The controlled logical clock: shifts times so that nothing is received before it is sent.
//!
//! A shift travels forward along chains of any length, so the first worker computes the shifts at
//! sends and receives, and each worker then moves the rest of its own times to match.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, Process, Segment};

use super::{bonds, received, retime, sent};
use crate::exchange::{Exchange, concatenate};
use crate::matching::{End, Instance, Matching};
use crate::partition::{Partition, Worker};

/// No message takes less.
const LEAST_LATENCY: Nanos = 100;
/// A shift fades by one part in so many of the time that passes: γ = 0.99999.
const FADE: Nanos = 100_000;
/// A jump is spread over so many times its length before it.
const RAMP: Nanos = 100;
const NONE: u32 = u32::MAX;

/// A time at which a rank gives to a join, or takes from it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Point {
    time: Nanos,
    join: u32,
    /// Orders the points of one instant, whatever the workers. The top bit is set for giving.
    order: u32,
}

const GIVES: u32 = 1 << 31;
const COLLECTIVE: u32 = 1 << 30;

impl Point {
    fn gives(self) -> bool {
        self.order >= GIVES
    }
}

/// A message, or the meeting of a collective.
#[derive(Clone, Copy)]
struct Join {
    /// Going forward, its latest giver; going backward, its earliest taker.
    time: Nanos,
    givers_left: u32,
    /// The first of a list of ranks that stand at it.
    blocked: u32,
}

pub(crate) fn repair<E: Exchange>(
    worker: &Worker<E>,
    processes: &mut [Process],
    matching: &Matching,
) {
    let points = points(&worker.partition(processes), matching);
    let lengths: Vec<usize> = points.iter().map(Vec::len).collect();
    let exchange = &worker.exchange;
    let counts = exchange.all_gather(&[lengths.iter().sum()]);
    let points = exchange.gather(concatenate(points));
    let knots = exchange.scatter(solve(points, &exchange.gather(lengths.clone())), &counts);
    let mut rest = &knots[..];
    for (process, length) in processes.iter_mut().zip(lengths) {
        let knots = rest.split_off(..length).unwrap_or_default();
        let mut next = 0;
        retime(process, |time| {
            let is_next = |at: usize| {
                knots.get(at).is_none_or(|knot| knot[0] >= time)
                    && (at == 0 || knots[at - 1][0] < time)
            };
            if !is_next(next) {
                next = knots.partition_point(|knot| knot[0] < time);
            }
            time.saturating_add(shift(
                next.checked_sub(1).map(|at| knots[at]),
                knots.get(next),
                time,
            ))
        });
    }
}

/// The shift at a time between two knots, each a time and its shift.
fn shift(before: Option<[Nanos; 2]>, after: Option<&[Nanos; 2]>, time: Nanos) -> Nanos {
    let faded = before.map_or(0, |[then, shift]| (shift - (time - then) / FADE).max(0));
    let Some(&[end, last]) = after else { return faded };
    let ramp = last - (end - time) / RAMP;
    // Where a send could not be moved far enough, the ramp is steeper.
    let chord = before.map_or(ramp, |[start, first]| {
        last - ((last - first) as f64 * ((end - time) as f64 / (end - start) as f64)) as Nanos
    });
    if time == end { last } else { faded.max(ramp.min(chord)) }
}

/// Each rank's points in order of time. Joins are numbered through the whole run.
fn points<E: Exchange>(partition: &Partition<E>, matching: &Matching) -> Vec<Vec<Point>> {
    let exchange = partition.exchange;
    let mut points = vec![Vec::new(); partition.processes.len()];
    let mut add = |end: End, time, join, sort: u32| {
        let order = sort | (end.index % COLLECTIVE);
        points[partition.process_index(end.thread)].push(Point { time, join, order });
    };
    // At one instant taking comes first, so a call of no length must take just after it gives.
    let messages = matching.messages.sources.iter().map(Vec::len).sum();
    let mut numbers = exchange.offset(messages) as u32..;
    let mut sends = Vec::with_capacity(messages);
    let number = |end| {
        sends.push((end, numbers.start));
        numbers.next().unwrap_or(NONE)
    };
    matching.messages.forward(exchange, number, |end, join| {
        if let Some((enter, leave)) = received(partition, end) {
            add(end, leave.max(enter + 1), join, 0);
        }
    });
    sends.into_iter().for_each(|(end, join)| add(end, sent(partition, end), join, GIVES));

    let mut next = exchange.sum(messages as u64) as usize + exchange.worker();
    let decide = |instance: &Instance, joins: &mut [[u32; 2]]| {
        let number =
            |join: Option<usize>| join.map_or(NONE, |j| (next + j * exchange.workers()) as u32);
        bonds::visit(instance, |index, bond| joins[index] = [bond.gives, bond.takes].map(number));
        next += bonds::joins(instance) * exchange.workers();
    };
    matching.collectives.visit(partition, [NONE; 2], decide, |end, [gives, takes]| {
        let timeline = partition.timeline(end.thread);
        let collective = &timeline.collectives[end.index as usize];
        let begin = timeline.enter(collective.start) + collective.begin_after;
        if gives != NONE {
            add(end, begin, gives, GIVES | COLLECTIVE);
        }
        if takes != NONE && collective.completion != Segment::NONE {
            let finish = timeline.leave(collective.completion) - collective.end_before;
            add(end, finish.max(begin + 1), takes, COLLECTIVE);
        }
    });
    points.iter_mut().for_each(|points| points.sort_by_key(|point| (point.time, point.order)));
    points
}

/// Each point's time and its shift. `lengths` gives the number of points of each rank.
fn solve(points: Vec<Point>, lengths: &[usize]) -> Vec<[Nanos; 2]> {
    let count = points.iter().map(|point| point.join as usize + 1).max().unwrap_or(0);
    let mut joins = vec![Join { time: Nanos::MIN, givers_left: 0, blocked: NONE }; count];
    points
        .iter()
        .for_each(|point| joins[point.join as usize].givers_left += u32::from(point.gives()));
    let mut starts = vec![0];
    lengths.iter().for_each(|length| starts.push(starts[starts.len() - 1] + length));
    let shifts = forward(&points, &starts, &mut joins);

    joins.iter_mut().for_each(|join| join.time = Nanos::MAX);
    for (point, shift) in points.iter().zip(&shifts).filter(|(point, _)| !point.gives()) {
        let join = &mut joins[point.join as usize];
        join.time = join.time.min(point.time.saturating_add(*shift));
    }
    let mut knots = vec![[0; 2]; points.len()];
    for rank in starts.windows(2) {
        let mut after: Option<[Nanos; 2]> = None;
        for at in (rank[0]..rank[1]).rev() {
            let point @ Point { time, join, .. } = points[at];
            let mut ramp = after.map_or(0, |[then, shift]| shift - (then - time) / RAMP);
            if point.gives() {
                ramp = ramp.min(joins[join as usize].time.saturating_sub(time + LEAST_LATENCY));
            }
            knots[at] = [time, ramp.max(shifts[at])];
            after = Some(knots[at]);
        }
    }
    knots
}

/// The least shift of each point that keeps every taker after its givers.
fn forward(points: &[Point], starts: &[usize], joins: &mut [Join]) -> Vec<Nanos> {
    let ranks = starts.len() - 1;
    let mut shifts = vec![0; points.len()];
    let mut next = starts.to_vec();
    // Each rank's last jump: its time, and the shift after it.
    let mut jumps = vec![(0, 0); ranks];
    let mut also_blocked = vec![NONE; ranks];
    let mut ready: Vec<u32> = (0..ranks as u32).collect();
    // Ranks that may be blocked, the earliest first, and those that have moved since they were filed.
    let mut stalled = BinaryHeap::new();
    let (mut moved, mut has_moved) = (Vec::new(), vec![false; ranks]);
    let release = |join: &mut Join, ready: &mut Vec<u32>, also_blocked: &[u32]| {
        join.givers_left = 0;
        while join.blocked != NONE {
            ready.push(join.blocked);
            join.blocked = also_blocked[join.blocked as usize];
        }
    };
    loop {
        while let Some(rank) = ready.pop().map(|rank| rank as usize) {
            if !std::mem::replace(&mut has_moved[rank], true) {
                moved.push(rank);
            }
            while next[rank] < starts[rank + 1] {
                let point @ Point { time, join, .. } = points[next[rank]];
                let (join, (then, jump)) = (&mut joins[join as usize], jumps[rank]);
                let mut shift = (jump - time.saturating_sub(then).max(0) / FADE).max(0);
                if point.gives() {
                    join.time = join.time.max(time.saturating_add(shift));
                    join.givers_left = join.givers_left.saturating_sub(1);
                    if join.givers_left == 0 {
                        release(join, &mut ready, &also_blocked);
                    }
                } else if join.givers_left > 0 {
                    also_blocked[rank] = std::mem::replace(&mut join.blocked, rank as u32);
                    break;
                } else if join.time.saturating_add(LEAST_LATENCY) > time.saturating_add(shift) {
                    shift = join.time.saturating_add(LEAST_LATENCY).saturating_sub(time);
                    jumps[rank] = (time, shift);
                }
                shifts[next[rank]] = shift;
                next[rank] += 1;
            }
        }
        // Ranks that are left wait for one another in a circle, which no real run does.
        for rank in moved.drain(..) {
            has_moved[rank] = false;
            if next[rank] < starts[rank + 1] {
                stalled.push(Reverse((points[next[rank]].time, rank, next[rank])));
            }
        }
        let mut candidates = std::iter::from_fn(|| stalled.pop());
        let Some(Reverse((.., at))) = candidates.find(|Reverse((_, rank, at))| next[*rank] == *at)
        else {
            return shifts;
        };
        release(&mut joins[points[at].join as usize], &mut ready, &also_blocked);
    }
}
