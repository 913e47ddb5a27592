//! GPUs that heat or a power limit slows.

use laggard_model::resources::Metric;

use super::{HostFinding, Problem, Remedy, gpu_names};
use crate::evidence::amounts::sorted_ranks;
use crate::evidence::hosts::gpus::Gpu;
use crate::evidence::hosts::{GpuName, Host};

/// A GPU must be throttled for most of the run.
const MIN_THROTTLED_SHARE: f64 = 0.5;
/// Running at its power limit is a busy GPU's ordinary state, so that counts only if its clock is
/// below this share of its highest.
const MAX_CLOCK_SHARE: f64 = 0.8;

/// Heat or a power limit slows GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuThrottling {
    /// Which they are.
    pub gpus: Vec<GpuName>,
    /// The mean clock of the first.
    pub mean_mhz: f64,
    /// Its highest.
    pub peak_mhz: u64,
}

/// `gpus` are those of one vendor.
pub(super) fn find(host: &Host, gpus: &[Gpu]) -> Option<HostFinding> {
    let slowed: Vec<&Gpu> = gpus.iter().filter(|gpu| is_slowed(gpu)).collect();
    let first = slowed.first()?.listed;
    let mean_mhz = first.mean(Metric::GpuClock)?;
    let peak_mhz = first.series(Metric::GpuClock)?.peak;
    let ranks = sorted_ranks(slowed.iter().flat_map(|gpu| gpu.rank_numbers()));
    let lost = (1.0 - mean_mhz / peak_mhz as f64) * host.seconds * ranks.len() as f64;
    let throttling = GpuThrottling { gpus: gpu_names(&slowed), mean_mhz, peak_mhz };
    Some(HostFinding::new(host, ranks, lost, Problem::GpuThrottling(throttling), Remedy::AvoidHost))
}

fn is_slowed(gpu: &Gpu) -> bool {
    let mean = |metric| gpu.listed.mean(metric).unwrap_or(0.0);
    let peak_mhz = gpu.listed.series(Metric::GpuClock).map_or(0, |clock| clock.peak);
    !gpu.ranks.is_empty()
        && mean(Metric::GpuThrottled) >= MIN_THROTTLED_SHARE
        && mean(Metric::GpuClock) < MAX_CLOCK_SHARE * peak_mhz as f64
}
