//! Why threads that were ready to run had no CPU.

use std::collections::{BTreeMap, BTreeSet};

use laggard_model::describe_ranks;
use laggard_model::resources::{Metric, ThreadRole, unpair};

use super::node::{Busy, Confined, Host, ranks_of, seconds, span};
use super::{Case, advice, describe_cpus};
use crate::words::{capitalise, count};
use crate::{describe_seconds, describe_share};

// Shares of a thread's time without a CPU.
/// From here on, the job's own crowding is reported.
const CROWDED: f64 = 0.15;
/// Every machine has some noise, so anything else must take more.
const DISTURBED: f64 = 0.25;
/// Where it is known to have made other ranks wait, its cause is looked for from here on.
const FELT: f64 = 0.02;
/// Fewer seconds than this are never reported by themselves.
const LEAST_LOSS: f64 = 0.2;
/// A hypervisor takes CPUs in bursts, so only a run of this many seconds tells of a pattern.
const STEAL_SPAN: f64 = 5.0;

/// The seconds that these threads' ranks lost: a rank goes at the pace of its slowest thread.
fn loss(threads: &[&Busy]) -> f64 {
    let ranks = threads.chunk_by(|a, b| a.rank.rank == b.rank.rank);
    ranks.map(|own| own.iter().map(|thread| thread.waiting).fold(0.0, f64::max)).sum()
}

fn worst_share(threads: &[&Busy]) -> f64 {
    threads.iter().map(|thread| thread.waiting / span(thread.rank)).fold(0.0, f64::max).min(1.0)
}

fn evidence(threads: &[&Busy]) -> String {
    let (share, each) =
        (describe_share(worst_share(threads)), if threads.len() > 1 { "up to " } else { "" });
    format!(
        "{} ready to run but without a CPU ({each}{share} of the time)",
        describe_seconds(loss(threads))
    )
}

/// The processes outside the job that ran on these CPUs, with their seconds there, the most first.
fn neighbours(host: &Host, cpus: &[u32]) -> Vec<(String, f64)> {
    let own: BTreeSet<u32> =
        host.ranks.iter().flat_map(|rank| rank.threads.values()).map(|t| t.pid).collect();
    let mut times = BTreeMap::<(u32, &str), f64>::new();
    for rank in &host.ranks {
        for (subject, series) in rank.all(Metric::Neighbour) {
            let (pid, cpu) = unpair(subject);
            if cpus.contains(&cpu) && !own.contains(&pid) {
                let name = rank.neighbours.get(&pid).map_or("?", String::as_str);
                *times.entry((pid, name)).or_default() += seconds(Some(series.last));
            }
        }
    }
    let mut all: Vec<_> = times
        .into_iter()
        .map(|((pid, name), time)| (format!("{name} (pid {pid})"), time))
        .collect();
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    all
}

fn name_neighbours(all: &[(String, f64)]) -> String {
    let main = all.iter().take(3).filter(|other| other.1 >= 0.3 * all[0].1);
    match &main.map(|other| &*other.0).collect::<Vec<_>>()[..] {
        [one] => format!("the process {one}"),
        several => format!("the processes {}", several.join(", ")),
    }
}

/// All reasons on one host. `felt` has the ranks whose time without a CPU made others wait.
pub(super) fn find(host: &Host, felt: &[u32]) -> Vec<Case> {
    let mut cases = throttled(host);
    let mut explained: BTreeSet<u32> = cases.iter().flat_map(|case| case.ranks.clone()).collect();
    let confinements = host.confinements();
    let is_notable = |threads: &[&Busy], least: f64| {
        let is_felt = threads.iter().any(|thread| felt.contains(&thread.rank.rank));
        let share = worst_share(threads);
        share >= least && loss(threads) >= LEAST_LOSS || is_felt && share >= FELT
    };
    for confined in &confinements {
        let is_new = ranks_of(&confined.threads).iter().any(|rank| !explained.contains(rank));
        if is_new
            && is_notable(&confined.threads, CROWDED)
            && let Some(case) = crowded(host, confined)
        {
            explained.extend(&case.ranks);
            cases.push(case);
        }
    }
    for Confined { cpus, threads } in &confinements {
        let is_victim = |thread: &&Busy| {
            thread.facts.role != ThreadRole::MpiHelper
                && !explained.contains(&thread.rank.rank)
                && is_notable(&[thread], DISTURBED)
        };
        let victims: Vec<&Busy> = threads.iter().copied().filter(is_victim).collect();
        if !victims.is_empty() {
            explained.extend(ranks_of(&victims));
            cases.push(disturbed(host, cpus, &victims));
        }
    }
    cases.extend(stolen(host, felt));
    cases
}

fn throttled(host: &Host) -> Vec<Case> {
    let mut groups = BTreeMap::<&str, Vec<&Busy>>::new();
    for thread in &host.busy {
        if let Some((group, _)) = &thread.rank.setup.cpu_quota {
            groups.entry(group).or_default().push(thread);
        }
    }
    let case = |threads: Vec<&Busy>| {
        let (rank, ranks) = (threads[0].rank, ranks_of(&threads));
        let grown = |metric| rank.growth(metric, 0u32);
        let share =
            grown(Metric::ThrottledPeriods)? as f64 / grown(Metric::QuotaPeriods)?.max(1) as f64;
        let (stopped, quota) =
            (seconds(grown(Metric::Throttled)), rank.setup.cpu_quota.as_ref()?.1);
        (share >= 0.2 && stopped >= LEAST_LOSS.max(CROWDED * span(rank))).then(|| Case {
            kind: "cpu_throttling",
            message: format!(
                "A cgroup CPU quota throttles {} on {}, and held CPUs back for {}. The quota is worth \
                 {quota:.2} CPUs for {}, and ran out in {} of its periods.",
                describe_ranks(&ranks), host.name, describe_seconds(stopped),
                count(threads.len() as u64, "busy thread"), describe_share(share),
            ),
            advice: format!(
                "Raise the quota to {} (cpu.max, `docker run --cpus`, or the CPU limit of the job or \
                 pod), or run fewer ranks and threads.",
                count(threads.len() as u64, "CPU"),
            ),
            seconds: loss(&threads).max(stopped * ranks.len() as f64 / threads.len() as f64),
            ranks,
        })
    };
    groups.into_values().filter_map(case).collect()
}

/// More of the job's own threads than CPUs.
fn crowded(host: &Host, Confined { cpus, threads }: &Confined) -> Option<Case> {
    let demand: f64 = threads.iter().map(|thread| thread.demand()).sum();
    let others = neighbours(host, cpus);
    let (taken, waited): (f64, f64) =
        (others.iter().map(|other| other.1).sum(), threads.iter().map(|t| t.waiting).sum());
    if threads.len() <= cpus.len() || demand < 1.15 * cpus.len() as f64 && taken > 0.25 * waited {
        return None;
    }
    let (ranks, place) = (ranks_of(threads), format!("{} on {}", describe_cpus(cpus), host.name));
    let (who, all) = (describe_ranks(&ranks), threads.len());
    let is_open_mp = threads.iter().any(|thread| thread.facts.role == ThreadRole::OpenMp);
    let who = match all == ranks.len() {
        true => capitalise(&who),
        false => format!("{all} {}threads of {who}", if is_open_mp { "OpenMP " } else { "" }),
    };
    let mut message = format!("{who} share {place}, and spent {}.", evidence(threads));
    if taken >= 0.2 * host.span {
        message += &format!(" Also running there: {}.", name_neighbours(&others));
    }
    let cores = host.cores(&host.available()).len();
    let (wanted, fitting) = (host.threads_a_rank(), cores / host.ranks.len());
    let advice = match fitting {
        0 => format!(
            "The job has {} on this node for {} ranks. Start no more ranks than cores, or ask for more, and bind them with {}.",
            count(cores as u64, "core"),
            host.ranks.len(),
            advice::bind(host, 1),
        ),
        1 if wanted > 1 => format!(
            "There is only one core a rank. Set OMP_NUM_THREADS=1, or start fewer ranks a node with {}.",
            advice::bind(host, wanted.min(cores)),
        ),
        _ if wanted > 1 => format!(
            "Give each thread a core of its own: use {}.",
            advice::bind(host, wanted.min(fitting))
        ),
        _ => format!("Give each rank a core of its own: use {}.", advice::bind(host, 1)),
    };
    Some(Case { kind: "cpu_contention", message, advice, seconds: loss(threads), ranks })
}

/// Enough CPUs, but something else had them.
fn disturbed(host: &Host, cpus: &[u32], victims: &[&Busy]) -> Case {
    let (ranks, others) = (ranks_of(victims), neighbours(host, cpus));
    let (who, place) =
        (describe_ranks(&ranks), format!("{} on {}", describe_cpus(cpus), host.name));
    let taken: f64 = others.iter().map(|other| other.1).sum();
    let (message, advice) = if taken > 0.1 * loss(victims) {
        (
            format!(
                "{} lost {place} to {}, and spent {}. Processes outside the job were seen to run there for {}.",
                capitalise(&who),
                name_neighbours(&others),
                evidence(victims),
                describe_seconds(taken),
            ),
            // With the name in it, cases of different programs are not told as one.
            format!(
                "Stop {} or move it to other CPUs (`taskset -pc CPUS PID`), or ask for whole nodes \
                 (`sbatch --exclusive`).",
                others[0].0.rsplit_once(" (pid").map_or("it", |(name, _)| name),
            ),
        )
    } else {
        (
            format!(
                "{} spent {}. No lasting process outside the job was seen on {place}: it may be short-lived ones, \
                 ones hidden from this user, or the job's own threads put on one CPU.",
                capitalise(&who),
                evidence(victims),
            ),
            format!(
                "Look at what else runs on the node, and bind the ranks with {}.",
                advice::bind(host, host.threads_a_rank())
            ),
        )
    };
    Case { kind: "cpu_contention", message, advice, seconds: loss(victims), ranks }
}

fn stolen(host: &Host, felt: &[u32]) -> Option<Case> {
    let share = |rank| host.stolen_from(rank) / span(host.reader).max(f64::MIN_POSITIVE);
    let is_hit = |&(rank, share): &(u32, f64)| {
        share >= DISTURBED && host.span >= STEAL_SPAN || share >= CROWDED && felt.contains(&rank)
    };
    let (ranks, shares): (Vec<u32>, Vec<f64>) =
        host.ranks.iter().map(|&rank| (rank.rank, share(rank))).filter(is_hit).unzip();
    let (most, lost) =
        (shares.iter().copied().reduce(f64::max)?, shares.iter().sum::<f64>() * host.span);
    Some(Case {
        kind: "cpu_contention",
        message: format!(
            "The hypervisor took {} of CPU time from {} on {} (steal time, up to {} of the time).",
            describe_seconds(lost),
            describe_ranks(&ranks),
            host.name,
            describe_share(most.min(1.0)),
        ),
        advice: "Use a virtual machine with dedicated cores, or a less busy host.".into(),
        seconds: lost,
        ranks,
    })
}
