//! Brings the parts of each collective operation together on one worker.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Collective, CollectiveOp, CommId, Nanos, Process, Segment, Skipped};
use laggard_workers::Workers;
use rustc_hash::{FxHashMap, FxHashSet};

use super::links::BATCH;
use super::{End, Entry, in_order};
use crate::partition::{Call, Partition};

/// The communicator under which `MPI_Init` and `MPI_Finalize` are matched, as numbers 0 and 1.
const LIFETIME: u32 = u32::MAX;
const NO_ROOT: u32 = u32::MAX;

/// One rank's part in an operation.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Part {
    /// The starting call, from the begin of the operation; if blocking, up to its end.
    pub start: Call,
    /// When the operation ended here, or `Nanos::MAX`.
    pub end: Nanos,
    /// When the completing call was entered, and no earlier than the begin.
    pub completing: Nanos,
    pub clock: u32,
    comm: u32,
    number: u32,
    position: u32,
    root: u32,
    op: u8,
    blocking: u8,
    sends: u8,
    receives: u8,
}

impl Part {
    pub fn begin(&self) -> Nanos {
        self.start.enter
    }

    /// The communicator, and the operation's number on it.
    pub fn operation(&self) -> [u32; 2] {
        [self.comm, self.number]
    }

    pub fn is_blocking(&self) -> bool {
        self.blocking != 0
    }

    pub fn sends(&self) -> bool {
        self.sends != 0
    }

    pub fn receives(&self) -> bool {
        self.receives != 0
    }
}

/// One collective operation, with the parts that the input holds.
pub(crate) struct Instance<'a> {
    pub op: CollectiveOp,
    /// In the communicator's order.
    pub parts: &'a [Part],
    /// The index of the root's part.
    pub root: Option<usize>,
    /// On an inter-communicator, the index of the second group's first part.
    pub second_group: Option<usize>,
}

impl Instance<'_> {
    /// The parts that the part at `index` exchanges data with.
    pub fn remote(&self, index: usize) -> std::ops::Range<usize> {
        match self.second_group {
            None => 0..self.parts.len(),
            Some(second) if index < second => second..self.parts.len(),
            Some(second) => 0..second,
        }
    }
}

/// How many collective operations were whole, and how many were not.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Census {
    pub whole: u64,
    /// Some members are missing; the rest are analysed.
    pub partial: u64,
    /// The ranks contradict one another; left out.
    pub contradictory: u64,
}

impl Census {
    /// That of all workers.
    pub fn of_all(self, workers: &Workers) -> Self {
        let [whole, partial, contradictory] =
            [self.whole, self.partial, self.contradictory].map(|count| workers.sum(count));
        Census { whole, partial, contradictory }
    }
}

/// This partition's collectives, sorted by the round and the worker that handles them.
pub(crate) struct Instances {
    /// Each collective with its number on its communicator.
    slots: Vec<Vec<(End, u32)>>,
    /// Communicators on which ranks count differently, so that any k-th may be the wrong one.
    miscounted: FxHashSet<u32>,
}

pub(crate) fn in_order_of_start<'a>(
    process: (&'a Process, u32),
    take: impl FnMut(Entry<'a, Collective, (CommId, u64)>),
) {
    let skipped = |skipped| match skipped {
        Skipped::Collectives(comm, count @ 1..) => Some((comm, count)),
        _ => None,
    };
    in_order(
        process,
        |timeline| &timeline.collectives,
        |collective| collective.start,
        skipped,
        take,
    );
}

impl Instances {
    pub(super) fn new(partition: &Partition) -> Self {
        let workers = partition.workers;
        let own: usize = partition.threads().map(|t| partition.timeline(t).collectives.len()).sum();
        let rounds = workers.max(own).div_ceil(BATCH).max(1);
        let mut slots = vec![Vec::new(); rounds * workers.count()];
        // By communicator: the fewest operations on a rank that finished, and the most on any.
        let mut extremes = FxHashMap::<u32, [u64; 3]>::default();
        let mut counts = FxHashMap::<u32, u64>::default();
        for process in partition.processes() {
            in_order_of_start(process, |entry| {
                let mut advance = |comm: CommId, by: u64| {
                    let count = counts.entry(comm.0).or_default();
                    std::mem::replace(count, count.saturating_add(by)) as u32
                };
                let (collective, end) = match entry {
                    Entry::Recorded(_, collective, end) => (collective, end),
                    Entry::Skipped((comm, count)) => {
                        advance(comm, count);
                        return;
                    }
                };
                let members = partition.definitions.groups.communicator(collective.comm);
                let (comm, number) = match collective.op {
                    CollectiveOp::Init => (LIFETIME, 0),
                    CollectiveOp::Finalize => (LIFETIME, 1),
                    _ if members.is_none_or(|c| c.members.len() < 2) => return,
                    _ => (collective.comm.0, advance(collective.comm, 1)),
                };
                // Neighbours in time go together while that keeps a round small.
                let run = (BATCH / members.map_or(BATCH, |c| c.members.len().max(1))).clamp(1, 256)
                    as u32;
                let turn = if comm == LIFETIME { number } else { number / run };
                let slot = comm.wrapping_mul(0x9E37_79B1).wrapping_add(turn) as usize % slots.len();
                slots[slot].push((end, number));
            });
            let is_stopped = partition.is_stopped(process.0.rank.0);
            for (comm, count) in counts.drain() {
                let fewest = if is_stopped { u64::MAX } else { count };
                widen(&mut extremes, [comm.into(), fewest, count]);
            }
        }
        for range in workers.all_gather_lists(&extremes.values().copied().collect::<Vec<_>>()) {
            widen(&mut extremes, range);
        }
        extremes.retain(|_, [_, fewest, most]| fewest < most);
        Instances { slots, miscounted: extremes.into_keys().collect() }
    }

    /// Those of the parts that `keep` accepts.
    pub fn only(&self, mut keep: impl FnMut(End) -> bool) -> Self {
        let kept = |slot: &Vec<(End, u32)>| slot.iter().copied().filter(|p| keep(p.0)).collect();
        Instances {
            slots: self.slots.iter().map(kept).collect(),
            miscounted: self.miscounted.clone(),
        }
    }

    /// Has `decide` fill in an answer, at first `nothing`, for each part of each operation, and
    /// hands it to `apply` on the part's own worker. Returns this worker's count of operations.
    pub fn visit<T: Pod + Send>(
        &self,
        partition: &Partition,
        nothing: T,
        mut decide: impl FnMut(&Instance, &mut [T]),
        mut apply: impl FnMut(End, T),
    ) -> Census {
        let workers = partition.workers;
        let mut census = Census::default();
        let (mut parts, mut answers) = (Vec::new(), Vec::new());
        for round in self.slots.chunks(workers.count()) {
            let describe = |slot: &Vec<(End, u32)>| {
                slot.iter().map(|&(end, number)| part(partition, end, number)).collect()
            };
            let incoming: Vec<Vec<Part>> =
                workers.all_to_all_lists(round.iter().map(describe).collect());
            let mut order = Vec::new();
            for (list, worker) in incoming.iter().zip(0u32..) {
                let key = |(p, at): (&Part, u32)| {
                    (u64::from(p.comm) << 32 | u64::from(p.number), p.position, worker, at)
                };
                order.extend(list.iter().zip(0..).map(key));
            }
            order.sort();
            let mut replies: Vec<_> = incoming.iter().map(|l| vec![nothing; l.len()]).collect();
            for members in order.chunk_by(|a, b| a.0 == b.0) {
                parts.clear();
                parts.extend(members.iter().map(|m| incoming[m.2 as usize][m.3 as usize]));
                let Some(instance) = self.check(partition, &parts, &mut census) else { continue };
                answers.clear();
                answers.resize(parts.len(), nothing);
                decide(&instance, &mut answers);
                for (member, &answer) in members.iter().zip(&answers) {
                    replies[member.2 as usize][member.3 as usize] = answer;
                }
            }
            for (slot, replies) in round.iter().zip(workers.all_to_all_lists(replies)) {
                slot.iter().zip(replies).for_each(|(&(end, _), answer)| apply(end, answer));
            }
        }
        census
    }

    /// The operation that these parts make up, unless they contradict one another.
    fn check<'p>(
        &self,
        partition: &Partition,
        parts: &'p [Part],
        census: &mut Census,
    ) -> Option<Instance<'p>> {
        let Part { comm, op, .. } = parts[0];
        let root = parts.iter().map(|part| part.root).find(|&root| root != NO_ROOT);
        let has_root = matches!(
            CollectiveOp::ALL[op as usize],
            CollectiveOp::OneToAll | CollectiveOp::AllToOne
        );
        let agrees = |p: &Part| {
            p.op == op
                && p.position != u32::MAX
                && (!has_root || p.root == NO_ROOT || Some(p.root) == root)
        };
        if self.miscounted.contains(&comm) || !parts.iter().all(agrees) {
            census.contradictory += 1;
            return None;
        }
        let communicator = partition.definitions.groups.communicator(CommId(comm));
        match communicator {
            Some(communicator) if parts.len() < communicator.members.len() => census.partial += 1,
            _ => census.whole += 1,
        }
        let second_group = communicator.and_then(|communicator| communicator.second_group);
        Some(Instance {
            op: CollectiveOp::ALL[op as usize],
            parts,
            root: parts.iter().position(|part| has_root && Some(part.start.rank) == root),
            second_group: second_group.map(|at| parts.partition_point(|part| part.position < at)),
        })
    }
}

fn widen(extremes: &mut FxHashMap<u32, [u64; 3]>, [comm, fewest, most]: [u64; 3]) {
    let range = extremes.entry(comm as u32).or_insert([comm, fewest, most]);
    *range = [comm, range[1].min(fewest), range[2].max(most)];
}

fn part(partition: &Partition, at: End, number: u32) -> Part {
    let timeline = partition.timeline(at.thread);
    let collective = &timeline.collectives[at.index as usize];
    let mut start = partition.call(at.thread, collective.start);
    start.enter = (start.enter + collective.begin_after).min(start.leave);
    let (mut completing, mut end) = (Nanos::MAX, Nanos::MAX);
    if collective.completion != Segment::NONE {
        completing = timeline.enter(collective.completion).max(start.enter);
        end = (timeline.leave(collective.completion) - collective.end_before).max(completing);
        start.leave = start.leave.min(end);
    }
    let comm = match collective.op {
        CollectiveOp::Init | CollectiveOp::Finalize => CommId(LIFETIME),
        _ => collective.comm,
    };
    let (groups, process) = (&partition.definitions.groups, partition.process(at.thread));
    Part {
        start,
        end,
        completing,
        clock: crate::clocks::node(process.clock),
        comm: comm.0,
        number,
        position: groups.position(groups.group(comm), process.rank).unwrap_or(u32::MAX),
        root: collective.root.map_or(NO_ROOT, |root| root.0),
        op: collective.op as u8,
        blocking: u8::from([collective.start, Segment::NONE].contains(&collective.completion)),
        sends: u8::from(collective.bytes_sent > 0),
        receives: u8::from(collective.bytes_received > 0),
    }
}
