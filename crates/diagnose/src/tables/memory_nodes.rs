//! The MPI memory of whole nodes, where a shared segment counts once.

use std::collections::BTreeMap;

use laggard_model::mpi_memory::Segment;
use schemars::JsonSchema;
use serde::Serialize;

use crate::evidence::memory::{RankMemory, UNNAMED_SEGMENT};

/// The memory that the MPI library held on one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct NodeMemoryRow {
    /// The host's name.
    pub host: String,
    /// Its ranks, in order.
    pub ranks: Vec<u32>,
    /// The sum of the next two. The ranks need not have had their peaks together.
    pub peak_bytes: u64,
    /// The sum of the ranks' peaks of heap and anonymous mappings.
    pub private_bytes: u64,
    /// The shared segments, each counted once.
    pub shared_bytes: u64,
    /// The part of those that was in memory.
    pub shared_resident_bytes: u64,
}

/// `ranks` are those of one host.
pub(super) fn row(ranks: &[RankMemory]) -> NodeMemoryRow {
    let mut segments = BTreeMap::<_, Segment>::new();
    for rank in ranks {
        for own in &rank.memory.segments {
            let owner = (own.id == UNNAMED_SEGMENT).then(|| rank.rank());
            let whole = segments.entry((own.id, owner)).or_default();
            whole.bytes = whole.bytes.max(own.bytes);
            whole.resident = whole.resident.max(own.resident);
        }
    }
    let sum = |part: fn(&Segment) -> u64| segments.values().map(part).fold(0, u64::saturating_add);
    let private = ranks.iter().map(|rank| rank.memory.peaks.private).fold(0, u64::saturating_add);
    NodeMemoryRow {
        host: ranks[0].memory.host.clone(),
        ranks: ranks.iter().map(RankMemory::rank).collect(),
        peak_bytes: private.saturating_add(sum(|segment| segment.bytes)),
        private_bytes: private,
        shared_bytes: sum(|segment| segment.bytes),
        shared_resident_bytes: sum(|segment| segment.resident),
    }
}
