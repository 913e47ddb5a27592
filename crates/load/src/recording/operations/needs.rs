//! What is still open at the end of a rank's calls.

use std::collections::BTreeMap;

use laggard_format::Handle;
use laggard_format::event::{Event, NO_RANK};
use laggard_model::{CollectiveOp, PathId, PendingOp};

use super::{Operations, Started, Timelines, View, envelope, pattern};

fn receive(view: &View, peer: i32, tag: i32) -> PendingOp {
    PendingOp::Receive { comm: view.id, peer: view.peer(peer), tag: tag.try_into().ok() }
}

impl Operations<'_> {
    /// What the arguments of a call that has not been applied ask for.
    pub fn needs_of_call(&self, events: &[Event]) -> Vec<PendingOp> {
        let view = |comm| self.communicators.get(comm);
        let need = |event: &Event| match *event {
            Event::Send { comm, peer, tag } => {
                Some(PendingOp::Send(envelope(view(comm)?, peer, tag)?))
            }
            Event::Receive { comm, peer, tag } | Event::Probe { comm, peer, tag } => {
                view(comm).filter(|_| peer != NO_RANK).map(|view| receive(view, peer, tag))
            }
            Event::Collective { comm, pattern: op, .. } => {
                Some(PendingOp::Collective { comm: view(comm)?.id, op: pattern(op), later: 0 })
            }
            _ => None,
        };
        events.iter().filter_map(need).collect()
    }

    /// How many requests each call path has made that were neither completed nor freed.
    pub fn unfreed_requests(&self, timelines: &mut impl Timelines) -> BTreeMap<PathId, u64> {
        let plain = self
            .requests
            .open
            .iter()
            .filter(|open| !self.requests.persistent_calls.contains_key(open.0));
        let calls = plain.flat_map(|open| open.1).map(|pending| &pending.call);
        let mut counts = BTreeMap::new();
        for &(thread, segment) in calls.chain(self.requests.persistent_calls.values()) {
            let activity = timelines.of(thread).activities.get(segment.index());
            if let Some(path) = activity.and_then(|activity| activity.path().ok()) {
                *counts.entry(path).or_default() += 1;
            }
        }
        counts
    }

    /// The operations of these requests, or of all open ones.
    pub fn needs_of_requests(
        &self,
        handles: Option<&[u64]>,
        timelines: &mut impl Timelines,
    ) -> Vec<PendingOp> {
        let mut open: Vec<_> = match handles {
            Some(handles) => {
                handles.iter().filter_map(|&h| self.requests.open.get(&Handle(h))?.last()).collect()
            }
            None => self.requests.open.values().flatten().collect(),
        };
        open.sort_by_key(|pending| pending.since);
        let started = open.into_iter().flat_map(|pending| pending.operations.iter().flatten());
        let need = |started: &Started| match *started {
            Started::Send { draft, .. } => {
                PendingOp::Send(self.sends.all[draft as usize].message.envelope)
            }
            Started::Receive { draft, ref view, peer, tag } => {
                match &self.receives.all[draft as usize] {
                    // The draft's tag also tells a partitioned receive from others.
                    draft if draft.is_real => {
                        let known = draft.message.envelope;
                        PendingOp::Receive {
                            comm: known.comm,
                            peer: Some(known.peer),
                            tag: Some(known.tag),
                        }
                    }
                    _ => receive(view, peer, tag),
                }
            }
            Started::Collective { thread, index } => {
                let list = &timelines.of(thread).collectives[index as usize..];
                let (comm, op) = (list[0].comm, list[0].op);
                let later =
                    list[1..].iter().filter(|c| c.comm == comm && c.op != CollectiveOp::Finalize);
                PendingOp::Collective { comm, op, later: later.count() as u64 }
            }
        };
        started.map(need).collect()
    }
}
