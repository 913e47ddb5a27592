//! What the MPI calls of each path moved, and how much of their time went on large payloads.
//!
//! An operation counts at the call that starts it and at the one that completes it. Most have small
//! payloads and are only counted: their time is what is left of their path's.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Collective, CollectiveOp, Envelope, Nanos, PathId, Segment};
use rustc_hash::FxHashSet;

use crate::partition::Partition;
use crate::waits::Waits;

/// From about this size on, a message's bytes take longer than its latency, in shared memory as on fast
/// networks.
pub const MIN_LARGE_BYTES: u64 = 16 << 10;

/// A kind of communication.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    /// One side of a point-to-point message.
    Message,
    /// One rank's part in a collective.
    Collective,
    /// A put, a get or the like.
    OneSided,
}

/// What a payload costs most for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Payload {
    /// It is below [`MIN_LARGE_BYTES`].
    Small,
    /// It is not.
    Large,
    /// One of its two sides has a datatype with gaps.
    WithGaps,
}

const OPERATIONS: [Operation; 3] = [Operation::Message, Operation::Collective, Operation::OneSided];
const PAYLOADS: [Payload; 3] = [Payload::Small, Payload::Large, Payload::WithGaps];

/// The operations of one kind and one sort of payload in one call path, on any number of ranks.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Transfers {
    /// How many there were.
    pub count: u64,
    /// Their payload.
    pub bytes: u64,
    /// The time, without waiting, of the calls in which this was the costliest sort. For small payloads
    /// it is measured only in spins on polls.
    pub time: Nanos,
    /// The call path.
    pub path: u32,
    operation: u16,
    payload: u16,
}

impl Transfers {
    /// The kind.
    pub fn operation(&self) -> Operation {
        OPERATIONS[usize::from(self.operation)]
    }

    /// The sort of payload.
    pub fn payload(&self) -> Payload {
        PAYLOADS[usize::from(self.payload)]
    }
}

/// The operations whose other side has a datatype with gaps. Packing there takes this side's time too.
pub(crate) struct GappedPeers {
    /// Each is a rank of this partition, a communicator, a peer and a tag.
    messages: FxHashSet<[u32; 4]>,
    /// Each is a communicator and the code of a pattern.
    collectives: FxHashSet<[u32; 2]>,
}

impl GappedPeers {
    /// All workers must call this together.
    pub fn exchange(partition: &Partition) -> GappedPeers {
        let mut messages = FxHashSet::default();
        let mut collectives = FxHashSet::default();
        for thread in partition.threads() {
            let timeline = partition.timeline(thread);
            if timeline.calls_with_gaps.is_empty() {
                continue;
            }
            let own = partition.rank(thread).0;
            for message in timeline.sends.iter().chain(&timeline.receives) {
                if timeline.has_gaps(message.start) {
                    let Envelope { comm, peer, tag } = message.envelope;
                    messages.insert([peer.0, comm.0, own, tag]);
                }
            }
            let gapped = timeline.collectives.iter().filter(|own| timeline.has_gaps(own.start));
            collectives.extend(gapped.map(collective_key));
        }
        let workers = partition.workers;
        let mut outgoing = workers.empty_lists();
        for key in messages {
            outgoing[partition.owner(key[0])].push(key);
        }
        GappedPeers {
            messages: workers.all_to_all_joined(outgoing).0.into_iter().collect(),
            collectives: workers
                .all_gather_lists(&Vec::from_iter(collectives))
                .into_iter()
                .collect(),
        }
    }

    #[inline]
    fn has_message(&self, rank: u32, Envelope { comm, peer, tag }: Envelope) -> bool {
        !self.messages.is_empty() && self.messages.contains(&[rank, comm.0, peer.0, tag])
    }
}

fn collective_key(collective: &Collective) -> [u32; 2] {
    [collective.comm.0, collective.op as u32]
}

/// Some operations of one call.
#[derive(Clone, Copy)]
struct Load {
    operation: Operation,
    count: u64,
    bytes: u64,
    has_gaps: bool,
}

impl Load {
    /// A small message on a channel that also has large ones with gaps is still a small one.
    const MIN_GAPPED_BYTES: u64 = 512;

    #[inline]
    fn payload(&self) -> Payload {
        let each = if self.count > 1 { self.bytes / self.count } else { self.bytes };
        match each {
            Self::MIN_GAPPED_BYTES.. if self.has_gaps => Payload::WithGaps,
            MIN_LARGE_BYTES.. => Payload::Large,
            _ => Payload::Small,
        }
    }
}

struct Meter<'a> {
    partition: &'a Partition<'a>,
    rows: Vec<Transfers>,
    /// By path, the index of its first row. It has one for each operation and payload.
    first_rows: Vec<Option<usize>>,
    /// The calls of the present thread whose time is measured, each with a payload and its row.
    timed_calls: Vec<(Segment, Payload, usize)>,
    /// By path.
    is_poll: Vec<bool>,
}

/// The rows of this partition's ranks. It makes no exchange.
pub(crate) fn measure(partition: &Partition, waits: &Waits, peers: &GappedPeers) -> Vec<Transfers> {
    let tree = partition.definitions.tree;
    let is_poll = |path| tree.mpi_function(PathId(path)).is_some_and(|own| own.is_poll());
    let mut meter = Meter {
        partition,
        rows: Vec::new(),
        first_rows: vec![None; tree.path_count()],
        timed_calls: Vec::new(),
        is_poll: (0..tree.path_count() as u32).map(is_poll).collect(),
    };
    for thread in partition.threads() {
        meter.count_thread(thread, peers);
        meter.time_calls(thread, waits);
    }
    meter.rows.retain(|row| row.count > 0);
    meter.rows
}

impl Meter<'_> {
    fn count_thread(&mut self, thread: u32, peers: &GappedPeers) {
        let timeline = self.partition.timeline(thread);
        let rank = self.partition.rank(thread).0;
        for message in timeline.sends.iter().chain(&timeline.receives) {
            let has_gaps =
                timeline.has_gaps(message.start) || peers.has_message(rank, message.envelope);
            let load =
                Load { operation: Operation::Message, count: 1, bytes: message.bytes, has_gaps };
            self.count_at_both(thread, [message.start, message.completion], message.blocks, load);
        }
        for collective in timeline.collectives.iter().filter(|own| moves_data(own.op)) {
            let load = Load {
                operation: Operation::Collective,
                count: 1,
                bytes: collective.bytes_sent.max(collective.bytes_received),
                has_gaps: peers.collectives.contains(&collective_key(collective)),
            };
            let calls = [collective.start, collective.completion];
            self.count_at_both(thread, calls, collective.blocks, load);
        }
        let partition = self.partition;
        let accesses =
            timeline.accesses.iter().filter(|own| partition.counts(thread, own.segment.0));
        for access in accesses.filter(|access| access.transfers > 0) {
            let load = Load {
                operation: Operation::OneSided,
                count: access.transfers.into(),
                bytes: access.bytes,
                has_gaps: access.has_gaps,
            };
            self.count(thread, access.segment, true, load);
        }
    }

    #[inline]
    fn count_at_both(
        &mut self,
        thread: u32,
        [start, completion]: [Segment; 2],
        blocks: bool,
        load: Load,
    ) {
        // Only its completion tells the size of a receive, so all of an operation counts in that slice.
        let last = if completion == Segment::NONE { start } else { completion };
        if !self.partition.counts(thread, last.0) {
            return;
        }
        self.count(thread, start, false, load);
        if completion != start && completion != Segment::NONE {
            self.count(thread, completion, blocks, load);
        }
    }

    /// `blocks` says whether the call waits for the operations, as a spin on polls does.
    #[inline(always)]
    fn count(&mut self, thread: u32, call: Segment, blocks: bool, load: Load) {
        let path = self.partition.path(thread, call.0);
        let first_row =
            *self.first_rows[path.index()].get_or_insert_with(|| add_rows(&mut self.rows, path));
        let payload = load.payload();
        let index = first_row + load.operation as usize * PAYLOADS.len() + payload as usize;
        let row = &mut self.rows[index];
        row.count += load.count;
        row.bytes = row.bytes.saturating_add(load.bytes);
        if payload != Payload::Small || blocks && self.is_poll[path.index()] {
            self.timed_calls.push((call, payload, index));
        }
    }

    fn time_calls(&mut self, thread: u32, waits: &Waits) {
        self.timed_calls.sort_by_key(|&(call, payload, _)| (call, std::cmp::Reverse(payload)));
        self.timed_calls.dedup_by_key(|&mut (call, ..)| call);
        let timeline = self.partition.timeline(thread);
        for (call, _, row) in self.timed_calls.drain(..) {
            let waited = waits.in_call(thread, call.0).map_or(0, |wait| wait.time);
            let time = timeline.leave(call) - timeline.enter(call) - waited;
            self.rows[row].time = self.rows[row].time.saturating_add(time);
        }
    }
}

/// Adds the empty rows of a path, and gives the index of the first.
fn add_rows(rows: &mut Vec<Transfers>, PathId(path): PathId) -> usize {
    let first = rows.len();
    for operation in 0..OPERATIONS.len() as u16 {
        let payloads = 0..PAYLOADS.len() as u16;
        rows.extend(payloads.map(|payload| Transfers {
            path,
            operation,
            payload,
            ..Zeroable::zeroed()
        }));
    }
    first
}

fn moves_data(op: CollectiveOp) -> bool {
    use CollectiveOp::*;
    !matches!(op, Init | Finalize | Barrier | Management | Fence | FileIo)
}
