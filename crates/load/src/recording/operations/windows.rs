//! One rank's one-sided calls: the locks that it has, and the transfers that it has not completed.

use std::collections::BTreeMap;

use laggard_format::event::WindowAction;
use laggard_model::{Access, CommId, LockEpoch, LockMode, Rank, Timeline, WindowLock};

use super::CallContext;
use crate::recording::call_stream::SiteId;

/// One rank's part of a window. Without a rank it is all parts, and sorts before each of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WindowPart {
    pub window: CommId,
    pub target: Option<Rank>,
}

/// Some transfers together.
#[derive(Clone, Copy, Default)]
pub(super) struct Payload {
    pub transfers: u32,
    pub bytes: u64,
    pub has_gaps: bool,
}

#[derive(Clone, Copy)]
struct OpenLock {
    mode: LockMode,
    call: CallContext,
}

#[derive(Default)]
pub(super) struct Windows {
    locks: BTreeMap<WindowPart, OpenLock>,
    unfinished: BTreeMap<WindowPart, Payload>,
}

impl WindowPart {
    pub fn locked(self, mode: LockMode) -> WindowLock {
        WindowLock { window: self.window, target: self.target, mode }
    }
}

/// The lock that a call asks for, if it does.
pub(super) fn requested_mode(action: WindowAction) -> Option<LockMode> {
    match action {
        WindowAction::SharedLock => Some(LockMode::Shared),
        WindowAction::ExclusiveLock => Some(LockMode::Exclusive),
        _ => None,
    }
}

impl Windows {
    /// Applies a call that acts on a part of a window. Only a transfer has a `payload`.
    pub fn act(
        &mut self,
        action: WindowAction,
        part: WindowPart,
        payload: Payload,
        call: CallContext,
        timeline: &mut Timeline,
    ) {
        if let Some(mode) = requested_mode(action) {
            self.locks.insert(part, OpenLock { mode, call });
            self.note(part, Payload::default(), call, timeline);
        }
        match action {
            WindowAction::Transfer => {
                let unfinished = self.unfinished.entry(part).or_default();
                unfinished.transfers = unfinished.transfers.saturating_add(1);
                unfinished.bytes = unfinished.bytes.saturating_add(payload.bytes);
                unfinished.has_gaps |= payload.has_gaps;
                self.note(part, payload, call, timeline);
            }
            WindowAction::Flush => self.complete(part, call, timeline),
            WindowAction::Unlock => self.unlock(part, call, timeline),
            WindowAction::SharedLock | WindowAction::ExclusiveLock | WindowAction::Start => {}
        }
    }

    /// Applies a call that completes the transfers to one part of a window, or to all.
    pub fn complete(&mut self, part: WindowPart, call: CallContext, timeline: &mut Timeline) {
        if part.target.is_some() {
            let payload = self.unfinished.remove(&part).unwrap_or_default();
            return self.note(part, payload, call, timeline);
        }
        while let Some((&next, &payload)) = self.unfinished.range(part..).next()
            && next.window == part.window
        {
            self.unfinished.remove(&next);
            self.note(next, payload, call, timeline);
        }
    }

    fn unlock(&mut self, part: WindowPart, call: CallContext, timeline: &mut Timeline) {
        self.complete(part, call, timeline);
        if part.target.is_none() {
            self.note(part, Payload::default(), call, timeline);
        }
        // A timeline refers only to its own segments.
        if let Some(open) = self.locks.remove(&part)
            && open.call.thread == call.thread
            && !call.is_early
        {
            let lock = part.locked(open.mode);
            timeline.locks.push(LockEpoch { lock, open: open.call.segment, close: call.segment });
        }
    }

    /// Enters it in the timeline that a call may need something of a target.
    pub fn note(
        &self,
        part: WindowPart,
        Payload { transfers, bytes, has_gaps }: Payload,
        call: CallContext,
        timeline: &mut Timeline,
    ) {
        if !call.is_early {
            timeline.accesses.push(Access {
                segment: call.segment,
                window: part.window,
                target: part.target,
                lock: self.mode_at(part),
                has_gaps,
                transfers,
                bytes,
            });
        }
    }

    /// The lock that the rank has asked for on a part, by itself or with all others.
    pub fn mode_at(&self, part: WindowPart) -> Option<LockMode> {
        let all = WindowPart { target: None, ..part };
        self.locks.get(&part).or_else(|| self.locks.get(&all)).map(|open| open.mode)
    }

    /// The calls that asked for the locks that are still open.
    pub fn lock_calls(&mut self) -> impl Iterator<Item = &mut CallContext> {
        self.locks.values_mut().map(|open| &mut open.call)
    }

    /// The locks that are still open, each with the site that asked for it.
    pub fn open_locks(&self) -> impl Iterator<Item = (WindowLock, SiteId)> {
        self.locks.iter().map(|(part, open)| (part.locked(open.mode), open.call.site))
    }
}
