//! Whom a rank exchanges messages with, to set against what the library keeps for each peer.

use std::collections::BTreeSet;

use laggard_model::{Collective, CollectiveOp, Run, Timeline};

use super::RankMemory;
use crate::evidence::amounts::first_max_by_key;

/// Shared buffers are worth a word once a node has this much for each of its ranks. Mapping the
/// others' costs a rank nothing but addresses.
pub(crate) const MIN_SHARED_BYTES: u64 = 24 << 20;
/// Private memory for peers is worth a word once a rank has this much.
pub(crate) const MIN_PRIVATE_BYTES: u64 = 16 << 20;

/// The partners of the ranks that a finding may name: the first of each host if it maps much, and
/// the one that keeps the most for its peers.
pub(super) fn of_notable(run: &Run, ranks: &[RankMemory]) -> Vec<(u32, BTreeSet<u32>)> {
    let mut hosts = BTreeSet::new();
    let first_of_hosts = (ranks.iter())
        .filter(|rank| hosts.insert(&rank.memory.host))
        .filter(|rank| mapped_bytes(rank) >= MIN_SHARED_BYTES);
    let most_private = first_max_by_key(ranks, |rank| rank.memory.for_peers)
        .filter(|rank| rank.memory.for_peers >= Some(MIN_PRIVATE_BYTES));
    let notable = first_of_hosts.chain(most_private);
    notable.filter_map(|rank| Some((rank.rank(), partners(run, rank)?))).collect()
}

fn mapped_bytes(rank: &RankMemory) -> u64 {
    rank.memory.segments.iter().map(|segment| segment.bytes).sum()
}

/// The ranks that one exchanges messages with. `None` if that may be all.
fn partners(run: &Run, rank: &RankMemory) -> Option<BTreeSet<u32>> {
    let process = rank.process;
    if !process.undetailed.is_empty() {
        return None;
    }
    let mut partners = BTreeSet::new();
    for thread in &process.threads {
        let reaches_all = thread.collectives.iter().any(|own| reaches_all(run, thread, own));
        if reaches_all || !thread.skipped.is_empty() {
            return None;
        }
        partners.extend(thread.sends.iter().chain(&thread.receives).map(|own| own.envelope.peer.0));
        partners.extend(thread.epochs.iter().flat_map(|epoch| &epoch.peers).map(|peer| peer.0));
    }
    partners.extend(process.neighbours.iter().flat_map(|(_, ranks)| ranks).map(|peer| peer.0));
    partners.remove(&rank.rank());
    Some(partners)
}

/// Whether a collective may send to each member directly, and not along a tree.
fn reaches_all(run: &Run, thread: &Timeline, collective: &Collective) -> bool {
    let path = thread.activities[collective.start.index()].path().ok();
    let kind = path.and_then(|path| run.tree.mpi_function(path)?.collective());
    collective.op == CollectiveOp::Fence || kind.is_some_and(|kind| kind.connects_all_members())
}
