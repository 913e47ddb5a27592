//! Lists the events at which ranks must be in order with one another: the sources and targets of all
//! [happens-before edges](super::happens_before).

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, Segment};

use super::{happens_before, times};
use crate::matching::{CollectiveInstance, Matching, OperationId};
use crate::partition::Partition;

const NO_EDGE: u32 = u32::MAX;

/// The bits of [`Event::key`].
const IS_SOURCE: u32 = 1 << 31;
const IS_COLLECTIVE: u32 = 1 << 30;

/// The begin of an edge's source, or the end of its target.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Event {
    pub time: Nanos,
    pub edge: u32,
    /// Two flags above the index of the operation. It orders a rank's events of one instant, the same
    /// for any number of workers, and puts targets first.
    key: u32,
}

impl Event {
    pub fn is_source(self) -> bool {
        self.key & IS_SOURCE != 0
    }

    /// Once the events are in order, their key has room for the number of their rank.
    pub fn with_rank(self, rank: u32) -> Event {
        Event { key: self.key & IS_SOURCE | rank, ..self }
    }

    /// What [`with_rank`](Self::with_rank) was given.
    pub fn rank(self) -> u32 {
        self.key & !IS_SOURCE
    }
}

/// The edges of the whole run. Those of messages have the first numbers, and one source each.
pub(super) struct Edges {
    pub messages: usize,
    /// All numbers are below this.
    pub count: usize,
    /// For the collectives that this worker handles.
    pub source_counts: Vec<SourceCount>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SourceCount {
    pub edge: u32,
    pub sources: u32,
}

/// A participant's edges by their numbers in the run, or [`NO_EDGE`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct NumberedRole {
    source_of: u32,
    target_of: u32,
}

struct EventLists<'a> {
    partition: &'a Partition<'a>,
    by_rank: Vec<Vec<Event>>,
}

/// The events of each of this worker's ranks, in order. All workers must call this together.
pub(super) fn find(partition: &Partition, matching: &Matching) -> (Vec<Vec<Event>>, Edges) {
    let mut lists = EventLists { partition, by_rank: vec![Vec::new(); partition.processes.len()] };
    let messages = lists.add_messages(matching);
    let edges = lists.add_collectives(matching, messages);
    for events in &mut lists.by_rank {
        events.sort_by_key(|event| (event.time, event.key));
    }
    (lists.by_rank, edges)
}

/// Targets sort first at one instant. So a call of no length must end just after it begins, or it
/// would wait for itself.
fn end_after(begin: Nanos, end: Nanos) -> Nanos {
    end.max(begin + 1)
}

impl EventLists<'_> {
    fn add(&mut self, operation: OperationId, time: Nanos, edge: u32, flags: u32) {
        let key = flags | (operation.index % IS_COLLECTIVE);
        self.by_rank[self.partition.process_index(operation.thread)].push(Event {
            time,
            edge,
            key,
        });
    }

    /// Returns the number of messages in the run.
    fn add_messages(&mut self, matching: &Matching) -> usize {
        let partition = self.partition;
        let own_count = matching.messages.sources.iter().map(Vec::len).sum();
        let first_edge = partition.workers.offset(own_count) as u32;
        let mut sends = Vec::with_capacity(own_count);
        matching.messages.forward(
            partition.workers,
            |send| {
                let edge = first_edge + sends.len() as u32;
                sends.push(send);
                edge
            },
            |receive, edge| {
                if let Some(receiving) = times::receiving(partition, receive) {
                    self.add(receive, end_after(receiving.start, receiving.end), edge, 0);
                }
            },
        );
        for (send, edge) in sends.into_iter().zip(first_edge..) {
            self.add(send, times::sent(partition, send), edge, IS_SOURCE);
        }
        partition.workers.sum(own_count as u64) as usize
    }

    fn add_collectives(&mut self, matching: &Matching, messages: usize) -> Edges {
        let partition = self.partition;
        let mut own_count = 0;
        matching
            .collectives
            .for_each(partition, |instance| own_count += happens_before::edge_count(instance));

        let mut next_edge = messages + partition.workers.offset(own_count);
        let mut source_counts = Vec::new();
        matching.collectives.visit(
            partition,
            NumberedRole { source_of: NO_EDGE, target_of: NO_EDGE },
            |instance, roles| {
                number_roles(instance, next_edge, roles, &mut source_counts);
                next_edge += happens_before::edge_count(instance);
            },
            |operation, role| self.add_participant(operation, role),
        );
        Edges { messages, count: partition.workers.max(next_edge), source_counts }
    }

    fn add_participant(&mut self, operation: OperationId, role: NumberedRole) {
        let timeline = self.partition.timeline(operation.thread);
        let collective = &timeline.collectives[operation.index as usize];
        let begin = timeline.enter(collective.start) + collective.begin_after;
        if role.source_of != NO_EDGE {
            self.add(operation, begin, role.source_of, IS_SOURCE | IS_COLLECTIVE);
        }
        if role.target_of != NO_EDGE && collective.completion != Segment::NONE {
            let end = timeline.leave(collective.completion) - collective.end_before;
            self.add(operation, end_after(begin, end), role.target_of, IS_COLLECTIVE);
        }
    }
}

/// Numbers an operation's edges from `first_edge` on, and counts their sources.
fn number_roles(
    instance: &CollectiveInstance,
    first_edge: usize,
    roles: &mut [NumberedRole],
    source_counts: &mut Vec<SourceCount>,
) {
    let number = |edge: Option<usize>| edge.map_or(NO_EDGE, |edge| (first_edge + edge) as u32);
    happens_before::for_each_role(instance, |index, role| {
        let source_of = number(role.source_of);
        roles[index] = NumberedRole { source_of, target_of: number(role.target_of) };
        match source_counts.last_mut() {
            _ if source_of == NO_EDGE => {}
            Some(last) if last.edge == source_of => last.sources += 1,
            _ => source_counts.push(SourceCount { edge: source_of, sources: 1 }),
        }
    });
}
