//! The places from which one rank calls MPI.

use laggard_model::network::HELD;
use laggard_model::{PathId, RegionKind};
use rustc_hash::FxHashMap;

use super::clocks::LONGEST;
use super::lane::SiteId;
use super::stacks::{Namer, Stack};
use super::{Tables, locked};

/// A call site, and the calls that were made there.
pub(super) struct Site {
    pub stack: Stack,
    pub path: PathId,
    pub count: u64,
    pub ticks: i64,
    pub bytes_sent: u64,
}

impl Site {
    pub fn add(&mut self, count: u64, ticks: i64, bytes_sent: u64) {
        self.count = self.count.saturating_add(count);
        self.ticks = (self.ticks + ticks).min(LONGEST);
        self.bytes_sent = self.bytes_sent.saturating_add(bytes_sent);
    }
}

#[derive(Default)]
pub(super) struct Sites {
    pub all: Vec<Site>,
    /// By function, return addresses, and the modules that those were in.
    ids: FxHashMap<(String, Vec<u64>, usize), SiteId>,
}

impl Sites {
    /// The site of a function under these frames at this time. A `whole` stack reaches its root.
    pub fn id(
        &mut self,
        (function, frames): (String, Vec<u64>),
        whole: bool,
        ticks: u64,
        namer: &mut Namer,
        tables: &Tables,
    ) -> SiteId {
        let key = (function, frames, namer.era(ticks));
        *self.ids.entry(key).or_insert_with_key(|(function, frames, _)| {
            let stack = namer.stack(frames, ticks).at_call_site();
            let tree = &mut *locked(&tables.tree);
            let root = (!whole).then(|| tree.child(None, "[unknown callers]", RegionKind::Library));
            let caller = tree.path(root, &stack, 0);
            let kind = if function == HELD { RegionKind::Blocked } else { RegionKind::Mpi };
            let path = tree.child(caller, function, kind);
            self.all.push(Site { stack, path, count: 0, ticks: 0, bytes_sent: 0 });
            SiteId(self.all.len() as u32 - 1)
        })
    }
}
