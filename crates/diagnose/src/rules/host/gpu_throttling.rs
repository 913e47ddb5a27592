//! GPUs that heat or a power limit slows.

use laggard_model::resources::Metric;

use super::{HostFinding, Problem, Remedy, gpu_indices};
use crate::evidence::amounts::sorted_ranks;
use crate::evidence::hosts::Host;
use crate::evidence::hosts::gpus::Gpu;

/// A GPU must be throttled for most of the run.
const MIN_THROTTLED_SHARE: f64 = 0.5;
/// Running at its power limit is a busy GPU's ordinary state, so that counts only if its clock is
/// below this share of its highest.
const MAX_CLOCK_SHARE: f64 = 0.8;

/// Heat or a power limit slows GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuThrottling {
    /// Which they are.
    pub gpus: Vec<u32>,
    /// The mean clock of the first.
    pub mean_mhz: f64,
    /// Its highest.
    pub peak_mhz: u64,
}

/// `gpus` are those of one vendor.
pub(super) fn find(host: &Host, gpus: &[Gpu]) -> Option<HostFinding> {
    let slowed: Vec<&Gpu> = gpus.iter().filter(|gpu| is_slowed(host, gpu)).collect();
    let subject = slowed.first()?.subject;
    let mean_mhz = host.reader.mean(Metric::GpuClock, subject)?;
    let peak_mhz = host.reader.series(Metric::GpuClock, subject)?.peak;
    let ranks = sorted_ranks(slowed.iter().flat_map(|gpu| gpu.rank_numbers()));
    let lost = (1.0 - mean_mhz / peak_mhz as f64) * host.seconds * ranks.len() as f64;
    let throttling = GpuThrottling { gpus: gpu_indices(&slowed), mean_mhz, peak_mhz };
    Some(HostFinding::new(host, ranks, lost, Problem::GpuThrottling(throttling), Remedy::AvoidHost))
}

fn is_slowed(host: &Host, gpu: &Gpu) -> bool {
    let mean = |metric| host.reader.mean(metric, gpu.subject).unwrap_or(0.0);
    let peak_mhz = host.reader.series(Metric::GpuClock, gpu.subject).map_or(0, |clock| clock.peak);
    !gpu.ranks.is_empty()
        && mean(Metric::GpuThrottled) >= MIN_THROTTLED_SHARE
        && mean(Metric::GpuClock) < MAX_CLOCK_SHARE * peak_mhz as f64
}
