//! A job that dies, runs long or fills its disk still leaves an answer.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{LAGGARD, Mpi, command, on_each_mpi, shell, skip, take_the_machine};
use crate::report::Report;

/// Checks that all calls are there and that rank 0 is left in its receive, and gives rank 1's end.
#[track_caller]
fn end_of_rank_1(report: &Report) -> &Value {
    assert_eq!(report.0["run"]["complete"], false);
    assert!(report.notices().contains(&"incomplete"));
    assert_eq!([0, 1].map(|rank| report.calls(rank, "MPI_Barrier").0), [100, 100]);
    let [first, second] = [0, 1]
        .map(|rank| report.rows("stopped").find(|row| row["ranks"] == json!([rank])).unwrap());
    assert_eq!((&first["call"], &first["in_call"]), (&json!("MPI_Recv"), &json!(true)));
    second
}

fn has_frame(end: &Value, function: &str) -> bool {
    end["stack"]
        .as_array()
        .unwrap()
        .iter()
        .any(|frame| frame["function"] == function && frame["source"].is_string())
}

#[test]
fn the_report_says_how_and_where_each_rank_ended() {
    on_each_mpi(|mpi| {
        for (case, cause, code) in [
            ("aborts", "abort", json!(5)),
            ("crashes", "signal", json!(11)),
            ("exits", "exit", json!(null)),
            ("is_killed", "unknown", json!(null)),
        ] {
            let outcome = mpi.job("endings.c").args(case).run();
            assert!(!outcome.status.success() && outcome.stderr.contains("MPI_Recv"));
            let report = outcome.report();
            let end = end_of_rank_1(&report);
            assert_eq!((&end["cause"], &end["code"]), (&json!(cause), &code));
            assert!(has_frame(end, case), "{end}");
        }
    });
}

#[test]
fn a_crash_still_reaches_the_programs_own_handler() {
    let outcome = Mpi::any().job("endings.c").args("handles_its_crash").run();
    assert!(outcome.stdout.starts_with("handled\n"));
    end_of_rank_1(&outcome.report());
}

#[test]
fn run_passes_a_signal_on_and_still_reports() {
    on_each_mpi(|mpi| {
        let (folder, job) = (TempDir::new().unwrap(), mpi.job("endings.c").args("hangs").words());
        let _machine = take_the_machine();
        let mut run = command(folder.path(), "timeout");
        run.args(["--foreground", "-k", "20", "120", LAGGARD]);
        let mut run =
            run.args(["run", "-o", "out", "--"]).args(job).stderr(Stdio::piped()).spawn().unwrap();
        while !folder.path().join("hanging").exists() && run.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(20));
        }
        let live = Report::of(&folder.path().join("out"), &[]);
        kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
        let output = run.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("MPI_Recv"));
        end_of_rank_1(&live);
        end_of_rank_1(&Report::of(&folder.path().join("out"), &[]));
    });
}

#[test]
fn over_100_million_calls_memory_is_flat_and_totals_stay_exact_past_the_size_limit() {
    let job = Mpi::any().job("endings.c").args("rounds 33400000").ranks(1);
    let outcome = job.options("--no-report --max-size 60MB").run().succeeded();
    assert!(outcome.figure("growth_kB") < 12_000.0);
    let size = outcome.recording().join("rank-0.laggard").metadata().unwrap().len();
    assert!((30_000_000..60_000_000).contains(&size), "{size}");
    let report = outcome.report();
    assert!(report.notices().contains(&"size_limit"));
    assert_eq!(report.calls(0, "MPI_Send"), (33_400_000, 4 * 33_400_000));
    assert_eq!(report.calls(0, "MPI_Wait").0, 33_400_000);
}

#[test]
fn the_time_before_the_size_limit_keeps_its_waiting_and_causes() {
    let report = Mpi::any().job("causes.c").args("stream").options("--max-size 300kB").report();
    assert!(report.notices().contains(&"size_limit"));
    assert!(report.cost_on(1, "imbalanced", "late_sender") > 0.1);
    assert_eq!(report.calls(1, "MPI_Send"), (40_000, 160_000));
}

#[test]
fn a_call_takes_at_most_5_bytes_and_none_is_dropped() {
    on_each_mpi(|mpi| {
        let outcome = mpi
            .job("endings.c")
            .args("rounds 500000")
            .ranks(1)
            .options("--no-report")
            .run()
            .succeeded();
        assert!(
            outcome.recording().join("rank-0.laggard").metadata().unwrap().len() <= 5 * 1_500_000
        );
        assert_eq!(outcome.report().whole().calls(0, "MPI_Irecv").0, 500_000);
    });
}

#[test]
fn a_summary_still_names_the_function_that_is_out_of_balance() {
    let outcome = Mpi::any().job("causes.c").args("fixed").options("--summary").run().succeeded();
    let report = outcome.report();
    assert_eq!(report.calls(0, "MPI_Barrier").0, 300);
    let finding = report.finding("load_imbalance");
    assert_eq!((&finding["function"], &finding["ranks"]), (&json!("imbalanced"), &json!([1])));
}

#[test]
fn a_disk_that_fills_costs_only_the_rest_of_the_recording() {
    let private = "unshare --map-root-user --mount";
    if !shell(&format!("{private} mount -t tmpfs none ."), &[]).status.success() {
        return skip("this user cannot mount a tmpfs");
    }
    let job = Mpi::any().job("endings.c").args("rounds 300000").ranks(1).words().join(" ");
    let inside = format!(
        r#"mount -t tmpfs -o size=1m none small && "$0" run --no-report -o small/out -- {job} && cp -r small/out ."#
    );
    let outcome =
        shell(&format!(r#"mkdir small; {private} sh -c "$1" "$0""#), &[&inside]).succeeded();
    assert!(outcome.stdout.contains("growth_kB"));
    let [line] = outcome.said()[..] else { panic!("it is said once") };
    assert!(line.contains("No space left"));
    let report = outcome.report();
    assert!(report.notices().contains(&"incomplete") && report.calls(0, "MPI_Send").0 > 10_000);
}

#[test]
fn a_limit_on_file_size_does_not_kill_the_job() {
    let job = Mpi::any().job("endings.c").args("rounds 4000000").ranks(1).words();
    let rank = format!("ulimit -f 40000; exec {}", job[3..].join(" "));
    let outcome =
        shell(r#""$0" run --no-report -o out -- "$1" -n 1 sh -c "$2""#, &[&job[0], &rank])
            .succeeded();
    assert!(outcome.said()[0].contains("File too large"));
}

#[test]
fn a_limit_below_the_size_of_the_probe_leaves_the_job_unrecorded() {
    let script = r#"ulimit -f 100; XDG_CACHE_HOME=$PWD TMPDIR=$PWD "$0" run -o out -- echo done"#;
    assert_eq!(shell(script, &[]).succeeded().stdout, "done\n");
}
