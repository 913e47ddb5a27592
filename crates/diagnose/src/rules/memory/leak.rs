//! Objects that the application made again and again, and never freed.

use laggard_model::{CallTree, Ending};

use super::{MemoryUse, candidate};
use crate::code::CallSite;
use crate::evidence::Evidence;
use crate::evidence::amounts::first_max_by_key;
use crate::evidence::memory::RankMemory;
use crate::evidence::memory::leaks::{ObjectKind, Unfreed, unfreed};
use crate::rules::Candidate;

/// A rank that stopped early might still have freed its objects, so it needs this many times more.
const UNFINISHED_FACTOR: u64 = 10;

/// The objects of one kind that the call which leaks most has left.
#[derive(Clone, Debug, PartialEq)]
pub struct Leak {
    /// What they are.
    pub kind: ObjectKind,
    /// How many.
    pub count: u64,
    /// What the library took in that call and still held.
    pub held_bytes: u64,
    /// The call.
    pub site: CallSite,
    /// Its call path, from the root down.
    pub path: Vec<String>,
    /// How many calls of the rank leak such objects.
    pub leaking_sites: usize,
    /// Whether the rank ran to its end, so that it would never have freed them.
    pub has_finished: bool,
}

/// One finding for each kind of object.
pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let mut leaks = Vec::new();
    for &rank in &evidence.memory {
        let many = unfreed(rank).into_iter().filter(|objects| is_leak(rank, objects));
        leaks.extend(many.map(|objects| (rank, objects)));
    }
    let kinds = ObjectKind::ALL.into_iter();
    kinds.filter_map(|kind| of_kind(&evidence.run.tree, &leaks, kind)).collect()
}

fn is_leak(rank: RankMemory, objects: &Unfreed) -> bool {
    // More than a program keeps on purpose from one call.
    let min_count = match objects.kind {
        ObjectKind::Communicator | ObjectKind::Window => 16,
        ObjectKind::Datatype
        | ObjectKind::Group
        | ObjectKind::Info
        | ObjectKind::Operation
        | ObjectKind::Request => 64,
    };
    objects.count >= min_count * if has_finished(rank) { 1 } else { UNFINISHED_FACTOR }
}

fn has_finished(rank: RankMemory) -> bool {
    rank.process.ending == Ending::Finished
}

fn of_kind(
    tree: &CallTree,
    leaks: &[(RankMemory, Unfreed)],
    kind: ObjectKind,
) -> Option<Candidate> {
    let leaks = leaks.iter().filter(|(_, objects)| objects.kind == kind);
    let (worst, objects) = first_max_by_key(leaks.clone(), |(_, objects)| objects.count)?;
    let ranks = leaks.map(|(rank, _)| rank.rank());
    let origin = objects.origin;
    let leak = Leak {
        kind,
        count: objects.count,
        held_bytes: objects.bytes,
        site: CallSite::of_path(tree, origin.path, origin.source.as_ref()),
        path: tree.names(origin.path).into_iter().map(str::to_owned).collect(),
        leaking_sites: ranks.clone().filter(|&rank| rank == worst.rank()).count(),
        has_finished: has_finished(*worst),
    };
    Some(candidate(MemoryUse::Leak(leak), worst.rank(), ranks))
}
