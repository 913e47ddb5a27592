//! A control group's CPU quota that kept running out.

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::quotas::ThrottledGroup;
use crate::evidence::hosts::{Host, lost_seconds, ranks_of};

/// A CPU quota throttles ranks.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuQuota {
    /// How many CPUs it is worth.
    pub quota_cpus: f64,
    /// How many busy threads it is for.
    pub threads: usize,
    /// The share of its periods in which it ran out.
    pub period_share: f64,
    /// For how long it held CPUs back.
    pub throttled_seconds: f64,
}

/// One finding for each control group.
pub(super) fn find(host: &Host) -> Vec<HostFinding> {
    host.throttled_groups().into_iter().map(|group| of_group(host, group)).collect()
}

fn of_group(host: &Host, group: ThrottledGroup) -> HostFinding {
    let ThrottledGroup { threads, quota_cpus, period_share, throttled_seconds } = group;
    let ranks = ranks_of(&threads);
    // The kernel sums the throttled time over CPUs, and not every kernel counts it as run-queue time.
    let throttled_rank_seconds = throttled_seconds * ranks.len() as f64 / threads.len() as f64;
    let lost = lost_seconds(&threads).max(throttled_rank_seconds);
    let quota = CpuQuota { quota_cpus, threads: threads.len(), period_share, throttled_seconds };
    let remedy = Remedy::RaiseQuota { cpus: threads.len() };
    HostFinding::new(host, ranks, lost, Problem::CpuQuota(quota), remedy)
}
