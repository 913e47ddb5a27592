//! Gives the ids that one process made the meaning that they have on all.

use crate::{Activity, CommId, Ending, PathId, PendingOp, Process, Renaming};

impl Process {
    /// Changes every id of a path or a region.
    pub fn rename_paths(&mut self, Renaming { regions, paths }: &Renaming) {
        let rename = |path: &mut PathId| *path = paths[path.index()];
        self.team.iter_mut().for_each(|team| team.for_each_path(rename));
        for thread in self.shown_timelines_mut() {
            for activity in &mut thread.activities {
                if let Ok(path) = activity.path() {
                    *activity = Activity::from(paths[path.index()]);
                }
            }
            let shares = thread.distributions.iter_mut().flat_map(|own| &mut own.shares);
            shares.for_each(|(path, _)| rename(path));
        }
        let on_gpus = self.gpu_streams.iter_mut().flat_map(|stream| &mut stream.work);
        on_gpus.for_each(|work| rename(&mut work.path));
        self.undetailed.iter_mut().for_each(|(path, _)| rename(path));
        for phase in self.startup.iter_mut().chain(&mut self.shutdown) {
            phase.paths.iter_mut().for_each(|(path, _)| rename(path));
        }
        let origins = self.mpi_memory.iter_mut().flat_map(|memory| &mut memory.origins);
        origins.for_each(|origin| rename(&mut origin.path));
        self.calls.iter_mut().for_each(|call| call.function = regions[call.function.index()]);
        if let Ending::Stopped { call: Some(call), .. } = &mut self.ending {
            *call = regions[call.index()];
        }
    }

    /// Changes every id of a communicator. `ids` has the new ones by the old.
    pub fn rename_communicators(&mut self, ids: &[CommId]) {
        let rename = |comm: &mut CommId| *comm = ids[comm.index()];
        for thread in &mut self.threads {
            let messages = thread.sends.iter_mut().chain(&mut thread.receives);
            messages.for_each(|message| rename(&mut message.envelope.comm));
            thread.collectives.iter_mut().for_each(|collective| rename(&mut collective.comm));
            thread.epochs.iter_mut().for_each(|epoch| rename(&mut epoch.window));
            thread.accesses.iter_mut().for_each(|access| rename(&mut access.window));
            thread.locks.iter_mut().for_each(|epoch| rename(&mut epoch.lock.window));
            for (_, skipped) in &mut thread.skipped {
                *skipped = skipped.with_comm(ids[skipped.comm().index()]);
            }
        }
        self.neighbours.iter_mut().for_each(|(comm, _)| rename(comm));
        self.wildcards.iter_mut().flatten().for_each(|(comm, _)| rename(comm));
        self.last_calls.collectives.iter_mut().for_each(|past| rename(&mut past.comm));
        self.last_calls.origins.iter_mut().for_each(|(comm, _)| rename(comm));
        self.last_calls.locks.iter_mut().for_each(|(lock, _)| rename(&mut lock.window));
        let needs = self.stuck_calls.iter_mut().flat_map(|call| &mut call.needs);
        for need in needs.chain(&mut self.posted) {
            match need {
                PendingOp::Send(envelope) => rename(&mut envelope.comm),
                PendingOp::Lock(lock) => rename(&mut lock.window),
                PendingOp::EpochStart(window) | PendingOp::Epoch { window, .. } => rename(window),
                PendingOp::Receive { comm, .. } | PendingOp::Collective { comm, .. } => {
                    rename(comm)
                }
            }
        }
    }
}
