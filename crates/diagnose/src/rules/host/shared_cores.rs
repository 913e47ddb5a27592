//! Threads on the hardware threads of one core, while other cores are free.

use std::collections::BTreeSet;

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::{BusyThread, Host, ranks_of};

/// The share of its speed that a thread is assumed to lose to another on the same core.
pub const ASSUMED_SLOWDOWN: f64 = 0.3;
/// Threads that want less than this many CPUs of each core seldom run at the same time.
const MIN_DEMAND_PER_CORE: f64 = 1.4;

/// Threads share cores beside free ones.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedCores {
    /// How many threads.
    pub threads: usize,
    /// How many cores they are on.
    pub cores: usize,
    /// How many other cores had no work.
    pub free_cores: usize,
    /// What that costs at [`ASSUMED_SLOWDOWN`], summed over threads.
    pub lost_thread_seconds: f64,
}

pub(super) fn find(host: &Host) -> Option<HostFinding> {
    let reached = host.cores(host.busy.iter().flat_map(|thread| &thread.facts.cpus));
    let free_cores = host.available_cores().difference(&reached).count();
    if free_cores == 0 {
        return None;
    }
    let threads = sharing_threads(host);
    if threads.is_empty() {
        return None;
    }
    let running: f64 = threads.iter().map(|thread| thread.running_seconds).sum();
    let lost_thread_seconds = ASSUMED_SLOWDOWN * running;
    let problem = Problem::SharedCores(SharedCores {
        threads: threads.len(),
        cores: host.cores(threads.iter().flat_map(|thread| &thread.facts.cpus)).len(),
        free_cores,
        lost_thread_seconds,
    });
    let ranks = ranks_of(&threads);
    let lost = lost_thread_seconds * ranks.len() as f64 / threads.len() as f64;
    let remedy = Remedy::BindToCores { threads: host.threads_per_rank() };
    Some(HostFinding::new(host, ranks, lost, problem, remedy))
}

/// The threads that have a CPU each, but are confined to too few cores.
fn sharing_threads<'a>(host: &'a Host) -> Vec<&'a BusyThread<'a>> {
    let cores_of: Vec<BTreeSet<u32>> =
        host.busy.iter().map(|thread| host.cores(&thread.facts.cpus)).collect();
    let mut sharing = BTreeSet::new();
    for cores in BTreeSet::from_iter(&cores_of) {
        let confined: Vec<usize> = (0..cores_of.len())
            .filter(|&thread| !cores_of[thread].is_empty() && cores_of[thread].is_subset(cores))
            .collect();
        let threads = confined.iter().map(|&thread| &host.busy[thread]);
        let demand: f64 = threads.clone().map(BusyThread::demand).sum();
        let cpus: BTreeSet<&u32> = threads.flat_map(|thread| &thread.facts.cpus).collect();
        // With fewer CPUs than threads it is plain contention.
        if demand > MIN_DEMAND_PER_CORE * cores.len() as f64 && cpus.len() >= confined.len() {
            sharing.extend(confined);
        }
    }
    sharing.into_iter().map(|thread| &host.busy[thread]).collect()
}
