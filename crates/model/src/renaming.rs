//! Gives the ids that one process made the meaning that they have on all.

use crate::{Activity, CallTree, CommId, Ending, Need, PathId, Peers, Process, RegionId, Skipped};

/// The ids in one tree of the regions and paths of another.
pub(crate) struct Renaming {
    pub regions: Vec<RegionId>,
    pub paths: Vec<PathId>,
}

impl CallTree {
    /// Becomes the tree of all processes. Gives the new ids, unless they are the old.
    pub(crate) fn unite(&mut self, peers: &Peers) -> Option<Renaming> {
        (peers.count() > 1).then(|| {
            let (own, mut all) = (std::mem::take(self), CallTree::default());
            peers.gather_each([own.clone()], |tree| drop(all.absorb(&tree)));
            self.absorb(&peers.broadcast(all));
            self.absorb(&own)
        })
    }
}

impl Process {
    pub(crate) fn rename_paths(&mut self, Renaming { regions, paths }: &Renaming) {
        let rename = |path: &mut PathId| *path = paths[path.index()];
        for thread in &mut self.threads {
            for activity in &mut thread.activities {
                *activity = activity.path().map_or(*activity, |p| Activity::from(paths[p.index()]));
            }
            let shares = thread.blends.iter_mut().flat_map(|blend| &mut blend.shares);
            shares.for_each(|share| rename(&mut share.0));
        }
        self.undetailed.iter_mut().for_each(|row| rename(&mut row.0));
        let origins = self.mpi_memory.iter_mut().flat_map(|memory| &mut memory.origins);
        origins.for_each(|origin| rename(&mut origin.path));
        self.calls.iter_mut().for_each(|call| call.function = regions[call.function.index()]);
        if let Ending::Stopped { call: Some(call), .. } = &mut self.ending {
            *call = regions[call.index()];
        }
    }

    pub(crate) fn rename_communicators(&mut self, ids: &[CommId]) {
        let rename = |comm: &mut CommId| *comm = ids[comm.index()];
        for thread in &mut self.threads {
            let messages = thread.sends.iter_mut().chain(&mut thread.receives);
            messages.for_each(|message| rename(&mut message.envelope.comm));
            thread.collectives.iter_mut().for_each(|collective| rename(&mut collective.comm));
            thread.epochs.iter_mut().for_each(|epoch| rename(&mut epoch.window));
            for (_, skipped) in &mut thread.skipped {
                match skipped {
                    Skipped::Sends(own, _) | Skipped::Receives(own, _) => rename(&mut own.comm),
                    Skipped::Collectives(comm, _) => rename(comm),
                }
            }
        }
        self.neighbours.iter_mut().for_each(|list| rename(&mut list.0));
        self.wildcards.iter_mut().flatten().for_each(|wildcard| rename(&mut wildcard.0));
        let needs = self.stalls.iter_mut().flat_map(|stall| &mut stall.needs);
        for need in needs.chain(&mut self.posted) {
            match need {
                Need::Send(envelope) => rename(&mut envelope.comm),
                Need::Receive { comm, .. } | Need::Collective { comm, .. } => rename(comm),
            }
        }
    }
}
