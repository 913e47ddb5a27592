//! Defines a run's regions, groups, communicators and windows, and knows their ids.

use laggard_load::conventions::{INTER_COMMUNICATOR, REGION_GROUPS, RegionRole, pattern, shorten};
use laggard_model::{CallTree, CollectiveOp, CommId, Communicator, PathId, Rank, RegionKind, Run};
use laggard_otf2::codes::{group, paradigm, role};
use laggard_otf2::{DefinitionWriter, NewRegion};
use rustc_hash::FxHashMap;

use super::collectives;

/// A region of the archive, and what a loader will take it for.
#[derive(Clone, Copy)]
pub(super) struct ArchiveRegion {
    pub(super) id: u32,
    pub(super) role: RegionRole,
    /// The collective operation that its function performs, as OTF2 numbers it.
    pub(super) operation: Option<u8>,
}

struct Group {
    id: u32,
    /// Each member with its position, sorted by rank.
    positions: Vec<(Rank, u32)>,
}

struct Comm {
    /// An index into the catalogue's groups.
    group: usize,
    /// Its id as a window, if it is used as one.
    window: Option<u32>,
}

pub(super) struct Catalogue {
    /// By path.
    regions: Vec<ArchiveRegion>,
    groups: Vec<Group>,
    known: FxHashMap<Vec<Rank>, usize>,
    /// The group of the communicators like `MPI_COMM_SELF`, of which OTF2 allows one.
    self_group: Option<usize>,
    /// The ids of communicators are the run's.
    comms: Vec<Comm>,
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
        let mut all = Catalogue {
            regions,
            groups: vec![],
            known: <_>::default(),
            self_group: None,
            comms: vec![],
        };
        let mut has_world = false;
        for (id, Communicator { members, second_group }) in run.communicators.iter().enumerate() {
            let group = match members.is_empty() {
                true => all.define_self(definitions),
                false => all.define_group(members, definitions),
            };
            let is_world = members.len() == run.world_size as usize;
            let name = match second_group {
                Some(second) => format!("{INTER_COMMUNICATOR}{second}"),
                None if is_world && !std::mem::replace(&mut has_world, true) => {
                    "MPI_COMM_WORLD".into()
                }
                None => format!("Communicator {id}"),
            };
            definitions.communicator(&name, all.groups[group].id);
            all.comms.push(Comm { group, window: None });
        }
        for process in &run.processes {
            for (_, neighbours) in &process.neighbours {
                all.define_group(&distinct(neighbours), definitions);
            }
            for thread in &process.threads {
                for epoch in &thread.epochs {
                    all.define_group(&distinct(&epoch.peers), definitions);
                }
                let fences = thread.collectives.iter().filter(|own| own.op == CollectiveOp::Fence);
                let epochs = thread.epochs.iter().map(|epoch| epoch.window);
                for CommId(comm) in fences.map(|fence| fence.comm).chain(epochs) {
                    let define = || definitions.window(&format!("Window {comm}"), comm);
                    all.comms[comm as usize].window.get_or_insert_with(define);
                }
            }
        }
        all
    }

    fn define_self(&mut self, definitions: &mut DefinitionWriter) -> usize {
        *self.self_group.get_or_insert_with(|| {
            let id = definitions.group("", group::COMM_SELF, std::iter::empty());
            self.groups.push(Group { id, positions: Vec::new() });
            self.groups.len() - 1
        })
    }

    fn define_group(&mut self, members: &[Rank], definitions: &mut DefinitionWriter) -> usize {
        if let Some(&known) = self.known.get(members) {
            return known;
        }
        let id = definitions.group("", group::COMM_GROUP, members.iter().map(|rank| rank.0.into()));
        let mut positions: Vec<_> = members.iter().copied().zip(0..).collect();
        positions.sort_unstable();
        self.known.insert(members.to_vec(), self.groups.len());
        self.groups.push(Group { id, positions });
        self.groups.len() - 1
    }

    pub(super) fn region(&self, path: PathId) -> ArchiveRegion {
        self.regions[path.index()]
    }

    /// The group of an epoch's peers, or of a rank's neighbours.
    pub(super) fn group(&self, ranks: &[Rank]) -> u32 {
        self.groups[self.known[&distinct(ranks)]].id
    }

    /// The window of a fence or an epoch.
    pub(super) fn window(&self, comm: CommId) -> u32 {
        self.comms[comm.index()].window.expect("every fence and epoch has defined its window")
    }

    /// The number by which a communicator's members know a world rank.
    pub(super) fn position(&self, comm: CommId, rank: Rank) -> u32 {
        let positions = &self.groups[self.comms[comm.index()].group].positions;
        let index = positions.binary_search_by_key(&rank, |&(member, _)| member);
        index.map_or(0, |index| positions[index].1)
    }
}

/// Gives the region of each path.
fn define_regions(run: &Run, definitions: &mut DefinitionWriter) -> Vec<ArchiveRegion> {
    let tree = &run.tree;
    let mut known = FxHashMap::default();
    let mut kinds = Vec::new();
    let mut regions = Vec::new();
    for path in (0..tree.path_count() as u32).map(PathId) {
        regions.push(*known.entry(tree.region_of(path)).or_insert_with(|| {
            kinds.push(tree.kind(path));
            define_region(tree, path, definitions)
        }));
    }
    for (kind, name) in REGION_GROUPS {
        let members: Vec<u64> =
            (0..kinds.len() as u64).filter(|&id| kinds[id as usize] == kind).collect();
        if !members.is_empty() {
            definitions.group(name, group::REGIONS, members.into_iter());
        }
    }
    regions
}

/// Defines the region that a path ends in.
fn define_region(
    tree: &CallTree,
    path: PathId,
    definitions: &mut DefinitionWriter,
) -> ArchiveRegion {
    let function = tree.mpi_function(path);
    let role = function.map_or(RegionRole::Plain, RegionRole::of);
    let operation = function.and_then(collectives::operation_of);
    let source = tree.source(path).filter(|_| function.is_none());
    let id = definitions.region(NewRegion {
        name: shorten(tree.original_name(path)),
        role: otf2_role(tree.kind(path), role, operation),
        paradigm: if function.is_some() { paradigm::MPI } else { paradigm::COMPILER },
        source: source.map(|source| (shorten(&source.file), source.line)),
    });
    ArchiveRegion { id, role, operation }
}

/// Other tools sort calls by this.
fn otf2_role(kind: RegionKind, call: RegionRole, operation: Option<u8>) -> u8 {
    use RegionKind::{Function, GpuKernel, GpuRuntime, GpuWait, Library, Mpi, OpenMp};
    match (call, operation.map(|code| pattern(code, false))) {
        _ if !matches!(
            kind,
            Function | Library | Mpi | OpenMp | GpuWait | GpuRuntime | GpuKernel
        ) =>
        {
            role::ARTIFICIAL
        }
        (RegionRole::Collective, Some(CollectiveOp::Barrier)) => role::BARRIER,
        (RegionRole::Collective, Some(CollectiveOp::OneToAll)) => role::COLL_ONE2ALL,
        (RegionRole::Collective, Some(CollectiveOp::AllToOne)) => role::COLL_ALL2ONE,
        (RegionRole::Collective, Some(CollectiveOp::AllToAll | CollectiveOp::AllToSome)) => {
            role::COLL_ALL2ALL
        }
        (RegionRole::Collective | RegionRole::Neighbourhood, _) => role::COLL_OTHER,
        _ if call.starts_operation() => role::POINT2POINT,
        _ if call.bounds_epoch() => role::RMA,
        _ => role::FUNCTION,
    }
}
