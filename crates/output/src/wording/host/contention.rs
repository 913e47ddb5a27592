//! Threads that had to wait for a CPU or a lock.

use laggard_diagnose::rules::host::HostFinding;
use laggard_diagnose::rules::host::cpu_contention::{
    Interference, Neighbour, Oversubscription, Starvation,
};
use laggard_diagnose::rules::host::cpu_quota::CpuQuota;
use laggard_diagnose::rules::host::lock_contention::LockContention;
use laggard_diagnose::rules::host::steal_time::StealTime;
use laggard_model::describe_ranks;
use laggard_units::{describe_seconds, describe_share};

use crate::wording::{Topic, Wording};
use crate::words::{capitalise, count, describe_cpus};

pub(super) fn cpu_quota(quota: &CpuQuota, finding: &HostFinding) -> Wording {
    Wording::new(format!(
        "A cgroup CPU quota throttles {} on {}, and held CPUs back for {}.",
        describe_ranks(&finding.ranks),
        finding.host,
        describe_seconds(quota.throttled_seconds),
    ))
    .detail(format!(
        "The quota is worth {:.2} CPUs for {}, and ran out in {} of its periods.",
        quota.quota_cpus,
        count(quota.threads as u64, "busy thread"),
        describe_share(quota.period_share),
    ))
}

pub(super) fn oversubscription(problem: &Oversubscription, finding: &HostFinding) -> Wording {
    let Oversubscription { starvation, has_openmp, neighbours } = problem;
    let ranks = describe_ranks(&finding.ranks);
    let who = if starvation.threads == finding.ranks.len() {
        capitalise(&ranks)
    } else {
        let sort = if *has_openmp { "OpenMP " } else { "" };
        format!("{} {sort}threads of {ranks}", starvation.threads)
    };
    let others = (!neighbours.is_empty())
        .then(|| format!("Also running there: {}.", describe_neighbours(neighbours)));
    let place = place(starvation, finding);
    Wording::new(format!("{who} share {place}, and spent {}.", loss(starvation, finding)))
        .details(others)
        .topic(Topic::CpuContention)
}

pub(super) fn interference(problem: &Interference, finding: &HostFinding) -> Wording {
    let who = capitalise(&describe_ranks(&finding.ranks));
    let place = place(&problem.starvation, finding);
    let loss = loss(&problem.starvation, finding);
    let wording = if problem.neighbours.is_empty() {
        Wording::new(format!("{who} spent {loss}.")).detail(format!(
            "No lasting process outside the job was seen on {place}: it may be short-lived ones, \
             ones hidden from this user, or the job's own threads put on one CPU."
        ))
    } else {
        let neighbours = describe_neighbours(&problem.neighbours);
        Wording::new(format!("{who} lost {place} to {neighbours}, and spent {loss}.")).detail(
            format!(
                "Processes outside the job were seen to run there for {}.",
                describe_seconds(problem.neighbour_seconds)
            ),
        )
    };
    wording.topic(Topic::CpuContention)
}

pub(super) fn steal_time(steal: &StealTime, finding: &HostFinding) -> Wording {
    Wording::new(format!(
        "The hypervisor took {} of CPU time from {} on {} (steal time, up to {} of the time).",
        describe_seconds(finding.seconds),
        describe_ranks(&finding.ranks),
        finding.host,
        describe_share(steal.worst_share),
    ))
    .topic(Topic::CpuContention)
}

pub(super) fn locks(locks: &LockContention, finding: &HostFinding) -> Wording {
    Wording::new(format!(
        "{} on {}: {} threads were blocked on locks for about {} in all.",
        capitalise(&describe_ranks(&finding.ranks)),
        finding.host,
        locks.threads,
        describe_seconds(locks.blocked_thread_seconds),
    ))
}

/// "CPUs 0-1 on node7".
fn place(starvation: &Starvation, finding: &HostFinding) -> String {
    format!("{} on {}", describe_cpus(&starvation.cpus), finding.host)
}

fn loss(starvation: &Starvation, finding: &HostFinding) -> String {
    format!(
        "{} ready to run but without a CPU ({}{} of the time)",
        describe_seconds(finding.seconds),
        if starvation.threads > 1 { "up to " } else { "" },
        describe_share(starvation.worst_share),
    )
}

fn describe_neighbours(neighbours: &[Neighbour]) -> String {
    let names: Vec<String> =
        neighbours.iter().map(|own| format!("{} (pid {})", own.name, own.pid)).collect();
    let noun = if names.len() == 1 { "process" } else { "processes" };
    format!("the {noun} {}", names.join(", "))
}
