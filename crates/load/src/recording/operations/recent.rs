//! The last few collectives of a rank with their call sites, which explain a hang.

use std::collections::VecDeque;

use laggard_model::{Collective, CollectiveOp, CommId, Rank};
use rustc_hash::FxHashMap;

use crate::recording::call_stream::SiteId;

/// Ranks whose collectives differ come to a stop within a few more.
const MAX_COLLECTIVES: usize = 32;

#[derive(Clone, Copy)]
pub(in crate::recording) struct RecentCollective {
    pub comm: CommId,
    /// Its number on the communicator, counted from 1.
    pub number: u64,
    pub op: CollectiveOp,
    pub root: Option<Rank>,
    pub site: SiteId,
}

#[derive(Default)]
pub(in crate::recording) struct RecentCollectives {
    /// The latest last.
    pub all: VecDeque<RecentCollective>,
    /// The site that made each communicator, window and file.
    pub origins: FxHashMap<CommId, SiteId>,
    pub(super) counts: FxHashMap<CommId, u64>,
}

impl RecentCollectives {
    /// Gives its number.
    #[inline]
    pub fn add(&mut self, &Collective { comm, op, root, .. }: &Collective, site: SiteId) -> u64 {
        if op.is_lifetime() {
            return 0;
        }
        let count = self.counts.entry(comm).or_default();
        *count = count.saturating_add(1);
        if self.all.len() == MAX_COLLECTIVES {
            self.all.pop_front();
        }
        self.all.push_back(RecentCollective { comm, number: *count, op, root, site });
        *count
    }

    /// How many have been started on a communicator.
    pub fn count(&self, comm: CommId) -> u64 {
        self.counts.get(&comm).copied().unwrap_or(0)
    }

    /// Counts collectives that went unrecorded.
    pub fn skip(&mut self, comm: CommId, skipped: u64) {
        let count = self.counts.entry(comm).or_default();
        *count = count.saturating_add(skipped);
        self.all.clear();
    }
}
