//! Which of some made-up findings are told.

use super::{Conclusion, NetworkCause, Remark, explain, fit_to_budget};
use crate::rules::balanced::Balanced;
use crate::rules::congestion::{Congestion, Sign};
use crate::rules::governed::Governed;
use crate::rules::host::idle_cores::{IdleCores, Reason};
use crate::rules::host::migration::Migration;
use crate::rules::host::steal_time::StealTime;
use crate::rules::host::{HostFinding, Problem, Remedy};
use crate::rules::memory::large_allocation::LargeAllocation;
use crate::rules::memory::queue_by_counter::QueueByCounter;
use crate::rules::memory::{MemoryFinding, MemoryUse};
use crate::rules::preemption::Preemption;
use crate::rules::scattered_waiting::ScatteredWaiting;
use crate::rules::{Candidate, Finding};
use crate::{Gain, JobSetup};

/// Checks each conclusion's kind, ranks and seconds, for every rotation of the candidates forwards
/// and backwards.
#[track_caller]
fn check(mut candidates: Vec<Candidate>, expected: &[(&str, &[u32], f64)]) -> Vec<Conclusion> {
    let conclusions = explain(candidates.clone());
    let told: Vec<_> =
        conclusions.iter().map(|own| (own.finding.kind(), &own.ranks[..], own.seconds)).collect();
    assert_eq!(told, expected);
    for _ in 0..candidates.len() {
        candidates.rotate_left(1);
        assert_eq!(explain(candidates.clone()), conclusions);
        assert_eq!(explain(candidates.iter().rev().cloned().collect()), conclusions);
    }
    conclusions
}

fn candidate(finding: Finding, ranks: &[u32], seconds: f64) -> Candidate {
    Candidate { finding, ranks: ranks.to_vec(), seconds, gain: None }
}

/// Each rank has a host of its own.
fn on_host(rank: u32, seconds: f64, problem: Problem, remedy: Remedy) -> Candidate {
    let host = format!("n{rank}");
    let setup = JobSetup::default();
    let finding = HostFinding { host, setup, ranks: vec![rank], seconds, problem, remedy };
    candidate(Finding::Host(finding), &[rank], seconds)
}

fn steal(rank: u32, seconds: f64) -> Candidate {
    let problem = Problem::StealTime(StealTime { worst_share: 0.5 });
    on_host(rank, seconds, problem, Remedy::DedicatedCores)
}

fn migration(rank: u32) -> Candidate {
    let problem = Problem::Migration(Migration { moves: 5000 });
    on_host(rank, 0.5, problem, Remedy::BindThreads { threads: 1 })
}

fn idle_cores(is_guess: bool) -> Candidate {
    let problem = Problem::IdleCores(IdleCores {
        idle: 1,
        cores: 2,
        wasted_core_seconds: 2.0,
        reason: Reason::BoundElsewhere(vec![1]),
        is_guess,
        has_oversubscribed_cpus: false,
    });
    on_host(0, 1.0, problem, Remedy::UseAllCores { cores: 2, threads: 2 })
}

fn scattered(seconds: f64) -> Candidate {
    let waiting = ScatteredWaiting { share: 0.3, is_mostly_unexplained: false };
    candidate(Finding::ScatteredWaiting(waiting), &[1], seconds)
}

fn balanced() -> Candidate {
    let balanced = Balanced {
        is_mostly_computing: true,
        waiting_share: 0.0,
        hot_spots: Vec::new(),
        idle_master: None,
        has_unjudged_threads: false,
        max_host_loss_seconds: 1.0,
    };
    candidate(Finding::Balanced(balanced), &[], 0.0)
}

/// In a run of 10 s.
fn saving(seconds: f64, candidate: Candidate) -> Candidate {
    Candidate { gain: Some(Gain::estimated(seconds, 10.0)), ..candidate }
}

fn congestion(seconds: f64) -> Candidate {
    let sign = Sign::StalledPort { host: "n0".into(), port: "mlx5_0/1".into(), seconds };
    let congestion = Congestion { added_seconds: seconds, share: 0.2, sign };
    candidate(Finding::Congestion(congestion), &[0], seconds)
}

fn memory(rank: u32, usage: MemoryUse) -> Candidate {
    candidate(Finding::Memory(MemoryFinding { rank, usage }), &[rank], 0.0)
}

fn large_allocation(rank: u32, bytes: u64, path: u32) -> Candidate {
    let site = crate::code::CallSite { call: "MPI_Bcast".into(), caller: None, source: None };
    let allocation = LargeAllocation {
        bytes,
        peak_bytes: bytes,
        site,
        path: laggard_model::PathId(path),
        is_file_io: false,
        is_kept: true,
    };
    memory(rank, MemoryUse::LargeAllocation(allocation))
}

#[test]
fn a_reason_takes_the_place_of_ranks_that_were_late_without_a_cpu() {
    let late = candidate(Finding::Preemption(Preemption::PartlyInMpi), &[0], 6.0);
    let told = check(vec![late.clone(), steal(0, 2.0)], &[("cpu_contention", &[0], 6.0)]);
    assert_eq!(told[0].remarks, [Remark::MadeOthersWait { seconds: 6.0 }]);
    check(
        vec![late, steal(1, 2.0)],
        &[("cpu_contention", &[0], 6.0), ("cpu_contention", &[1], 2.0)],
    );
}

#[test]
fn problems_with_one_remedy_are_told_once_and_explain_only_their_own_hosts() {
    let candidates = vec![steal(0, 2.0), steal(1, 3.0), migration(1), migration(2), scattered(8.0)];
    let told = check(candidates, &[("cpu_contention", &[0, 1], 5.0), ("migration", &[2], 0.5)]);
    assert_eq!(told[0].remarks, [Remark::SameElsewhere { ranks: vec![0], total_seconds: 5.0 }]);
}

#[test]
fn cores_that_may_not_be_the_jobs_are_told_of_only_if_all_else_is_well() {
    let waiting = ("scattered_waiting", &[1][..], 4.0);
    let idle = ("idle_cpus", &[0][..], 1.0);
    check(vec![idle_cores(true)], &[idle]);
    check(vec![idle_cores(true), scattered(4.0)], &[waiting]);
    check(vec![idle_cores(false), scattered(4.0)], &[waiting, idle]);
}

#[test]
fn congestion_replaces_what_it_mostly_explains_and_is_mentioned_beside_the_rest() {
    check(vec![scattered(10.0), congestion(7.0)], &[("congestion", &[0], 7.0)]);
    let told = check(
        vec![scattered(10.0), congestion(2.0)],
        &[("scattered_waiting", &[1], 10.0), ("congestion", &[0], 2.0)],
    );
    let remark = Remark::PartlyDueTo { cause: NetworkCause::Congestion, seconds: 2.0 };
    assert_eq!(told[0].remarks, [remark]);
}

#[test]
fn findings_without_a_cost_have_a_fixed_order_and_a_queue_explains_growth() {
    let queue =
        QueueByCounter { grown_bytes: 9, messages: 500, sender: None, eager_limit_name: None };
    let candidates = vec![
        candidate(Finding::Governed(Governed::NeverLimited), &[], 0.0),
        large_allocation(0, 9, 1),
        large_allocation(1, 7, 2),
        large_allocation(2, 8, 2),
        large_allocation(3, 6, 3),
        memory(0, MemoryUse::QueueByCounter(queue)),
        balanced(),
    ];
    let expected: [(&str, &[u32], f64); 4] = [
        ("balanced", &[], 0.0),
        ("mpi_memory", &[0], 0.0),
        ("mpi_memory", &[1, 2], 0.0),
        ("governed", &[], 0.0),
    ];
    check(candidates, &expected);
}

#[test]
fn the_saving_ranks_findings_and_a_large_loss_withdraws_the_verdict() {
    let stolen = ("cpu_contention", &[0][..], 9.0);
    let verdict = ("balanced", &[][..], 0.0);
    check(
        vec![saving(1.0, steal(0, 9.0)), saving(2.0, congestion(4.0))],
        &[("congestion", &[0], 4.0), stolen],
    );
    check(vec![balanced(), saving(0.1, steal(0, 9.0))], &[verdict]);
    check(vec![balanced(), saving(0.5, steal(0, 9.0))], &[stolen, verdict]);
    check(vec![balanced(), saving(4.5, steal(0, 9.0))], &[stolen]);
}

#[test]
fn estimates_give_way_where_findings_would_exceed_the_budget() {
    let mut told = explain(vec![idle_cores(false), scattered(4.0)]);
    fit_to_budget(&mut told, 4.5);
    assert_eq!([told[0].seconds, told[1].seconds], [4.0, 0.5]);
}
