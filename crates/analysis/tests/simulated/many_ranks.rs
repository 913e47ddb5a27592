//! The first finding on jobs of more ranks than the exam can run, and its saving against the same job
//! with the remedy.

use laggard_model::{CollectiveOp, Nanos, Run};

use crate::job::{Job, MS, US, WORLD, check, dice, kinds};
use crate::prediction::{assert_near, repeated};
use crate::remedies::{farm, tasks};

const RANKS: usize = 16;

/// `job` makes the run, with the remedy if it is given `true`. With no `ranks`, any will do.
#[track_caller]
fn check_first(job: impl Fn(bool) -> Run, nature: &str, ranks: &[u32]) {
    let report = check(&job(false));
    let finding = &report.findings[0];
    assert_eq!(
        (finding.function.as_deref(), finding.nature),
        (Some("slow"), Some(nature)),
        "{finding:?}"
    );
    assert!(ranks.is_empty() || finding.ranks == ranks, "{finding:?}");
    let gain = report.efficiency.seconds - check(&job(true)).efficiency.seconds;
    assert_near(finding.saving_seconds, gain, 0.2);
}

/// At each step, all ranks solve with some noise, spend a time of their own in `slow`, and communicate.
fn stepping(mut slow: impl FnMut(usize) -> Nanos, communicate: impl Fn(&mut Job)) -> Run {
    let mut roll = dice(11);
    repeated(RANKS, 200, |job, _| {
        for rank in 0..RANKS {
            job.work(rank, "solve", 2 * MS + roll(100) as Nanos * US);
            job.work(rank, "slow", slow(rank));
        }
        communicate(job);
    })
}

#[test]
fn a_few_slow_ranks_are_found_through_neighbours_and_through_collectives() {
    for communicate in [Job::halo, Job::barrier] {
        let uneven = |rank| if rank == 3 || rank == 11 { 5 * MS } else { MS };
        let job =
            |fixed| stepping(|rank| if fixed { 1_500 * US } else { uneven(rank) }, communicate);
        check_first(job, "uneven", &[3, 11]);
        let slope = |rank| rank as Nanos * 200 * US;
        let job =
            |fixed| stepping(|rank| if fixed { 1_500 * US } else { slope(rank) }, communicate);
        check_first(job, "uneven", &[]);
    }
}

#[test]
fn random_spikes_are_a_moving_delay() {
    for communicate in [Job::halo, Job::barrier] {
        let job = |fixed: bool| {
            let mut roll = dice(2);
            let spike = |_| if roll(8) == 0 { 5 * MS } else { MS };
            stepping(spike, |job| {
                if !fixed {
                    communicate(job)
                }
            })
        };
        check_first(job, "moving", &[]);
    }
}

#[test]
fn a_root_that_works_between_its_own_gather_and_scatter_is_serial() {
    for wildcards in [vec![], vec![(WORLD, None)]] {
        let job = |fixed: bool| {
            let mut run = stepping(
                |_| if fixed { 200 * US } else { 0 },
                |job| {
                    (1..RANKS).for_each(|rank| job.message(rank, 0));
                    job.work(0, "slow", if fixed { 0 } else { 3_200 * US });
                    (1..RANKS).for_each(|rank| job.message(0, rank));
                },
            );
            run.processes[0].wildcards = Some(wildcards.clone());
            run
        };
        check_first(job, "serial", &[0]);
    }
}

#[test]
fn a_token_that_goes_round_is_a_matter_of_order() {
    let job = |fixed: bool| {
        stepping(
            |_| if fixed { 300 * US } else { 0 },
            |job| {
                for rank in 0..RANKS {
                    job.work(rank, "slow", if fixed { 0 } else { 300 * US });
                    if rank + 1 < RANKS { job.message(rank, rank + 1) } else { job.barrier() }
                }
            },
        )
    };
    check_first(job, "order", &[]);
}

#[test]
fn a_quarter_of_the_ranks_have_a_slower_role() {
    let job = |fixed: bool| {
        repeated(RANKS, 100, |job, _| {
            (0..12).for_each(|rank| _ = job.work(rank, "pairs", 3 * MS));
            (12..RANKS)
                .for_each(|rank| _ = job.work(rank, "slow", if fixed { 3 * MS } else { 5 * MS }));
            job.collective(CollectiveOp::AllToAll, WORLD, 0);
        })
    };
    check_first(job, "role", &[]);
}

#[test]
fn a_large_farm_is_healthy_but_for_a_slow_master_or_a_long_last_task() {
    let workers = RANKS - 1;
    let short = tasks(1_500);
    assert_eq!(kinds(&check(&farm(workers, "slow", &short, [10 * US, 0]))), ["balanced"]);
    let long_task = |fixed: bool| {
        let parts: [&[Nanos]; 2] =
            if fixed { [&[500 * MS], &short] } else { [&short, &[500 * MS]] };
        farm(workers, "slow", &parts.concat(), [0, 0])
    };
    check_first(long_task, "uneven", &[]);
    let slow_master =
        |fixed| farm(4, "task", &short, if fixed { [0, 1_500 * US] } else { [1_500 * US, 0] });
    check_first(slow_master, "order", &[0]);
}
