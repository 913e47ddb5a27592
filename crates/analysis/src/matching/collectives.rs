//! Brings the participants of each collective operation together on one worker.
//!
//! An operation is known by its communicator and its number there. A hash of those names the worker
//! that handles it, and the round of exchange in which it does. So all ranks send their share to the
//! same place without asking, and only one round is in memory at a time.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Collective, CollectiveOp, CommId, Nanos, Segment};
use laggard_workers::Workers;
use rustc_hash::{FxHashMap, FxHashSet};

use super::order::{self, CollectiveList, Item};
use super::pairs::{BATCH_ITEMS, OperationId};
use crate::partition::{Call, Partition, clock_domain};

/// The communicator under which `MPI_Init` and `MPI_Finalize` are matched, as numbers 0 and 1.
const LIFETIME_COMM: u32 = u32::MAX;
const NO_ROOT: u32 = u32::MAX;
const NOT_A_MEMBER: u32 = u32::MAX;

/// Up to this many consecutive operations go to the same worker and round, so that timelines are read
/// in order.
const MAX_CONSECUTIVE: usize = 256;
/// Knuth's multiplicative hash: 2³² over the golden ratio.
const HASH_MULTIPLIER: u32 = 0x9E37_79B1;

/// One rank's share in an operation.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Participant {
    /// The starting call, from the begin of the operation; if it blocks, up to the end.
    pub start: Call,
    /// When the operation ended here, or `Nanos::MAX`.
    pub end: Nanos,
    /// When the completing call was entered, and no earlier than the begin.
    pub completing: Nanos,
    /// The rank's [clock domain](clock_domain).
    pub clock: u32,
    comm: u32,
    number: u32,
    /// The rank's place in the communicator.
    position: u32,
    root: u32,
    op: u8,
    is_blocking: u8,
    sends: u8,
    receives: u8,
}

impl Participant {
    fn new(
        partition: &Partition,
        NumberedCollective { id, number }: NumberedCollective,
    ) -> Participant {
        let timeline = partition.timeline(id.thread);
        let collective = &timeline.collectives[id.index as usize];
        let mut start = partition.call(id.thread, collective.start);
        start.enter = (start.enter + collective.begin_after).min(start.leave);
        let mut completing = Nanos::MAX;
        let mut end = Nanos::MAX;
        if collective.completion != Segment::NONE {
            completing = timeline.enter(collective.completion).max(start.enter);
            end = (timeline.leave(collective.completion) - collective.end_before).max(completing);
            start.leave = start.leave.min(end);
        }
        let comm =
            if collective.op.is_lifetime() { CommId(LIFETIME_COMM) } else { collective.comm };
        let groups = &partition.definitions.groups;
        let process = partition.process(id.thread);
        Participant {
            start,
            end,
            completing,
            clock: clock_domain(process),
            comm: comm.0,
            number,
            position: groups.position(groups.group(comm), process.rank).unwrap_or(NOT_A_MEMBER),
            root: collective.root.map_or(NO_ROOT, |root| root.0),
            op: collective.op as u8,
            is_blocking: u8::from(
                [collective.start, Segment::NONE].contains(&collective.completion),
            ),
            sends: u8::from(collective.bytes_sent > 0),
            receives: u8::from(collective.bytes_received > 0),
        }
    }

    /// When the operation began here.
    pub fn begin(&self) -> Nanos {
        self.start.enter
    }

    /// The communicator, and the operation's number on it.
    pub fn operation(&self) -> [u32; 2] {
        [self.comm, self.number]
    }

    pub fn is_blocking(&self) -> bool {
        self.is_blocking != 0
    }

    /// Whether it contributes any bytes.
    pub fn sends(&self) -> bool {
        self.sends != 0
    }

    /// Whether it gets any bytes.
    pub fn receives(&self) -> bool {
        self.receives != 0
    }
}

/// One collective operation, with the participants that the input holds.
pub(crate) struct CollectiveInstance<'a> {
    pub op: CollectiveOp,
    /// In the communicator's order.
    pub participants: &'a [Participant],
    /// The index of the root.
    pub root: Option<usize>,
    /// On an inter-communicator, the index of the second group's first participant.
    pub second_group: Option<usize>,
}

impl CollectiveInstance<'_> {
    /// The participants that the one at `index` exchanges data with.
    pub fn remote(&self, index: usize) -> std::ops::Range<usize> {
        match self.second_group {
            None => 0..self.participants.len(),
            Some(second) if index < second => second..self.participants.len(),
            Some(second) => 0..second,
        }
    }
}

/// How many collective operations were whole, and how many were not.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CollectiveCounts {
    pub whole: u64,
    /// Some members are missing. The rest are analysed.
    pub partial: u64,
    /// The ranks contradict one another. It is left out.
    pub contradictory: u64,
}

impl CollectiveCounts {
    /// All workers must call this together.
    pub fn of_all_workers(self, workers: &Workers) -> Self {
        CollectiveCounts {
            whole: workers.sum(self.whole),
            partial: workers.sum(self.partial),
            contradictory: workers.sum(self.contradictory),
        }
    }
}

/// A collective of this partition, with its number on its communicator.
#[derive(Clone, Copy)]
struct NumberedCollective {
    id: OperationId,
    number: u32,
}

/// The numbers of operations that ranks counted on one communicator.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct CountRange {
    /// Only of the ranks that finished, since the others may lack the last ones.
    fewest: u64,
    most: u64,
    comm: u32,
}

#[derive(Default)]
struct CountRanges(FxHashMap<u32, CountRange>);

impl CountRanges {
    fn widen(&mut self, new: CountRange) {
        let range = self.0.entry(new.comm).or_insert(new);
        range.fewest = range.fewest.min(new.fewest);
        range.most = range.most.max(new.most);
    }

    /// The communicators whose ranks, on all workers, disagree.
    fn miscounted(mut self, workers: &Workers) -> FxHashSet<u32> {
        let own: Vec<_> = self.0.values().copied().collect();
        for range in workers.all_gather_lists(&own) {
            self.widen(range);
        }
        self.0.into_values().filter(|range| range.fewest < range.most).map(|one| one.comm).collect()
    }
}

/// Where a participant is among those that came in one round. Those of an operation sort together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Arrival {
    /// The communicator and the number.
    operation: u64,
    position: u32,
    worker: u32,
    index: u32,
}

/// This partition's collectives. All workers must call each method but `only` together.
pub(crate) struct Collectives {
    /// For each round, and in it for each worker, those that it handles.
    buckets: Vec<Vec<NumberedCollective>>,
    /// Communicators on which ranks count differently, so that any k-th may be the wrong one.
    miscounted: FxHashSet<u32>,
}

impl Collectives {
    pub(super) fn new(partition: &Partition) -> Self {
        let workers = partition.workers;
        let own_count: usize =
            partition.threads().map(|thread| partition.timeline(thread).collectives.len()).sum();
        let rounds = workers.max(own_count).div_ceil(BATCH_ITEMS).max(1);
        let mut buckets = vec![Vec::new(); rounds * workers.count()];
        let mut ranges = CountRanges::default();
        let mut counts = FxHashMap::<u32, u64>::default();
        for (process, first_thread) in partition.processes() {
            order::for_each::<CollectiveList>(process, first_thread, |item| match item {
                Item::Skipped { key: comm, count: skipped, .. } => {
                    let count = counts.entry(comm.0).or_default();
                    *count = count.saturating_add(skipped);
                }
                Item::Recorded { operation, id, .. } => {
                    if let Some((number, hash)) = number_next(partition, operation, &mut counts) {
                        let bucket = hash as usize % buckets.len();
                        buckets[bucket].push(NumberedCollective { id, number });
                    }
                }
            });
            let is_stopped = partition.is_stopped(process.rank.0);
            for (comm, count) in counts.drain() {
                let fewest = if is_stopped { u64::MAX } else { count };
                ranges.widen(CountRange { fewest, most: count, comm });
            }
        }
        Collectives { buckets, miscounted: ranges.miscounted(workers) }
    }

    /// Those that `keep` accepts.
    pub fn only(&self, mut keep: impl FnMut(OperationId) -> bool) -> Self {
        let buckets = self.buckets.iter();
        let kept =
            buckets.map(|bucket| bucket.iter().copied().filter(|one| keep(one.id)).collect());
        Collectives { buckets: kept.collect(), miscounted: self.miscounted.clone() }
    }

    /// Hands over each operation, on the worker that handles it.
    pub fn for_each(&self, partition: &Partition, mut take: impl FnMut(&CollectiveInstance)) {
        self.visit(partition, (), |instance, _| take(instance), |_, ()| ());
    }

    /// On the worker that handles an operation, `decide` gives an answer for each participant, or leaves
    /// it as `no_answer`. Then `apply` gets it on the participant's own worker.
    ///
    /// Returns the counts of the operations that this worker handled.
    pub fn visit<Answer: Pod + Send>(
        &self,
        partition: &Partition,
        no_answer: Answer,
        mut decide: impl FnMut(&CollectiveInstance, &mut [Answer]),
        mut apply: impl FnMut(OperationId, Answer),
    ) -> CollectiveCounts {
        let workers = partition.workers;
        let mut counts = CollectiveCounts::default();
        let mut participants = Vec::new();
        let mut answers = Vec::new();
        for round in self.buckets.chunks(workers.count()) {
            let outgoing = round.iter().map(|bucket| {
                bucket.iter().map(|&numbered| Participant::new(partition, numbered)).collect()
            });
            let incoming = workers.all_to_all_lists(outgoing.collect());
            let mut replies: Vec<_> =
                incoming.iter().map(|list| vec![no_answer; list.len()]).collect();
            for arrivals in sort_arrivals(&incoming).chunk_by(|a, b| a.operation == b.operation) {
                participants.clear();
                participants.extend(
                    arrivals.iter().map(|one| incoming[one.worker as usize][one.index as usize]),
                );
                let Some(instance) = self.assemble(partition, &participants, &mut counts) else {
                    continue;
                };
                answers.clear();
                answers.resize(participants.len(), no_answer);
                decide(&instance, &mut answers);
                for (arrival, &answer) in arrivals.iter().zip(&answers) {
                    replies[arrival.worker as usize][arrival.index as usize] = answer;
                }
            }
            for (bucket, replies) in round.iter().zip(workers.all_to_all_lists(replies)) {
                for (numbered, answer) in bucket.iter().zip(replies) {
                    apply(numbered.id, answer);
                }
            }
        }
        counts
    }

    /// The operation that these participants make up, unless they contradict one another.
    fn assemble<'p>(
        &self,
        partition: &Partition,
        participants: &'p [Participant],
        counts: &mut CollectiveCounts,
    ) -> Option<CollectiveInstance<'p>> {
        let Participant { comm, op: op_code, .. } = participants[0];
        let op = CollectiveOp::ALL[op_code as usize];
        let has_root = matches!(op, CollectiveOp::OneToAll | CollectiveOp::AllToOne);
        let root = participants.iter().map(|one| one.root).find(|&root| root != NO_ROOT);
        let all_agree = participants.iter().all(|one| {
            let root_agrees = !has_root || one.root == NO_ROOT || Some(one.root) == root;
            one.op == op_code && one.position != NOT_A_MEMBER && root_agrees
        });
        let begin = participants[0].begin();
        let is_counted = partition
            .definitions
            .slice
            .is_none_or(|own| own.counted.start < begin && begin <= own.counted.end);
        let tally = u64::from(is_counted);
        if self.miscounted.contains(&comm) || !all_agree {
            counts.contradictory += tally;
            return None;
        }
        let communicator = partition.definitions.groups.communicator(CommId(comm));
        if communicator.is_some_and(|listed| participants.len() < listed.members.len()) {
            counts.partial += tally;
        } else {
            counts.whole += tally;
        }
        let second_position = communicator.and_then(|communicator| communicator.second_group);
        Some(CollectiveInstance {
            op,
            participants,
            root: participants.iter().position(|one| has_root && Some(one.start.rank) == root),
            second_group: second_position
                .map(|second| participants.partition_point(|one| one.position < second)),
        })
    }
}

/// Counts a rank's next collective. Returns its number and the hash that places it, unless the rank is
/// alone in it.
#[inline]
fn number_next(
    partition: &Partition,
    collective: &Collective,
    counts: &mut FxHashMap<u32, u64>,
) -> Option<(u32, u32)> {
    let hash = |comm: u32, batch: u32| comm.wrapping_mul(HASH_MULTIPLIER).wrapping_add(batch);
    if collective.op.is_lifetime() {
        let number = u32::from(collective.op == CollectiveOp::Finalize);
        return Some((number, hash(LIFETIME_COMM, number)));
    }
    let members = partition.definitions.groups.communicator(collective.comm)?.members.len();
    if members < 2 {
        return None;
    }
    let count = counts.entry(collective.comm.0).or_default();
    let number = *count as u32;
    *count = count.saturating_add(1);
    // The more members, the fewer operations fit in a round.
    let consecutive = (BATCH_ITEMS / members).clamp(1, MAX_CONSECUTIVE) as u32;
    Some((number, hash(collective.comm.0, number / consecutive)))
}

fn sort_arrivals(incoming: &[Vec<Participant>]) -> Vec<Arrival> {
    let mut arrivals = Vec::new();
    for (list, worker) in incoming.iter().zip(0..) {
        arrivals.extend(list.iter().zip(0..).map(|(participant, index)| Arrival {
            operation: u64::from(participant.comm) << 32 | u64::from(participant.number),
            position: participant.position,
            worker,
            index,
        }));
    }
    arrivals.sort();
    arrivals
}
