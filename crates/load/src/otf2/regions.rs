//! What a region is, from its definition and above all its name.

use std::borrow::Cow;

use laggard_model::{CallTree, MpiFunction, RegionId, RegionKind, SourceLine, waits_for_gpu};
use laggard_otf2::codes::{group, paradigm, role};
use rustc_hash::{FxHashMap, FxHashSet};

use super::conventions::{REGION_GROUPS, RegionRole, shorten};
use super::definitions::{self, Definitions};
use super::id_map::IdMap;
use crate::symbols::demangled_region;

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub(super) id: RegionId,
    pub(super) role: RegionRole,
}

/// The archive's regions, and those that stand for time outside them.
pub(super) struct Regions {
    pub(super) by_id: IdMap<Region>,
    /// Indexed by [`RegionId`], for all the regions here.
    pub(super) sources: Vec<Option<SourceLine>>,
    pub(super) undefined: Region,
    pub(super) outside: Region,
    pub(super) paused: Region,
    pub(super) idle: Region,
    /// The archive's ids of the regions that its tracer made up, such as one for an idle GPU.
    pub(super) artificial: FxHashSet<u32>,
    /// The region in which EZTrace ends, and by which its archives are known.
    pub(super) eztrace_end: Option<RegionId>,
}

impl Regions {
    pub(super) fn new(all: &Definitions, tree: &mut CallTree) -> Self {
        let mut plain =
            |name, kind| Region { id: tree.region(name, kind), role: RegionRole::Plain };
        let mut regions = Regions {
            by_id: IdMap::default(),
            undefined: plain("(undefined region)", RegionKind::Function),
            outside: plain("(outside any region)", RegionKind::Function),
            paused: plain("(measurement off)", RegionKind::Unrecorded),
            idle: plain("(idle thread)", RegionKind::IdleThread),
            sources: Vec::new(),
            artificial: FxHashSet::default(),
            eztrace_end: None,
        };
        regions.sources.resize(regions.idle.id.index() + 1, None);
        let marks_mpi = all.regions.iter().any(|region| region.paradigm == paradigm::MPI);
        let grouped = region_kinds(all);
        for region in &all.regions {
            let (name, kind, role) = classify(region, shorten(all.text(region.name)), marks_mpi);
            let is_by_name = matches!(kind, RegionKind::Function | RegionKind::GpuWait);
            let grouped = grouped.get(&region.id).filter(|_| is_by_name);
            let id = tree.region(&name, grouped.copied().unwrap_or(kind));
            if id.index() == regions.sources.len() {
                if let Some(function) = demangled_region(&name) {
                    tree.set_demangled(id, shorten(&function));
                }
                let file = shorten(all.text(region.file));
                let line = region.line;
                let has_source = !role.is_mpi() && !file.is_empty() && line > 0;
                regions.sources.push(has_source.then(|| SourceLine { file: file.into(), line }));
            }
            if region.role == role::ARTIFICIAL {
                regions.artificial.insert(region.id);
            }
            if name == "EZTrace finalize" {
                regions.eztrace_end = Some(id);
            }
            regions.by_id.insert(region.id, Region { id, role });
        }
        regions
    }
}

/// The kinds of the regions that are in one of [`REGION_GROUPS`].
fn region_kinds(all: &Definitions) -> FxHashMap<u32, RegionKind> {
    let mut kinds = FxHashMap::default();
    for defined in all.groups.iter().filter(|defined| defined.kind == group::REGIONS) {
        if let Some(&(kind, _)) =
            REGION_GROUPS.iter().find(|(_, name)| *name == all.text(defined.name))
        {
            kinds.extend(defined.members.iter().map(|&region| (region as u32, kind)));
        }
    }
    kinds
}

/// Where the archive marks no region as MPI's, as EZTrace's do not, the name alone decides.
fn classify<'a>(
    region: &definitions::RegionDefinition,
    name: &'a str,
    marks_mpi: bool,
) -> (Cow<'a, str>, RegionKind, RegionRole) {
    let marked = region.paradigm == paradigm::MPI;
    if (marked || !marks_mpi || region.paradigm == paradigm::UNKNOWN)
        && let Some(call) = c_name(name, marked, region.paradigm != paradigm::COMPILER)
    {
        let role = RegionRole::of(MpiFunction::named(&call));
        return (call, RegionKind::Mpi, role);
    }
    let (kind, role) = match (region.paradigm, region.role) {
        (paradigm::OPENMP, role::PARALLEL) => (RegionKind::Function, RegionRole::Parallel),
        (paradigm::OPENMP, role::BARRIER | role::IMPLICIT_BARRIER) => {
            (RegionKind::OpenMp, RegionRole::TeamBarrier)
        }
        _ if waits_for_gpu(name) => (RegionKind::GpuWait, RegionRole::Plain),
        // Score-P marks the part of a call in which it waits for the GPU itself.
        (
            paradigm::CUDA | paradigm::HIP | paradigm::OPENCL,
            role::BARRIER | role::IMPLICIT_BARRIER,
        ) => (RegionKind::GpuWait, RegionRole::Plain),
        (paradigm::CUDA | paradigm::HIP | paradigm::OPENCL, _) => {
            (RegionKind::GpuRuntime, RegionRole::Plain)
        }
        _ if name == "MEASUREMENT OFF" => (RegionKind::Unrecorded, RegionRole::Plain),
        _ => (RegionKind::Function, RegionRole::Plain),
    };
    (if name.is_empty() { "(unnamed region)" } else { name }.into(), kind, role)
}

/// The C name of an MPI call, which tracers also write as `MPI_Send()` and as `mpi_send_`.
fn c_name(name: &str, marked: bool, may_be_fortran: bool) -> Option<Cow<'_, str>> {
    let name = name.trim_end().trim_end_matches("()");
    if let Some(rest) = name.strip_prefix("MPI_") {
        return (marked || rest.starts_with(|c: char| c.is_ascii_uppercase())).then(|| name.into());
    }
    let fortran = name.strip_prefix("mpi_").filter(|_| may_be_fortran);
    match fortran.filter(|rest| marked || rest.ends_with('_')) {
        Some(rest) => {
            let mut letters = rest.trim_end_matches('_').chars();
            Some(format!("MPI_{}{}", letters.next()?.to_ascii_uppercase(), letters.as_str()).into())
        }
        None => (marked && name.starts_with("MPI")).then(|| name.into()),
    }
}
