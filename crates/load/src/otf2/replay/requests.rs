//! The requests that a thread has open.

use laggard_model::{RegionId, Segment};
use rustc_hash::FxHashMap;

/// More than the requests that a halo exchange in three dimensions has open.
const SLOTS: usize = 64;

/// As wide as its neighbours in a request, which is then copied without stalls.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum RequestKind {
    Send,
    Buffered,
    Receive,
    Collective,
    Cancelled,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) kind: RequestKind,
    /// Its place in the timeline's list of that kind.
    pub(super) index: u32,
    pub(super) call: Segment,
    pub(super) function: Option<RegionId>,
}

/// A map from request ids. Ids mostly count up and few are open at once, so most need no hashing.
pub(super) struct Requests {
    slots: [Option<(u64, Request)>; SLOTS],
    overflow: FxHashMap<u64, Request>,
}

impl Requests {
    pub(super) fn new() -> Self {
        Requests { slots: [None; SLOTS], overflow: FxHashMap::default() }
    }

    /// Whether [`Self::insert`] needs no [`Self::make_room`] before it.
    #[inline(always)]
    pub(super) fn has_room(&self, id: u64) -> bool {
        self.slots[id as usize % SLOTS].is_none() && self.overflow.is_empty()
    }

    /// Gives the request that was still open under this id.
    pub(super) fn make_room(&mut self, id: u64) -> Option<Request> {
        let earlier = self.remove(id);
        self.overflow.extend(self.slots[id as usize % SLOTS].take());
        earlier
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, id: u64, request: Request) {
        self.slots[id as usize % SLOTS] = Some((id, request));
    }

    /// A request is always taken from its slot, so that the common case passes through no memory.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: u64) -> Option<Request> {
        if !matches!(self.slots[id as usize % SLOTS], Some((held, _)) if held == id) {
            self.bring_back(id)?;
        }
        self.slots[id as usize % SLOTS].take().map(|(_, request)| request)
    }

    #[inline(never)]
    fn bring_back(&mut self, id: u64) -> Option<()> {
        let request = self.overflow.remove(&id)?;
        self.overflow.extend(self.slots[id as usize % SLOTS].replace((id, request)));
        Some(())
    }

    pub(super) fn all(&mut self) -> impl Iterator<Item = &mut Request> {
        self.slots
            .iter_mut()
            .flatten()
            .map(|(_, request)| request)
            .chain(self.overflow.values_mut())
    }

    pub(super) fn drain(&mut self) -> Vec<(u64, Request)> {
        self.slots.iter_mut().filter_map(Option::take).chain(self.overflow.drain()).collect()
    }
}
