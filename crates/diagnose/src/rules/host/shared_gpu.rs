//! Ranks that share a GPU while another has no work.

use super::{HostFinding, Problem, Remedy, gpu_names};
use crate::evidence::hosts::gpus::Gpu;
use crate::evidence::hosts::{GpuName, GpuVendor, Host};

/// Ranks share a GPU beside a free one.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedGpu {
    /// Who made them.
    pub vendor: GpuVendor,
    /// The one with the most ranks.
    pub gpu: GpuName,
    /// The share of the time in which it had work, if it says.
    pub busy_share: Option<f64>,
    /// Those that had none.
    pub free_gpus: Vec<GpuName>,
}

/// `gpus` are those of one vendor.
pub(super) fn find(host: &Host, gpus: &[Gpu]) -> Option<HostFinding> {
    let (free, used): (Vec<&Gpu>, Vec<&Gpu>) = gpus.iter().partition(|gpu| gpu.is_free());
    let gpu = used.into_iter().max_by_key(|gpu| gpu.ranks.len())?;
    if gpu.ranks.len() < 2 || free.is_empty() {
        return None;
    }
    let ranks = gpu.rank_numbers();
    let busy_share = gpu.busy_percent.map(|percent| percent / 100.0);
    let usable_gpus = ranks.len().min(free.len() + 1) as f64;
    let busy_seconds = busy_share.unwrap_or(1.0) * host.seconds;
    let lost = busy_seconds * (1.0 - 1.0 / usable_gpus) * ranks.len() as f64;
    let vendor = gpu.vendor();
    let problem = Problem::SharedGpu(SharedGpu {
        vendor,
        gpu: gpu.name(),
        busy_share,
        free_gpus: gpu_names(&free),
    });
    let remedy = match gpu.needs_special_choice() {
        true => Remedy::GpuPartForEachRank { vendor },
        false => Remedy::GpuForEachRank { vendor },
    };
    Some(HostFinding::new(host, ranks, lost, problem, remedy))
}
