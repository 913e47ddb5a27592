//! In a [slice](crate::slices): how long each rank waited for each other, and whether for its work.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::causes::CausedWait;
use crate::partition::Partition;

/// In collectives any rank may wait for any other. With more ranks than this, links between each two
/// would be too many. Waiters are then linked to the call path, and that to the causes.
const MAX_RANKS_LINKED_SINGLY: u32 = 64;
/// Set in the number of a call path that stands in a link.
const CALL_PATH: u32 = 1 << 31;

/// The waiting of one rank for another, in nanoseconds.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Link {
    pub waiter: u32,
    pub cause: u32,
    /// The part that is due to the cause's delays.
    pub direct: f64,
    /// The part that is due to its own waiting.
    pub indirect: f64,
}

pub(super) struct Links {
    all: FxHashMap<(u32, u32), Link>,
    has_many_ranks: bool,
}

impl Links {
    /// `None` in a whole run. All workers must call this together.
    pub fn if_wanted(partition: &Partition) -> Option<Links> {
        partition.definitions.slice?;
        let ranks = partition.workers.sum(partition.processes.len() as u64);
        Some(Links {
            all: FxHashMap::default(),
            has_many_ranks: ranks > MAX_RANKS_LINKED_SINGLY.into(),
        })
    }

    /// Adds a wait for the rank `cause`, of which this share is indirect.
    #[inline]
    pub fn add(&mut self, wait: &CausedWait, cause: u32, indirect_share: f64) {
        let time = wait.time as f64;
        let mut waiter = wait.waiter_rank;
        if self.has_many_ranks && !wait.kind().is_point_to_point() {
            self.link(waiter, CALL_PATH | wait.waiter_path).indirect += time;
            waiter = CALL_PATH | wait.waiter_path;
        }
        let link = self.link(waiter, cause);
        link.direct += (1.0 - indirect_share) * time;
        link.indirect += indirect_share * time;
    }

    #[inline]
    fn link(&mut self, waiter: u32, cause: u32) -> &mut Link {
        self.all.entry((waiter, cause)).or_insert(Link {
            waiter,
            cause,
            direct: 0.0,
            indirect: 0.0,
        })
    }

    pub fn into_rows(self) -> Vec<Link> {
        self.all.into_values().collect()
    }
}
