//! Ranks that reach over several NUMA nodes, though each would fit in one.

use std::collections::BTreeSet;

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::{BusyThread, Host};

/// The share of its speed that a rank is assumed to lose when part of its memory is remote.
pub const ASSUMED_SLOWDOWN: f64 = 0.1;

/// Ranks reach over NUMA nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct NumaSplit {
    /// The nodes that the first of them is on.
    pub nodes_of_first: Vec<u32>,
}

pub(super) fn find(host: &Host) -> Option<HostFinding> {
    let available = host.available_cpus();
    let cores_per_node = host.cores(&available).len() / host.numa_nodes(&available).len().max(1);
    // A single thread that is free to move mostly stays with its memory, or shows as migration.
    let split: Vec<&[BusyThread]> = (host.busy_by_rank())
        .filter(|threads| (2..=cores_per_node).contains(&threads.len()))
        .filter(|threads| nodes_of(host, threads).len() > 1)
        .collect();
    let nodes_of_first = nodes_of(host, split.first()?).into_iter().collect();
    let ranks: Vec<u32> = split.iter().map(|threads| threads[0].rank.rank).collect();
    let lost = ASSUMED_SLOWDOWN * host.seconds * ranks.len() as f64;
    let problem = Problem::NumaSplit(NumaSplit { nodes_of_first });
    let remedy = Remedy::BindToNumaNode { threads: host.threads_per_rank() };
    Some(HostFinding::new(host, ranks, lost, problem, remedy))
}

fn nodes_of(host: &Host, threads: &[BusyThread]) -> BTreeSet<u32> {
    host.numa_nodes(threads.iter().flat_map(|thread| &thread.facts.cpus))
}
