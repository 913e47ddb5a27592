//! Unexpected messages that pile up in the library.

use super::{MemoryUse, candidate};
use crate::code::CallSite;
use crate::evidence::Evidence;
use crate::evidence::memory::find_rank;
use crate::evidence::memory::queues::{Holder, counted_queue, queue_growth};
use crate::evidence::memory::settings::{self, Setting};
use crate::evidence::memory::unbuffered::WithoutBuffering;
use crate::rules::Candidate;

/// A queue of unexpected messages, when it was longest.
#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    /// By how much the library grew.
    pub grown_bytes: u64,
    /// The rank that the messages were for.
    pub receiver: u32,
    /// How many there were.
    pub messages: u64,
    /// The rank that sent most of them.
    pub sender: u32,
    /// How many that one sent.
    pub from_sender: u64,
    /// Their median size.
    pub message_bytes: u64,
    /// The call that sent them.
    pub site: Option<CallSite>,
    /// Whether that call blocks.
    pub is_blocking: bool,
    /// The library's own count, if it has one that agrees.
    pub counted_messages: Option<u64>,
    /// An eager limit that would keep them out of the queue, and what it would do to the run.
    pub lower_limit: Option<(Setting, WithoutBuffering)>,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let queues = &evidence.traffic.messages.queues;
    let Holder { rank, peak } = *queues.holders.first()?;
    let holder = find_rank(&evidence.memory, rank)?;
    let growth = queue_growth(evidence.run, holder)?;
    let other_side = if rank == peak.receiver { peak.sender } else { peak.receiver };
    let other_side = find_rank(&evidence.memory, other_side);
    let control = settings::eager_limit(holder, other_side, growth.origin, peak.median_bytes);
    let queue = Queue {
        grown_bytes: growth.bytes,
        receiver: peak.receiver,
        messages: peak.messages,
        sender: peak.sender,
        from_sender: peak.from_sender,
        message_bytes: peak.median_bytes,
        site: peak.call.map(|path| CallSite::of_path(&evidence.run.tree, path, None)),
        is_blocking: peak.is_blocking,
        counted_messages: counted_queue(holder).map(|counted| counted.messages),
        lower_limit: (control.zip(queues.lower_limit))
            .map(|(control, limit)| (control.set_to(limit.bytes), limit.outcome)),
    };
    Some(candidate(MemoryUse::Queue(queue), rank, queues.holders.iter().map(|own| own.rank)))
}
