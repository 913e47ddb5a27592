//! GPUs that the job was given and does not use.

use super::{HostFinding, Problem, Remedy, gpu_names};
use crate::evidence::hosts::gpus::{Gpu, MAX_IDLE_PERCENT};
use crate::evidence::hosts::{GpuName, GpuVendor, Host};

/// GPUs had no work.
#[derive(Clone, Debug, PartialEq)]
pub struct IdleGpus {
    /// Who made them.
    pub vendor: GpuVendor,
    /// Which they are.
    pub idle: Vec<GpuName>,
    /// How many the job was given.
    pub given: usize,
    /// Their time.
    pub wasted_gpu_seconds: f64,
    /// Each was busy for less than this percentage of the time.
    pub max_busy_percent: f64,
}

/// `gpus` are those of one vendor.
pub(super) fn find(host: &Host, gpus: &[Gpu]) -> Option<HostFinding> {
    let given: Vec<&Gpu> = gpus.iter().filter(|gpu| gpu.is_given).collect();
    let mut idle = given.clone();
    idle.retain(|gpu| gpu.is_free() && gpu.busy_percent.is_some());

    let vendor = idle.first()?.vendor();
    let remedy = match idle.len() == given.len() {
        true => Remedy::EnableGpus,
        false if idle[0].needs_special_choice() => Remedy::GpuPartForEachRank { vendor },
        false => Remedy::UseAllGpus { vendor },
    };
    let problem = Problem::IdleGpus(IdleGpus {
        vendor,
        idle: gpu_names(&idle),
        given: given.len(),
        wasted_gpu_seconds: idle.len() as f64 * host.seconds,
        max_busy_percent: MAX_IDLE_PERCENT,
    });
    let lost = host.seconds * host.ranks.len() as f64 * idle.len() as f64 / given.len() as f64;
    Some(HostFinding::new(host, host.rank_numbers(), lost, problem, remedy))
}
