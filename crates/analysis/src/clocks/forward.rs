//! The least shift of each point that keeps every taker after its givers.
//!
//! A shift travels along chains of any length, so the first worker computes them all. It gets the
//! points in rounds, the earliest first, and holds only those that cannot go on yet.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use laggard_workers::Workers;

use super::points::{GIVES, Joins, NONE, Point};

/// No message takes less.
pub(super) const LEAST_LATENCY: Nanos = 100;
/// A shift fades by one part in so many of the time that passes: γ = 0.99999.
const FADE: Nanos = 100_000;
/// One point in so many helps to choose the ends of the rounds.
const SAMPLED: usize = 1021;
/// A round has about so many times that many points.
const SAMPLES_A_ROUND: usize = 64;

/// What is left at a time of the shift that a rank jumped to.
pub(super) fn faded([then, shift]: [Nanos; 2], time: Nanos) -> Nanos {
    (shift - time.saturating_sub(then).max(0) / FADE).max(0)
}

/// A rank's shift grows at one of its points.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Jump {
    shift: Nanos,
    /// The rank's place among those of the run.
    lane: u32,
    point: u32,
}

/// A message, or the meeting of a collective.
#[derive(Clone, Copy)]
struct Join {
    /// That of its latest giver.
    time: Nanos,
    givers_left: u32,
    /// The first of a list of lanes that stand at it.
    blocked: u32,
}

#[derive(Clone, Default)]
struct Lane {
    /// The points that have come and are not passed. There are some only while it is blocked.
    ahead: VecDeque<Point>,
    passed: u32,
    also_blocked: u32,
    /// The time of its last jump, and the shift after that.
    jump: [Nanos; 2],
}

struct Solver {
    joins: Vec<Join>,
    lanes: Vec<Lane>,
    ready: Vec<u32>,
    jumps: Vec<Jump>,
}

/// `points` has each of this worker's ranks', in order.
pub(super) fn shifts(workers: &Workers, points: &[Vec<Point>], joins: Joins) -> Vec<Vec<Nanos>> {
    let mut solver = Solver::new(workers, joins, workers.sum(points.len() as u64) as usize);
    let first = workers.offset(points.len());
    let firsts = workers.all_gather_lists(&[first as u32]);
    let mut shifts: Vec<_> = points.iter().map(|points| vec![0; points.len()]).collect();
    let mut unsent: Vec<_> = points.iter().map(Vec::as_slice).collect();
    let ends = ends_of_rounds(workers, points);
    for end in ends.into_iter().map(Some).chain([None]) {
        let mut round = Vec::new();
        for (rest, lane) in unsent.iter_mut().zip(first as u32..) {
            let count = rest.iter().take_while(|p| end.is_none_or(|end| p.time <= end)).count();
            let due = rest.split_off(..count).unwrap_or_default();
            // On the way, a point has its lane in place of its order.
            round.extend(due.iter().map(|&p| Point { order: p.order & GIVES | lane, ..p }));
        }
        workers.gather_lists(round).into_iter().for_each(|point| solver.add(point));
        solver.advance(|_| ());
        if end.is_none() {
            solver.break_cycles();
        }
        let mut outgoing = workers.empty_lists();
        for jump in solver.jumps.drain(..) {
            outgoing[firsts.partition_point(|&first| first <= jump.lane) - 1].push(jump);
        }
        for Jump { shift, lane, point } in workers.all_to_all_lists(outgoing).swap_remove(0) {
            shifts[lane as usize - first][point as usize] = shift;
        }
    }
    for (points, shifts) in points.iter().zip(&mut shifts) {
        let mut jump = [0; 2];
        for (point, shift) in points.iter().zip(shifts) {
            jump = if *shift > 0 { [point.time, *shift] } else { jump };
            *shift = faded(jump, point.time);
        }
    }
    shifts
}

fn ends_of_rounds(workers: &Workers, points: &[Vec<Point>]) -> Vec<Nanos> {
    let times = points.iter().flatten().step_by(SAMPLED).map(|point| point.time);
    let mut times = workers.gather_lists(times.collect());
    times.sort_unstable();
    // Each round looks at every rank, and so should have a point for each.
    let step = SAMPLES_A_ROUND.max(workers.sum(points.len() as u64) as usize / SAMPLED);
    workers.all_gather_lists(&Vec::from_iter(times.into_iter().step_by(step).skip(1)))
}

impl Solver {
    /// It is empty but on the first worker.
    fn new(workers: &Workers, joins: Joins, lanes: usize) -> Solver {
        let givers = workers.gather_lists(joins.givers);
        let [count, lanes] = [joins.count, lanes].map(|n| n * usize::from(workers.own() == 0));
        let join = |number| Join {
            time: Nanos::MIN,
            givers_left: u32::from(number < joins.messages),
            blocked: NONE,
        };
        let mut joins: Vec<_> = (0..count).map(join).collect();
        givers.into_iter().for_each(|[join, count]| joins[join as usize].givers_left = count);
        Solver { joins, lanes: vec![Lane::default(); lanes], ready: Vec::new(), jumps: Vec::new() }
    }

    fn add(&mut self, point: Point) {
        let lane = point.order & !GIVES;
        let ahead = &mut self.lanes[lane as usize].ahead;
        self.ready.extend(ahead.is_empty().then_some(lane));
        ahead.push_back(point);
    }

    fn release(&mut self, join: u32) {
        let join = &mut self.joins[join as usize];
        join.givers_left = 0;
        while join.blocked != NONE {
            self.ready.push(join.blocked);
            join.blocked = self.lanes[join.blocked as usize].also_blocked;
        }
    }

    /// Takes every lane as far as it can go, and tells `stops` of each that then stands at a join.
    fn advance(&mut self, mut stops: impl FnMut(Reverse<(Nanos, u32, u32)>)) {
        while let Some(number) = self.ready.pop() {
            while let Some(&point) = self.lanes[number as usize].ahead.front() {
                let (lane, time) = (&mut self.lanes[number as usize], point.time);
                let join = &mut self.joins[point.join as usize];
                let shifted = time.saturating_add(faded(lane.jump, time));
                let earliest = join.time.saturating_add(LEAST_LATENCY);
                if point.gives() {
                    join.time = join.time.max(shifted);
                    join.givers_left = join.givers_left.saturating_sub(1);
                } else if join.givers_left > 0 {
                    lane.also_blocked = std::mem::replace(&mut join.blocked, number);
                    stops(Reverse((time, number, lane.passed)));
                    break;
                } else if earliest > shifted {
                    lane.jump = [time, earliest.saturating_sub(time)];
                    self.jumps.push(Jump { shift: lane.jump[1], lane: number, point: lane.passed });
                }
                lane.ahead.pop_front();
                lane.passed += 1;
                if join.givers_left == 0 {
                    self.release(point.join);
                }
            }
        }
    }

    /// Lanes that are left at the end wait for one another in a circle, which no real run does. The
    /// earliest goes on regardless.
    fn break_cycles(&mut self) {
        let place = |(lane, number): (&Lane, u32)| {
            Some(Reverse((lane.ahead.front()?.time, number, lane.passed)))
        };
        let mut stalled: BinaryHeap<_> = self.lanes.iter().zip(0..).filter_map(place).collect();
        while let Some(Reverse((_, number, passed))) = stalled.pop() {
            let lane = &self.lanes[number as usize];
            if let Some(point) = lane.ahead.front().filter(|_| lane.passed == passed) {
                self.release(point.join);
                self.advance(|place| stalled.push(place));
            }
        }
    }
}
