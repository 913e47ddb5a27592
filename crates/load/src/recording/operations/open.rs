//! What is still open at the end of a rank's calls.

use std::collections::BTreeMap;

use laggard_format::Handle;
use laggard_format::event::{Event, NO_RANK, WindowAction};
use laggard_model::{Collective, CommId, EpochSide, LockMode, PathId, PendingOp, WindowLock};

use super::pending::CallRef;
use super::windows::{WindowPart, requested_mode};
use super::{Operations, Source, Started, ThreadTimelines, collective_op, envelope};
use crate::recording::call_stream::SiteId;

fn receive(Source { comm, peer, tag }: Source) -> PendingOp {
    PendingOp::Receive { comm, peer, tag }
}

fn epoch(window: CommId, is_access: bool) -> PendingOp {
    let side = if is_access { EpochSide::Access } else { EpochSide::Exposure };
    PendingOp::Epoch { window, side }
}

impl Operations {
    /// What the arguments of a call that has not been applied ask for.
    pub fn pending_in_call(&self, events: &[Event]) -> Vec<PendingOp> {
        let view = |comm| self.communicators.get(comm);
        let pending = |event: &Event| match *event {
            Event::Send { comm, peer, tag } => {
                Some(PendingOp::Send(envelope(view(comm)?, peer, tag)?))
            }
            Event::Receive { comm, peer, tag } | Event::Probe { comm, peer, tag } => view(comm)
                .filter(|_| peer != NO_RANK)
                .map(|view| receive(Source::new(view, peer, tag))),
            Event::Collective { comm, pattern, .. } => Some(PendingOp::Collective {
                comm: view(comm)?.id,
                op: collective_op(pattern),
                later: 0,
            }),
            Event::Access { window, target, action } => {
                let part = self.window_part(window, target)?;
                match requested_mode(action) {
                    Some(mode) => Some(PendingOp::Lock(part.locked(mode))),
                    None if action == WindowAction::Start => {
                        Some(PendingOp::EpochStart(part.window))
                    }
                    None => self.pending_in_epoch(part),
                }
            }
            Event::CloseEpoch { window, access } => Some(epoch(view(window)?.id, access)),
            _ => None,
        };
        events.iter().filter_map(pending).collect()
    }

    /// What a transfer to a part of a window needs, by the kind of epoch that it is in.
    fn pending_in_epoch(&self, part: WindowPart) -> Option<PendingOp> {
        if self.epochs.contains_key(&(part.window, true)) {
            return Some(epoch(part.window, true));
        }
        Some(PendingOp::Lock(part.locked(self.windows.mode_at(part)?)))
    }

    /// The exposure epochs that are open, of which a loop on `MPI_Win_test` waits for one.
    pub fn pending_exposures(&self) -> Vec<PendingOp> {
        let exposed = self.epochs.keys().filter(|(_, is_access)| !is_access);
        let mut windows: Vec<CommId> = exposed.map(|&(window, _)| window).collect();
        windows.sort_unstable();
        windows.into_iter().map(|window| epoch(window, false)).collect()
    }

    /// The window locks that are open, each with the site that asked for it.
    pub fn open_locks(&self) -> impl Iterator<Item = (WindowLock, SiteId)> {
        self.windows.open_locks()
    }

    /// How many requests each call path has made that were neither completed nor freed.
    pub fn unfreed_requests(&self, timelines: &mut impl ThreadTimelines) -> BTreeMap<PathId, u64> {
        let persistent = &self.requests.persistent_calls;
        let plain =
            self.requests.open.iter().filter(|(handle, _)| !persistent.contains_key(handle));
        let plain_calls = plain.flat_map(|(_, uses)| uses).map(|open| &open.call);
        let mut counts = BTreeMap::new();
        for &CallRef { thread, segment } in plain_calls.chain(persistent.values()) {
            let activity = timelines.of(thread).activities.get(segment.index());
            if let Some(path) = activity.and_then(|activity| activity.path().ok()) {
                *counts.entry(path).or_default() += 1;
            }
        }
        counts
    }

    /// The operations of these requests, or of all open ones.
    pub fn pending_in_requests(
        &self,
        handles: Option<&[u64]>,
        timelines: &mut impl ThreadTimelines,
    ) -> Vec<PendingOp> {
        let open = &self.requests.open;
        let mut uses: Vec<_> = match handles {
            Some(handles) => {
                handles.iter().filter_map(|&handle| open.get(&Handle(handle))?.last()).collect()
            }
            None => open.values().flatten().collect(),
        };
        uses.sort_by_key(|own| own.since);
        let started = uses.into_iter().flat_map(|own| own.operations.iter());
        started.map(|started| self.describe(started, timelines)).collect()
    }

    fn describe(&self, started: &Started, timelines: &mut impl ThreadTimelines) -> PendingOp {
        match *started {
            Started::Send { slot, .. } => {
                PendingOp::Send(self.sends.all[slot as usize].message.envelope)
            }
            Started::Receive { slot, source, .. } => {
                let pending = &self.receives.all[slot as usize];
                if !pending.is_known {
                    return receive(source);
                }
                // The envelope's tag also tells a partitioned receive from others.
                let known = pending.message.envelope;
                PendingOp::Receive {
                    comm: known.comm,
                    peer: Some(known.peer),
                    tag: Some(known.tag),
                }
            }
            Started::Transfer { part, .. } => {
                let without_lock = PendingOp::Lock(part.locked(LockMode::Shared));
                self.pending_in_epoch(part).unwrap_or(without_lock)
            }
            Started::Collective { thread, index, number } => {
                let Collective { comm, op, .. } = timelines.of(thread).collectives[index as usize];
                PendingOp::Collective {
                    comm,
                    op,
                    later: self.recent.count(comm).saturating_sub(number),
                }
            }
        }
    }
}
