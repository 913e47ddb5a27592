//! The control variables that give memory back, in the library that the job used.

use laggard_model::launch::{Launcher, Provider};
use laggard_model::mpi_memory::AllocationOrigin;

use super::RankMemory;

/// Open MPI's byte transfer layers have their settings whether or not they carry messages. They do
/// only under this point-to-point layer.
const PML_WITH_BTLS: &str = "ob1";

/// The eager limit for messages from a rank to itself.
const SELF_EAGER_LIMITS: &[&str] = &["btl_self_eager_limit"];
/// Those for messages within a node. The first that the library has is the one that applies.
const NODE_EAGER_LIMITS: &[&str] = &[
    "btl_vader_eager_limit",
    "btl_sm_eager_limit",
    "btl_tcp_eager_limit",
    "MV2_SMP_EAGERSIZE",
    "MPIR_CVAR_CH4_MVP_SHM_POSIX_CELL_SIZE",
    "MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_CELL_SIZE",
];
/// The same for messages between nodes.
const NETWORK_EAGER_LIMITS: &[&str] = &[
    "btl_openib_eager_limit",
    "btl_uct_eager_limit",
    "btl_ofi_eager_limit",
    "btl_tcp_eager_limit",
    "MV2_IBA_EAGER_THRESHOLD",
    MPICH_OFI_EAGER_LIMIT,
];
const MPICH_OFI_EAGER_LIMIT: &str = "MPIR_CVAR_CH4_OFI_EAGER_MAX_MSG_SIZE";
/// UCX's own: see `ucx_info -f`.
const UCX_EAGER_LIMIT: &str = "UCX_RNDV_THRESH";

/// The size of the segment that each rank of a node makes and all others map, in Open MPI.
const SEGMENT_SIZES: &[&str] = &["btl_vader_segment_size", "btl_sm_segment_size"];
/// Open MPI accepts no smaller one.
const MIN_SEGMENT_BYTES: u64 = 2 << 20;
/// The number of cells in that segment, in MPICH and MVAPICH.
const CELL_COUNTS: &[&str] =
    &["MPIR_CVAR_CH4_MVP_SHM_POSIX_NUM_CELLS", "MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_NUM_CELLS"];
/// With fewer, MPICH's queues stop flowing.
const MIN_CELLS: u64 = 16;
/// Segments are advised to shrink by this factor, which gives back most of their memory.
const SEGMENT_SHRINK_FACTOR: u64 = 8;

/// The number of ranks from which a library connects peers only when they first talk.
const ON_DEMAND_THRESHOLDS: &[&str] =
    &["mpi_add_procs_cutoff", "MVP_ON_DEMAND_THRESHOLD", "MV2_ON_DEMAND_THRESHOLD"];

/// A new value for one of the MPI library's control variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    /// The variable.
    pub name: &'static str,
    /// The value that it had, if that is known.
    pub current: Option<u64>,
    /// The value to give it.
    pub advised: u64,
    /// What has to pass it on.
    pub launcher: Launcher,
}

impl Setting {
    /// Whether it is one of Open MPI's MCA parameters, and not a variable of the environment.
    pub fn is_mca_parameter(&self) -> bool {
        self.name.starts_with(|first: char| first.is_ascii_lowercase())
    }
}

/// A control variable, and the value that it had if that is known.
pub(crate) struct Control {
    pub name: &'static str,
    value: Option<u64>,
    launcher: Launcher,
}

impl Control {
    /// A variable of the environment, which applies whether or not MPI_T lists it.
    fn unlisted(rank: RankMemory, name: &'static str) -> Control {
        let listed = controls(rank, &[name]).next();
        listed.unwrap_or(Control { name, value: None, launcher: rank.memory.launcher })
    }

    pub fn set_to(&self, advised: u64) -> Setting {
        Setting { name: self.name, current: self.value, advised, launcher: self.launcher }
    }
}

/// Those of the named control variables that the rank's library has, in the order of `names`.
fn controls(rank: RankMemory, names: &[&'static str]) -> impl Iterator<Item = Control> {
    names.iter().filter_map(move |&name| {
        let (_, value) = rank.memory.controls.iter().find(|(known, _)| known == name)?;
        Some(Control { name, value: value.parse().ok(), launcher: rank.memory.launcher })
    })
}

/// The limit under which messages of this size go between `rank` and `other` without a handshake.
/// `origin` is where the memory for them came from.
pub(crate) fn eager_limit(
    rank: RankMemory,
    other: Option<RankMemory>,
    origin: &AllocationOrigin,
    message_bytes: u64,
) -> Option<Control> {
    let pml = rank.memory.controls.iter().find(|(name, _)| name == "pml").map(|(_, pml)| &**pml);
    if origin.is_from_ucx() || pml == Some("ucx") {
        return Some(Control::unlisted(rank, UCX_EAGER_LIMIT));
    }
    if origin.is_from_libfabric() || pml.is_some_and(|pml| pml != PML_WITH_BTLS) {
        // These limits are the adapters'. Within a node, only Slingshot sends through those.
        let is_local = other.is_some_and(|other| other.memory.host == rank.memory.host);
        let provider = rank.memory.provider.filter(|&own| !is_local || own == Provider::Cxi);
        let of_provider = provider.and_then(provider_eager_limit);
        let of_mpich = || controls(rank, &[MPICH_OFI_EAGER_LIMIT]).next();
        return of_provider.map(|name| Control::unlisted(rank, name)).or_else(of_mpich);
    }
    let names = match other {
        Some(other) if other.rank() == rank.rank() => SELF_EAGER_LIMITS,
        Some(other) if other.memory.host == rank.memory.host => NODE_EAGER_LIMITS,
        _ => NETWORK_EAGER_LIMITS,
    };
    let control = controls(rank, names).next()?;
    control.value.is_none_or(|limit| limit >= message_bytes).then_some(control)
}

/// From libfabric's fi_cxi(7), fi_efa(7) and fi_rxm(7), and Intel's guide to PSM3.
fn provider_eager_limit(provider: Provider) -> Option<&'static str> {
    match provider {
        Provider::Cxi => Some("FI_CXI_RDZV_THRESHOLD"),
        Provider::Efa => Some("FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE"),
        Provider::Psm3 => Some("PSM3_MQ_RNDV_NIC_THRESH"),
        Provider::Psm2 => Some("PSM2_MQ_RNDV_HFI_THRESH"),
        // Its limit is the size of its buffers, and a second one lies above that.
        Provider::Rxm => None,
    }
}

/// A setting that makes each rank's shared buffers smaller.
pub(crate) fn smaller_segments(rank: RankMemory) -> Option<Setting> {
    shrunk(rank, SEGMENT_SIZES, MIN_SEGMENT_BYTES).or_else(|| shrunk(rank, CELL_COUNTS, MIN_CELLS))
}

fn shrunk(rank: RankMemory, names: &[&'static str], least: u64) -> Option<Setting> {
    let control = controls(rank, names).next()?;
    let current = control.value.filter(|&current| current > least)?;
    Some(control.set_to((current / SEGMENT_SHRINK_FACTOR).max(least)))
}

/// A setting that keeps the library from connecting all ranks of the job at the start.
pub(crate) fn connect_on_demand(rank: RankMemory, world_size: u64) -> Option<Setting> {
    let is_not_reached = |control: &Control| control.value >= Some(world_size);
    Some(controls(rank, ON_DEMAND_THRESHOLDS).find(is_not_reached)?.set_to(1))
}
