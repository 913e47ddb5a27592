//! Private memory that the library sets aside for each peer, and that grows with the job.

use super::{MemoryUse, candidate};
use crate::evidence::Evidence;
use crate::evidence::amounts::first_max_by_key;
use crate::evidence::memory::partners::MIN_PRIVATE_BYTES;
use crate::evidence::memory::settings::{self, Setting};
use crate::rules::Candidate;

/// What one rank's library keeps for all other ranks.
#[derive(Clone, Debug, PartialEq)]
pub struct PeerState {
    /// How much.
    pub bytes: u64,
    /// The number of other ranks.
    pub peers: u64,
    /// How many of them it exchanges messages with, if that is known.
    pub partners: Option<usize>,
    /// A setting that has the library connect peers only when they first talk.
    pub setting: Option<Setting>,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let world_size = u64::from(evidence.run.world_size);
    if world_size < 2 {
        return None;
    }
    let large =
        evidence.memory.iter().filter(|rank| rank.memory.for_peers >= Some(MIN_PRIVATE_BYTES));
    let worst = *first_max_by_key(large.clone(), |rank| rank.memory.for_peers)?;
    let state = PeerState {
        bytes: worst.memory.for_peers?,
        peers: world_size - 1,
        partners: evidence.traffic.messages.partners.get(&worst.rank()).map(|ranks| ranks.len()),
        setting: settings::connect_on_demand(worst, world_size),
    };
    Some(candidate(MemoryUse::PeerState(state), worst.rank(), large.map(|rank| rank.rank())))
}
