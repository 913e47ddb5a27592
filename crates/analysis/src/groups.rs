//! Who is in which communicator.

use laggard_model::{CommId, Communicator, Rank};
use rustc_hash::FxHashMap;

/// A list of members that any number of communicators may share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupId(u32);

impl GroupId {
    /// All ranks, whether or not a communicator lists them.
    pub const WORLD: GroupId = GroupId(u32::MAX);
}

enum Members {
    Consecutive {
        first: u32,
        count: u32,
    },
    /// Each rank with its position, sorted by rank.
    Listed(Vec<(Rank, u32)>),
}

/// The communicators of a run, indexed for questions of membership.
pub(crate) struct Groups<'a> {
    communicators: &'a [Communicator],
    group_of: Vec<GroupId>,
    groups: Vec<Members>,
}

impl<'a> Groups<'a> {
    pub fn new(communicators: &'a [Communicator]) -> Self {
        let mut known = FxHashMap::default();
        let mut groups = Vec::new();
        let mut group_of = Vec::with_capacity(communicators.len());
        for communicator in communicators {
            let group = known.entry(&communicator.members[..]).or_insert_with_key(|members| {
                groups.push(Members::new(members));
                GroupId(groups.len() as u32 - 1)
            });
            group_of.push(*group);
        }
        Groups { communicators, group_of, groups }
    }

    pub fn communicator(&self, comm: CommId) -> Option<&'a Communicator> {
        self.communicators.get(comm.index())
    }

    pub fn group(&self, comm: CommId) -> GroupId {
        self.group_of.get(comm.index()).copied().unwrap_or(GroupId::WORLD)
    }

    /// Where a rank stands in a group, if it is a member.
    pub fn position(&self, group: GroupId, rank: Rank) -> Option<u32> {
        match self.groups.get(group.0 as usize) {
            None => Some(rank.0),
            Some(&Members::Consecutive { first, count }) => {
                rank.0.checked_sub(first).filter(|&position| position < count)
            }
            Some(Members::Listed(members)) => {
                members.binary_search_by_key(&rank, |member| member.0).ok().map(|at| members[at].1)
            }
        }
    }
}

impl Members {
    fn new(ranks: &[Rank]) -> Self {
        if ranks.windows(2).all(|pair| pair[0].0.checked_add(1) == Some(pair[1].0)) {
            let first = ranks.first().map_or(0, |rank| rank.0);
            return Members::Consecutive { first, count: ranks.len() as u32 };
        }
        let mut members: Vec<_> = ranks.iter().copied().zip(0..).collect();
        members.sort_unstable();
        Members::Listed(members)
    }
}
