//! What a region is, from its definition and above all its name.

#![expect(missing_docs, reason = "the enums are explained as wholes")]

use std::borrow::Cow;

use laggard_model::{CallTree, RegionId, RegionKind, SourceLine};
use laggard_otf2::codes::{paradigm, role};

use super::definitions::{self, Definitions};
use super::id_map::IdMap;

/// Longer names are cut, since every call path below a region repeats its name.
const LONGEST_NAME: usize = 4096;

/// What the replay must know of a region. The MPI calls come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Plain,
    Parallel,
    TeamBarrier,
    /// An MPI call that need not hold any record.
    Mpi,
    Init,
    Finalize,
    /// The Wait family.
    Wait,
    /// The Test family.
    Test,
    WinPost,
    WinStart,
    WinComplete,
    WinWait,
    WinTest,
    /// `MPI_Send` and `MPI_Ssend`, which may wait for the receiver.
    Send,
    /// A send that completes whatever the receiver does.
    BufferedSend,
    /// Any other call that starts a send.
    OtherSend,
    Receive,
    SendReceive,
    Collective,
    /// A collective among neighbours, whose records look like those of one among all.
    Neighbourhood,
}

impl Role {
    #[inline(always)]
    pub(super) fn is_mpi(self) -> bool {
        self >= Role::Mpi
    }

    /// Whether the call returns only when the receives and collectives that it completes are done.
    #[inline(always)]
    pub fn blocks(self) -> bool {
        self.is_mpi() && self != Role::Test
    }

    /// Whether waiting in the call can only be found from a record that a tracer may leave out.
    pub(super) fn needs_records(self) -> bool {
        self >= Role::WinPost && self != Role::WinTest
    }

    pub fn of_call(name: &str) -> Role {
        const COLLECTIVES: [&str; 8] =
            ["barrier", "bcast", "gather", "scatter", "all", "reduce", "scan", "exscan"];
        let name = name.strip_prefix("MPI_").unwrap_or(name).to_ascii_lowercase();
        // The large-count forms behave as the plain ones do.
        match name.strip_suffix("_c").unwrap_or(&name) {
            "init" | "init_thread" => Role::Init,
            "finalize" => Role::Finalize,
            "wait" | "waitall" | "waitany" | "waitsome" => Role::Wait,
            "test" | "testall" | "testany" | "testsome" | "request_get_status" => Role::Test,
            "win_post" => Role::WinPost,
            "win_start" => Role::WinStart,
            "win_complete" => Role::WinComplete,
            "win_wait" => Role::WinWait,
            "win_test" => Role::WinTest,
            "send" | "ssend" => Role::Send,
            "bsend" | "ibsend" => Role::BufferedSend,
            "rsend" | "isend" | "issend" | "irsend" => Role::OtherSend,
            "recv" | "irecv" | "mrecv" => Role::Receive,
            "sendrecv" | "sendrecv_replace" | "isendrecv" | "isendrecv_replace" | "start"
            | "startall" => Role::SendReceive,
            "win_fence" => Role::Collective,
            "alloc_mem" | "reduce_local" => Role::Mpi,
            other if other.ends_with("_init") => Role::Mpi,
            other if other.contains("neighbor_all") => Role::Neighbourhood,
            other => {
                let blocking = other.strip_prefix('i').unwrap_or(other);
                let is_collective = COLLECTIVES.iter().any(|start| blocking.starts_with(start));
                if is_collective { Role::Collective } else { Role::Mpi }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub(super) id: RegionId,
    pub(super) role: Role,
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
    /// The region in which EZTrace ends, and by which its archives are known.
    pub(super) eztrace_end: Option<RegionId>,
}

impl Regions {
    pub(super) fn new(all: &Definitions, tree: &mut CallTree) -> Self {
        let mut plain = |name, kind| Region { id: tree.region(name, kind), role: Role::Plain };
        let mut regions = Regions {
            by_id: IdMap::default(),
            undefined: plain("(undefined region)", RegionKind::Function),
            outside: plain("(outside any region)", RegionKind::Function),
            paused: plain("(measurement off)", RegionKind::Unrecorded),
            idle: plain("(idle thread)", RegionKind::IdleThread),
            sources: Vec::new(),
            eztrace_end: None,
        };
        regions.sources.resize(regions.idle.id.index() + 1, None);
        let marks_mpi = all.regions.iter().any(|region| region.paradigm == paradigm::MPI);
        let grouped = super::marks::region_kinds(all);
        for region in &all.regions {
            let (name, kind, role) = classify(region, shorten(all.text(region.name)), marks_mpi);
            let grouped = grouped.get(&region.id).filter(|_| kind == RegionKind::Function);
            let id = tree.region(&name, grouped.copied().unwrap_or(kind));
            if id.index() == regions.sources.len() {
                let (file, line) = (shorten(all.text(region.file)), region.line);
                let known = !role.is_mpi() && !file.is_empty() && line > 0;
                regions.sources.push(known.then(|| SourceLine { file: file.into(), line }));
            }
            if name == "EZTrace finalize" {
                regions.eztrace_end = Some(id);
            }
            regions.by_id.insert(region.id, Region { id, role });
        }
        regions
    }
}

pub fn shorten(name: &str) -> &str {
    let end = (0..=LONGEST_NAME.min(name.len())).rfind(|&end| name.is_char_boundary(end));
    &name[..end.unwrap_or(0)]
}

/// Where the archive marks no region as MPI's, as EZTrace's do not, the name alone decides.
fn classify<'a>(
    region: &definitions::Region,
    name: &'a str,
    marks_mpi: bool,
) -> (Cow<'a, str>, RegionKind, Role) {
    let marked = region.paradigm == paradigm::MPI;
    if (marked || !marks_mpi || region.paradigm == paradigm::UNKNOWN)
        && let Some(call) = c_name(name, marked, region.paradigm != paradigm::COMPILER)
    {
        let role = Role::of_call(&call);
        return (call, RegionKind::Mpi, role);
    }
    let (kind, role) = match (region.paradigm, region.role) {
        (paradigm::OPENMP, role::PARALLEL) => (RegionKind::Function, Role::Parallel),
        (paradigm::OPENMP, role::BARRIER | role::IMPLICIT_BARRIER) => {
            (RegionKind::OpenMp, Role::TeamBarrier)
        }
        _ if name == "MEASUREMENT OFF" => (RegionKind::Unrecorded, Role::Plain),
        _ => (RegionKind::Function, Role::Plain),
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
