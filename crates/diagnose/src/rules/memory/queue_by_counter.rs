//! A queue of unexpected messages that only the library's own counter shows, as with `--summary`.

use super::{MemoryUse, candidate};
use crate::evidence::Evidence;
use crate::evidence::amounts::first_max_by_key;
use crate::evidence::memory::queues::{counted_queue, queue_growth};
use crate::evidence::memory::{find_rank, settings};
use crate::rules::Candidate;

/// A queue of unexpected messages, by the library's own count.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueByCounter {
    /// By how much the library grew.
    pub grown_bytes: u64,
    /// The longest that the queue was.
    pub messages: u64,
    /// The rank that sent most of them, if the library says.
    pub sender: Option<u32>,
    /// The control variable that is the eager limit for them.
    pub eager_limit_name: Option<&'static str>,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let with_queues: Vec<_> = (evidence.memory.iter())
        .filter_map(|&rank| Some((rank, counted_queue(rank)?, queue_growth(evidence.run, rank)?)))
        .collect();
    let &(worst, counted, growth) = first_max_by_key(&with_queues, |(.., growth)| growth.bytes)?;
    let sender = counted.sender.and_then(|sender| find_rank(&evidence.memory, sender));
    let control = settings::eager_limit(worst, sender, growth.origin, 0);
    let queue = QueueByCounter {
        grown_bytes: growth.bytes,
        messages: counted.messages,
        sender: counted.sender,
        eager_limit_name: control.map(|control| control.name),
    };
    let ranks = with_queues.iter().map(|(rank, ..)| rank.rank());
    Some(candidate(MemoryUse::QueueByCounter(queue), worst.rank(), ranks))
}
