//! The call in which the library grew most on a rank, where that is much.

use laggard_model::{CallTree, PathId};

use super::{MemoryUse, candidate};
use crate::code::CallSite;
use crate::evidence::Evidence;
use crate::evidence::memory::{Growth, RankMemory};
use crate::rules::Candidate;

/// From here on, growth is worth a word even if its cause is not known.
const MIN_BYTES: u64 = 64 << 20;

/// Much memory that the library took in one call path.
#[derive(Clone, Debug, PartialEq)]
pub struct LargeAllocation {
    /// How much.
    pub bytes: u64,
    /// All that the library held on the rank at its peak.
    pub peak_bytes: u64,
    /// The call.
    pub site: CallSite,
    /// Its path.
    pub path: PathId,
    /// Whether the call reads or writes files.
    pub is_file_io: bool,
    /// Whether the library kept at least half of it to the end.
    pub is_kept: bool,
}

/// One finding for each rank.
pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    evidence.memory.iter().filter_map(|&rank| of_rank(&evidence.run.tree, rank)).collect()
}

fn of_rank(tree: &CallTree, rank: RankMemory) -> Option<Candidate> {
    let largest = rank.growth().max_by_key(|growth| growth.bytes);
    let Growth { origin, bytes } = largest.filter(|growth| growth.bytes >= MIN_BYTES)?;
    let allocation = LargeAllocation {
        bytes,
        peak_bytes: rank.memory.peaks.total,
        site: CallSite::of_path(tree, origin.path, origin.source.as_ref()),
        path: origin.path,
        is_file_io: tree.mpi_function(origin.path).is_some_and(|call| call.is_file_io()),
        is_kept: origin.at_end.level >= origin.last.at_peak / 2,
    };
    Some(candidate(MemoryUse::LargeAllocation(allocation), rank.rank(), [rank.rank()]))
}
