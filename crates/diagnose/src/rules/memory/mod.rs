//! Memory that the MPI library holds. These findings cost memory and not time, so they have no
//! seconds. Each gives the figures of the worst of its ranks.

pub mod large_allocation;
pub mod leak;
pub mod peer_state;
pub mod queue;
pub mod queue_by_counter;
pub mod shared_buffers;

use super::{Candidate, Finding};
use crate::code::CallSite;
use crate::evidence::Evidence;
use crate::evidence::amounts::sorted_ranks;

/// The MPI library holds much memory.
#[derive(Clone, Debug, PartialEq)]
pub struct MemoryFinding {
    /// The rank that the figures are of.
    pub rank: u32,
    /// What it holds the memory for.
    pub usage: MemoryUse,
}

/// What the MPI library holds memory for.
#[derive(Clone, Debug, PartialEq)]
pub enum MemoryUse {
    /// Unexpected messages, as the recorded sends and receives show.
    Queue(queue::Queue),
    /// The same, as only the library's own counter shows.
    QueueByCounter(queue_by_counter::QueueByCounter),
    /// Objects that were never freed.
    Leak(leak::Leak),
    /// One call, for a reason that is not known.
    LargeAllocation(large_allocation::LargeAllocation),
    /// Buffers in shared memory for each rank of the node.
    SharedBuffers(shared_buffers::SharedBuffers),
    /// Private state for each rank of the job.
    PeerState(peer_state::PeerState),
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    candidates.extend(large_allocation::find(evidence));
    candidates.extend(leak::find(evidence));
    candidates.extend(peer_state::find(evidence));
    candidates.extend(queue::find(evidence));
    candidates.extend(queue_by_counter::find(evidence));
    candidates.extend(shared_buffers::find(evidence));
    candidates
}

impl MemoryFinding {
    /// The bytes that it is about.
    pub fn bytes(&self) -> u64 {
        match &self.usage {
            MemoryUse::Queue(queue) => queue.grown_bytes,
            MemoryUse::QueueByCounter(queue) => queue.grown_bytes,
            MemoryUse::Leak(leak) => leak.held_bytes,
            MemoryUse::LargeAllocation(allocation) => allocation.bytes,
            MemoryUse::SharedBuffers(buffers) => {
                buffers.bytes_per_rank.saturating_mul(buffers.ranks)
            }
            MemoryUse::PeerState(state) => state.bytes,
        }
    }

    /// The call that it is about.
    pub fn site(&self) -> Option<&CallSite> {
        match &self.usage {
            MemoryUse::Queue(queue) => queue.site.as_ref(),
            MemoryUse::Leak(leak) => Some(&leak.site),
            MemoryUse::LargeAllocation(allocation) => Some(&allocation.site),
            MemoryUse::QueueByCounter(_)
            | MemoryUse::SharedBuffers(_)
            | MemoryUse::PeerState(_) => None,
        }
    }
}

/// A finding on `ranks`, with the figures of `worst`.
fn candidate(usage: MemoryUse, worst: u32, ranks: impl IntoIterator<Item = u32>) -> Candidate {
    Candidate {
        finding: Finding::Memory(MemoryFinding { rank: worst, usage }),
        ranks: sorted_ranks(ranks),
        seconds: 0.0,
        gain: None,
    }
}
