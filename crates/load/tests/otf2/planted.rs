//! Delays planted in made-up traces must come out as the right waits and causes.

use std::collections::BTreeMap;

use laggard_output::Report;

use crate::damage::assert_survives_mutation;
use crate::script::{BARRIER, Script};
use crate::{codes, report, segments};

fn in_words(rows: impl Iterator<Item = (String, f64)>) -> Vec<String> {
    let mut sums = BTreeMap::<String, f64>::new();
    rows.for_each(|(name, seconds)| *sums.entry(name).or_default() += seconds * 1000.0);
    let large = sums.into_iter().filter(|&(_, milliseconds)| milliseconds >= 0.5);
    large.map(|(name, milliseconds)| format!("{name} {milliseconds:.0}")).collect()
}

/// Each wait is its kind, rank, path and milliseconds, and each cause the same without the kind.
#[track_caller]
fn check(script: &Script, waits: &[&str], causes: &[&str], notices: &[&str]) -> Report {
    let report = report(script.load());
    let found = report.waits.iter().map(|wait| {
        (format!("{:?} {} {}", wait.kind, wait.rank, wait.path.join("/")), wait.seconds)
    });
    assert_eq!(in_words(found), waits);
    let found = report.delays.iter().map(|delay| {
        let cost = delay.short_term_seconds + delay.long_term_seconds;
        (format!("{} {}", delay.rank, delay.path.join("/")), cost)
    });
    assert_eq!(in_words(found), causes);
    assert_eq!(report.notices.iter().map(|notice| notice.code).collect::<Vec<_>>(), notices);
    report
}

fn bytes_sent(report: &Report, function: &str) -> u64 {
    let calls = report.calls.iter().filter(|call| &*call.function == function);
    calls.map(|call| call.bytes_sent).sum()
}

#[test]
fn only_the_name_tells_which_sends_wait_for_their_receiver() {
    for (send, waits) in [("MPI_Ssend", true), ("MPI_Send", true), ("MPI_Bsend", false)] {
        let mut script = Script::new(2);
        script.rank(0).call(send, 42, "MpiSend 1 0 7 8").finalize(50);
        script.rank(1).work("slow", 41).call("MPI_Recv", 42, "MpiRecv 0 0 7 8").finalize(50);
        let wait = format!("LateReceiver 0 main/{send} 40");
        let rows = ..usize::from(waits);
        check(&script, &[&*wait][rows], &["1 main/slow 40"][rows], &[]);
    }
}

#[test]
fn cancelled_requests_drop_out_of_the_matching() {
    let mut script = Script::new(2);
    let sender = script.rank(0).call("MPI_Isend", 1, "MpiIsend 1 0 7 8 5");
    let sender = sender.call("MPI_Wait", 1, "MpiRequestCancelled 5").work("slow", 31);
    sender.call("MPI_Send", 31, "MpiSend 1 0 7 8").finalize(50);
    let receiver = script.rank(1).call("MPI_Irecv", 1, "MpiIrecvRequest 5");
    let receiver = receiver.call("MPI_Wait", 1, "MpiRequestCancelled 5");
    receiver.call("MPI_Recv", 32, "MpiRecv 0 0 7 8").finalize(50);
    check(&script, &["LateSender 1 main/MPI_Recv 30"], &["0 main/slow 30"], &[]);
}

#[test]
fn receives_match_in_posting_order_however_many_are_open() {
    let mut script = Script::new(2);
    let send = "MpiSend 1 0 7 8";
    let sender = (0..199).fold(script.rank(0), |rank, _| rank.call("MPI_Bsend", 1, send));
    sender.work("slow", 21).call("MPI_Bsend", 21, send).finalize(50);
    let post = |id| format!("MpiIrecvRequest {}", 32 * id);
    let receiver = (0..200).fold(script.rank(1), |rank, id| rank.call("MPI_Irecv", 1, &post(id)));
    let complete = |id| format!("MpiIrecv 0 0 7 8 {}", 32 * id);
    let rest: Vec<_> = (0..199).map(complete).collect();
    receiver
        .call("MPI_Wait", 22, &complete(199))
        .call("MPI_Waitall", 23, &rest.join("; "))
        .finalize(50);
    check(&script, &["LateSender 1 main/MPI_Wait 20"], &["0 main/slow 20"], &[]);
}

/// Rank 0 has two threads, of which the worker is late and then sends to rank 1.
fn hybrid() -> Script {
    let mut script = Script::new(2);
    script.define("Group 2 5 3 0 0 1; Comm 5 2");
    let master = script.rank(0).enter("step").work("serial", 11);
    let master =
        master.events("ThreadFork 2; ThreadTeamBegin 5").enter("parallel").work("loop", 21);
    let master = master.work("barrier", 61).leave("parallel").events("ThreadTeamEnd 5; ThreadJoin");
    master.leave("step").finalize(66);
    let worker = script.thread(0, 1).at(11).events("ThreadTeamBegin 5").enter("parallel");
    let worker = worker.work("loop", 21).work("extra", 61).call("MPI_Send", 61, "MpiSend 1 0 7 8");
    worker.work("barrier", 61).leave("parallel").events("ThreadTeamEnd 5");
    let other = script.rank(1).enter("step").work("serial", 11).enter("parallel").work("loop", 21);
    other.leave("parallel").call("MPI_Recv", 61, "MpiRecv 0 0 7 8").leave("step").finalize(66);
    script
}

#[test]
fn a_late_worker_is_blamed_under_its_masters_path_for_threads_and_ranks() {
    let run = hybrid().load();
    let worker = [
        "main/step/(idle thread) 1-11",
        "main/step/parallel/loop 11-21",
        "main/step/parallel/extra 21-61",
        "(idle thread) 61-66",
    ];
    assert_eq!(segments(&run, &run.processes[0].threads[1]), worker);
    let waits = [
        "IdleThread 0 (idle thread) 5",
        "IdleThread 0 main/step/(idle thread) 10",
        "LateSender 1 main/step/MPI_Recv 40",
        "WaitAtOmpBarrier 0 main/step/parallel/barrier 40",
    ];
    // The worker had itself idled for a fifth of the time by which it kept rank 1 waiting.
    let causes = ["0 main/step/parallel/extra 72", "0 main/step/serial 18", "0 main/tidy 5"];
    check(&hybrid(), &waits, &causes, &[]);
}

#[test]
fn teams_of_version_1_have_no_records_on_the_workers() {
    let mut script = Script::new(1);
    let master = script.rank(0).work("serial", 11).events("OmpFork 2").enter("parallel");
    master.work("loop", 41).work("barrier", 41).leave("parallel").events("OmpJoin").finalize(41);
    script
        .thread(0, 1)
        .at(11)
        .enter("parallel")
        .work("loop", 21)
        .work("barrier", 41)
        .leave("parallel");
    let waits =
        ["IdleThread 0 main/(idle thread) 10", "WaitAtOmpBarrier 0 main/parallel/barrier 20"];
    check(&script, &waits, &["0 main/parallel/loop 20", "0 main/serial 10"], &[]);
}

#[test]
fn workers_with_barriers_and_no_team_get_a_notice() {
    let mut script = Script::new(1);
    script.rank(0).enter("parallel").work("barrier", 41).leave("parallel").finalize(41);
    script.thread(0, 1).at(11).enter("parallel").work("barrier", 41).leave("parallel");
    check(&script, &[], &[], &["openmp_without_teams"]);
}

#[test]
fn a_task_that_runs_inside_a_barrier_is_work() {
    let mut script = Script::new(1);
    let master = script.rank(0).events("ThreadFork 2; ThreadTeamBegin 5").enter("barrier");
    master.work("task", 31).leave("barrier").events("ThreadTeamEnd 5; ThreadJoin").finalize(31);
    let worker = script.thread(0, 1).at(1).events("ThreadTeamBegin 5").enter("barrier");
    worker.work("task", 11).at(31).leave("barrier").events("ThreadTeamEnd 5");
    check(&script, &["WaitAtOmpBarrier 0 main/barrier 20"], &["0 main/barrier/task 20"], &[]);
}

#[test]
fn a_receive_may_be_posted_by_one_thread_and_awaited_by_another() {
    let mut script = Script::new(2);
    let sender = script.rank(0).call("MPI_Send", 1, "MpiSend 1 0 7 8").work("slow", 31);
    sender.call("MPI_Send", 31, "MpiSend 1 0 7 8").finalize(50);
    let receiver = script.rank(1).call("MPI_Irecv", 1, "MpiIrecvRequest 9").at(2);
    receiver.call("MPI_Recv", 32, "MpiRecv 0 0 7 8").finalize(50);
    script.thread(1, 1).work("helper", 40).call("MPI_Wait", 41, "MpiIrecv 0 0 7 8 9");
    check(&script, &["LateSender 1 main/MPI_Recv 29"], &["0 main/slow 29"], &[]);
}

fn one_sided() -> Script {
    let mut script = Script::new(2);
    script.define("RmaWin 0 0; Group 2 5 4 0 0; Group 3 5 4 0 1");
    let (fence, to_origin, to_target) =
        ("RmaCollectiveBegin; RmaCollectiveEnd 0 0", "RmaGroupSync 0 2", "RmaGroupSync 0 3");
    let origin = script.rank(0).work("pack", 11).call("MPI_Win_fence", 12, fence);
    let origin = origin.call("MPI_Win_start", 33, to_target).call("MPI_Put", 33, "RmaPut 0 1 64");
    origin.work("update", 73).call("MPI_Win_complete", 74, to_target).finalize(80);
    let target = script.rank(1).call("MPI_Win_fence", 12, fence).work("prepare", 32);
    let target = target.call("MPI_Win_post", 33, to_origin);
    target.call("MPI_Win_wait", 74, to_origin).finalize(80);
    script
}

#[test]
fn fences_and_epochs_have_waits_and_causes() {
    let waits = [
        "EarlyWait 1 main/MPI_Win_wait 40",
        "LatePost 0 main/MPI_Win_start 20",
        "WaitAtFence 1 main/MPI_Win_fence 10",
    ];
    let causes = ["0 main/pack 10", "0 main/update 40", "1 main/prepare 20"];
    assert_eq!(bytes_sent(&check(&one_sided(), &waits, &causes, &[]), "MPI_Put"), 64);
}

/// Both ranks start a reduction and then a broadcast from rank 1, and complete them in reverse.
fn non_blocking(completing: &str) -> Script {
    let mut script = Script::new(2);
    for (rank, begins, sent) in [(0, 1, 0), (1, 31, 16)] {
        let thread = script.rank(rank).work("slow", begins);
        let thread = thread.call("MPI_Iallreduce", begins, "NonBlockingCollectiveRequest 1");
        let thread = thread.call("MPI_Ibcast", begins, "NonBlockingCollectiveRequest 2");
        let broadcast = format!("NonBlockingCollectiveComplete 1 0 1 {sent} 8 2");
        let thread = thread.work("overlap", begins + 10).call(completing, 42, &broadcast);
        thread.call(completing, 43, "NonBlockingCollectiveComplete 11 0 -1 8 8 1").finalize(50);
    }
    script
}

#[test]
fn a_non_blocking_collective_waits_where_it_is_completed_unless_by_a_test() {
    let waits = ["LateBroadcast 0 main/MPI_Wait 20"];
    let report = check(&non_blocking("MPI_Wait"), &waits, &["1 main/slow 20"], &[]);
    assert_eq!((bytes_sent(&report, "MPI_Ibcast"), bytes_sent(&report, "MPI_Wait")), (16, 0));
    check(&non_blocking("MPI_Test"), &[], &[], &[]);
}

#[test]
fn a_non_blocking_collective_without_records_is_named_and_shifts_nothing() {
    let mut script = Script::new(2);
    for (rank, arrives) in [(0, 5), (1, 25)] {
        let thread = script.rank(rank).call("MPI_Iallreduce", 2, "MpiCollectiveBegin");
        thread
            .work("MPI_Wait", 5)
            .work("slow", arrives)
            .call("MPI_Barrier", 26, BARRIER)
            .finalize(30);
    }
    let waits = ["WaitAtBarrier 0 main/MPI_Barrier 20"];
    let report = check(&script, &waits, &["1 main/slow 20"], &["calls_without_records"]);
    assert!(report.notices[0].message.contains(": MPI_Iallreduce. "));
}

#[test]
fn a_collective_among_some_may_end_before_a_rank_arrives() {
    for (name, op) in [("MPI_Alltoallv", 9), ("MPI_Neighbor_allgather", 6)] {
        let mut script = Script::new(3);
        let records = format!("MpiCollectiveBegin; MpiCollectiveEnd {op} 0 -1 8 8");
        script.rank(0).call(name, 12, &records).finalize(50);
        script.rank(1).work("slow", 11).call(name, 12, &records).finalize(50);
        script.rank(2).work("elsewhere", 40).call(name, 41, &records).finalize(50);
        check(&script, &[&format!("WaitAtNxn 0 main/{name} 10")], &["1 main/slow 10"], &[]);
    }
}

#[test]
fn collective_io_has_waits_and_causes() {
    let mut script = Script::new(2);
    script.define("IoHandle 3 0");
    for (rank, arrives) in [(0, 1), (1, 21)] {
        let records = "IoOperationBegin 3 2 512; IoOperationComplete 3 512";
        script
            .rank(rank)
            .work("slow", arrives)
            .call("MPI_File_write_all", 25, records)
            .finalize(30);
    }
    check(&script, &["WaitAtFileIo 0 main/MPI_File_write_all 20"], &["1 main/slow 20"], &[]);
}

/// Ranks 2 and 0 face rank 1. Rank 0 sends to it late, and later still broadcasts to it.
fn inter_communicator() -> Script {
    let mut script = Script::new(3);
    script.define("Group 2 5 4 0 2 0; Group 3 5 4 0 1; InterComm 1 2 3");
    let broadcast = |rest| format!("MpiCollectiveBegin; MpiCollectiveEnd 1 1 {rest}");
    let root = script.rank(0).work("first", 11).call("MPI_Send", 12, "MpiSend 0 1 7 8");
    root.work("second", 42).call("MPI_Bcast", 43, &broadcast("-2 8 0")).finalize(50);
    let remote = script.rank(1).call("MPI_Recv", 12, "MpiRecv 1 1 7 8");
    remote.call("MPI_Bcast", 43, &broadcast("1 0 8")).finalize(50);
    script.rank(2).call("MPI_Bcast", 2, &broadcast("-3 0 0")).finalize(50);
    script
}

#[test]
fn peers_and_roots_of_an_inter_communicator_are_in_the_other_group() {
    let waits = ["LateBroadcast 1 main/MPI_Bcast 30", "LateSender 1 main/MPI_Recv 10"];
    check(&inter_communicator(), &waits, &["0 main/first 10", "0 main/second 30"], &[]);
}

#[test]
fn a_group_may_name_world_ranks_and_every_rank_has_a_self() {
    let mut script = Script::new(3);
    script.define("Group 2 5 4 1 2 1; Comm 1 2; Group 3 6 4 0; Comm 2 3");
    let alone = script.rank(0).call("MPI_Sendrecv", 2, "MpiSend 0 2 7 8; MpiRecv 0 2 7 8");
    alone.call("MPI_Barrier", 3, "MpiCollectiveBegin; MpiCollectiveEnd 0 2 -1 0 0").finalize(50);
    script.rank(1).call("MPI_Recv", 12, "MpiRecv 2 1 7 8").finalize(50);
    script.rank(2).work("slow", 11).call("MPI_Send", 12, "MpiSend 1 1 7 8").finalize(50);
    check(&script, &["LateSender 1 main/MPI_Recv 10"], &["2 main/slow 10"], &[]);
}

#[test]
fn pairs_after_a_pause_count_if_both_sides_missed_the_same() {
    let mut script = Script::new(2);
    script.rank(0).pause(10).work("slow", 30).call("MPI_Send", 31, "MpiSend 1 0 7 8").finalize(50);
    script.rank(1).pause(10).call("MPI_Recv", 31, "MpiRecv 0 0 7 8").finalize(50);
    check(
        &script,
        &["LateSender 1 main/MPI_Recv 20"],
        &["0 main/slow 20"],
        &["measurement_paused"],
    );
}

#[test]
fn pairs_after_a_pause_that_hid_one_side_are_left_out_and_not_shifted() {
    let mut script = Script::new(2);
    let sender = script.rank(0).pause(10);
    let sender = sender.work("slow", 30).call("MPI_Send", 31, "MpiSend 1 0 7 8");
    sender.call("MPI_Barrier", 32, BARRIER).finalize(50);
    let receiver =
        script.rank(1).call("MPI_Recv", 5, "MpiRecv 0 0 7 8").call("MPI_Barrier", 6, BARRIER);
    receiver.call("MPI_Recv", 31, "MpiRecv 0 0 7 8").call("MPI_Barrier", 32, BARRIER).finalize(50);
    let run = script.load();
    assert_eq!(codes(&run), ["measurement_paused", "doubtful_pairs"]);
    let report = report(run);
    assert!(report.waits.iter().all(|wait| wait.seconds == 0.0), "{:?}", report.waits);
    assert!(report.notices.iter().all(|notice| notice.code != "clock_corrected"));
}

#[test]
fn a_receive_that_never_completes_does_not_hand_its_message_to_the_next() {
    let mut script = Script::new(2);
    let sender = script.rank(0).call("MPI_Send", 2, "MpiSend 1 0 7 8").work("slow", 22);
    sender
        .call("MPI_Send", 23, "MpiSend 1 0 7 8")
        .call("MPI_Send", 24, "MpiSend 1 0 9 8")
        .finalize(50);
    let receiver = script.rank(1).call("MPI_Irecv", 1, "MpiIrecvRequest 4").work("MPI_Wait", 2);
    receiver
        .call("MPI_Recv", 23, "MpiRecv 0 0 7 8")
        .call("MPI_Recv", 24, "MpiRecv 0 0 9 8")
        .finalize(50);
    let run = script.load();
    assert_eq!(codes(&run), ["requests_not_completed", "doubtful_pairs"]);
    let receives = run.processes[1].threads[0].receives.iter();
    assert_eq!(receives.map(|receive| receive.envelope.tag).collect::<Vec<_>>(), [9]);
}

#[test]
fn mutated_hybrid_and_one_sided_traces_never_panic() {
    for script in [hybrid(), one_sided(), non_blocking("MPI_Wait"), inter_communicator()] {
        assert_survives_mutation(&script.write().1, 400);
    }
}
