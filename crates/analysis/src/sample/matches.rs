//! Who was matched with whom, in all of a run or in windows of it, as plain data on one worker.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{CollectiveOp, Nanos, Segment, Timeline};

use super::windows::{segments_in, starting_in};
use crate::WaitKind;
use crate::matching::{CollectiveInstance, Collectives, Matching, OperationId, Pairs};
use crate::partition::Partition;
use crate::span::Span;
use crate::waits::Waits;

/// As a position: the operation is not replayed as a collective.
const LEFT_OUT: u32 = u32::MAX;

/// An operation anywhere in the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct RunOperationId {
    /// The thread's number in the whole run.
    pub thread: u32,
    /// The place in one of that thread's lists.
    pub index: u32,
}

/// A send with its receive, or the like.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct MatchedPair {
    /// The send, the neighbour's collective, or the exposure epoch.
    pub source: RunOperationId,
    /// What depends on it.
    pub target: RunOperationId,
}

/// One rank's share in a collective operation.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CollectiveMember {
    /// The communicator, and the operation's number on it.
    operation: [u32; 2],
    /// The order of the members.
    position: u32,
    /// Its collective.
    pub id: RunOperationId,
    is_root: u32,
}

impl CollectiveMember {
    /// Whether it is the operation's root.
    #[inline]
    pub fn is_root(&self) -> bool {
        self.is_root != 0
    }
}

/// A wait for a rank that made no progress, or held a lock. It goes by times, which an excerpt keeps.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Obstruction {
    /// When the waiting call was entered.
    pub start: Nanos,
    /// When the cause let it go on.
    pub end: Nanos,
    /// The waiting thread's number in the whole run.
    pub waiter: u32,
    /// The same for the cause.
    pub cause: u32,
    kind: u32,
}

impl Obstruction {
    /// What was waited for.
    pub fn kind(&self) -> WaitKind {
        WaitKind::from_code(self.kind)
    }
}

/// The matches whose source lies in a window, in an order that does not depend on the workers.
pub struct Matches {
    /// In the order of time.
    pub windows: Vec<Span>,
    /// From sends to receives.
    pub messages: Vec<MatchedPair>,
    /// From a neighbourhood collective to the same on a rank that receives from it.
    pub neighbours: Vec<MatchedPair>,
    /// From exposure epochs to access epochs.
    pub epochs: Vec<MatchedPair>,
    /// Those of one operation are together.
    pub members: Vec<CollectiveMember>,
    /// Those that begin in a window, in the order of thread and time.
    pub obstructions: Vec<Obstruction>,
    pub(super) own_targets: OwnTargets,
}

/// Where the workers are processes, or the run is in slices: the targets on this worker. They may lie outside the windows, and its
/// [excerpts](super::excerpt) must keep them.
#[derive(Default)]
pub(super) struct OwnTargets {
    pub receives: Vec<OperationId>,
    pub collectives: Vec<OperationId>,
    pub epochs: Vec<OperationId>,
}

impl Matches {
    /// All workers must call this together, and the first gets the result.
    pub(crate) fn gather(
        partition: &Partition,
        matching: &Matching,
        waits: &Waits,
        windows: Vec<Span>,
    ) -> Self {
        let first_thread = partition.workers.offset(partition.threads().len()) as u32;
        let gatherer = Gatherer { partition, first_thread };
        let mut sends = WindowFilter::new(partition, &windows, |own| &own.sends, |one| one.start);
        let mut collectives =
            WindowFilter::new(partition, &windows, |own| &own.collectives, |one| one.start);
        let mut epochs = WindowFilter::new(partition, &windows, |own| &own.epochs, |one| one.open);
        let mut own = OwnTargets::default();
        Matches {
            members: gatherer.members(&matching.collectives, &mut collectives),
            messages: gatherer.pairs(&matching.messages, &mut sends, &mut own.receives),
            neighbours: gatherer.pairs(
                &matching.neighbours,
                &mut collectives,
                &mut own.collectives,
            ),
            epochs: gatherer.pairs(&matching.epochs, &mut epochs, &mut own.epochs),
            obstructions: gatherer.obstructions(waits, &windows),
            own_targets: own,
            windows,
        }
    }

    pub(crate) fn none() -> Matches {
        Matches {
            windows: Vec::new(),
            messages: Vec::new(),
            neighbours: Vec::new(),
            epochs: Vec::new(),
            members: Vec::new(),
            obstructions: Vec::new(),
            own_targets: OwnTargets::default(),
        }
    }

    /// Adds those of a later slice. They are then no longer [sorted](Self::sort).
    pub(crate) fn append(&mut self, mut later: Matches) {
        // Each slice numbers its collectives from 0.
        let numbers = self
            .members
            .iter()
            .map(|member| member.operation[1].wrapping_add(1))
            .max()
            .unwrap_or(0);
        later
            .members
            .iter_mut()
            .for_each(|member| member.operation[1] = member.operation[1].wrapping_add(numbers));
        self.windows.append(&mut later.windows);
        self.messages.append(&mut later.messages);
        self.neighbours.append(&mut later.neighbours);
        self.epochs.append(&mut later.epochs);
        self.members.append(&mut later.members);
        self.obstructions.append(&mut later.obstructions);
    }

    pub(crate) fn sort(&mut self) {
        for pairs in [&mut self.messages, &mut self.neighbours, &mut self.epochs] {
            pairs.sort_by_key(|pair| (pair.source, pair.target));
        }
        self.members.sort_unstable_by_key(|member| (member.operation, member.position));
        self.obstructions.sort_by_key(|own| (own.waiter, own.start));
    }

    /// The members of each collective operation, in the communicator's order.
    pub fn collectives(&self) -> impl Iterator<Item = &[CollectiveMember]> {
        self.members.chunk_by(|a, b| a.operation == b.operation)
    }
}

struct Gatherer<'a> {
    partition: &'a Partition<'a>,
    /// The number in the whole run of the partition's first thread.
    first_thread: u32,
}

/// A source in a window, as it is told to its target's worker.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ChosenSource {
    /// Its place in the list of pairs between the two workers.
    place: u32,
    id: RunOperationId,
}

impl Gatherer<'_> {
    fn in_run(&self, id: OperationId) -> RunOperationId {
        RunOperationId { thread: self.first_thread + id.thread, index: id.index }
    }

    fn pairs(
        &self,
        all: &Pairs,
        filter: &mut WindowFilter,
        own_targets: &mut Vec<OperationId>,
    ) -> Vec<MatchedPair> {
        let workers = self.partition.workers;
        let outgoing = all.sources.iter().map(|sources| {
            let chosen = sources.iter().zip(0..).filter(|&(&id, _)| filter.contains(id));
            chosen.map(|(&id, place)| ChosenSource { place, id: self.in_run(id) }).collect()
        });
        let incoming = workers.all_to_all_lists(outgoing.collect());
        let mut pairs = Vec::with_capacity(incoming.iter().map(Vec::len).sum());
        for (targets, sources) in all.targets.iter().zip(incoming) {
            if workers.are_processes() || self.partition.definitions.slice.is_some() {
                own_targets.extend(sources.iter().map(|source| targets[source.place as usize]));
            }
            pairs.extend(sources.into_iter().map(|source| MatchedPair {
                source: source.id,
                target: self.in_run(targets[source.place as usize]),
            }));
        }
        let mut pairs = workers.gather_lists(pairs);
        pairs.sort_by_key(|pair| (pair.source, pair.target));
        pairs
    }

    fn obstructions(&self, waits: &Waits, windows: &[Span]) -> Vec<Obstruction> {
        let partition = self.partition;
        let first_threads = partition.workers.all_gather_lists(&[self.first_thread]);
        let mut obstructions = Vec::new();
        for wait in waits.all.iter().filter(|wait| wait.kind.is_obstruction()) {
            let start = partition.timeline(wait.thread).enter(Segment(wait.segment));
            if windows.iter().any(|window| (window.start..window.end).contains(&start)) {
                obstructions.push(Obstruction {
                    start,
                    end: start + wait.time,
                    waiter: self.first_thread + wait.thread,
                    cause: first_threads[partition.owner(wait.cause_rank)] + wait.cause_thread,
                    kind: wait.kind as u32,
                });
            }
        }
        partition.workers.gather_lists(obstructions)
    }

    fn members(&self, all: &Collectives, filter: &mut WindowFilter) -> Vec<CollectiveMember> {
        let mut members = Vec::new();
        all.only(|id| filter.contains(id)).visit(
            self.partition,
            CollectiveMember { position: LEFT_OUT, ..CollectiveMember::zeroed() },
            describe_members,
            |id, member| {
                if member.position != LEFT_OUT {
                    members.push(CollectiveMember { id: self.in_run(id), ..member });
                }
            },
        );
        let mut members = self.partition.workers.gather_lists(members);
        members.sort_unstable_by_key(|member| (member.operation, member.position));
        members
    }
}

fn describe_members(instance: &CollectiveInstance, members: &mut [CollectiveMember]) {
    if instance.op.is_lifetime() || instance.op == CollectiveOp::Neighbourhood {
        return;
    }
    for (position, member) in members.iter_mut().enumerate() {
        member.operation = instance.participants[0].operation();
        member.position = position as u32;
        member.is_root = u32::from(instance.root == Some(position));
    }
}

/// Tells whether the operations of one list start in a window.
struct WindowFilter {
    /// For each thread, the indices at which the windows begin and end in turn.
    bounds: Vec<u32>,
    bounds_per_thread: usize,
    /// The last answer, and the operations for which it holds. Those asked about mostly follow one
    /// another.
    last_answer: bool,
    last_thread: u32,
    last_indices: Range<u32>,
}

impl WindowFilter {
    fn new<T>(
        partition: &Partition,
        windows: &[Span],
        list: impl Fn(&Timeline) -> &[T],
        start: impl Fn(&T) -> Segment,
    ) -> Self {
        let mut bounds = Vec::new();
        for timeline in partition.threads().map(|thread| partition.timeline(thread)) {
            for &window in windows {
                let within = starting_in(list(timeline), &start, &segments_in(timeline, window));
                bounds.extend([within.start as u32, within.end as u32]);
            }
        }
        WindowFilter {
            bounds,
            bounds_per_thread: 2 * windows.len(),
            last_answer: false,
            last_thread: 0,
            last_indices: 0..0,
        }
    }

    #[inline]
    fn contains(&mut self, OperationId { thread, index }: OperationId) -> bool {
        if thread != self.last_thread || !self.last_indices.contains(&index) {
            let bounds =
                &self.bounds[thread as usize * self.bounds_per_thread..][..self.bounds_per_thread];
            let passed = bounds.partition_point(|&bound| bound <= index);
            let from = bounds[..passed].last().copied().unwrap_or(0);
            let to = bounds.get(passed).copied().unwrap_or(u32::MAX);
            self.last_answer = passed % 2 == 1;
            self.last_thread = thread;
            self.last_indices = from..to;
        }
        self.last_answer
    }
}
