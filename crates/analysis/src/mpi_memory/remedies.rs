//! The settings that give memory back, in the words of the library in use.

use super::Accounted;

/// The eager limits for messages to the rank itself, within a node, and between nodes. The first
/// that the library has, and that lets the message through, is the one to lower.
const OWN_LIMITS: &str = "btl_self_eager_limit";
const NODE_LIMITS: &str = "btl_vader_eager_limit btl_sm_eager_limit btl_tcp_eager_limit \
    MV2_SMP_EAGERSIZE MPIR_CVAR_CH4_MVP_SHM_POSIX_CELL_SIZE MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_CELL_SIZE";
const NETWORK_LIMITS: &str = "btl_openib_eager_limit btl_uct_eager_limit btl_ofi_eager_limit \
    btl_tcp_eager_limit MV2_IBA_EAGER_THRESHOLD MPIR_CVAR_CH4_OFI_EAGER_MAX_MSG_SIZE";
/// The sizes of the segment that each rank of a node makes and all others map.
const SEGMENT_SIZES: &str = "btl_vader_segment_size btl_sm_segment_size";
const CELL_COUNT: &str =
    "MPIR_CVAR_CH4_MVP_SHM_POSIX_NUM_CELLS MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_NUM_CELLS";

/// A control variable, and the value that it had if that is known.
pub(super) struct Control<'a> {
    pub name: &'a str,
    pub value: Option<u64>,
}

impl Control<'_> {
    /// How to give it another value.
    pub fn set_to(&self, value: u64) -> String {
        let (name, now) = (self.name, self.value.map(|now| format!(" (now {now})")));
        let words = match name.starts_with(|first: char| first.is_ascii_lowercase()) {
            true => format!("`mpirun --mca {name} {value}`"),
            false => format!("`{name}={value}` in the job's environment"),
        };
        words + &now.unwrap_or_default()
    }
}

/// Those of the named control variables that the rank's library has, in the order of `names`.
fn controls<'a>(rank: Accounted<'a>, names: &'a str) -> impl Iterator<Item = Control<'a>> {
    names.split(' ').filter_map(move |name| {
        let (_, value) = rank.memory.controls.iter().find(|control| control.0 == name)?;
        Some(Control { name, value: value.parse().ok() })
    })
}

/// The limit under which messages of this size go from `sender` to `rank` without a handshake.
/// `owner` is the library that holds them.
pub(super) fn eager_limit<'a>(
    rank: Accounted<'a>,
    sender: Option<Accounted>,
    owner: &str,
    bytes: u64,
) -> Option<Control<'a>> {
    if owner == "UCX" {
        const NAME: &str = "UCX_RNDV_THRESH";
        return controls(rank, NAME).next().or(Some(Control { name: NAME, value: None }));
    }
    let names = match sender {
        Some(sender) if sender.rank() == rank.rank() => OWN_LIMITS,
        Some(sender) if sender.memory.host == rank.memory.host => NODE_LIMITS,
        _ => NETWORK_LIMITS,
    };
    controls(rank, names).next().filter(|control| control.value.is_none_or(|limit| limit >= bytes))
}

/// A setting that makes each rank's shared buffers smaller.
pub(super) fn smaller_segments(rank: Accounted) -> Option<String> {
    /// Open MPI's least, and the least that keeps MPICH's queues flowing.
    const LEAST: [(&str, u64); 2] = [(SEGMENT_SIZES, 2 << 20), (CELL_COUNT, 16)];
    LEAST.into_iter().find_map(|(names, least)| {
        let control = controls(rank, names).next()?;
        let now = control.value.filter(|&now| now > least)?;
        Some(control.set_to((now / 8).max(least)))
    })
}

/// A setting that keeps the library from connecting all of so many ranks at the start.
pub(super) fn on_demand(rank: Accounted, ranks: u64) -> Option<String> {
    const THRESHOLDS: &str = "mpi_add_procs_cutoff MVP_ON_DEMAND_THRESHOLD MV2_ON_DEMAND_THRESHOLD";
    let is_above = |control: &Control| control.value.is_some_and(|threshold| threshold >= ranks);
    Some(controls(rank, THRESHOLDS).find(is_above)?.set_to(1))
}
