//! GPUs that are idle, shared by accident, far from their ranks, or slowed.

use laggard_diagnose::GpuName;
use laggard_diagnose::rules::host::HostFinding;
use laggard_diagnose::rules::host::distant_gpu::{self, DistantGpu};
use laggard_diagnose::rules::host::gpu_throttling::GpuThrottling;
use laggard_diagnose::rules::host::idle_gpus::IdleGpus;
use laggard_diagnose::rules::host::shared_gpu::SharedGpu;
use laggard_model::describe_ranks;
use laggard_units::{describe_seconds, describe_share};

use crate::wording::Wording;
use crate::words::{capitalise, describe_gpus};

pub(super) fn shared(problem: &SharedGpu, finding: &HostFinding) -> Wording {
    let load = match problem.busy_share {
        Some(share) => format!("It was busy for {} of the time, so", describe_share(share)),
        None => "If it was busy throughout,".to_owned(),
    };
    Wording::new(format!(
        "{} share GPU {} on {}, while {} had no work.",
        capitalise(&describe_ranks(&finding.ranks)),
        problem.gpu.number,
        finding.host,
        describe_gpus(&problem.free_gpus),
    ))
    .detail(format!(
        "{load} spreading the work could save up to {}.",
        describe_seconds(finding.seconds),
    ))
    .detail(address(&problem.gpu))
}

pub(super) fn idle(problem: &IdleGpus, finding: &HostFinding) -> Wording {
    Wording::new(format!(
        "The job leaves {} of its {} GPUs on {} idle, which wastes {} of GPU time.",
        problem.idle.len(),
        problem.given,
        finding.host,
        describe_seconds(problem.wasted_gpu_seconds),
    ))
    .detail(format!(
        "Busy for under {}% of the time: {}.",
        problem.max_busy_percent,
        describe_gpus(&problem.idle),
    ))
    .detail(address(&problem.idle[0]))
}

pub(super) fn distant(problem: &DistantGpu, finding: &HostFinding) -> Wording {
    let DistantGpu { rank, rank_node, gpu, gpu_node } = problem;
    Wording::new(format!(
        "The GPU is on another NUMA node for {} on {}.",
        describe_ranks(&finding.ranks),
        finding.host,
    ))
    .detail(format!(
        "Rank {rank} runs on node {rank_node} and uses GPU {} ({}) on node {gpu_node}.",
        gpu.number, gpu.bus,
    ))
    .detail(format!(
        "If slower transfers take {} of the time, that costs {}.",
        describe_share(distant_gpu::ASSUMED_SLOWDOWN),
        describe_seconds(finding.seconds),
    ))
}

pub(super) fn throttled(problem: &GpuThrottling, finding: &HostFinding) -> Wording {
    Wording::new(format!(
        "Heat or a power limit slows {} on {} for most of the run.",
        describe_gpus(&problem.gpus),
        finding.host,
    ))
    .detail(format!(
        "The clock averaged {:.0} of {} MHz, which costs up to {}.",
        problem.mean_mhz,
        problem.peak_mhz,
        describe_seconds(finding.seconds),
    ))
    .detail(address(&problem.gpus[0]))
}

/// A GPU's number depends on who counts, and its address does not.
fn address(gpu: &GpuName) -> String {
    format!("GPU {} is at PCI address {}.", gpu.number, gpu.bus)
}
