//! What is still open at the end of a rank's calls.

use std::collections::BTreeMap;

use laggard_format::Handle;
use laggard_format::event::{Event, NO_RANK};
use laggard_model::{Collective, CollectiveOp, PathId, PendingOp};

use super::pending::CallRef;
use super::{CommView, Operations, Started, ThreadTimelines, collective_op, envelope};

fn receive(view: &CommView, peer: i32, tag: i32) -> PendingOp {
    PendingOp::Receive { comm: view.id, peer: view.peer(peer), tag: tag.try_into().ok() }
}

impl Operations<'_> {
    /// What the arguments of a call that has not been applied ask for.
    pub fn pending_in_call(&self, events: &[Event]) -> Vec<PendingOp> {
        let view = |comm| self.communicators.get(comm);
        let pending = |event: &Event| match *event {
            Event::Send { comm, peer, tag } => {
                Some(PendingOp::Send(envelope(view(comm)?, peer, tag)?))
            }
            Event::Receive { comm, peer, tag } | Event::Probe { comm, peer, tag } => {
                view(comm).filter(|_| peer != NO_RANK).map(|view| receive(view, peer, tag))
            }
            Event::Collective { comm, pattern, .. } => Some(PendingOp::Collective {
                comm: view(comm)?.id,
                op: collective_op(pattern),
                later: 0,
            }),
            _ => None,
        };
        events.iter().filter_map(pending).collect()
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
            Started::Receive { slot, ref view, peer, tag } => {
                let pending = &self.receives.all[slot as usize];
                if !pending.is_known {
                    return receive(view, peer, tag);
                }
                // The envelope's tag also tells a partitioned receive from others.
                let known = pending.message.envelope;
                PendingOp::Receive {
                    comm: known.comm,
                    peer: Some(known.peer),
                    tag: Some(known.tag),
                }
            }
            Started::Collective { thread, index } => {
                let collectives = &timelines.of(thread).collectives[index as usize..];
                let Collective { comm, op, .. } = collectives[0];
                let later = collectives[1..]
                    .iter()
                    .filter(|own| own.comm == comm && own.op != CollectiveOp::Finalize);
                PendingOp::Collective { comm, op, later: later.count() as u64 }
            }
        }
    }
}
