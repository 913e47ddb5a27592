//! Communicators, windows and files, and the translation of their ranks to the world's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use laggard_model::{CommId, Communicator, Rank};
use laggard_otf2::codes::{group, group_flag, paradigm, root};

use super::conventions::INTER_COMMUNICATOR;
use super::definitions::{self, Definitions, Handle};
use super::error::Otf2LoadError;
use super::id_map::IdMap;

/// The most members that all communicators, windows, files and epochs may have together. A few bytes
/// make one more of them on a group of any size, so the size of the files is no bound.
const MAX_MEMBERSHIPS: u64 = 1 << 28;

/// Orders `MPI_Init` and `MPI_Finalize`, apart from whatever the archive calls the world.
pub(super) const WORLD: CommId = CommId(0);

/// A group of MPI ranks. It is empty if every rank is alone in it.
pub(super) struct Group {
    members: Vec<Rank>,
    sorted: Vec<Rank>,
    /// Events give world ranks instead of positions in the group.
    names_world_ranks: bool,
}

impl Group {
    fn contains(&self, rank: Rank) -> bool {
        self.sorted.binary_search(&rank).is_ok()
    }

    #[inline(always)]
    fn member(&self, index: u32, own: Rank) -> Option<Rank> {
        match self.members.get(index as usize) {
            _ if self.names_world_ranks => Some(Rank(index)).filter(|&rank| self.contains(rank)),
            None if self.members.is_empty() && index == 0 => Some(own),
            member => member.copied(),
        }
    }
}

#[derive(Clone)]
pub(super) struct Comm {
    pub(super) id: CommId,
    first: Arc<Group>,
    second: Option<Arc<Group>>,
}

impl Comm {
    /// The world rank that `own` means by `index`. On an inter-communicator it is of the other group.
    #[inline(always)]
    pub(super) fn peer(&self, index: u32, own: Rank) -> Option<Rank> {
        match &self.second {
            Some(second) if !second.contains(own) => second.member(index, own),
            _ => self.first.member(index, own),
        }
    }

    pub(super) fn root(&self, index: u32, own: Rank) -> Option<Rank> {
        if index == root::SELF { Some(own) } else { self.peer(index, own) }
    }

    pub(super) fn contains(&self, rank: Rank) -> bool {
        self.first.members.is_empty()
            || self.first.contains(rank)
            || self.second.as_ref().is_some_and(|second| second.contains(rank))
    }
}

/// An entry that is `None` is defined, but is no concern of MPI's: a team of threads, say.
#[derive(Default)]
pub(super) struct Communicators {
    pub(super) groups: IdMap<Option<Arc<Group>>>,
    pub(super) comms: IdMap<Option<Comm>>,
    pub(super) windows: IdMap<Option<Comm>>,
    pub(super) files: IdMap<Option<Comm>>,
    memberships: AtomicU64,
}

impl Communicators {
    /// Fills `list` with the model's communicators. A malformed one stays undefined.
    pub(super) fn new(
        all: &Definitions,
        world_size: u32,
        list: &mut Vec<Communicator>,
    ) -> Result<Self, Otf2LoadError> {
        let mut known = Self::default();
        known.add_groups(all, world_size);

        let planned = known.add_comms(all);

        // Members are copied only when the sum is known to be within the limit.
        let groups = planned.iter().flat_map(|comm| comm.second.iter().chain([&comm.first]));
        known.memberships = groups.map(|group| group.members.len() as u64).sum::<u64>().into();
        known.check_size()?;
        list.push(Communicator {
            members: (0..world_size).map(Rank).collect(),
            second_group: None,
        });
        list.extend(planned.iter().map(|Comm { first, second, .. }| Communicator {
            members: [&first.members[..], second.as_ref().map_or(&[], |own| &own.members)].concat(),
            second_group: second.as_ref().map(|_| first.members.len() as u32),
        }));
        known.split_marked_inter_communicators(all, list);
        Ok(known)
    }

    /// Adds the communicators, windows and files, and gives them in the order of their ids.
    fn add_comms(&mut self, all: &Definitions) -> Vec<Comm> {
        let mut planned: Vec<Comm> = Vec::new();
        let mut plan = |first: &Arc<Group>, second: Option<&Arc<Group>>| {
            let id = CommId(planned.len() as u32 + 1);
            planned.push(Comm { id, first: first.clone(), second: second.cloned() });
            planned.last().cloned()
        };
        for &definitions::Comm { id, group: first, second_group: second, .. } in &all.comms {
            match (self.groups.get(first), second.map(|second| self.groups.get(second))) {
                (Some(None), _) => self.comms.insert(id, None),
                (Some(Some(first)), None) => self.comms.insert(id, plan(first, None)),
                (Some(Some(first)), Some(Some(Some(second))))
                    if !first.members.is_empty() && !second.members.is_empty() =>
                {
                    self.comms.insert(id, plan(first, Some(second)));
                }
                _ => {}
            }
        }
        for (handles, table) in [(&all.windows, &mut self.windows), (&all.files, &mut self.files)] {
            for &Handle { id, comm } in handles {
                let comm = self.comms.get(comm).and_then(Option::as_ref);
                table.insert(id, comm.and_then(|comm| plan(&comm.first, comm.second.as_ref())));
            }
        }

        planned
    }

    /// See [`INTER_COMMUNICATOR`].
    fn split_marked_inter_communicators(&self, all: &Definitions, list: &mut [Communicator]) {
        for &definitions::Comm { id, name, .. } in &all.comms {
            if let Some(name) = name
                && let Some(second) = all.text(name).strip_prefix(INTER_COMMUNICATOR)
                && let Some(Some(comm)) = self.comms.get(id)
            {
                let Communicator { members, second_group } = &mut list[comm.id.index()];
                *second_group =
                    second.parse().ok().filter(|at| (1..members.len() as u32).contains(at));
            }
        }
    }

    pub(super) fn check_size(&self) -> Result<(), Otf2LoadError> {
        let what = "members in all its communicators, windows, files and epochs";
        match self.memberships.load(Ordering::Relaxed) {
            ..=MAX_MEMBERSHIPS => Ok(()),
            _ => Err(Otf2LoadError::TooLarge { what, limit: MAX_MEMBERSHIPS }),
        }
    }

    /// A copy of a group's members, or none once [`Self::check_size`] fails.
    pub(super) fn members(&self, group: &Group) -> Vec<Rank> {
        self.memberships.fetch_add(group.members.len() as u64, Ordering::Relaxed);
        self.check_size().map(|()| group.members.clone()).unwrap_or_default()
    }

    fn add_groups(&mut self, all: &Definitions, world_size: u32) {
        for defined in &all.groups {
            let listed = match defined.kind {
                _ if defined.paradigm != paradigm::MPI => None,
                group::COMM_GROUP | group::COMM_LOCATIONS => Some(&defined.members[..]),
                group::COMM_SELF => Some(&[][..]),
                _ => None,
            };
            let Some(listed) = listed else {
                self.groups.insert(defined.id, None);
                continue;
            };
            let members: Vec<Rank> = listed.iter().map(|&member| Rank(member as u32)).collect();
            let mut sorted = members.clone();
            sorted.sort_unstable();
            sorted.dedup();
            if sorted.len() == listed.len()
                && listed.iter().all(|&member| member < world_size.into())
            {
                let names_world_ranks =
                    defined.flags & group_flag::GLOBAL_MEMBERS != 0 && !members.is_empty();
                let group = Group { members, sorted, names_world_ranks };
                self.groups.insert(defined.id, Some(Arc::new(group)));
            }
        }
    }
}
