//! Input with holes: a result, a notice, and never a wrong pairing.

use laggard_analysis::WaitKind::*;
use laggard_model::*;

use crate::job::{Job, MS, WORLD, check, delays, kinds, notices, waits};

/// Rank 1 sends five messages, 2 ms apart, and rank 0 waits for each.
fn stream() -> Run {
    let mut job = Job::new(2);
    for _ in 0..5 {
        job.work(1, "slow", 2 * MS);
        job.message(1, 0);
    }
    job.finish()
}

fn stopped(cause: StopCause, call: Option<RegionId>, stack: &[&str]) -> Ending {
    let frame = |name: &&str| Frame { function: (*name).into(), source: None };
    Ending::Stopped {
        time: 10 * MS,
        cause,
        call,
        in_call: call.is_some(),
        stack: stack.iter().map(frame).collect(),
    }
}

#[test]
fn a_channel_with_a_hole_is_left_out() {
    for is_send in [false, true] {
        let mut run = stream();
        let timeline = &mut run.processes[usize::from(is_send)].threads[0];
        if is_send { &mut timeline.sends } else { &mut timeline.receives }.remove(1);
        let report = check(&run);
        assert_eq!((waits(&report), notices(&report)), (vec![], vec!["unmatched_messages"]));
        assert!(!kinds(&report).contains(&"balanced"));
    }
}

#[test]
fn a_channel_that_only_ends_early_is_kept() {
    let mut unreceived = stream();
    unreceived.processes[0].threads[0].receives.pop();
    let mut cut_off = stream();
    cut_off.processes[1].threads[0].sends.pop();
    cut_off.processes[1].ending = stopped(StopCause::Unknown, None, &[]);
    for run in [unreceived, cut_off] {
        let report = check(&run);
        assert_eq!(waits(&report), [(LateSender, "MPI_Recv", 0, 8)]);
        assert_eq!(notices(&report), ["unmatched_messages"]);
    }
}

#[test]
fn skipped_operations_keep_their_places() {
    let mut job = Job::new(2);
    let gap = job.work(0, "[off]", 9 * MS);
    let envelope = job.envelope(1);
    job.timeline(0).skipped =
        vec![(gap, Skipped::Receives(envelope, 3)), (gap, Skipped::Collectives(WORLD, 1))];
    for _ in 0..3 {
        job.send(1, 0);
    }
    let call = job.call(1, "MPI_Barrier", 9 * MS);
    job.took_part(1, CollectiveOp::Barrier, WORLD, [call; 2]);
    job.work(1, "slow", 4 * MS);
    job.message(1, 0);
    job.work(0, "slow", 3 * MS);
    job.barrier();
    let report = check(&job.finish());
    assert_eq!(
        waits(&report),
        [(LateSender, "MPI_Recv", 0, 4), (WaitAtBarrier, "MPI_Barrier", 1, 3)]
    );
    assert_eq!(notices(&report), ["unmatched_collectives"]);
}

#[test]
fn unrecorded_time_is_blamed_for_nothing_and_excuses_what_it_may_hide() {
    for (off, on) in [(1, 0), (0, 1)] {
        let mut job = Job::new(2);
        job.work(off, "[off]", 10 * MS);
        job.work(on, "work", if on == 1 { 20 * MS } else { 0 });
        job.barrier();
        let report = check(&job.finish());
        assert_eq!(delays(&report), if on == 1 { vec![("work", 1, 5)] } else { vec![] });
        assert!(report.unexplained_seconds > 0.0049);
    }
}

#[test]
fn collectives_that_ranks_count_differently_are_left_out() {
    let mut job = Job::new(2);
    for _ in 0..3 {
        job.work(1, "slow", 2 * MS);
        job.barrier();
    }
    job.timeline(0).collectives.remove(1);
    let report = check(&job.finish());
    assert_eq!((waits(&report), notices(&report)), (vec![], vec!["unmatched_collectives"]));
}

#[test]
fn the_ranks_that_are_there_are_analysed() {
    let mut job = Job::new(3);
    job.work(2, "slow", 10 * MS);
    job.barrier();
    job.shift(1);
    let mut run = job.finish();
    run.processes.remove(1);
    let report = check(&run);
    assert_eq!(delays(&report), [("slow", 2, 10)]);
    assert_eq!(notices(&report), ["unmatched_messages", "unmatched_collectives"]);
}

#[test]
fn stopped_ranks_are_grouped_with_the_crash_first() {
    let mut job = Job::new(4);
    for rank in [0, 1, 3] {
        let call = job.work(rank, "MPI_Barrier", 10 * MS);
        job.took_part(rank, CollectiveOp::Barrier, WORLD, [call, Segment::NONE]);
        let barrier = job.run.tree.region("MPI_Barrier", RegionKind::Mpi);
        job.run.processes[rank].ending = stopped(StopCause::Signal(15), Some(barrier), &["main"]);
    }
    job.work(2, "solve", 10 * MS);
    job.run.processes[2].ending = stopped(StopCause::Signal(11), None, &["main", "solve"]);
    let report = check(&job.cut());
    let messages: Vec<_> = report.stopped.iter().map(|group| &group.message[..]).collect();
    let crash = "Rank 2 got signal 11 (SIGSEGV, a segmentation fault) after 10.0 ms.";
    assert_eq!(
        messages,
        [crash, "Ranks 0-1, 3 got signal 15 (SIGTERM) after 10.0 ms, inside MPI_Barrier."]
    );
    assert_eq!(report.stopped[0].stack[1].function, "solve");
    assert!(!report.run.complete);
    assert_eq!(kinds(&report), [""; 0]);
}

#[test]
fn totals_alone_still_show_an_imbalance() {
    let mut job = Job::new(2);
    for (rank, time) in [(0, 60 * MS), (1, MS)] {
        job.work(rank, "[off]", 100 * MS);
        let function = job.run.tree.region("MPI_Recv", RegionKind::Mpi);
        job.run.processes[rank].calls.push(CallTotal { function, count: 9, time, bytes_sent: 0 });
    }
    let report = check(&job.finish());
    assert!((report.efficiency.parallel.unwrap() - 0.695).abs() < 0.001);
    assert_eq!((kinds(&report), &report.findings[0].ranks[..]), (vec!["load_imbalance"], &[1][..]));
}

#[test]
fn an_empty_run_has_an_empty_report() {
    for run in [Run::default(), Job::unstarted(3).cut(), Job::unstarted(3).run] {
        let report = check(&run);
        assert_eq!(
            (report.run.seconds, report.efficiency.parallel, report.findings),
            (0.0, None, vec![])
        );
    }
}
