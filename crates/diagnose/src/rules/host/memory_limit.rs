//! Memory that is close to a limit, or past it.

use std::collections::BTreeMap;

use laggard_model::resources::{Metric, Resources};

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::{Host, from_micros, peak_resident};

/// From this share of a control group's limit on, a slightly larger input would be killed.
const MIN_SHARE_OF_CGROUP: f64 = 0.8;
/// The same for the node, part of whose memory is never the job's.
const MIN_SHARE_OF_NODE: f64 = 0.93;
/// The node counts kills at any group's limit too, so they are its own only if it was this full.
const MIN_SHARE_OF_NODE_FOR_KILLS: f64 = 0.8;

/// Memory is nearly used up.
#[derive(Clone, Debug, PartialEq)]
pub struct MemoryLimit {
    /// How much, and of what.
    pub usage: Usage,
    /// The rank that has the most.
    pub largest_rank: u32,
    /// That rank's peak.
    pub largest_bytes: u64,
}

/// Memory beside its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    /// Whose limit it is.
    pub scope: Scope,
    /// The most that was in use.
    pub used_bytes: u64,
    /// The limit.
    pub limit_bytes: u64,
    /// How many processes were killed for lack of memory.
    pub kills: u64,
}

/// Whose memory limit is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A control group's.
    Cgroup,
    /// The node's.
    Node,
}

impl Usage {
    /// The share of the limit that was in use.
    pub fn share(&self) -> f64 {
        self.used_bytes as f64 / self.limit_bytes.max(1) as f64
    }
}

/// One finding for each control group that is near its limit, or else one for the node. Their
/// seconds are those in which tasks on the node stalled on memory.
pub(super) fn find(host: &Host) -> Vec<HostFinding> {
    let mut by_cgroup = BTreeMap::<&(String, u64), Vec<&Resources>>::new();
    for &rank in &host.ranks {
        if let Some(cgroup) = &rank.setup.memory_limit {
            by_cgroup.entry(cgroup).or_default().push(rank);
        }
    }
    let mut findings: Vec<HostFinding> = (by_cgroup.into_iter())
        .filter_map(|(&(_, limit), ranks)| if_near(host, &ranks, of_cgroup(&ranks, limit)?))
        .collect();
    if findings.is_empty() {
        findings.extend(of_node(host).and_then(|usage| if_near(host, &host.ranks, usage)));
    }
    findings
}

fn of_cgroup(ranks: &[&Resources], limit_bytes: u64) -> Option<Usage> {
    let peaks = ranks.iter().filter_map(|rank| Some(rank.series(Metric::GroupMemory, 0u32)?.peak));
    let seen = peaks.max()?;
    // A single rank's exact peak also shows what fell between two readings.
    let used = ranks.iter().filter_map(|rank| peak_resident(rank)).fold(seen, u64::max);
    let kills = ranks.iter().filter_map(|rank| rank.growth(Metric::GroupKills, 0u32)).max();
    Some(Usage {
        scope: Scope::Cgroup,
        used_bytes: used.min(limit_bytes),
        limit_bytes,
        kills: kills.unwrap_or(0),
    })
}

fn of_node(host: &Host) -> Option<Usage> {
    let limit_bytes = host.reader.node.as_ref()?.memory?;
    let least_available = host.reader.series(Metric::Available, 0u32)?.least;
    let used_bytes = limit_bytes.saturating_sub(least_available);
    let was_full = used_bytes as f64 >= MIN_SHARE_OF_NODE_FOR_KILLS * limit_bytes as f64;
    let kills = host.reader.growth(Metric::NodeKills, 0u32).filter(|_| was_full);
    Some(Usage { scope: Scope::Node, used_bytes, limit_bytes, kills: kills.unwrap_or(0) })
}

fn if_near(host: &Host, ranks: &[&Resources], usage: Usage) -> Option<HostFinding> {
    let (min_share, remedy) = match usage.scope {
        Scope::Cgroup => (MIN_SHARE_OF_CGROUP, Remedy::RaiseMemoryLimit),
        Scope::Node => (MIN_SHARE_OF_NODE, Remedy::UseLessNodeMemory),
    };
    if usage.share() < min_share && usage.kills == 0 {
        return None;
    }
    let peaks = ranks.iter().map(|rank| (rank.rank, peak_resident(rank).unwrap_or(0)));
    let (largest_rank, largest_bytes) = peaks.max_by_key(|&(_, bytes)| bytes)?;
    let problem = Problem::MemoryLimit(MemoryLimit { usage, largest_rank, largest_bytes });
    let stalled = from_micros(host.reader.growth(Metric::MemoryPressure, 0u32));
    let ranks = ranks.iter().map(|rank| rank.rank).collect();
    Some(HostFinding::new(host, ranks, stalled, problem, remedy))
}
