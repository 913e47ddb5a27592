//! The places from which one rank calls MPI.

use std::ops::{Index, IndexMut};
use std::sync::Mutex;

use laggard_model::PathId;
use rustc_hash::FxHashMap;

use super::call_stream::{SiteDefinition, SiteId};
use super::scale::{MAX_TICKS, Ticks};
use super::stacks::{Namer, SharedTree, Stack};
use crate::lock::locked;

/// A call site, and the calls that were made there.
pub(super) struct Site {
    pub stack: Stack,
    /// It ends in the MPI function.
    pub path: PathId,
    pub count: u64,
    pub ticks: Ticks,
    pub bytes_sent: u64,
}

impl Site {
    #[inline]
    pub fn add(&mut self, count: u64, ticks: Ticks, bytes_sent: u64) {
        self.count = self.count.saturating_add(count);
        self.ticks = (self.ticks + ticks).min(MAX_TICKS);
        self.bytes_sent = self.bytes_sent.saturating_add(bytes_sent);
    }
}

#[derive(PartialEq, Eq, Hash)]
struct SiteKey {
    function: String,
    frames: Vec<u64>,
    /// See [`Namer::era`].
    era: usize,
}

#[derive(Default)]
pub(super) struct Sites {
    all: Vec<Site>,
    ids: FxHashMap<SiteKey, SiteId>,
    /// How often any has been defined.
    pub definitions: u64,
}

impl Sites {
    /// The site with this definition, added if it is new.
    pub fn intern(
        &mut self,
        SiteDefinition { function, frames, is_whole, time }: SiteDefinition,
        namer: &mut Namer,
        tree: &Mutex<SharedTree>,
    ) -> SiteId {
        self.definitions += 1;
        let key = SiteKey { function, frames, era: namer.era(time) };
        *self.ids.entry(key).or_insert_with_key(|key| {
            let stack = namer.stack(&key.frames, time).at_call_site();
            let path = locked(tree).call_path(&stack, is_whole, &key.function);
            self.all.push(Site { stack, path, count: 0, ticks: 0, bytes_sent: 0 });
            SiteId(self.all.len() as u32 - 1)
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Site> {
        self.all.iter()
    }
}

impl Index<SiteId> for Sites {
    type Output = Site;

    #[inline]
    fn index(&self, id: SiteId) -> &Site {
        &self.all[id.index()]
    }
}

impl IndexMut<SiteId> for Sites {
    #[inline]
    fn index_mut(&mut self, id: SiteId) -> &mut Site {
        &mut self.all[id.index()]
    }
}
