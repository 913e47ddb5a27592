//! Which ranks' growth in memory is explained by a queue of unexpected messages.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use laggard_analysis::Slice;
use laggard_model::mpi_memory::AllocationOrigin;
use laggard_model::{MpiClass, Run};
use laggard_workers::Workers;
use rustc_hash::FxHashSet;

use super::unbuffered::{self, WithoutBuffering};
use super::unexpected::{self, QueuePeak};
use super::{Growth, RankMemory, find_rank};

/// Less growth than this is what libraries take for their pools anyway.
const MIN_GROWTH_BYTES: u64 = 4 << 20;
/// A shorter queue is ordinary in a halo exchange.
const MIN_QUEUE_MESSAGES: u64 = 100;
/// Following every message takes long, so the other ranks are looked at only if there is a queue
/// among this many that grew most.
const RANKS_IN_FIRST_LOOK: usize = 8;
/// No library spends more on a queued message than twice its size and this.
const MAX_OVERHEAD_BYTES: u64 = 32 << 10;
/// No library takes larger messages without a handshake.
const MAX_EAGER_BYTES: u64 = 256 << 10;
/// No library's eager limit goes lower.
const MIN_EAGER_LIMIT_BYTES: u64 = 128;
/// A message's header counts towards the eager limit too.
const HEADER_BYTES: u64 = 64;

/// A rank whose growth a queue explains. It is the receiver, or a sender whose messages cannot leave.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    pub rank: u32,
    pub peak: QueuePeak,
}

/// An eager limit that is too low for a queue's messages, and what it would do to the run.
#[derive(Clone, Copy)]
pub(crate) struct LowerLimit {
    pub bytes: u64,
    pub outcome: WithoutBuffering,
}

#[derive(Default)]
pub(crate) struct Queues {
    /// The one that grew most first.
    pub holders: Vec<Holder>,
    /// For the first one's messages.
    pub lower_limit: Option<LowerLimit>,
}

/// What a rank took in calls that can take messages in or queue them, if that is much. The origin
/// is the largest of those.
pub(crate) fn queue_growth<'a>(run: &Run, rank: RankMemory<'a>) -> Option<Growth<'a>> {
    let parts: Vec<Growth> = rank.growth().filter(|part| can_queue(run, part.origin)).collect();
    let bytes = parts.iter().map(|part| part.bytes).sum();
    let largest = parts.into_iter().max_by_key(|part| part.bytes)?;
    (bytes >= MIN_GROWTH_BYTES).then_some(Growth { origin: largest.origin, bytes })
}

fn can_queue(run: &Run, origin: &AllocationOrigin) -> bool {
    let class = run.tree.mpi_function(origin.path).map(|function| function.class);
    !matches!(class, Some(MpiClass::Init | MpiClass::LocalObject))
}

impl Queues {
    /// This is collective, and `own_ranks` are this process's.
    pub fn of(slice: Slice, own_ranks: &[RankMemory], workers: &Workers) -> Queues {
        let run = slice.run;
        let own_grown: Vec<(u32, u64)> = (own_ranks.iter())
            .filter_map(|&rank| Some((rank.rank(), queue_growth(run, rank)?.bytes)))
            .collect();
        let mut grown = workers.all_gather(own_grown).concat();
        grown.sort_by_key(|&(_, bytes)| Reverse(bytes));
        let (first, others) = grown.split_at(grown.len().min(RANKS_IN_FIRST_LOOK));

        let mut holders = holders_among(first, run, own_ranks, workers);
        let Some(&worst) = holders.first() else { return Queues::default() };
        holders.extend(holders_among(others, run, own_ranks, workers));
        let mut lower_limit = lower_limit(worst.peak.median_bytes, run, workers);
        // That a part of a run does without buffering says nothing of the rest.
        if let Some(limit) =
            lower_limit.as_mut().filter(|own| own.outcome == WithoutBuffering::Safe)
            && !(slice.is_first && slice.is_last)
        {
            limit.outcome = WithoutBuffering::Unknown;
        }
        Queues { holders, lower_limit }
    }

    /// Takes those of another slice if the worst is longer there.
    pub fn keep_longer(&mut self, other: Queues) {
        let length = |queues: &Queues| queues.holders.first().map(|worst| worst.peak.messages);
        if length(&other) > length(self) {
            *self = other;
        }
    }
}

/// The largest power of two that is at most half of a message, if a library would accept that.
fn lower_limit(message_bytes: u64, run: &Run, workers: &Workers) -> Option<LowerLimit> {
    let bytes = 1 << (message_bytes / 2).checked_ilog2()?;
    (bytes >= MIN_EAGER_LIMIT_BYTES).then(|| LowerLimit {
        bytes,
        outcome: unbuffered::replay(run, bytes - HEADER_BYTES, workers),
    })
}

/// Those of the ranks, each given with its growth in bytes, for which a queue explains that.
fn holders_among(
    grown: &[(u32, u64)],
    run: &Run,
    own_ranks: &[RankMemory],
    workers: &Workers,
) -> Vec<Holder> {
    if grown.is_empty() {
        return Vec::new();
    }
    let mut receivers = FxHashSet::default();
    for rank in grown.iter().filter_map(|&(rank, _)| find_rank(own_ranks, rank)) {
        let sends = rank.process.threads.iter().flat_map(|thread| &thread.sends);
        receivers.extend(sends.map(|send| send.envelope.peer.0));
        receivers.insert(rank.rank());
    }
    let receivers: FxHashSet<u32> = workers.all_gather(receivers).into_iter().flatten().collect();
    let by_receiver = unexpected::peaks(run, &receivers, workers);

    let mut by_sender = BTreeMap::<u32, QueuePeak>::new();
    for &peak in by_receiver.values() {
        let largest = by_sender.entry(peak.sender).or_insert(peak);
        if peak.from_sender > largest.from_sender {
            *largest = peak;
        }
    }
    let mut holders = Vec::new();
    for &(rank, bytes) in grown {
        let mut peaks = by_receiver.get(&rank).into_iter().chain(by_sender.get(&rank));
        holders.extend(peaks.find(|peak| explains(peak, bytes)).map(|&peak| Holder { rank, peak }));
    }
    holders
}

fn explains(peak: &QueuePeak, grown_bytes: u64) -> bool {
    let most_per_message = 2 * peak.median_bytes.min(MAX_EAGER_BYTES) + MAX_OVERHEAD_BYTES;
    peak.messages >= MIN_QUEUE_MESSAGES
        && grown_bytes <= peak.messages.saturating_mul(most_per_message)
}

/// The longest that the library itself said its queue of unexpected messages was.
#[derive(Clone, Copy)]
pub(crate) struct CountedQueue {
    pub messages: u64,
    /// The rank that sent most of them, if the library says.
    pub sender: Option<u32>,
}

/// `None` unless the library has such a performance variable, and the queue was long.
pub(crate) fn counted_queue(rank: RankMemory) -> Option<CountedQueue> {
    // MPI_T leaves the names to each library, such as `pml_ob1_unexpected_msgq_length`.
    let is_queue = |name: &str| name.contains("unexpected") && name.ends_with("length");
    let variable = rank.memory.variables.iter().find(|variable| is_queue(&variable.name))?;
    (variable.peak >= MIN_QUEUE_MESSAGES)
        .then_some(CountedQueue { messages: variable.peak, sender: variable.peer })
}
