//! Defines a run's regions, groups, communicators and windows, and knows their ids.

use laggard_load::conventions::{INTER_COMMUNICATOR, REGION_GROUPS};
use laggard_load::conventions::{Role, shorten};
use laggard_model::{CollectiveOp, CommId, Communicator, PathId, Rank, RegionKind, Run};
use laggard_otf2::codes::{group, paradigm, role};
use laggard_otf2::{DefinitionWriter, NewRegion};
use rustc_hash::FxHashMap;

use super::collectives;

/// A region of the archive, and what a loader will take it for.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub(super) id: u32,
    pub(super) role: Role,
    /// The collective operation that its name stands for.
    pub(super) operation: Option<u8>,
}

struct Group {
    id: u32,
    /// Each member with its position, sorted by rank.
    positions: Vec<(Rank, u32)>,
}

pub(super) struct Catalogue {
    /// By path.
    regions: Vec<Region>,
    groups: Vec<Group>,
    known: FxHashMap<Vec<Rank>, usize>,
    /// By communicator, whose ids are the run's: its group, and its window.
    comms: Vec<(usize, Option<u32>)>,
}

/// A group names each rank once, though a rank may be another's neighbour twice.
fn distinct(ranks: &[Rank]) -> Vec<Rank> {
    let mut ranks = ranks.to_vec();
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}

impl Catalogue {
    pub(super) fn new(run: &Run, definitions: &mut DefinitionWriter) -> Self {
        let regions = define_regions(run, definitions);
        let mut all = Catalogue { regions, groups: vec![], known: <_>::default(), comms: vec![] };
        let mut has_world = false;
        for (id, Communicator { members, second_group }) in run.communicators.iter().enumerate() {
            let group = all.define_group(members, definitions);
            let is_world = members.len() == run.world_size as usize;
            let name = match second_group {
                Some(second) => format!("{INTER_COMMUNICATOR}{second}"),
                None if is_world && !std::mem::replace(&mut has_world, true) => {
                    "MPI_COMM_WORLD".into()
                }
                None => format!("Communicator {id}"),
            };
            definitions.communicator(&name, all.groups[group].id);
            all.comms.push((group, None));
        }
        for process in &run.processes {
            for (_, neighbours) in &process.neighbours {
                all.define_group(&distinct(neighbours), definitions);
            }
            for thread in &process.threads {
                for epoch in &thread.epochs {
                    all.define_group(&distinct(&epoch.peers), definitions);
                }
                let fences = thread.collectives.iter().filter(|c| c.op == CollectiveOp::Fence);
                let epochs = thread.epochs.iter().map(|epoch| epoch.window);
                for CommId(comm) in fences.map(|fence| fence.comm).chain(epochs) {
                    let define = || definitions.window(&format!("Window {comm}"), comm);
                    all.comms[comm as usize].1.get_or_insert_with(define);
                }
            }
        }
        all
    }

    fn define_group(&mut self, members: &[Rank], definitions: &mut DefinitionWriter) -> usize {
        if let Some(&known) = self.known.get(members) {
            return known;
        }
        let kind = if members.is_empty() { group::COMM_SELF } else { group::COMM_GROUP };
        let id = definitions.group("", kind, members.iter().map(|rank| rank.0.into()));
        let mut positions: Vec<_> = members.iter().copied().zip(0..).collect();
        positions.sort_unstable();
        self.known.insert(members.to_vec(), self.groups.len());
        self.groups.push(Group { id, positions });
        self.groups.len() - 1
    }

    pub(super) fn region(&self, path: PathId) -> Region {
        self.regions[path.index()]
    }

    /// The group of an epoch's peers, or of a rank's neighbours.
    pub(super) fn group(&self, ranks: &[Rank]) -> u32 {
        self.groups[self.known[&distinct(ranks)]].id
    }

    /// The window of a fence or an epoch.
    pub(super) fn window(&self, comm: CommId) -> u32 {
        self.comms[comm.index()].1.expect("every fence and epoch has defined its window")
    }

    /// The number by which a communicator's members know a world rank.
    pub(super) fn position(&self, comm: CommId, rank: Rank) -> u32 {
        let positions = &self.groups[self.comms[comm.index()].0].positions;
        positions.binary_search_by_key(&rank, |member| member.0).map_or(0, |at| positions[at].1)
    }
}

fn define_regions(run: &Run, definitions: &mut DefinitionWriter) -> Vec<Region> {
    let tree = &run.tree;
    let (mut known, mut kinds) = (FxHashMap::default(), Vec::new());
    let region_of = |path: PathId| {
        *known.entry(tree.region_of(path)).or_insert_with(|| {
            let (name, kind) = (shorten(tree.name(path)), tree.kind(path));
            let is_mpi = kind == RegionKind::Mpi;
            let role = if is_mpi { Role::of_call(name) } else { Role::Plain };
            let operation = collectives::operation_of(name).filter(|_| is_mpi);
            let source = tree.source(path).filter(|_| !is_mpi);
            let id = definitions.region(NewRegion {
                name,
                role: otf2_role(kind, role, operation),
                paradigm: if is_mpi { paradigm::MPI } else { paradigm::COMPILER },
                source: source.map(|source| (shorten(&source.file), source.line)),
            });
            kinds.push(kind);
            Region { id, role, operation }
        })
    };
    let regions = (0..tree.path_count() as u32).map(PathId).map(region_of).collect();
    for (kind, name) in REGION_GROUPS {
        let members: Vec<u64> = (0..).zip(&kinds).filter(|r| *r.1 == kind).map(|r| r.0).collect();
        if !members.is_empty() {
            definitions.group(name, group::REGIONS, members.into_iter());
        }
    }
    regions
}

/// Other tools sort calls by this.
fn otf2_role(kind: RegionKind, call: Role, operation: Option<u8>) -> u8 {
    use RegionKind::{Function, GpuWait, Library, Mpi, OpenMp};
    match (call, operation.map(|code| laggard_load::conventions::pattern(code, false))) {
        _ if !matches!(kind, Function | Library | Mpi | OpenMp | GpuWait) => role::ARTIFICIAL,
        (Role::Collective, Some(CollectiveOp::Barrier)) => role::BARRIER,
        (Role::Collective, Some(CollectiveOp::OneToAll)) => role::COLL_ONE2ALL,
        (Role::Collective, Some(CollectiveOp::AllToOne)) => role::COLL_ALL2ONE,
        (Role::Collective, Some(CollectiveOp::AllToAll | CollectiveOp::AllToSome)) => {
            role::COLL_ALL2ALL
        }
        (Role::Collective | Role::Neighbourhood, _) => role::COLL_OTHER,
        _ if call >= Role::Send => role::POINT2POINT,
        _ if call >= Role::WinPost => role::RMA,
        _ => role::FUNCTION,
    }
}
