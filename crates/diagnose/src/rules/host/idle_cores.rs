//! Cores that the job has and does not use.

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::gpus::HostGpus;
use crate::evidence::hosts::{BusyThread, Host};

/// Jobs leave a core or two to the system on purpose, so this share of them must be idle.
const MIN_IDLE_SHARE: f64 = 0.25;
/// A job that keeps the cores which it does use less busy than this would gain nothing from more.
const MIN_LOAD: f64 = 0.5;

/// Cores had no work.
#[derive(Clone, Debug, PartialEq)]
pub struct IdleCores {
    /// How many.
    pub idle: usize,
    /// Of how many.
    pub cores: usize,
    /// Their time.
    pub wasted_core_seconds: f64,
    /// Why they had none.
    pub reason: Reason,
    /// Whether the cores may not be the job's at all: no scheduler reserved them, and the job is
    /// either unbound or on a single core.
    pub is_guess: bool,
    /// Whether the job also has more busy threads than CPUs somewhere on the host.
    pub has_oversubscribed_cpus: bool,
}

/// Why cores had no work.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// The job has too few threads.
    TooFewThreads {
        /// The CPUs that it may use.
        cpus: Vec<u32>,
        /// Its busy threads.
        threads: usize,
    },
    /// None of its threads may run on these CPUs.
    BoundElsewhere(Vec<u32>),
}

pub(super) fn find(host: &Host, gpus: &HostGpus) -> Option<HostFinding> {
    // A job that works on GPUs has no need of all the cores that come with them.
    if gpus.may_be_used() {
        return None;
    }
    let bound = host.bound_cpus();
    let available = host.available_cpus();
    let is_reserved = host.is_reserved();
    let is_on_one_core = host.cores(&bound).len() == 1;
    let allotted = if is_reserved || is_on_one_core { &available } else { &bound };

    let cores = host.cores(allotted).len();
    // Threads that work in turn, or only for a part of the run, still need their cores.
    let used = host.busy.len().max(host.ranks.len());
    let idle = cores.checked_sub(used)?;
    let demand: f64 = host.busy.iter().map(BusyThread::demand).sum();
    if (idle as f64) < MIN_IDLE_SHARE * cores as f64
        || demand < MIN_LOAD * used as f64
        || has_quota_below(host, cores)
    {
        return None;
    }

    let unreachable: Vec<u32> = allotted.difference(&bound).copied().collect();
    let reason = match unreachable.is_empty() {
        true => Reason::TooFewThreads {
            cpus: allotted.iter().copied().collect(),
            threads: host.busy.len(),
        },
        false => Reason::BoundElsewhere(unreachable),
    };
    let wasted_core_seconds = idle as f64 * host.seconds;
    let confinements = host.confinements();
    let problem = Problem::IdleCores(IdleCores {
        idle,
        cores,
        wasted_core_seconds,
        reason,
        is_guess: !is_reserved && (bound == available || is_on_one_core),
        has_oversubscribed_cpus: confinements.iter().any(|own| own.threads.len() > own.cpus.len()),
    });
    let lost = wasted_core_seconds * host.ranks.len() as f64 / cores as f64;
    let remedy = Remedy::UseAllCores { cores, threads: (cores / host.ranks.len()).max(2) };
    Some(HostFinding::new(host, host.rank_numbers(), lost, problem, remedy))
}

fn has_quota_below(host: &Host, cores: usize) -> bool {
    let mut quotas = host.ranks.iter().filter_map(|rank| rank.setup.cpu_quota.as_ref());
    quotas.any(|&(_, cpus)| cpus < cores as f64)
}
