//! A hypervisor that keeps taking CPUs away.

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::{Host, observed_seconds};

/// Every virtual machine loses some time, so it must be this share of a rank's…
const MIN_SHARE: f64 = 0.25;
/// …over so long a run, since CPUs are taken in bursts.
const MIN_RUN_SECONDS: f64 = 5.0;
/// Where it is known to have made other ranks wait, this share is enough in any run.
const MIN_SHARE_IF_LATE: f64 = 0.15;

/// A hypervisor took CPUs from ranks.
#[derive(Clone, Debug, PartialEq)]
pub struct StealTime {
    /// The share of its time that it took from the worst off.
    pub worst_share: f64,
}

pub(super) fn find(host: &Host) -> Option<HostFinding> {
    let observed = observed_seconds(host.reader).max(f64::MIN_POSITIVE);
    let mut ranks = Vec::new();
    let mut shares = Vec::new();
    for rank in &host.ranks {
        let share = host.stolen_seconds(rank) / observed;
        let is_lasting = share >= MIN_SHARE && host.seconds >= MIN_RUN_SECONDS;
        if is_lasting || share >= MIN_SHARE_IF_LATE && host.is_late(rank.rank) {
            ranks.push(rank.rank);
            shares.push(share);
        }
    }
    let worst_share = shares.iter().copied().reduce(f64::max)?.min(1.0);
    let lost = shares.iter().sum::<f64>() * host.seconds;
    let problem = Problem::StealTime(StealTime { worst_share });
    Some(HostFinding::new(host, ranks, lost, problem, Remedy::DedicatedCores))
}
