//! A table keyed by OTF2 ids.

use rustc_hash::FxHashMap;

/// An id is kept in the vector if that needs no more slots than these allow.
const MAX_SLOTS_PER_ENTRY: usize = 2;
const SPARE_SLOTS: usize = 1024;

/// Score-P counts ids up from 0, which suits a vector. EZTrace spreads them over 31 bits, and a
/// damaged file anywhere, so an id alone never decides how much is allocated.
pub(super) struct IdMap<T> {
    dense: Vec<Option<T>>,
    sparse: FxHashMap<u32, T>,
    inserted: usize,
}

impl<T> Default for IdMap<T> {
    fn default() -> Self {
        IdMap { dense: Vec::new(), sparse: FxHashMap::default(), inserted: 0 }
    }
}

impl<T> IdMap<T> {
    pub(super) fn insert(&mut self, id: u32, value: T) {
        self.inserted += 1;
        let index = id as usize;
        if index > MAX_SLOTS_PER_ENTRY * self.inserted + SPARE_SLOTS {
            self.sparse.insert(id, value);
            return;
        }
        if index >= self.dense.len() {
            self.dense.resize_with(index + 1, || None);
        }
        self.dense[index] = Some(value);
    }

    #[inline(always)]
    pub(super) fn get(&self, id: u32) -> Option<&T> {
        match self.dense.get(id as usize) {
            Some(Some(value)) => Some(value),
            _ => self.get_sparse(id),
        }
    }

    #[inline(never)]
    fn get_sparse(&self, id: u32) -> Option<&T> {
        self.sparse.get(&id)
    }
}
