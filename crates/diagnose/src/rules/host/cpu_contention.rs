//! Who had the CPUs while threads were ready to run: the job's own threads, or other processes.
//!
//! Each rank is put down to one reason. A CPU quota comes first, then the job's own threads, and the
//! smaller a set of CPUs, the sooner it is looked at.

use std::collections::{BTreeMap, BTreeSet};

use laggard_model::resources::{Metric, ThreadRole, unpair};

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::{
    BusyThread, Confinement, Host, from_micros, lost_seconds, observed_seconds, ranks_of,
};

// Shares of a thread's time without a CPU, from which on it is reported.
/// Where the job has more threads than CPUs.
const MIN_OVERSUBSCRIBED_SHARE: f64 = 0.15;
/// Where it has not. Every machine has some noise, so that must take more.
const MIN_INTERFERENCE_SHARE: f64 = 0.25;
/// Where it is known to have made other ranks wait.
const MIN_SHARE_IF_LATE: f64 = 0.02;
/// Less than this is a passing burst, unless it made other ranks wait.
const MIN_LOST_SECONDS: f64 = 0.2;

/// Threads that want less than this many times their CPUs would nearly fit…
const MAX_DEMAND_THAT_FITS: f64 = 1.15;
/// …so other processes are to blame if they ran for this share of the time that the threads waited.
const MIN_NEIGHBOUR_SHARE_TO_EXCUSE: f64 = 0.25;
/// Beside the job's own threads, other processes are named if they ran for this share of the run.
const MIN_NEIGHBOUR_SHARE_OF_RUN: f64 = 0.2;
/// Otherwise they are blamed if they were seen for this share of the loss. They are only sampled.
const MIN_NEIGHBOUR_SHARE_OF_LOSS: f64 = 0.1;
/// More processes than this make a list that nobody reads.
const MAX_NAMED_NEIGHBOURS: usize = 3;
/// A process is named only if it ran for this share of the time of the first.
const MIN_SHARE_OF_FIRST_NEIGHBOUR: f64 = 0.3;

/// Threads that were ready to run, and had no CPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Starvation {
    /// The CPUs that they may run on.
    pub cpus: Vec<u32>,
    /// How many threads they are.
    pub threads: usize,
    /// The share of its time that the worst off had no CPU.
    pub worst_share: f64,
}

/// A process outside the job.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbour {
    /// Its name.
    pub name: String,
    /// Its id.
    pub pid: u32,
    /// For how long it was seen on the job's CPUs.
    pub seconds: f64,
}

/// More of the job's own threads than CPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Oversubscription {
    /// The threads.
    pub starvation: Starvation,
    /// Whether any of them is an OpenMP worker.
    pub has_openmp: bool,
    /// The main other processes that ran there too, if they took much.
    pub neighbours: Vec<Neighbour>,
}

/// Enough CPUs, but something else had them.
#[derive(Clone, Debug, PartialEq)]
pub struct Interference {
    /// The threads.
    pub starvation: Starvation,
    /// The main processes that had them. Empty if none was seen for long enough.
    pub neighbours: Vec<Neighbour>,
    /// For how long all other processes were seen there.
    pub neighbour_seconds: f64,
}

pub(super) fn find(host: &Host) -> Vec<HostFinding> {
    let throttled = host.throttled_groups();
    let mut accounted_for: BTreeSet<u32> =
        throttled.iter().flat_map(|group| ranks_of(&group.threads)).collect();
    let confinements = host.confinements();
    let mut findings = Vec::new();
    for confinement in &confinements {
        let ranks = ranks_of(&confinement.threads);
        if ranks.iter().any(|rank| !accounted_for.contains(rank))
            && is_starved(host, &confinement.threads, MIN_OVERSUBSCRIBED_SHARE)
            && let Some(finding) = oversubscription(host, confinement)
        {
            accounted_for.extend(ranks);
            findings.push(finding);
        }
    }
    for Confinement { cpus, threads } in &confinements {
        let mut victims = threads.clone();
        victims.retain(|thread| {
            thread.facts.role != ThreadRole::MpiHelper
                && !accounted_for.contains(&thread.rank.rank)
                && is_starved(host, &[thread], MIN_INTERFERENCE_SHARE)
        });
        if !victims.is_empty() {
            accounted_for.extend(ranks_of(&victims));
            findings.push(interference(host, cpus, &victims));
        }
    }
    findings
}

fn is_starved(host: &Host, threads: &[&BusyThread], min_share: f64) -> bool {
    let is_late = threads.iter().any(|thread| host.is_late(thread.rank.rank));
    let share = worst_share(threads);
    share >= min_share && lost_seconds(threads) >= MIN_LOST_SECONDS
        || is_late && share >= MIN_SHARE_IF_LATE
}

fn worst_share(threads: &[&BusyThread]) -> f64 {
    let shares = threads.iter().map(|own| own.runqueue_seconds / observed_seconds(own.rank));
    shares.fold(0.0, f64::max).min(1.0)
}

fn starvation(cpus: &[u32], threads: &[&BusyThread]) -> Starvation {
    Starvation { cpus: cpus.to_vec(), threads: threads.len(), worst_share: worst_share(threads) }
}

fn oversubscription(
    host: &Host,
    Confinement { cpus, threads }: &Confinement,
) -> Option<HostFinding> {
    let neighbours = neighbours_on(host, cpus);
    let taken: f64 = neighbours.iter().map(|neighbour| neighbour.seconds).sum();
    let demand: f64 = threads.iter().map(|thread| thread.demand()).sum();
    let waited: f64 = threads.iter().map(|thread| thread.runqueue_seconds).sum();
    let is_neighbours_doing = demand < MAX_DEMAND_THAT_FITS * cpus.len() as f64
        && taken > MIN_NEIGHBOUR_SHARE_TO_EXCUSE * waited;
    if threads.len() <= cpus.len() || is_neighbours_doing {
        return None;
    }
    let took_much = taken >= MIN_NEIGHBOUR_SHARE_OF_RUN * host.seconds;
    let problem = Problem::Oversubscription(Oversubscription {
        starvation: starvation(cpus, threads),
        has_openmp: threads.iter().any(|thread| thread.facts.role == ThreadRole::OpenMp),
        neighbours: if took_much { main_ones(neighbours) } else { Vec::new() },
    });
    Some(HostFinding::new(
        host,
        ranks_of(threads),
        lost_seconds(threads),
        problem,
        spread_out(host),
    ))
}

/// How to give each thread a core, as far as the host has them.
fn spread_out(host: &Host) -> Remedy {
    let cores = host.available_cores().len();
    let threads = host.threads_per_rank();
    match cores / host.ranks.len() {
        0 => Remedy::FewerRanks { cores, ranks: host.ranks.len() },
        _ if threads == 1 => Remedy::CoreForEachRank,
        1 => Remedy::FewerThreads { threads: threads.min(cores) },
        cores_per_rank => Remedy::CoreForEachThread { threads: threads.min(cores_per_rank) },
    }
}

fn interference(host: &Host, cpus: &[u32], victims: &[&BusyThread]) -> HostFinding {
    let lost = lost_seconds(victims);
    let mut neighbours = neighbours_on(host, cpus);
    let neighbour_seconds: f64 = neighbours.iter().map(|neighbour| neighbour.seconds).sum();
    if neighbour_seconds <= MIN_NEIGHBOUR_SHARE_OF_LOSS * lost {
        neighbours.clear();
    }
    let remedy = make_room(host, cpus, neighbours.first());
    let problem = Problem::Interference(Interference {
        starvation: starvation(cpus, victims),
        neighbours: main_ones(neighbours),
        neighbour_seconds,
    });
    HostFinding::new(host, ranks_of(victims), lost, problem, remedy)
}

/// How to get CPUs that something else takes back, or get others.
fn make_room(host: &Host, cpus: &[u32], neighbour: Option<&Neighbour>) -> Remedy {
    let own_cores = host.cores(cpus);
    let threads = host.threads_per_rank();
    let is_bound = own_cores.len() < host.available_cores().len();
    let has_room = host.idle_cores().difference(&own_cores).count() >= threads;
    match neighbour {
        _ if is_bound && has_room => Remedy::LeaveTakenCpus,
        Some(neighbour) => Remedy::StopProcess { name: neighbour.name.clone() },
        None => Remedy::InspectHost { unbound_threads: (!is_bound).then_some(threads) },
    }
}

/// The processes outside the job that ran on these CPUs, the longest first.
fn neighbours_on(host: &Host, cpus: &[u32]) -> Vec<Neighbour> {
    let threads = host.ranks.iter().flat_map(|rank| rank.threads.values());
    let own_pids: BTreeSet<u32> = threads.map(|thread| thread.pid).collect();
    let mut times = BTreeMap::<(u32, &str), f64>::new();
    for rank in &host.ranks {
        for (subject, series) in rank.all(Metric::Neighbour) {
            let (pid, cpu) = unpair(subject);
            if cpus.contains(&cpu) && !own_pids.contains(&pid) {
                let name = rank.neighbours.get(&pid).map_or("?", String::as_str);
                *times.entry((pid, name)).or_default() += from_micros(Some(series.last));
            }
        }
    }
    let mut neighbours: Vec<Neighbour> = (times.into_iter())
        .map(|((pid, name), seconds)| Neighbour { name: name.to_owned(), pid, seconds })
        .collect();
    neighbours.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    neighbours
}

fn main_ones(mut neighbours: Vec<Neighbour>) -> Vec<Neighbour> {
    let longest = neighbours.first().map_or(0.0, |first| first.seconds);
    neighbours.truncate(MAX_NAMED_NEIGHBOURS);
    neighbours.retain(|neighbour| neighbour.seconds >= MIN_SHARE_OF_FIRST_NEIGHBOUR * longest);
    neighbours
}
