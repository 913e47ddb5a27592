//! Ranks that share a GPU while another has no work.

use super::{HostFinding, Problem, Remedy, gpu_indices};
use crate::evidence::hosts::gpus::Gpu;
use crate::evidence::hosts::{GpuVendor, Host};

/// Ranks share a GPU beside a free one.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedGpu {
    /// Who made them.
    pub vendor: GpuVendor,
    /// The one with the most ranks.
    pub gpu: u32,
    /// The share of the time in which it had work.
    pub busy_share: f64,
    /// Those that had none.
    pub free_gpus: Vec<u32>,
}

/// `gpus` are those of one vendor.
pub(super) fn find(host: &Host, gpus: &[Gpu]) -> Option<HostFinding> {
    let (free, used): (Vec<&Gpu>, Vec<&Gpu>) = gpus.iter().partition(|gpu| gpu.is_free());
    let gpu = used.into_iter().max_by_key(|gpu| gpu.ranks.len())?;
    if gpu.ranks.len() < 2 || free.is_empty() {
        return None;
    }
    let ranks = gpu.rank_numbers();
    let busy_share = gpu.busy_percent.unwrap_or(100.0) / 100.0;
    let usable_gpus = ranks.len().min(free.len() + 1) as f64;
    let lost = busy_share * host.seconds * (1.0 - 1.0 / usable_gpus) * ranks.len() as f64;
    let vendor = gpu.vendor();
    let problem = Problem::SharedGpu(SharedGpu {
        vendor,
        gpu: gpu.facts.index,
        busy_share,
        free_gpus: gpu_indices(&free),
    });
    Some(HostFinding::new(host, ranks, lost, problem, Remedy::GpuForEachRank { vendor }))
}
