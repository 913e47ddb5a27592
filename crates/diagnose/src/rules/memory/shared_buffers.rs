//! Buffers in shared memory that grow with the number of ranks on a node.

use std::collections::BTreeMap;

use super::{MemoryUse, candidate};
use crate::evidence::Evidence;
use crate::evidence::amounts::first_max_by_key;
use crate::evidence::memory::partners::MIN_SHARED_BYTES;
use crate::evidence::memory::settings::{self, Setting};
use crate::evidence::memory::{RankMemory, UNNAMED_SEGMENT, by_host, find_rank};
use crate::rules::Candidate;

/// The buffers that all ranks of a node map.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedBuffers {
    /// The node.
    pub host: String,
    /// The number of its ranks.
    pub ranks: u64,
    /// What each of them adds.
    pub bytes_per_rank: u64,
    /// How much of all that was ever in memory.
    pub resident_bytes: u64,
    /// How many of the node's other ranks the first never exchanges a message with, if that is at
    /// least half of them.
    pub silent_peers: Option<u64>,
    /// A setting that makes the buffers smaller.
    pub setting: Option<Setting>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Size {
    bytes: u64,
    resident_bytes: u64,
}

/// A node whose buffers are large.
struct Node<'a> {
    ranks: Vec<RankMemory<'a>>,
    bytes_per_rank: u64,
    resident_bytes: u64,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let nodes: Vec<Node> = by_host(&evidence.memory).into_iter().filter_map(if_large).collect();
    let worst = first_max_by_key(&nodes, |node| node.bytes_per_rank * node.ranks.len() as u64)?;
    let first = worst.ranks[0];
    let peers = worst.ranks.len() as u64 - 1;
    let silent_peers = evidence.traffic.messages.partners.get(&first.rank()).map(|partners| {
        let local = partners.iter().filter(|&&rank| find_rank(&worst.ranks, rank).is_some());
        peers - local.count() as u64
    });
    let buffers = SharedBuffers {
        host: first.memory.host.clone(),
        ranks: peers + 1,
        bytes_per_rank: worst.bytes_per_rank,
        resident_bytes: worst.resident_bytes,
        silent_peers: silent_peers.filter(|&silent| 2 * silent >= peers),
        setting: settings::smaller_segments(first),
    };
    let ranks = nodes.iter().flat_map(|node| &node.ranks).map(RankMemory::rank);
    Some(candidate(MemoryUse::SharedBuffers(buffers), first.rank(), ranks))
}

fn if_large(ranks: Vec<RankMemory>) -> Option<Node> {
    let Size { bytes, resident_bytes } = common_segments(&ranks)?;
    let bytes_per_rank = bytes / ranks.len() as u64;
    let is_large = ranks.len() > 1 && bytes_per_rank >= MIN_SHARED_BYTES;
    // Intel MPI maps a gigabyte for each rank and touches next to none of it. That costs addresses
    // only, which is no reason to lay a job out differently.
    let is_used = resident_bytes / ranks.len() as u64 >= MIN_SHARED_BYTES;
    let is_worth_changing = is_used || settings::smaller_segments(ranks[0]).is_some();
    (is_large && is_worth_changing).then_some(Node { ranks, bytes_per_rank, resident_bytes })
}

/// The largest set of equal segments that every rank of a node maps. Either each rank makes one of
/// the same size, or one segment has a part for each.
fn common_segments(ranks: &[RankMemory]) -> Option<Size> {
    let mut users = BTreeMap::<_, usize>::new();
    for segment in ranks.iter().flat_map(|rank| &rank.memory.segments) {
        if segment.id != UNNAMED_SEGMENT {
            *users.entry(segment.id).or_default() += 1;
        }
    }
    let mut by_size = BTreeMap::<u64, Size>::new();
    for segment in &ranks[0].memory.segments {
        if users.get(&segment.id) == Some(&ranks.len()) {
            let sum = by_size.entry(segment.bytes).or_default();
            sum.bytes = sum.bytes.saturating_add(segment.bytes);
            sum.resident_bytes = sum.resident_bytes.saturating_add(segment.resident);
        }
    }
    by_size.into_values().max()
}
