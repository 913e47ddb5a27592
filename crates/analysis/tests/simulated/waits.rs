//! A planted delay for each sort of synchronisation that the random jobs leave out.

use laggard_analysis::WaitKind::{self, *};
use laggard_model::*;

use crate::job::{Job, MS, WORLD, check, delays, notices, waits};

/// Checks a job in which rank 1 begins with 10 ms of `slow`.
fn planted(ranks: usize, build: impl FnOnce(&mut Job), expected: &[(WaitKind, &str, u32, u32)]) {
    let mut job = Job::new(ranks);
    job.work(1, "slow", 10 * MS);
    build(&mut job);
    let report = check(&job.finish());
    assert_eq!(waits(&report), expected);
    assert_eq!(delays(&report), [("slow", 1, expected.iter().map(|wait| wait.3).sum())]);
    assert_eq!(notices(&report), [""; 0]);
}

#[test]
fn a_probe_waits_in_place_of_its_receive() {
    let build = |job: &mut Job| {
        let sent = job.send(1, 0);
        let segment = job.call(0, "MPI_Probe", sent);
        job.timeline(0).probes.push(Probe { segment, receive: 0 });
        job.receive(1, 0, sent);
    };
    planted(2, build, &[(LateSender, "MPI_Probe", 0, 10)]);
}

#[test]
fn a_single_test_never_waits() {
    let build = |job: &mut Job| {
        let (sent, post) = (job.send(1, 0), job.call(0, "MPI_Irecv", 0));
        let test = job.call(0, "MPI_Test", sent);
        job.received(1, 0, [post, test], false);
    };
    let mut job = Job::new(2);
    job.work(1, "slow", 10 * MS);
    build(&mut job);
    assert_eq!(waits(&check(&job.finish())), []);
}

#[test]
fn management_fences_and_collective_io_wait() {
    use CollectiveOp::*;
    for (op, kind) in [
        (Management, WaitAtManagement),
        (Fence, WaitAtFence),
        (FileIo, WaitAtFileIo),
        (AllToSome, WaitAtNxn),
    ] {
        planted(2, |job| job.collective(op, WORLD, 0), &[(kind, "MPI_Other", 0, 10)]);
        // Rank 2 passes without waiting, which these allow.
        let build = |job: &mut Job| {
            for (rank, after) in [(0, job.now[1]), (1, 0), (2, 0)] {
                let call = job.call(rank, "MPI_Other", after);
                job.took_part(rank, op, WORLD, [call; 2]);
            }
        };
        let mut expected = [(kind, "MPI_Other", 0, 10), (WaitAtFinalize, "MPI_Finalize", 2, 10)];
        expected.sort();
        planted(3, build, &expected);
    }
}

#[test]
fn a_rank_that_receives_nothing_does_not_wait_in_an_all_to_all() {
    let build = |job: &mut Job| {
        for (rank, after) in [(0, job.now[1]), (1, 0), (2, 0)] {
            let call = job.call(rank, "MPI_Reduce_scatter", after);
            job.took_part(rank, CollectiveOp::AllToAll, WORLD, [call; 2]).bytes_received =
                2 - rank as u64;
        }
    };
    planted(
        3,
        build,
        &[(WaitAtNxn, "MPI_Reduce_scatter", 0, 10), (WaitAtFinalize, "MPI_Finalize", 2, 10)],
    );
}

#[test]
fn a_non_blocking_collective_waits_where_it_is_completed() {
    let mut job = Job::new(2);
    job.work(1, "slow", 10 * MS);
    let last = job.now[1];
    for rank in 0..2 {
        let start = job.call(rank, "MPI_Iallreduce", 0);
        job.work(rank, "overlapped", 4 * MS);
        let done = job.call(rank, "MPI_Wait", last);
        job.took_part(rank, CollectiveOp::AllToAll, WORLD, [start, done]);
    }
    let report = check(&job.finish());
    assert_eq!(
        waits(&report),
        [(WaitAtNxn, "MPI_Wait", 0, 6), (WaitAtFinalize, "MPI_Finalize", 0, 4)]
    );
    assert_eq!(delays(&report), [("overlapped", 1, 4), ("slow", 1, 6)]);
}

#[test]
fn a_neighbourhood_waits_only_for_neighbours() {
    let build = |job: &mut Job| {
        let (line, starts) = (job.communicator(0..4), job.now.clone());
        job.collective(CollectiveOp::AllToOne, line, 1);
        for (rank, neighbours) in [vec![1], vec![0, 2], vec![1, 3], vec![2]].into_iter().enumerate()
        {
            let after = neighbours.iter().map(|&other| starts[other as usize]).max().unwrap();
            job.run.processes[rank]
                .neighbours
                .push((line, neighbours.into_iter().map(Rank).collect()));
            let call = job.call(rank, "MPI_Neighbor_alltoall", after + 2000);
            job.took_part(rank, CollectiveOp::Neighbourhood, line, [call; 2]);
        }
    };
    let waiter = |rank| (WaitAtNeighbourhood, "MPI_Neighbor_alltoall", rank, 10);
    planted(4, build, &[(WaitAtFinalize, "MPI_Finalize", 3, 10), waiter(0), waiter(2)]);
}

#[test]
fn on_an_inter_communicator_only_the_other_group_waits() {
    let build = |job: &mut Job| {
        let inter = job.communicator(0..4);
        job.run.communicators[inter.index()].second_group = Some(2);
        for (rank, after) in [(0, 0), (2, job.now[1]), (3, job.now[1]), (1, 0)] {
            let call = job.call(rank, "MPI_Barrier", after);
            job.took_part(rank, CollectiveOp::Barrier, inter, [call; 2]);
        }
    };
    let waiter = |rank| (WaitAtBarrier, "MPI_Barrier", rank, 10);
    planted(4, build, &[waiter(2), waiter(3), (WaitAtFinalize, "MPI_Finalize", 0, 10)]);
}

#[test]
fn epochs_wait_for_the_post_and_for_the_completion() {
    for (origin, target, expected) in
        [(0, 1, (LatePost, "MPI_Win_start", 0, 10)), (1, 0, (EarlyWait, "MPI_Win_wait", 0, 10))]
    {
        let build = |job: &mut Job| {
            let posted = job.now[target];
            let post = job.call(target, "MPI_Win_post", 0);
            let start = job.call(origin, "MPI_Win_start", posted);
            let completed = job.now[origin];
            let complete = job.call(origin, "MPI_Win_complete", 0);
            let wait = job.call(target, "MPI_Win_wait", completed);
            let sides = [
                (origin, target, EpochSide::Access, start, complete),
                (target, origin, EpochSide::Exposure, post, wait),
            ];
            for (rank, peer, side, open, close) in sides {
                let peers = vec![Rank(peer as u32)];
                job.timeline(rank).epochs.push(Epoch { window: WORLD, side, peers, open, close });
            }
        };
        planted(2, build, &[expected]);
    }
}

#[test]
fn threads_share_a_channel_in_the_order_of_time() {
    let mut job = Job::new(2);
    let helper = job.spawn(1);
    job.work(helper, "first", 3 * MS);
    job.message(helper, 0);
    job.work(1, "second", 10 * MS);
    job.message(1, 0);
    let report = check(&job.finish());
    assert_eq!(delays(&report), [("first", 1, 3), ("second", 1, 7)]);
    assert_eq!(notices(&report), [""; 0]);
}

#[test]
fn a_collective_starts_the_intervals_of_all_threads() {
    let mut job = Job::new(2);
    let helper = job.spawn(1);
    [0, 1, helper].into_iter().for_each(|thread| _ = job.work(thread, "balanced", 50 * MS));
    job.barrier();
    job.work(helper, "slow", 10 * MS);
    job.message(helper, 0);
    job.work(1, "omp barrier", 10 * MS);
    assert_eq!(delays(&check(&job.finish())), [("slow", 1, 10)]);
}

#[test]
fn idle_threads_and_openmp_barriers_have_causes() {
    let mut job = Job::new(1);
    let worker = job.spawn(0);
    let event = |job: &mut Job, thread, kind, segment| {
        job.timeline(thread).team_events.push(TeamEvent { team: 0, kind, segment });
    };
    for _ in 0..2 {
        job.work(0, "serial", 5 * MS);
        let idle = job.call(worker, "[idle]", job.now[0]);
        event(&mut job, worker, TeamEventKind::Idle, idle);
        let fork = job.work(0, "parallel/even", 7 * MS);
        event(&mut job, 0, TeamEventKind::Fork, fork);
        job.work(worker, "parallel/even", 7 * MS);
        job.work(worker, "parallel/uneven", 2 * MS);
        let last = job.now[worker];
        for thread in [0, worker] {
            let barrier = job.call(thread, "parallel/omp barrier", last);
            event(&mut job, thread, TeamEventKind::Barrier, barrier);
        }
    }
    let report = check(&job.finish());
    assert_eq!(
        waits(&report),
        [(WaitAtOmpBarrier, "omp barrier", 0, 4), (IdleThread, "[idle]", 0, 10)]
    );
    assert_eq!(delays(&report), [("serial", 0, 10), ("uneven", 0, 4)]);
    assert!(report.findings[0].message.contains("while the others idle"));
    assert!(report.findings[1].advice.contains("schedule(dynamic)"));
}

#[test]
fn a_late_sender_is_in_the_wrong_order_if_another_message_lay_ready() {
    let mut job = Job::new(3);
    job.work(1, "slow", 10 * MS);
    let ready = job.send(2, 0);
    job.message(1, 0);
    job.receive(2, 0, ready);
    job.work(1, "slow", 5 * MS);
    job.message(1, 0);
    let row = check(&job.finish()).waits.remove(0);
    assert_eq!((row.kind, row.seconds, row.wrong_order_seconds), (LateSender, 0.014999, 0.01));
}
