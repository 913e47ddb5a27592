//! GPUs that have no work for much of the run, and what the hosts do meanwhile.

use laggard_analysis::blame::Manner;
use laggard_analysis::budget::GpuBudget;
use laggard_analysis::{Cost, WaitKind, seconds};
use laggard_model::PathId;

use super::{Candidate, Finding};
use crate::code::Place;
use crate::evidence::Evidence;
use crate::evidence::amounts::{bulk, largest};
use crate::evidence::calls::Calls;
use crate::evidence::level::Level;

/// Any program leaves its GPU idle around start-up and communication, so it must be for this share
/// of the time…
const MIN_IDLE_SHARE: f64 = 0.3;
/// …and one function must answer for this share of the time.
const MIN_FUNCTION_SHARE: f64 = 0.15;

/// GPUs idle while the hosts run one function.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuStarved {
    /// The share of the GPUs' time in which they idle, for any reason.
    pub idle_share: f64,
    /// The function that answers for most of that.
    pub place: Place,
    /// What the hosts mostly do there.
    pub host_work: HostWork,
    /// The idle time that it causes, summed over GPUs.
    pub idle_seconds: f64,
    /// The part of that on GPUs whose ranks wait for the function.
    pub passed_on_seconds: f64,
}

/// What a host does while its GPU idles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostWork {
    /// It has not given the GPU any work yet.
    SetUp,
    /// It computes.
    Computing,
    /// It is in the GPU's runtime, setting up, launching or synchronising.
    GpuRuntime,
    /// It is in MPI.
    Communication,
    /// It reads, writes, sleeps or is blocked.
    Other,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let calls = &evidence.calls;
    let budget = GpuBudget::of(calls.summary)?;
    let idle_share = budget.idle_seconds / budget.total_seconds();
    if !calls.is_long_enough() || idle_share < MIN_IDLE_SHARE {
        return None;
    }
    let gpus = &calls.summary.delays.gpus;
    let mut rows: Vec<&Cost> =
        gpus.costs.iter().filter(|row| row.kind == WaitKind::IdleGpu as u32).collect();
    // A kernel that holds up other ranks' GPUs is a delay, and no work of a host's.
    rows.retain(|row| !calls.tree.is_gpu_work(PathId(row.path)));
    let mut costs = vec![0.0; calls.tree.path_count()];
    for row in &rows {
        costs[row.path as usize] += row.short_term + row.long_term;
    }
    let level = choose_function(calls, &costs)?;
    let is_within = paths_within(calls, level.function);
    rows.retain(|row| is_within[row.path as usize]);
    let direct_seconds = seconds(rows.iter().map(|row| row.short_term).sum());
    let passed_on_seconds = seconds(rows.iter().map(|row| row.long_term).sum());
    let idle_seconds = direct_seconds + passed_on_seconds;
    if idle_seconds < MIN_FUNCTION_SHARE * budget.total_seconds() {
        return None;
    }

    let by_work = rows.iter().map(|row| (HostWork::of(calls, PathId(row.path)), cost(row)));
    let is_set_up = 2.0 * seconds(calls.time_before_gpu_work(&is_within)) > direct_seconds;
    let host_work = if is_set_up { HostWork::SetUp } else { largest(by_work)?.0 };
    // The run gets no shorter than the time for which its GPUs are busy.
    let mut gain = calls.gain_on_critical_path(&is_within);
    gain.seconds = gain.seconds.min(idle_seconds / gpus.ranks.len() as f64);
    let place = level.place(&calls.functions);
    let starved = GpuStarved { idle_share, place, host_work, idle_seconds, passed_on_seconds };
    let own_rows = rows.iter().filter(|row| {
        matches!(HostWork::of(calls, PathId(row.path)), HostWork::Computing | HostWork::GpuRuntime)
    });
    gain.is_worthwhile().then(|| Candidate {
        finding: Finding::GpuStarved(starved),
        ranks: bulk(rows.iter().map(|row| (row.rank, cost(row)))),
        // Waiting, communication, I/O and sleep are other findings' to count.
        seconds: seconds(own_rows.map(|row| row.short_term).sum()),
        gain: Some(gain),
    })
}

fn cost(row: &Cost) -> f64 {
    row.short_term + row.long_term
}

/// A function that drives the run holds work of all kinds, so then the costliest single one is named.
fn choose_function(calls: &Calls, costs: &[f64]) -> Option<Level> {
    let level = calls.levels().of(costs)?;
    if !calls.functions.is_driver(level.function) {
        return Some(level);
    }
    let owners = calls.functions.paths().map(|path| (calls.functions.owner(path), path));
    let by_owner = owners.map(|(owner, path)| (calls.in_name_order(owner), costs[path.index()]));
    let ((_, function), _) = largest(by_owner)?;
    Some(Level { function, inner: None })
}

/// By path, whether it counts for a function, wherever that is called from. A driver's callees do not.
fn paths_within(calls: &Calls, function: PathId) -> Vec<bool> {
    let tree = calls.tree;
    let has_callees = !calls.functions.is_driver(function);
    let mut is_within = Vec::new();
    for path in calls.functions.paths() {
        let is_below = tree.parent(path).is_some_and(|parent| is_within[parent.index()]);
        let is_own = tree.region_of(calls.functions.owner(path)) == tree.region_of(function);
        is_within.push((is_own || is_below && has_callees) && !tree.is_gpu_work(path));
    }
    is_within
}

impl HostWork {
    fn of(calls: &Calls, path: PathId) -> HostWork {
        match calls.manner(path) {
            _ if calls.is_in_gpu_runtime(path) => HostWork::GpuRuntime,
            Manner::Mpi => HostWork::Communication,
            Manner::Computing | Manner::OpenMp | Manner::Kernel => HostWork::Computing,
            _ => HostWork::Other,
        }
    }
}
