//! The times at which ranks must be in order with one another.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, Segment};

use super::{bonds, received, sent};
use crate::matching::{End, Instance, Matching};
use crate::partition::Partition;

pub(super) const NONE: u32 = u32::MAX;

/// A time at which a rank gives to a join, or takes from it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Point {
    pub time: Nanos,
    pub join: u32,
    /// Orders the points of one instant, whatever the workers. The top bit is set for giving.
    pub order: u32,
}

pub(super) const GIVES: u32 = 1 << 31;
const COLLECTIVE: u32 = 1 << 30;

impl Point {
    pub fn gives(self) -> bool {
        self.order >= GIVES
    }
}

/// The messages, and then the meetings of collectives.
pub(super) struct Joins {
    pub messages: usize,
    /// All numbers are below this.
    pub count: usize,
    /// Some of the meetings, each with the number of its givers. Other workers have the rest.
    pub givers: Vec<[u32; 2]>,
}

/// Each rank's points in order of time. Joins are numbered through the whole run.
pub(super) fn find(partition: &Partition, matching: &Matching) -> (Vec<Vec<Point>>, Joins) {
    let workers = partition.workers;
    let mut points = vec![Vec::new(); partition.processes.len()];
    let mut add = |end: End, time, join, sort: u32| {
        let order = sort | (end.index % COLLECTIVE);
        points[partition.process_index(end.thread)].push(Point { time, join, order });
    };
    // At one instant taking comes first, so a call of no length must take just after it gives.
    let messages = matching.messages.sources.iter().map(Vec::len).sum();
    let mut numbers = workers.offset(messages) as u32..;
    let mut sends = Vec::with_capacity(messages);
    let number = |end| {
        sends.push((end, numbers.start));
        numbers.next().unwrap_or(NONE)
    };
    matching.messages.forward(workers, number, |end, join| {
        if let Some((enter, leave)) = received(partition, end) {
            add(end, leave.max(enter + 1), join, 0);
        }
    });
    sends.into_iter().for_each(|(end, join)| add(end, sent(partition, end), join, GIVES));

    let messages = workers.sum(messages as u64) as usize;
    let mut own = 0;
    matching.collectives.visit(
        partition,
        (),
        |instance, _| own += bonds::joins(instance),
        |_, ()| (),
    );
    let (mut next, mut givers) = (messages + workers.offset(own), Vec::<[u32; 2]>::new());
    let decide = |instance: &Instance, joins: &mut [[u32; 2]]| {
        let number = |join: Option<usize>| join.map_or(NONE, |j| (next + j) as u32);
        bonds::visit(instance, |index, bond| joins[index] = [bond.gives, bond.takes].map(number));
        let giving = joins.iter().map(|joins| joins[0]).filter(|&join| join != NONE);
        for join in giving {
            match givers.last_mut() {
                Some([last, count]) if *last == join => *count += 1,
                _ => givers.push([join, 1]),
            }
        }
        next += bonds::joins(instance);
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
    (points, Joins { messages, count: workers.max(next), givers })
}
