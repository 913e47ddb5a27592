//! Ranks whose GPU is on another NUMA node than their cores.

use laggard_model::resources::Resources;

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::gpus::Gpu;
use crate::evidence::hosts::{GpuName, Host};

/// The share of its time that a rank is assumed to lose when its transfers cross NUMA nodes.
pub const ASSUMED_SLOWDOWN: f64 = 0.05;

/// The first of the ranks that are far from their GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct DistantGpu {
    /// The rank.
    pub rank: u32,
    /// The NUMA node that it runs on.
    pub rank_node: u32,
    /// Its GPU.
    pub gpu: GpuName,
    /// The NUMA node of that.
    pub gpu_node: u32,
}

/// `gpus` are those of one vendor.
pub(super) fn find(host: &Host, gpus: &[Gpu]) -> Option<HostFinding> {
    let distant: Vec<DistantGpu> =
        host.ranks.iter().filter_map(|rank| if_distant(host, gpus, rank)).collect();
    let problem = Problem::DistantGpu(distant.first()?.clone());
    let ranks: Vec<u32> = distant.iter().map(|own| own.rank).collect();
    let lost = ASSUMED_SLOWDOWN * host.seconds * ranks.len() as f64;
    let remedy = match cores_beside_gpus(host, gpus) {
        Some(cpus) => Remedy::BindBesideGpu { cpus },
        None => Remedy::ChooseNearestGpu,
    };
    Some(HostFinding::new(host, ranks, lost, problem, remedy))
}

/// A rank's GPU, if it uses exactly one.
fn only_gpu<'a>(gpus: &'a [Gpu], rank: &Resources) -> Option<&'a Gpu<'a>> {
    let mut own = gpus.iter().filter(|gpu| gpu.has_rank(rank));
    own.next().filter(|_| own.next().is_none())
}

fn if_distant(host: &Host, gpus: &[Gpu], rank: &Resources) -> Option<DistantGpu> {
    let gpu = only_gpu(gpus, rank)?;
    let gpu_node = gpu.listed.facts.numa?;
    let nodes = host.numa_nodes(&host.cpus_of(rank));
    let rank_node = *nodes.first().filter(|_| !nodes.contains(&gpu_node))?;
    Some(DistantGpu { rank: rank.rank, rank_node, gpu: gpu.name(), gpu_node })
}

/// For each rank of the host, a core on its GPU's node for each busy thread, if there are enough.
fn cores_beside_gpus(host: &Host, gpus: &[Gpu]) -> Option<Vec<Vec<u32>>> {
    let threads = host.threads_per_rank();
    let mut free = host.available_cores();
    let mut lists = Vec::new();
    for rank in &host.ranks {
        let node = only_gpu(gpus, rank)?.listed.facts.numa?;
        let beside = free.iter().filter(|&core| host.numa_nodes([core]).contains(&node));
        let cores: Vec<u32> = beside.take(threads).copied().collect();
        if cores.len() < threads {
            return None;
        }
        free.retain(|core| !cores.contains(core));
        lists.push(cores);
    }
    Some(lists)
}
