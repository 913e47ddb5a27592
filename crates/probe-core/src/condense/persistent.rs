//! What a process's persistent requests do at each start. Any thread may start one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use laggard_format::Handle;
use laggard_format::event::Event;
use rustc_hash::FxHashMap;

use crate::lock::Lock;

#[derive(Clone, Copy)]
pub(super) struct PersistentRequest {
    pub request: Handle,
    pub operation: Option<Event>,
    pub bytes: u64,
    pub is_partitioned: bool,
}

/// The persistent requests of a process, by the handles that they have had last.
#[derive(Default)]
pub struct PersistentRequests {
    all: Lock<FxHashMap<Handle, PersistentRequest>>,
    changes: AtomicU64,
}

impl PersistentRequests {
    pub(super) fn add(&self, request: PersistentRequest) {
        self.all.lock().insert(request.request, request);
        self.changes.fetch_add(1, Relaxed);
    }

    /// A number that differs once any handle has a new meaning.
    pub(super) fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    /// Those that a call with these events starts.
    pub(super) fn started_by(&self, events: &[Event]) -> Vec<PersistentRequest> {
        let all = self.all.lock();
        let started = |event: &Event| match event {
            Event::Start { request } => all.get(request).copied(),
            _ => None,
        };
        events.iter().filter_map(started).collect()
    }
}
