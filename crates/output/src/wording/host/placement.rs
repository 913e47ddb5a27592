//! Placements that waste a machine though no thread lacks a CPU.

use laggard_diagnose::rules::host::HostFinding;
use laggard_diagnose::rules::host::idle_cores::{IdleCores, Reason};
use laggard_diagnose::rules::host::migration::{self, Migration};
use laggard_diagnose::rules::host::numa_split::{self, NumaSplit};
use laggard_diagnose::rules::host::shared_cores::{self, SharedCores};
use laggard_model::describe_ranks;
use laggard_units::{describe_seconds, describe_share};

use crate::wording::Wording;
use crate::words::{count, describe_cpus};

pub(super) fn idle_cores(problem: &IdleCores, finding: &HostFinding) -> Wording {
    Wording::new(format!(
        "The job leaves {} of its {} cores on {} idle, which wastes {} of core time.",
        problem.idle,
        problem.cores,
        finding.host,
        describe_seconds(problem.wasted_core_seconds),
    ))
    .detail(match &problem.reason {
        Reason::TooFewThreads { cpus, threads } => format!(
            "It may use {}, but has only {}.",
            describe_cpus(cpus),
            count(*threads as u64, "busy thread")
        ),
        Reason::BoundElsewhere(cpus) => {
            format!("None of its threads may run on {}.", describe_cpus(cpus))
        }
    })
}

pub(super) fn shared_cores(problem: &SharedCores, finding: &HostFinding) -> Wording {
    Wording::new(format!(
        "{} threads of {} run on the hardware threads of {} on {}, while {} had no work.",
        problem.threads,
        describe_ranks(&finding.ranks),
        count(problem.cores as u64, "core"),
        finding.host,
        count(problem.free_cores as u64, "other core"),
    ))
    .detail(format!(
        "If sharing a core slows a thread by {}, that costs {}.",
        describe_share(shared_cores::ASSUMED_SLOWDOWN),
        describe_seconds(problem.lost_thread_seconds),
    ))
}

pub(super) fn numa_split(problem: &NumaSplit, finding: &HostFinding) -> Wording {
    let nodes: Vec<String> = problem.nodes_of_first.iter().map(u32::to_string).collect();
    Wording::new(format!(
        "The threads of {} are split over NUMA nodes on {}, though they would fit in one.",
        describe_ranks(&finding.ranks),
        finding.host,
    ))
    .detail(format!("Rank {} is on nodes {}.", finding.ranks[0], nodes.join(", ")))
    .detail(format!(
        "If remote memory slows a rank by {}, that costs {}.",
        describe_share(numa_split::ASSUMED_SLOWDOWN),
        describe_seconds(finding.seconds),
    ))
}

pub(super) fn migration(problem: &Migration, finding: &HostFinding) -> Wording {
    Wording::new(format!(
        "Unbound threads of {} moved between CPUs {} times on {}.",
        describe_ranks(&finding.ranks),
        problem.moves,
        finding.host,
    ))
    .detail(format!(
        "If each move loses {} to cold caches, that costs {}.",
        describe_seconds(migration::ASSUMED_SECONDS_PER_MOVE),
        describe_seconds(finding.seconds),
    ))
}
