//! Clocks that disagree.

use laggard_analysis::Options;
use laggard_diagnose::diagnose;
use laggard_model::{Clock, Nanos, Run};
use laggard_output::Report;

use crate::job::{Job, MS, US, check, dice, notices, waits};

const HOUR: Nanos = 3_600_000 * MS;

/// Four ranks, of which rank 2 is always 3 ms late.
fn steady(communicate: fn(&mut Job)) -> Run {
    let (mut job, mut roll) = (Job::new(4), dice(1));
    for _ in 0..200 {
        (0..4).for_each(|rank| _ = job.work(rank, "work", 5 * MS + roll(200) as Nanos * US));
        job.work(2, "slow", 3 * MS);
        communicate(&mut job);
    }
    job.finish()
}

fn skew(run: &mut Run, rank: usize, clock: Clock, offset: Nanos, drift: f64) {
    run.processes[rank].clock = clock;
    let times = &mut run.processes[rank].threads[0].times;
    times.iter_mut().for_each(|time| *time += offset + (*time as f64 * drift) as Nanos);
}

fn assert_same_waits(actual: &Report, expected: &Report, tolerance: f64) {
    for rank in 0..4 {
        let [actual, expected] = [actual, expected].map(|report| {
            report.waits.iter().filter(|row| row.rank == rank).map(|row| row.seconds).sum::<f64>()
        });
        assert!((actual - expected).abs() < tolerance, "rank {rank}: {actual}, not {expected}");
    }
}

fn pipeline(job: &mut Job) {
    [0, 1, 3].into_iter().for_each(|rank| job.message(2, rank));
}

#[test]
fn offsets_of_hours_and_drift_are_estimated_without_halving_the_imbalance() {
    for communicate in [Job::halo, Job::barrier, pipeline] {
        let mut run = steady(communicate);
        let expected = check(&run);
        let skews = [(0, 0.0), (3 * HOUR, 2e-4), (-HOUR, -1e-4), (400_000 * HOUR, 0.0)];
        for (rank, (offset, drift)) in skews.into_iter().enumerate() {
            skew(&mut run, rank, Clock { id: rank as u32, unaligned: true }, offset, drift);
        }
        let report = check(&run);
        assert_eq!(notices(&report), ["clock_corrected"]);
        // Of 600 ms on each waiting rank.
        assert_same_waits(&report, &expected, 0.005);
        assert!((report.run.seconds - expected.run.seconds).abs() < 1e-3);
    }
}

#[test]
fn ranks_that_share_a_clock_keep_their_distance() {
    let mut run = steady(Job::halo);
    let gap =
        |run: &Run| run.processes[2].threads[0].times[1] - run.processes[3].threads[0].times[1];
    let before = gap(&run);
    [2, 3]
        .into_iter()
        .for_each(|rank| skew(&mut run, rank, Clock { id: 7, unaligned: true }, HOUR, 0.0));
    let report = Report::from(diagnose(&mut run, &Options::default(), &|_, _| ()));
    assert!(report.run.seconds < 2.0);
    assert_eq!(gap(&run), before);
}

#[test]
fn clocks_that_agree_are_left_untouched_even_if_nobody_measured_them() {
    let late_receivers =
        |job: &mut Job| [0, 1, 3].into_iter().for_each(|rank| job.message(rank, 2));
    for communicate in [Job::halo, Job::barrier, pipeline, late_receivers] {
        let mut run = steady(communicate);
        let expected = check(&run);
        (0..4).for_each(|rank| {
            skew(&mut run, rank, Clock { id: rank as u32, unaligned: true }, 0, 0.0)
        });
        let report = check(&run);
        assert_eq!(report.notices, []);
        assert!(report == expected);
        assert_eq!(notices(&expected), [""; 0]);
    }
}

#[test]
fn after_repair_nothing_is_received_before_it_is_sent() {
    let mut run = steady(|job| {
        job.halo();
        job.barrier();
    });
    let expected = check(&run);
    skew(&mut run, 2, Clock::default(), 50 * US, 2e-5);
    skew(&mut run, 3, Clock::default(), -80 * US, 0.0);
    assert_same_waits(&check(&run), &expected, 0.005);

    let repaired = Report::from(diagnose(&mut run, &Options::default(), &|_, _| ()));
    assert_eq!(notices(&repaired), ["clock_corrected"]);
    let again = check(&run);
    assert_eq!((notices(&again), waits(&again)), (vec![], waits(&repaired)));
    assert!(run.processes.iter().all(|process| process.threads[0].times.is_sorted()));
}

#[test]
fn a_violation_within_the_calls_is_seen_at_the_records() {
    let mut job = Job::new(2);
    job.message(0, 1);
    job.timeline(0).sends[0].inset = 700;
    job.timeline(1).receives[0].inset = 700;
    assert_eq!(notices(&check(&job.finish())), ["clock_corrected"]);
}

#[test]
fn two_ranks_that_each_receive_before_the_other_sends_do_not_hang() {
    // Without a pause no time contradicts another, and the circle reaches the backward pass.
    for (pause, expected) in [(0, &[][..]), (MS, &["clock_corrected"])] {
        let mut job = Job::new(2);
        for rank in [0, 1, 0, 1, 0, 1] {
            job.receive(1 - rank, rank, job.now[rank] + MS);
            job.work(rank, "pause", pause);
            job.send(rank, 1 - rank);
        }
        let report = check(&job.finish());
        assert_eq!(notices(&report), expected);
        assert!(report.unexplained_seconds > 0.0);
    }
}
