//! What the time in MPI that is not waiting is spent on.
//!
//! | Cost | Evidence |
//! |---|---|
//! | Management | The function makes or frees an object |
//! | Packing | A datatype with gaps, in calls that are slow for their bytes |
//! | Bandwidth | The other calls with a large payload |
//! | Polling | The polls that found nothing |
//! | Latency | The rest: small payloads, and calls with none |
//!
//! File I/O is none of them.

use laggard_analysis::blame::{Manner, is_startup};
use laggard_analysis::{MIN_LARGE_BYTES, Payload, Transfers};
use laggard_model::{MpiClass, MpiFunction, PathId, RegionId};
use rustc_hash::FxHashMap;

use super::calls::Calls;

/// About how much of a recorded call is the probe's own: a reading of the clock, and the call's record.
const PROBE_NANOS_IN_CALL: f64 = 40.0;
/// That is a guess, and the saving is meant as an upper bound. So no more than this share is taken off.
const MAX_PROBE_SHARE: f64 = 0.2;
/// A quicker call with gaps is mostly latency.
const MIN_PACKING_NANOS: f64 = 2_000.0;
/// A call that moves 4 GB/s is a plain copy, so its gaps lie far apart and cost nothing.
const MIN_PACKING_NANOS_PER_BYTE: f64 = 0.25;
/// Between hosts, one that moves under 150 MB/s waits for the network. Libraries pack faster.
const MAX_PACKING_NANOS_PER_BYTE: f64 = 6.7;
/// Packing is to blame only if it makes calls this many times as slow as the run's large ones without.
const MIN_PACKING_SLOWDOWN: f64 = 1.5;

/// What MPI calls spend their time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// The time of each call and each message, whatever its size.
    Latency,
    /// Moving large payloads.
    Bandwidth,
    /// Gathering and scattering the pieces of a datatype with gaps.
    Packing,
    /// Making and freeing communicators, windows and the like.
    Management,
    /// Asking again and again whether something has happened.
    Polling,
}

impl Cost {
    /// Its stable name for scripts.
    pub fn code(self) -> &'static str {
        match self {
            Cost::Latency => "latency",
            Cost::Bandwidth => "bandwidth",
            Cost::Packing => "packing",
            Cost::Management => "management",
            Cost::Polling => "polling",
        }
    }
}

/// Some operations together.
#[derive(Clone, Copy, Default)]
pub(crate) struct Volume {
    pub nanos: f64,
    pub count: f64,
    pub bytes: f64,
}

impl std::ops::AddAssign for Volume {
    fn add_assign(&mut self, other: Volume) {
        self.nanos += other.nanos;
        self.count += other.count;
        self.bytes += other.bytes;
    }
}

/// The part of one call path's time that has one cost.
pub(crate) struct PathCost {
    pub path: PathId,
    pub cost: Cost,
    pub volume: Volume,
    /// The share of that time which the calls would also take without Laggard's probe.
    pub library_share: f64,
}

/// All calls of one MPI function.
#[derive(Clone, Copy, Default)]
struct FunctionTotals {
    count: f64,
    /// The time inside them, with waiting.
    inside: f64,
    /// Their time in the profile. That of a spin also has the code between its polls.
    in_profile: f64,
}

impl FunctionTotals {
    fn by_region(calls: &Calls, paths: &[PathId]) -> FxHashMap<RegionId, FunctionTotals> {
        let mut functions = FxHashMap::<RegionId, FunctionTotals>::default();
        for &path in paths {
            let function = functions.entry(calls.tree.region_of(path)).or_default();
            function.in_profile += calls.times.totals[path.index()];
        }
        for total in calls.run.processes.iter().flat_map(|process| &process.calls) {
            functions.entry(total.function).and_modify(|function| {
                function.count += total.count as f64;
                function.inside += total.time as f64;
            });
        }
        functions
    }

    /// The share of the profile's time with this cost that was inside the calls.
    fn share_inside(self, cost: Cost) -> f64 {
        let has_spins = cost == Cost::Polling && self.inside > 0.0;
        if has_spins { (self.inside / self.in_profile).min(1.0) } else { 1.0 }
    }

    fn library_share(self, cost: Cost) -> f64 {
        let time = self.in_profile * self.share_inside(cost);
        match cost {
            Cost::Latency | Cost::Polling => {
                1.0 - (self.count * PROBE_NANOS_IN_CALL / time).min(MAX_PROBE_SHARE)
            }
            _ => 1.0,
        }
    }
}

/// A path's operations by their payload.
#[derive(Clone, Copy, Default)]
struct Volumes {
    small: Volume,
    large: Volume,
    with_gaps: Volume,
}

impl Volumes {
    fn add(&mut self, row: &Transfers) {
        let volume =
            Volume { nanos: row.time as f64, count: row.count as f64, bytes: row.bytes as f64 };
        match row.payload() {
            Payload::Small => self.small += volume,
            Payload::Large => self.large += volume,
            Payload::WithGaps => self.with_gaps += volume,
        }
    }
}

/// All the time in MPI, in the order of the paths' names.
pub(crate) fn divide(calls: &Calls) -> Vec<PathCost> {
    let mut by_path = FxHashMap::<u32, Volumes>::default();
    let mut all = Volumes::default();
    for row in &calls.summary.transfers {
        by_path.entry(row.path).or_default().add(row);
        all.add(row);
    }
    let processes = &calls.run.processes;
    let judge = PackingJudge {
        is_one_host: processes.iter().all(|process| process.host == processes[0].host),
        plain_nanos_per_byte: (all.large.bytes > 0.0).then(|| all.large.nanos / all.large.bytes),
    };

    let mut paths: Vec<PathId> =
        calls.functions.paths().filter(|&path| counts(calls, path)).collect();
    paths.sort_by_key(|&path| calls.in_name_order(path));
    let functions = FunctionTotals::by_region(calls, &paths);
    let mut costs = Vec::new();
    for path in paths {
        let totals = functions[&calls.tree.region_of(path)];
        let volumes = by_path.get(&path.0).copied().unwrap_or_default();
        let mut left = calls.times.totals[path.index()];
        // The volumes include calls outside the main part, and the last of them takes what is left.
        for (cost, volume) in parts(calls.tree.mpi_function(path), volumes, &judge) {
            let nanos = volume.nanos.min(left);
            left -= nanos;
            if nanos > 0.0 {
                let volume = Volume { nanos: nanos * totals.share_inside(cost), ..volume };
                costs.push(PathCost {
                    path,
                    cost,
                    volume,
                    library_share: totals.library_share(cost),
                });
            }
        }
    }
    costs
}

fn counts(calls: &Calls, path: PathId) -> bool {
    let is_told_elsewhere = |own: MpiFunction| {
        own.is_file_io() || matches!(own.class, MpiClass::Init | MpiClass::Finalize)
    };
    calls.manner(path) == Manner::Mpi
        && calls.times.totals[path.index()] > 0.0
        && !is_startup(calls.tree, path.0)
        && !calls.tree.mpi_function(path).is_some_and(is_told_elsewhere)
}

/// The costs of one function's calls. The last has no bound on its time.
fn parts(
    function: Option<MpiFunction>,
    volumes: Volumes,
    judge: &PackingJudge,
) -> Vec<(Cost, Volume)> {
    let Volumes { mut small, mut large, with_gaps } = volumes;
    let rest = |volume| Volume { nanos: f64::INFINITY, ..volume };
    let mut parts = Vec::new();
    match function {
        Some(own) if own.is_management() => {
            return vec![(Cost::Management, rest(Volume::default()))];
        }
        Some(own) if own.class == MpiClass::Pack => {
            return vec![(Cost::Packing, rest(Volume::default()))];
        }
        _ if judge.is_packing(with_gaps) => parts.push((Cost::Packing, with_gaps)),
        _ if with_gaps.bytes >= MIN_LARGE_BYTES as f64 * with_gaps.count => large += with_gaps,
        _ => small += with_gaps,
    }
    parts.push((Cost::Bandwidth, large));
    match function.is_some_and(MpiFunction::is_poll) {
        true => parts.extend([(Cost::Latency, small), (Cost::Polling, rest(Volume::default()))]),
        false => parts.push((Cost::Latency, rest(small))),
    }
    parts
}

/// Tells whether the gaps of a datatype are what makes its calls slow.
struct PackingJudge {
    is_one_host: bool,
    /// The pace of the run's large payloads without gaps, if it has any.
    plain_nanos_per_byte: Option<f64>,
}

impl PackingJudge {
    fn is_packing(&self, Volume { nanos, count, bytes }: Volume) -> bool {
        let pace = nanos / bytes;
        let is_slow = match self.plain_nanos_per_byte {
            _ if self.is_one_host => true,
            _ if bytes < MIN_LARGE_BYTES as f64 * count => false,
            Some(plain) => pace >= MIN_PACKING_SLOWDOWN * plain,
            None => pace <= MAX_PACKING_NANOS_PER_BYTE,
        };
        is_slow && pace >= MIN_PACKING_NANOS_PER_BYTE && nanos >= MIN_PACKING_NANOS * count
    }
}
