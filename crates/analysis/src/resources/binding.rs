//! Placements that waste a machine though no thread lacks a CPU.
//!
//! What these cost cannot be measured from one run, so each names the assumption of its estimate.

use std::collections::BTreeSet;

use laggard_model::describe_ranks;
use laggard_model::resources::Metric;

use super::node::{Busy, Host, ranks_of, seconds, span};
use super::{Case, advice, describe_cpus};
use crate::words::{capitalise, count};
use crate::{describe_seconds, describe_share};

/// The share of its speed that a thread loses to another on the same core.
const SIBLING_LOSS: f64 = 0.3;
/// The same for memory that is in part on another NUMA node.
const REMOTE_LOSS: f64 = 0.1;
/// The seconds that it takes to warm the caches of another CPU.
const MIGRATION_LOSS: f64 = 100e-6;
/// The moves a second from which a thread is restless.
const RESTLESS: f64 = 50.0;

/// Cores that the job has and does not use. With `is_all_else_well`, also those of a machine on
/// which it runs on a single core.
pub(super) fn idle(host: &Host, is_all_else_well: bool) -> Option<Case> {
    let (bound, available) = (host.bound(), host.available());
    let is_unbound = bound == available;
    let is_lone = host.cores(&bound).len() == 1;
    let allotted = match host.is_reserved() {
        true => available,
        false if !is_all_else_well && (is_unbound || is_lone) => return None,
        false if is_lone => available,
        false => bound.clone(),
    };
    // Threads that work in turn, or only for a part of the run, still need their cores.
    let (cores, used) = (host.cores(&allotted).len(), host.busy.len().max(host.ranks.len()));
    let unused = cores.checked_sub(used).filter(|&unused| unused > 0 && 4 * unused >= cores)?;
    let has_quota = host
        .ranks
        .iter()
        .any(|rank| rank.setup.cpu_quota.as_ref().is_some_and(|quota| quota.1 < cores as f64));
    let demand: f64 = host.busy.iter().map(Busy::demand).sum();
    if has_quota || demand < 0.5 * used as f64 {
        return None;
    }
    let lost = unused as f64 * host.span;
    let free: Vec<u32> = allotted.difference(&bound).copied().collect();
    let evidence = match &free[..] {
        [] => format!(
            "It may use {}, but has only {}.",
            describe_cpus(&Vec::from_iter(allotted)),
            count(host.busy.len() as u64, "busy thread")
        ),
        free => format!("None of its threads may run on {}.", describe_cpus(free)),
    };
    let threads = (cores / host.ranks.len()).max(2);
    Some(Case {
        kind: "idle_cpus",
        message: format!(
            "The job leaves {unused} of its {cores} cores on {} idle, which wastes {} of core time. {evidence}",
            host.name,
            describe_seconds(lost),
        ),
        advice: format!(
            "Start {cores} ranks a node; or, if the program has threads, use {}; or ask for fewer cores.",
            advice::bind(host, threads),
        ),
        ranks: host.rank_numbers(),
        seconds: lost * host.ranks.len() as f64 / cores as f64,
    })
}

/// Threads on the hardware threads of one core, while other cores are free.
pub(super) fn shared_cores(host: &Host) -> Option<Case> {
    let reach = host.cores(host.busy.iter().flat_map(|thread| &thread.facts.cpus));
    let free = host.cores(&host.available()).difference(&reach).count();
    let masks: BTreeSet<BTreeSet<u32>> =
        host.busy.iter().map(|thread| host.cores(&thread.facts.cpus)).collect();
    let cores_of: Vec<_> = host.busy.iter().map(|thread| host.cores(&thread.facts.cpus)).collect();
    let mut is_sharing = vec![false; host.busy.len()];
    for cores in masks.iter().filter(|cores| !cores.is_empty() && free > 0) {
        let within: Vec<usize> = (0..cores_of.len())
            .filter(|&i| !cores_of[i].is_empty() && cores_of[i].is_subset(cores))
            .collect();
        let demand: f64 = within.iter().map(|&i| host.busy[i].demand()).sum();
        let cpus: BTreeSet<_> = within.iter().flat_map(|&i| &host.busy[i].facts.cpus).collect();
        // With fewer CPUs than threads it is plain contention.
        if demand > 1.4 * cores.len() as f64 && cpus.len() >= within.len() {
            within.into_iter().for_each(|i| is_sharing[i] = true);
        }
    }
    let threads: Vec<&Busy> =
        host.busy.iter().zip(is_sharing).filter(|pair| pair.1).map(|pair| pair.0).collect();
    let lost = SIBLING_LOSS * threads.iter().map(|thread| thread.running).sum::<f64>();
    let (ranks, shared) =
        (ranks_of(&threads), host.cores(threads.iter().flat_map(|thread| &thread.facts.cpus)));
    (!threads.is_empty()).then(|| Case {
        kind: "shared_cores",
        message: format!(
            "{} threads of {} run on the hardware threads of {} on {}, while {} had no work. If sharing a core slows a thread by {}, that costs {}.",
            threads.len(), describe_ranks(&ranks), count(shared.len() as u64, "core"), host.name,
            count(free as u64, "other core"), describe_share(SIBLING_LOSS), describe_seconds(lost),
        ),
        advice: format!("Bind to cores, not to hardware threads: use {}.", advice::bind(host, host.threads_a_rank())),
        seconds: lost * ranks.len() as f64 / threads.len() as f64,
        ranks,
    })
}

/// Ranks that reach over several NUMA nodes, though each would fit in one.
pub(super) fn split(host: &Host) -> Option<Case> {
    let available = host.available();
    let room = host.cores(&available).len() / host.numa_nodes(&available).len().max(1);
    let ranks = host.busy.chunk_by(|a, b| a.rank.rank == b.rank.rank);
    let nodes =
        |threads: &[Busy]| host.numa_nodes(threads.iter().flat_map(|thread| &thread.facts.cpus));
    // A single thread that is free to move mostly stays with its memory, or shows as restless.
    let split: Vec<&[Busy]> =
        ranks.filter(|own| (2..=room).contains(&own.len()) && nodes(own).len() > 1).collect();
    let list = nodes(split.first()?).iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
    let ranks: Vec<u32> = split.iter().map(|own| own[0].rank.rank).collect();
    let lost = REMOTE_LOSS * host.span * ranks.len() as f64;
    Some(Case {
        kind: "numa_split",
        message: format!(
            "The threads of {} are split over NUMA nodes on {}, though they would fit in one. Rank {} is on nodes {list}. If remote memory slows a rank by {}, that costs {}.",
            describe_ranks(&ranks),
            host.name,
            ranks[0],
            describe_share(REMOTE_LOSS),
            describe_seconds(lost),
        ),
        advice: format!(
            "Keep each rank in one NUMA node: use {}, and set OMP_PLACES=cores OMP_PROC_BIND=close.",
            advice::bind_to_numa(host)
        ),
        seconds: lost,
        ranks,
    })
}

/// Unbound threads that keep moving.
pub(super) fn restless(host: &Host) -> Option<Case> {
    let moves =
        |thread: &Busy| thread.rank.growth(Metric::ThreadMigrations, thread.facts.tid).unwrap_or(0);
    let is_restless = |thread: &&Busy| {
        host.cores(&thread.facts.cpus).len() > 1
            && moves(thread) as f64 >= RESTLESS * span(thread.rank).max(2.0)
    };
    let threads: Vec<&Busy> = host.busy.iter().filter(is_restless).collect();
    let (ranks, total) =
        (ranks_of(&threads), threads.iter().map(|thread| moves(thread) as f64).sum::<f64>());
    (!threads.is_empty()).then(|| Case {
        kind: "migration",
        message: format!(
            "Unbound threads of {} moved between CPUs {total} times on {}. If each move loses {} to cold caches, that costs {}.",
            describe_ranks(&ranks), host.name, describe_seconds(MIGRATION_LOSS), describe_seconds(total * MIGRATION_LOSS),
        ),
        advice: format!("Bind them: use {}.", advice::bind(host, host.threads_a_rank())),
        seconds: total * MIGRATION_LOSS,
        ranks,
    })
}

/// Threads that are blocked on locks for much of their time.
pub(super) fn locks(host: &Host) -> Option<Case> {
    let of_rank = |rank: &&laggard_model::resources::Resources| {
        let times = rank.all(Metric::ThreadLock).map(|(_, series)| seconds(Some(series.last)));
        let blocked: Vec<f64> = times.filter(|&time| time >= 0.25 * span(rank)).collect();
        // A single thread may just be parked on a lock until it is needed.
        (blocked.len() > 1).then_some((rank.rank, blocked))
    };
    let (ranks, times): (Vec<u32>, Vec<Vec<f64>>) = host.ranks.iter().filter_map(of_rank).unzip();
    let (threads, total) = (times.iter().flatten().count(), times.iter().flatten().sum::<f64>());
    (threads > 0).then(|| Case {
        kind: "lock_contention",
        message: format!("{} on {}: {threads} threads were blocked on locks for about {} in all.", capitalise(&describe_ranks(&ranks)), host.name, describe_seconds(total)),
        advice: "Hold the locks for less time, give each thread its own data, or use fewer threads and more ranks.".into(),
        seconds: total * ranks.len() as f64 / threads as f64,
        ranks,
    })
}
