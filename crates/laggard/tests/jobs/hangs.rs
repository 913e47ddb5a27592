//! Jobs that hang, jobs that only seem to, and the live view of both.

use serde_json::{Value, json};

use crate::harness::{Job, Mpi, Outcome, on_each_mpi, repository, shell};
use crate::report::number;
use crate::resources::says;

fn guarded(mpi: &Mpi, case: &str) -> Job {
    mpi.job("hangs.c").args(case).options("--stop-on-hang 1")
}

/// The finding of a job that must be ended as a deadlock.
#[track_caller]
fn deadlock(job: Job) -> Value {
    let outcome = job.run();
    assert!(!outcome.status.success() && outcome.said()[0].contains("ending the job"));
    let report = outcome.report();
    report.check_in_shares(&outcome.recording());
    assert_eq!(report.0["findings"][0]["kind"], "deadlock");
    report.finding("deadlock").clone()
}

/// Runs a script with a job's command line as its arguments.
fn around(script: &str, job: &Job) -> Outcome {
    shell(script, &job.words().iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn a_cycle_is_named_with_calls_peers_tags_and_lines() {
    let source =
        std::fs::read_to_string(repository("crates/laggard/tests/programs/hangs.c")).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("10 + rank")).unwrap();
    let finding = deadlock(guarded(&Mpi::any(), "cycle").ranks(3));
    assert_eq!(finding["ranks"], json!([0, 1, 2]));
    let step = format!(
        "Rank 2 waits in MPI_Recv in cycle (hangs.c:{line}) for a message from rank 0 with tag 12."
    );
    says(&finding, "message", &step);
}

#[test]
fn a_wait_is_explained_by_the_requests_that_it_was_given() {
    on_each_mpi(|mpi| {
        let finding = deadlock(guarded(mpi, "requests"));
        says(&finding, "message", "MPI_Waitall in requests");
        says(&finding, "message", "from rank 1 with tag 3 (one was sent with tag 2)");
    });
}

#[test]
fn past_the_size_limit_and_in_a_summary_deadlocks_are_ended_and_explained() {
    let cases = [
        ("requests", "--max-size 500kB", "from rank 1 with tag 3 (one was sent with tag 2)"),
        ("absent", "--max-size 500kB", "which rank 1 never entered"),
        ("cycle", "--summary", "Rank 1 waits in MPI_Recv in cycle (hangs.c:"),
        ("locks", "--summary", "which rank 1 took with MPI_Win_lock in take"),
    ];
    for (case, option, explanation) in cases {
        let job = Mpi::any().job("hangs.c").args(&format!("{case} after-a-flood"));
        let finding = deadlock(job.options(&format!("--stop-on-hang 1 {option}")));
        says(&finding, "message", explanation);
    }
}

#[test]
fn the_launcher_ends_cleanly_though_a_rank_is_in_finalize() {
    on_each_mpi(|mpi| {
        let outcome = guarded(mpi, "absent").run();
        assert!(outcome.said()[0].contains("ending the job"));
        assert!(outcome.status.code().is_some_and(|code| code != 0));
        assert!(!outcome.stderr.contains("Segmentation"));
    });
}

#[test]
fn sends_that_wait_for_each_other() {
    // Intel MPI buffers even messages of this size.
    let finding = deadlock(guarded(&Mpi::debian("openmpi"), "sends"));
    says(&finding, "message", "for rank 0 to receive its message with tag 5");
    says(&finding, "advice", "MPI_Sendrecv");
}

#[test]
fn a_collective_that_a_rank_skipped_or_replaced() {
    let skipped = deadlock(guarded(&Mpi::any(), "absent").ranks(3));
    says(&skipped, "message", "Ranks 0, 2 wait in MPI_Allreduce");
    says(&skipped, "message", "which rank 1 never entered. Rank 1 has gone on to MPI_Finalize.");
    let replaced = deadlock(guarded(&Mpi::debian("openmpi"), "mismatch"));
    says(&replaced, "message", "rank 1 called another collective");
}

#[test]
fn a_collective_write_that_a_rank_skipped() {
    // Open MPI's own I/O lets it pass.
    let finding = deadlock(guarded(&Mpi::debian("mpich"), "unwritten"));
    says(&finding, "message", "rank 1 skipped MPI_File_write_at_all in unwritten");
    says(&finding, "message", "went on to MPI_File_close");
}

#[test]
fn a_missed_fence_is_the_cause_and_not_the_call_after_it() {
    on_each_mpi(|mpi| {
        let finding = deadlock(guarded(mpi, "fence"));
        says(&finding, "message", "rank 1 skipped MPI_Win_fence in open_epoch");
        assert!(!finding["message"].to_string().contains("never entered"), "{finding}");
    });
}

#[test]
fn a_rank_that_makes_a_call_less_often_is_not_said_to_have_missed_it() {
    let finding = deadlock(guarded(&Mpi::any(), "rounds"));
    says(&finding, "message", "Rank 1 has made that call too, but less often");
    assert!(!finding["message"].to_string().contains("never entered"), "{finding}");
}

#[test]
fn epochs_that_lack_their_other_side() {
    on_each_mpi(|mpi| {
        says(&deadlock(guarded(mpi, "unposted")), "message", "for rank 1 to call MPI_Win_post");
    });
    let finding = deadlock(guarded(&Mpi::any(), "exposed"));
    says(&finding, "message", "for rank 0 to call MPI_Win_complete");
}

#[test]
fn window_locks_that_are_taken_in_opposite_orders() {
    on_each_mpi(|mpi| {
        let finding = deadlock(guarded(mpi, "locks"));
        says(&finding, "message", "lock on rank 1, which rank 1 took with MPI_Win_lock in take");
        says(&finding, "advice", "same order");
    });
}

#[test]
fn like_collectives_on_different_communicators_are_told_with_their_origins() {
    let finding = deadlock(guarded(&Mpi::any(), "communicators"));
    let origins =
        "rank 0 on MPI_COMM_WORLD, and rank 1 on the one made by MPI_Comm_dup in duplicate";
    says(&finding, "message", origins);
    assert!(!finding["message"].to_string().contains("never entered"), "{finding}");
}

#[test]
fn the_rank_that_is_elsewhere_is_named_and_only_a_silent_log_ends_it() {
    let job = Mpi::any().job("hangs.c").args("astray").ranks(3);
    let outcome = job.options("--stop-on-hang 3 --hang-log log").run();
    assert!(!outcome.status.success() && outcome.said()[0].contains("log has not grown"));
    let report = outcome.report();
    assert!(!report.has_finding("deadlock"));
    assert_eq!(report.finding("hang")["ranks"], json!([1]));
    says(report.finding("hang"), "message", "Rank 1 is outside MPI, computing, in astray");
    assert!(report.rows("stopped").any(|group| group["ranks"] == json!([0, 2])));
}

#[test]
fn a_rank_that_paused_is_not_taken_to_name_another_root() {
    let job = Mpi::any().job("hangs.c").args("paused").ranks(3);
    let report = job.options("--stop-on-hang 3 --hang-log log").run().report();
    assert!(!report.has_finding("deadlock"));
    assert_eq!(report.finding("hang")["ranks"], json!([1]));
}

#[test]
fn healthy_jobs_are_never_ended() {
    let input = repository("workloads/in.imbalanced");
    let lammps =
        Mpi::debian("openmpi").job_of("lmp").args(&format!("-in {} -log none", input.display()));
    for job in [
        guarded(&Mpi::any(), "slow"),
        guarded(&Mpi::any(), "helped"),
        lammps.options("--stop-on-hang 0.1"),
    ] {
        let report = job.report();
        assert!(!report.has_finding("deadlock") && !report.has_finding("hang"));
    }
}

#[test]
fn record_ends_a_deadlock_too() {
    let script = r#""$1" "$2" "$3" "$0" record -o out --stop-on-hang 1 -- "$4" "$5""#;
    let outcome = around(script, &Mpi::any().job("hangs.c").args("cycle"));
    assert!(!outcome.status.success() && outcome.report().has_finding("deadlock"));
}

#[test]
fn watch_sees_a_live_deadlock_and_ends_with_the_job() {
    let script = r#""$0" run -o out --no-report -- "$@" & job=$!
        "$0" watch out --wait 60 --interval 0.3 > lines & lines=$!
        tmux -S socket new-session -d -x 100 -y 24 "'$0' watch out --wait 60"
        until grep -q Deadlock lines && tmux -S socket capture-pane -p | tee screen | grep -q Deadlock
        do sleep 0.2; done
        tmux -S socket send-keys q; kill $job; wait $lines && cat lines screen"#;
    let text = around(script, &Mpi::any().job("hangs.c").args("cycle")).succeeded().stdout;
    assert!(text.contains("hangs, 2 of 2 ranks, running at") && text.contains("2 in MPI_Recv"));
    assert!(text.contains("stopped writing"));
    let row =
        |line: &&str| line.starts_with("1 ") && line.contains("MPI_Recv") && line.contains("MiB");
    assert_eq!(text.lines().filter(row).count(), 1);
}

#[test]
fn watch_streams_each_sample_as_json() {
    let script =
        r#""$0" run -o out --no-report -- "$@" >&2 & "$0" watch out --json --wait 60 && wait $!"#;
    let text = around(script, &Mpi::any().job("hangs.c").args("slow")).succeeded().stdout;
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let samples: Vec<&Value> =
        lines.iter().filter(|line| line["type"] == "sample" && line["rank"] == 1).collect();
    assert!(samples.len() >= 4 && samples.is_sorted_by_key(|sample| number(&sample["time"])));
    let is_waiting =
        |sample: &&&Value| sample["call"] == "MPI_Barrier" && number(&sample["mpi_share"]) > 0.9;
    let waiting = samples.iter().rfind(is_waiting).expect("rank 1 is seen to wait");
    assert!(number(&waiting["process"]["resident_bytes"]) > 1e6);
    assert_eq!(waiting["threads"][0]["role"], "main");
    let readers =
        lines.iter().filter(|line| line["cpus"].is_array()).map(|line| line["rank"].to_string());
    assert_eq!(
        readers.collect::<std::collections::BTreeSet<_>>().len(),
        1,
        "one rank reads the node"
    );
}

#[test]
fn watch_refuses_a_folder_without_a_job() {
    let outcome = shell(r#""$0" watch nowhere --wait 0.1"#, &[]);
    assert_eq!(outcome.status.code(), Some(1));
    assert!(outcome.said()[0].contains("no job records in nowhere"));
}
