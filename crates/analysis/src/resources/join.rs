//! Joins what the resources show with what the calls show, so that one cause is told once.

use std::collections::{BTreeMap, BTreeSet};

use laggard_model::resources::{Metric, Resources, ThreadRole};
use laggard_model::{Run, describe_ranks};

use super::node::{Host, hosts, seconds};
use super::{find, rows};
use crate::words::capitalise;
use crate::{Finding, Report, ReportNotice, describe_seconds};

/// Time without a CPU inside MPI is told of from this share of the time in MPI on.
const NOTABLE: f64 = 0.2;

fn lacks_cpu(finding: &Finding) -> bool {
    matches!(finding.kind, "cpu_contention" | "cpu_throttling")
}

/// Adds the tables and findings. `preempted` has each rank's seconds without a CPU between calls.
pub(crate) fn add_to(report: &mut Report, run: &Run, preempted: &BTreeMap<u32, f64>) {
    let hosts = hosts(&run.resources);
    report.threads = run.resources.iter().flat_map(rows::threads).collect();
    report.nodes = hosts.iter().map(rows::node).collect();

    let inside = inside_mpi(&hosts, preempted);
    recast_mpi_delays(report, run, &inside);
    let late = report.findings.iter().find(|finding| lacks_cpu(finding)).cloned();
    let felt = late.as_ref().map_or(&[][..], |late| &late.ranks);
    let is_well = report.findings.iter().all(|finding| finding.seconds == 0.0);
    let mut own = find(&hosts, felt, is_well);
    // The finding that explains the most of those ranks takes the place of the one without a reason.
    let overlap = |finding: &Finding| {
        felt.iter().filter(|rank| finding.ranks.binary_search(rank).is_ok()).count()
    };
    let reason = own
        .iter_mut()
        .rev()
        .filter(|finding| lacks_cpu(finding))
        .max_by_key(|finding| overlap(finding));
    if let (Some(reason), Some(late)) = (reason.filter(|reason| overlap(reason) > 0), &late) {
        reason.message +=
            &format!(" That made other ranks wait for {}.", describe_seconds(late.seconds));
        (reason.seconds, reason.spent) = (reason.seconds.max(late.seconds), late.spent);
        report.findings.retain(|finding| !lacks_cpu(finding));
    }
    let starved: Vec<&Finding> = own.iter().filter(|finding| lacks_cpu(finding)).collect();
    report.findings.retain_mut(|finding| !is_symptom(finding, &starved, &hosts, report.run.ranks));
    correct_mpi_time(report, inside.values().sum(), !starved.is_empty());
    for balanced in
        report.findings.iter_mut().filter(|finding| finding.kind == "balanced" && !own.is_empty())
    {
        balanced.advice = "Moving work between ranks will gain little.".into();
    }
    report.findings.splice(0..0, own);
    report.findings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
}

/// Each rank's seconds without a CPU inside MPI calls: all of them, less those between calls.
fn inside_mpi(hosts: &[Host], preempted: &BTreeMap<u32, f64>) -> BTreeMap<u32, f64> {
    let of_rank = |host: &Host, rank: &Resources| {
        let main = rank.threads.values().find(|thread| thread.role == ThreadRole::Main)?;
        let all = seconds(rank.growth(Metric::ThreadRunQueue, main.tid)) + host.stolen_from(rank);
        Some((rank.rank, (all - preempted.get(&rank.rank).unwrap_or(&0.0)).max(0.0)))
    };
    hosts.iter().flat_map(|host| host.ranks.iter().filter_map(|rank| of_rank(host, rank))).collect()
}

/// A delay inside MPI that its ranks' time without a CPU there accounts for is not the library's
/// work. It becomes, or joins, the one finding on time without a CPU.
fn recast_mpi_delays(report: &mut Report, run: &Run, inside: &BTreeMap<u32, f64>) {
    let is_preemption = |finding: &Finding| {
        let inside: f64 = finding.ranks.iter().filter_map(|rank| inside.get(rank)).sum();
        let others = (run.world_size as usize).saturating_sub(finding.ranks.len());
        let reach = (others as f64 / finding.ranks.len() as f64).max(1.0);
        finding.kind == "delay"
            && finding.spent == Some("mpi")
            && finding.seconds <= 1.2 * inside * reach
    };
    if !report.findings.iter().any(is_preemption) {
        return;
    }
    let parts: Vec<Finding> = report
        .findings
        .extract_if(.., |finding| is_preemption(finding) || lacks_cpu(finding))
        .collect();
    let ranks: BTreeSet<u32> = parts.iter().flat_map(|part| part.ranks.iter().copied()).collect();
    let (ranks, seconds) = (Vec::from_iter(ranks), parts.iter().map(|part| part.seconds).sum());
    report.findings.push(Finding {
        kind: "cpu_contention",
        message: format!(
            "Time without a CPU on {}, in part inside MPI calls, causes {} of waiting.",
            describe_ranks(&ranks),
            describe_seconds(seconds),
        ),
        advice: "Give each rank a core of its own, and look for other processes on the node."
            .into(),
        spent: Some("preempted"),
        ranks,
        seconds,
        ..Finding::default()
    });
}

/// Whether a finding only shows the lack of CPUs over again. One that may is made to say so.
fn is_symptom(
    finding: &mut Finding,
    starved: &[&Finding],
    hosts: &[Host],
    world_size: u32,
) -> bool {
    let lost: f64 = starved.iter().map(|cause| cause.seconds).sum();
    if finding.kind == "scattered_waiting" {
        return lost >= 0.5 * finding.seconds;
    }
    let covers = |cause: &&&Finding| {
        finding.ranks.iter().all(|rank| cause.ranks.binary_search(rank).is_ok())
    };
    let Some(cause) = starved.iter().find(covers).filter(|_| finding.kind == "delay") else {
        return false;
    };
    // A calling thread's own time without a CPU is in no function. That of the workers which it
    // waits for is.
    let workers = hosts.iter().flat_map(|host| &host.busy).filter(|thread| {
        thread.facts.role == ThreadRole::OpenMp
            && finding.ranks.binary_search(&thread.rank.rank).is_ok()
    });
    let unseen = workers.map(|thread| thread.waiting).fold(0.0, f64::max);
    let spared = (world_size as usize).saturating_sub(cause.ranks.len());
    if finding.seconds <= 1.5 * unseen * spared as f64 {
        return true;
    }
    if unseen >= NOTABLE * finding.seconds {
        let ranks = capitalise(&describe_ranks(&finding.ranks));
        finding.message +=
            &format!(" {ranks} also lacked CPUs, which may be part of it: fix that first.");
    }
    false
}

/// Time inside MPI in which a rank had no CPU is not the cost of communication.
fn correct_mpi_time(report: &mut Report, inside: f64, is_explained: bool) {
    let Some(place) = report.findings.iter().position(|finding| finding.kind == "mpi_time") else {
        return;
    };
    let finding = &mut report.findings[place];
    // Without the calls in detail, what fell between them is not known.
    if inside < NOTABLE * finding.seconds
        || report.efficiency.unrecorded_seconds > NOTABLE * report.efficiency.total_seconds
    {
        return;
    }
    let message = format!(
        "Ranks were without a CPU for {} inside MPI calls, so the time in MPI overstates the cost of communication.",
        describe_seconds(inside),
    );
    report.notices.push(ReportNotice { code: "preempted_in_mpi", message });
    if is_explained && inside >= 0.5 * finding.seconds {
        report.findings.remove(place);
    } else {
        let part = describe_seconds(inside.min(finding.seconds));
        let truth = format!("but communication, or up to {part} without a CPU");
        finding.message = finding.message.replace("but the cost of communication itself", &truth);
    }
}
