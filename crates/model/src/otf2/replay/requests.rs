//! The requests that a thread has open.

use rustc_hash::FxHashMap;

use crate::{RegionId, Segment};

const SLOTS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Send,
    Buffered,
    Receive,
    Collective,
    Cancelled,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) kind: Kind,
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

    /// Gives the request that was still open under this id.
    #[inline(always)]
    pub(super) fn insert(&mut self, id: u64, request: Request) -> Option<Request> {
        let slot = &mut self.slots[id as usize % SLOTS];
        if slot.is_some() || !self.overflow.is_empty() {
            return self.insert_among_others(id, request);
        }
        *slot = Some((id, request));
        None
    }

    #[inline(never)]
    fn insert_among_others(&mut self, id: u64, request: Request) -> Option<Request> {
        let earlier = self.remove(id);
        if let Some((other_id, other)) = self.slots[id as usize % SLOTS].replace((id, request)) {
            self.overflow.insert(other_id, other);
        }
        earlier
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, id: u64) -> Option<Request> {
        match self.slots[id as usize % SLOTS].take_if(|(held, _)| *held == id) {
            Some((_, request)) => Some(request),
            None => self.overflow.remove(&id),
        }
    }

    pub(super) fn drain(&mut self) -> Vec<(u64, Request)> {
        self.slots.iter_mut().filter_map(Option::take).chain(self.overflow.drain()).collect()
    }
}
