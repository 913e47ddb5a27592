//! Sends the waits that others depend on to the first worker's graph, and brings its answers back.

use laggard_model::{Nanos, column};

use super::critical_path::Finish;
use super::graph::{Graph, Node};
use super::ledger::quantise;
use super::spread::Spread;
use super::{Cause, Claim, settle};
use crate::WaitKind;
use crate::partition::Partition;
use crate::profile::Interval;
use crate::waits::Waits;

/// A wait that is in the graph, at the worker of its cause.
pub(super) struct Link {
    /// All that could explain the wait: the delay, and the cause's own waits.
    pub whole: Nanos,
    pub cause: u32,
    pub number: u32,
}

/// Numbers, through the whole run, the waits that a cost or the critical path can reach.
pub(super) struct Numbers {
    /// For each of this partition's waits and one more, the next number from there on.
    next: Vec<u32>,
    first_thread: u32,
}

impl Numbers {
    pub fn new(
        partition: &Partition,
        waits: &Waits,
        (causes, intervals): (&[Cause], &[Interval]),
        finish: Option<Finish>,
    ) -> Self {
        let workers = partition.workers;
        // At first, each entry is the furthest end of the ranges that begin there.
        let mut next = column::filled(0, waits.all.len() + 1);
        let finish = finish.filter(|finish| finish.worker == workers.own());
        let ranges =
            causes.iter().zip(intervals).map(|(c, i)| (c.thread, i.first_wait, i.end_wait));
        let last = finish.map(|finish| (finish.thread, finish.end_wait, finish.end_wait));
        for (thread, first, end) in ranges.chain(last) {
            // The critical path goes on at the last wait before a cause, in its interval or not.
            if end as usize > waits.of(thread).start {
                let reach = &mut next[first.min(end - 1) as usize];
                *reach = end.max(*reach);
            }
        }
        let (mut count, mut reach) = (0, 0);
        for (entry, at) in next.iter_mut().zip(0..) {
            reach = std::mem::replace(entry, count).max(reach);
            count += u32::from(at < reach);
        }
        let first = workers.offset(count as usize) as u32;
        next.iter_mut().for_each(|number| *number += first);
        Numbers { next, first_thread: workers.offset(partition.threads().len()) as u32 }
    }

    /// The number of a wait, if it has one.
    #[inline]
    pub fn of(&self, wait: usize) -> Option<u32> {
        (self.next[wait] < self.next[wait + 1]).then_some(self.next[wait])
    }

    /// How many of this partition's waits before this one have a number.
    fn before(&self, wait: usize) -> usize {
        (self.next[wait] - self.next[0]) as usize
    }
}

/// The graph, which is empty but on the first worker, and how many links each worker gave it.
pub(super) struct Gathered {
    graph: Graph,
    counts: Vec<usize>,
}

pub(super) fn graph(
    partition: &Partition,
    waits: &Waits,
    numbers: &Numbers,
    (causes, intervals): (&[Cause], &[Interval]),
    links: &[Link],
) -> Gathered {
    let workers = partition.workers;
    let node = |link: &Link| {
        let (cause, interval) = (&causes[link.cause as usize], &intervals[link.cause as usize]);
        Node {
            time: cause.time,
            whole: link.whole,
            wait: link.number,
            cause_thread: numbers.first_thread + cause.thread,
            first_wait: numbers.next[interval.first_wait as usize],
            end_wait: numbers.next[interval.end_wait as usize],
        }
    };
    let nodes = workers.gather_lists(column::collect(links.iter().map(node)));
    let starts = partition.threads().map(|thread| numbers.next[waits.of(thread).start]).collect();
    let counts = workers.all_gather_lists(&[links.len()]);
    Gathered { graph: Graph::new(nodes, workers.gather_lists(starts)), counts }
}

/// For each kind, the later waiting that each link is responsible for; and what cycles lost.
pub(super) fn later_waiting(
    partition: &Partition,
    Gathered { graph, counts }: &Gathered,
    numbers: &Numbers,
    claims: &[Claim],
    kinds: &[WaitKind],
) -> (Vec<Vec<f64>>, f64) {
    let workers = partition.workers;
    let mut lost = 0.0;
    let follow = |&kind: &WaitKind| {
        let nothing = column::filled(0.0, numbers.before(numbers.next.len() - 1));
        let place = |wait: u32| numbers.before(wait as usize);
        let direct = settle(claims, |own| own == kind, place, Spread::new(nothing, |a, b| a + b));
        let (later, cut_off) = graph.later_waiting(workers.gather_lists(direct));
        lost += quantise(cut_off);
        workers.scatter_lists(later, counts)
    };
    (kinds.iter().map(follow).collect(), lost)
}

/// For each link, 1 if it is on the critical path.
pub(super) fn critical(
    partition: &Partition,
    Gathered { graph, counts }: &Gathered,
    numbers: &Numbers,
    finish: Option<Finish>,
) -> Vec<u8> {
    let workers = partition.workers;
    let own = finish.filter(|finish| finish.worker == workers.own());
    let own =
        own.map(|end| [numbers.first_thread + end.thread, numbers.next[end.end_wait as usize]]);
    let finish = workers.gather_lists(Vec::from_iter(own));
    let is_critical = finish.first().map(|&[thread, end_wait]| graph.critical(thread, end_wait));
    workers.scatter_lists(is_critical.unwrap_or_default(), counts)
}
