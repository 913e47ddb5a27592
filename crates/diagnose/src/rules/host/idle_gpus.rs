//! GPUs that the job was given and does not use.

use super::{HostFinding, Problem, Remedy, gpu_indices};
use crate::evidence::hosts::gpus::{Gpu, MAX_IDLE_PERCENT};
use crate::evidence::hosts::{GpuVendor, Host};

/// GPUs had no work.
#[derive(Clone, Debug, PartialEq)]
pub struct IdleGpus {
    /// Who made them.
    pub vendor: GpuVendor,
    /// Which they are.
    pub idle: Vec<u32>,
    /// How many the job was given.
    pub given: usize,
    /// Their time.
    pub wasted_gpu_seconds: f64,
    /// Each was busy for less than this percentage of the time.
    pub max_busy_percent: f64,
}

/// `gpus` are those of one vendor.
pub(super) fn find(host: &Host, gpus: &[Gpu]) -> Option<HostFinding> {
    // A job that was told nothing of GPUs and uses none just happens to run beside them.
    let uses_some = gpus.iter().any(|gpu| !gpu.ranks.is_empty());
    let is_given =
        |gpu: &&Gpu| host.ranks.iter().any(|rank| gpu.is_given_to(rank).unwrap_or(uses_some));
    let given: Vec<&Gpu> = gpus.iter().filter(is_given).collect();
    let mut idle = given.clone();
    idle.retain(|gpu| gpu.is_free() && gpu.busy_percent.is_some());

    let vendor = idle.first()?.vendor();
    let remedy = match idle.len() == given.len() {
        true => Remedy::EnableGpus,
        false => Remedy::UseAllGpus { vendor },
    };
    let problem = Problem::IdleGpus(IdleGpus {
        vendor,
        idle: gpu_indices(&idle),
        given: given.len(),
        wasted_gpu_seconds: idle.len() as f64 * host.seconds,
        max_busy_percent: MAX_IDLE_PERCENT,
    });
    let lost = host.seconds * host.ranks.len() as f64 * idle.len() as f64 / given.len() as f64;
    Some(HostFinding::new(host, host.rank_numbers(), lost, problem, remedy))
}
