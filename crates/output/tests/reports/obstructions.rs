//! Waiting for progress and for window locks, on simulated jobs.

use laggard_analysis::WaitKind;
use laggard_model::*;
use laggard_output::Report;

use crate::job::{Job, MS, US, WORLD, check, delays, dice, kinds, waits};

const STEPS: usize = 10;

/// Rank 0 starts a send, computes for 10 ms and then waits. Rank 1 receives, until `arrival` after the
/// start of the step, and then computes.
fn overlapped_send(bytes: u64, arrival: Nanos) -> Job {
    let mut job = Job::new(2);
    for _ in 0..STEPS {
        let arrival = job.now[0] + arrival;
        let start = job.call(0, "MPI_Isend", 0);
        job.work(0, "interior", 10 * MS);
        let wait = job.call(0, "MPI_Wait", arrival);
        job.sent(0, 1, [start, wait], true);
        job.timeline(0).sends.last_mut().unwrap().bytes = bytes;
        job.receive(0, 1, arrival);
        job.timeline(1).receives.last_mut().unwrap().bytes = bytes;
        job.work(1, "boundary", 10 * MS);
        job.barrier();
    }
    job
}

/// A one-sided call on rank `target`'s part of the window that lasts until `end`.
fn access(job: &mut Job, rank: usize, call: &str, lock: WindowLock, end: Nanos) -> Segment {
    let segment = job.call(rank, call, end);
    let WindowLock { window, target, mode } = lock;
    let lock = Some(mode);
    let access = Access { segment, window, target, lock, has_gaps: false, transfers: 0, bytes: 0 };
    job.timeline(rank).accesses.push(access);
    segment
}

fn lock_on(target: u32, mode: LockMode) -> WindowLock {
    WindowLock { window: WORLD, target: Some(Rank(target)), mode }
}

/// A rank gets a lock at the time `free`, works, and gives it up. Returns when it has.
fn hold(job: &mut Job, rank: usize, lock: WindowLock, free: Nanos, work: Nanos) -> Nanos {
    let open = access(job, rank, "MPI_Win_lock", lock, free);
    job.work(rank, "update", work);
    let close = access(job, rank, "MPI_Win_unlock", lock, 0);
    job.timeline(rank).locks.push(LockEpoch { lock, open, close });
    job.now[rank]
}

fn has_waits(report: &Report, kind: WaitKind) -> bool {
    report.waits.iter().any(|wait| wait.kind == kind)
}

#[test]
fn a_message_that_ends_just_after_its_senders_next_call_stood_still() {
    let report = check(&overlapped_send(1 << 20, 10 * MS + 300 * US).finish());
    assert!(waits(&report).contains(&(WaitKind::NoProgress, "MPI_Recv", 1, 100)));
    // The receiver's own work makes the sender wait in turn, and is no second finding.
    assert_eq!(kinds(&report), ["no_progress"]);
    let finding = &report.findings[0];
    assert_eq!((finding.function.as_deref(), &finding.ranks[..]), (Some("interior"), &[0][..]));
    assert!((0.095..0.105).contains(&finding.saving_seconds), "{finding:?}");
    let on_path = |name| report.critical_path.iter().any(|row| &*row.path[1] == name);
    assert!(on_path("interior") && on_path("boundary"));
}

#[test]
fn a_message_that_is_merely_long_or_arrives_by_itself_did_not() {
    for (bytes, arrival) in [(64 << 20, 11 * MS), (64 << 20, 25 * MS), (1 << 20, 9 * MS)] {
        let report = check(&overlapped_send(bytes, arrival).finish());
        assert!(!has_waits(&report, WaitKind::NoProgress), "{bytes} bytes in {arrival} ns");
    }
}

#[test]
fn the_runs_own_transfers_say_how_long_a_message_should_take() {
    for (usual, stood_still) in [(300 * US, true), (10 * MS, false)] {
        let mut job = overlapped_send(1 << 20, 10 * MS + 300 * US);
        let sent = job.send(0, 1);
        job.receive(0, 1, sent + usual);
        job.timeline(1).receives.last_mut().unwrap().bytes = 1 << 20;
        assert_eq!(has_waits(&check(&job.finish()), WaitKind::NoProgress), stood_still);
    }
}

#[test]
fn a_queue_for_a_lock_is_charged_to_what_its_holders_ran() {
    let mut job = Job::new(4);
    for _ in 0..STEPS {
        let mut free = 0;
        for rank in 1..4 {
            free = hold(&mut job, rank, lock_on(0, LockMode::Exclusive), free, 10 * MS);
        }
        job.barrier();
    }
    let report = check(&job.finish());
    let for_locks = waits(&report).into_iter().filter(|wait| wait.0 == WaitKind::WindowLock);
    assert_eq!(for_locks.map(|wait| (wait.2, wait.3)).collect::<Vec<_>>(), [(2, 100), (3, 200)]);
    assert!(delays(&report).iter().all(|delay| delay.0 == "update"));
    let finding = &report.findings[0];
    assert_eq!((finding.kind, finding.function.as_deref()), ("window_lock", Some("update")));
    assert!((0.195..0.205).contains(&finding.saving_seconds), "{finding:?}");
}

#[test]
fn locks_that_do_not_conflict_are_not_waited_for() {
    use LockMode::{Exclusive, Shared};
    let all = WindowLock { target: None, ..lock_on(0, Shared) };
    for (first, second, conflicts) in [
        (lock_on(0, Shared), lock_on(0, Shared), false),
        (lock_on(0, Exclusive), lock_on(1, Exclusive), false),
        (lock_on(0, Shared), lock_on(0, Exclusive), true),
        (all, lock_on(0, Exclusive), true),
        (lock_on(0, Exclusive), all, true),
    ] {
        let mut job = Job::new(4);
        let free = hold(&mut job, 2, first, 0, 10 * MS);
        hold(&mut job, 3, second, free, MS);
        assert_eq!(has_waits(&check(&job.finish()), WaitKind::WindowLock), conflicts);
    }
}

#[test]
fn ranks_that_queue_at_an_absent_target_wait_for_its_progress_and_not_for_one_another() {
    let mut job = Job::new(3);
    for _ in 0..STEPS {
        job.work(0, "kernel", 10 * MS);
        let mut free = job.now[0];
        for rank in 1..3 {
            free = hold(&mut job, rank, lock_on(0, LockMode::Exclusive), free, 5 * US);
            job.work(rank, "kernel", 10 * MS);
        }
        job.barrier();
    }
    let report = check(&job.finish());
    assert_eq!(kinds(&report), ["no_progress"]);
    assert_eq!(report.findings[0].ranks, [0]);
}

/// [`check`] compares the reports of several workers, and adds up the costs.
#[test]
fn any_mixture_of_locks_and_absences_is_accounted_for() {
    let mut found = 0;
    for seed in 0..20 {
        let mut roll = dice(seed);
        let mut job = Job::new(5);
        let mut free = [0; 2];
        for _ in 0..60 {
            let rank = roll(5);
            let target = roll(2);
            let time = (1 + roll(2000)) as Nanos * US;
            let lock = lock_on(target as u32, LockMode::Exclusive);
            match roll(8) {
                0 => job.barrier(),
                1..4 => drop(job.work(rank, "kernel", time)),
                4 => free[target] = hold(&mut job, rank, lock, free[target], time),
                _ => {
                    let granted = free[target].max(job.now[target]);
                    free[target] = hold(&mut job, rank, lock, granted, time);
                }
            }
        }
        let report = check(&job.finish());
        found += usize::from(has_waits(&report, WaitKind::WindowLock));
        found += usize::from(has_waits(&report, WaitKind::NoProgress));
    }
    assert!(found > 30, "{found}");
}
