//! Gives communicators, windows and files one identity on all their members.
//!
//! All members make a communicator in the same call, so each counts the same number of earlier ones
//! with that parent and those members. Parent, members and that count are its identity.

use std::sync::{Arc, Mutex};

use laggard_format::Handle;
use laggard_format::event::{RankRun, THIS_RANK};
use laggard_format::meta::Process;
use laggard_model::{CommId, Communicator, Rank};
use laggard_workers::Workers;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::lock::locked;

/// The most members of all communicators together. They take 1 GiB, and later ones are left
/// unmatched.
const MAX_MEMBERS: usize = 1 << 28;

/// How a communicator was made.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Creation {
    parent: Option<CommId>,
    tag: i32,
    /// In a fixed order, so that both sides of an inter-communicator agree. None for a duplicate.
    groups: Option<[Vec<RankRun>; 2]>,
}

/// What tells a communicator from all others, on each of its members.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Identity {
    creation: Creation,
    /// Which of those that were made alike it is, counted from 1.
    number: u32,
}

/// The world is first, and then `MPI_COMM_SELF`.
const PREDEFINED: usize = 2;

/// The communicators of all ranks.
#[derive(Clone)]
pub(super) struct CommunicatorTable {
    all: Vec<Arc<Communicator>>,
    ids: FxHashMap<Identity, CommId>,
    members: usize,
}

impl CommunicatorTable {
    pub fn new(world_size: u32) -> CommunicatorTable {
        let world =
            Communicator { members: (0..world_size).map(Rank).collect(), second_group: None };
        CommunicatorTable {
            all: vec![world.into(), Arc::default()],
            ids: FxHashMap::default(),
            members: 0,
        }
    }

    /// The communicators of all workers, and the ids there of this one's, unless they are the same.
    pub fn finish(
        mut self,
        processes: &mut [laggard_model::Process],
        workers: &Workers,
    ) -> (Vec<Communicator>, Option<Vec<CommId>>) {
        let mut renaming = None;
        if workers.count() > 1 {
            let own = self.take_made();
            workers.gather_each([own.clone()], |made| drop(self.absorb(made)));
            let all = workers.broadcast(self.take_made());
            self.absorb(all);
            let ids = self.absorb(own);
            processes.par_iter_mut().for_each(|process| process.rename_communicators(&ids));
            renaming = Some(ids);
        }
        (self.all.into_iter().map(Arc::unwrap_or_clone).collect(), renaming)
    }

    /// Removes all that the ranks made, in the order of their ids.
    fn take_made(&mut self) -> Vec<(Identity, Arc<Communicator>)> {
        let mut made = Vec::from_iter(self.ids.drain());
        made.sort_unstable_by_key(|&(_, id)| id);
        made.into_iter().map(|(identity, _)| identity).zip(self.all.drain(PREDEFINED..)).collect()
    }

    /// Adds what another table had made, and gives for each of its ids the one here.
    fn absorb(&mut self, made: Vec<(Identity, Arc<Communicator>)>) -> Vec<CommId> {
        let mut ids: Vec<_> = (0..PREDEFINED as u32).map(CommId).collect();
        for (mut identity, communicator) in made {
            identity.creation.parent = identity.creation.parent.map(|parent| ids[parent.index()]);
            ids.push(*self.ids.entry(identity).or_insert_with(|| {
                self.all.push(communicator);
                CommId(self.all.len() as u32 - 1)
            }));
        }
        ids
    }
}

/// A communicator as one of its ranks sees it.
#[derive(Clone)]
pub(super) struct CommView {
    pub id: CommId,
    communicator: Arc<Communicator>,
    /// In an inter-communicator, this rank is in the second group.
    is_second: bool,
    own: Rank,
}

impl CommView {
    /// The world rank of a rank in a call on this communicator.
    #[inline]
    pub fn peer(&self, rank: i32) -> Option<Rank> {
        let members = &self.communicator.members[..];
        if rank == THIS_RANK || members.is_empty() && rank == 0 {
            return Some(self.own);
        }
        let peers = match self.communicator.second_group {
            None => members,
            Some(split) if self.is_second => &members[..split as usize],
            Some(split) => &members[split as usize..],
        };
        peers.get(usize::try_from(rank).ok()?).copied()
    }
}

/// What one rank's handles mean at the present point of its replay.
#[derive(Clone)]
pub(super) struct Communicators {
    table: Arc<Mutex<CommunicatorTable>>,
    pub world_size: u32,
    rank: Rank,
    views: FxHashMap<Handle, CommView>,
    /// Also those whose handles have since been given to others.
    by_id: FxHashMap<CommId, CommView>,
    /// Their ids, in the order in which the rank got them.
    pub order: Vec<CommId>,
    /// How many communicators the rank has made in each way.
    made: FxHashMap<Creation, u32>,
    pub neighbours: FxHashMap<CommId, Vec<Rank>>,
}

/// The world ranks in some runs, unless one is outside the world or there are too many.
pub(super) fn world_ranks(runs: &[RankRun], world_size: u32) -> Option<Vec<Rank>> {
    let count: u64 = runs.iter().map(|run| u64::from(run.count)).sum();
    let rank = |rank: i32| u32::try_from(rank).ok().filter(|&rank| rank < world_size).map(Rank);
    if count > world_size.into() {
        return None;
    }
    runs.iter().flat_map(|run| run.ranks()).map(rank).collect()
}

impl Communicators {
    pub fn new(table: Arc<Mutex<CommunicatorTable>>, process: &Process) -> Self {
        let predefined = locked(&table).all[..PREDEFINED].to_vec();
        let own = Rank(process.rank);
        let view = |id| CommView {
            id: CommId(id),
            communicator: predefined[id as usize].clone(),
            is_second: false,
            own,
        };
        Communicators {
            table,
            world_size: process.world_size,
            rank: own,
            views: [(Handle(process.world), view(0)), (Handle(process.alone), view(1))]
                .into_iter()
                .collect(),
            by_id: [view(0), view(1)].into_iter().map(|own| (own.id, own)).collect(),
            order: vec![CommId(0), CommId(1)],
            made: FxHashMap::default(),
            neighbours: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Option<&CommView> {
        self.views.get(&handle)
    }

    /// The world rank of a rank in a call on a communicator that this rank has had.
    pub fn peer(&self, comm: CommId, rank: i32) -> Option<Rank> {
        self.by_id.get(&comm)?.peer(rank)
    }

    pub fn duplicate(&mut self, handle: Handle, parent: Handle) {
        let Some(parent) = self.get(parent).cloned() else { return self.set(handle, None) };
        let creation = Creation { parent: Some(parent.id), tag: 0, groups: None };
        let view = self.intern(creation, parent.is_second, || Some(parent.communicator.clone()));
        if let Some((view, sources)) = view.as_ref().zip(self.neighbours.get(&parent.id)) {
            self.neighbours.insert(view.id, sources.clone());
        }
        self.set(handle, view);
    }

    pub fn make(
        &mut self,
        handle: Handle,
        parent: Handle,
        tag: i32,
        local: &[RankRun],
        remote: &[RankRun],
    ) {
        let is_second = !remote.is_empty() && remote < local;
        let groups = if is_second { [remote, local] } else { [local, remote] };
        let creation = Creation {
            parent: self.get(parent).map(|view| view.id),
            tag,
            groups: Some(groups.map(<[RankRun]>::to_vec)),
        };
        let world_size = self.world_size;
        let view = self.intern(creation, is_second, || {
            let first = world_ranks(groups[0], world_size)?;
            let second = world_ranks(groups[1], world_size)?;
            let second_group = (!second.is_empty()).then_some(first.len() as u32);
            (!first.is_empty())
                .then(|| Communicator { members: [first, second].concat(), second_group }.into())
        });
        self.set(handle, view);
    }

    pub fn set_neighbours(&mut self, handle: Handle, sources: &[i32]) {
        if let Some(view) = self.views.get(&handle) {
            self.neighbours
                .insert(view.id, sources.iter().filter_map(|&rank| view.peer(rank)).collect());
        }
    }

    /// Handles are reused, so one that cannot be resolved must lose its old meaning.
    fn set(&mut self, handle: Handle, view: Option<CommView>) {
        match view {
            Some(view) => {
                self.by_id.insert(view.id, view.clone());
                self.order.push(view.id);
                self.views.insert(handle, view)
            }
            None => self.views.remove(&handle),
        };
    }

    /// The next communicator that is made in this way. The first member to ask has it built.
    fn intern(
        &mut self,
        creation: Creation,
        is_second: bool,
        build: impl FnOnce() -> Option<Arc<Communicator>>,
    ) -> Option<CommView> {
        let earlier = self.made.entry(creation.clone()).or_default();
        *earlier += 1;
        let key = Identity { creation, number: *earlier };
        let mut table = locked(&self.table);
        if !table.ids.contains_key(&key) {
            let communicator = (table.members < MAX_MEMBERS).then(build)??;
            let id = CommId(table.all.len() as u32);
            table.members += communicator.members.len();
            table.all.push(communicator);
            table.ids.insert(key.clone(), id);
        }
        let id = table.ids[&key];
        Some(CommView {
            id,
            communicator: table.all[id.index()].clone(),
            is_second,
            own: self.rank,
        })
    }
}
