//! Start-up and shutdown are measured, and divided among the functions that ran or waited in them.

use laggard_load::{RecordingOptions, load_recording};
use laggard_model::{Phase, Run};

use crate::harness::{Job, Mpi, Outcome, on_each_mpi, shell};

fn slow(mpi: &Mpi) -> Job {
    let plugin = mpi.build("phases.c", &["-shared", "-fPIC", "-DPLUGIN"]);
    phases(mpi).args(&format!("slow {}", plugin.display()))
}

fn phases(mpi: &Mpi) -> Job {
    mpi.job_of(mpi.build("phases.c", &["-pthread", "-ldl"])).ranks(1).options("--no-report")
}

fn load(outcome: &Outcome) -> Run {
    load_recording(&outcome.recording(), &RecordingOptions::default(), &|_, _| ()).unwrap()
}

/// Asserts that the paths with all these names hold most of this many seconds.
#[track_caller]
fn assert_holds(run: &Run, phase: &Option<Phase>, names: &[&str], seconds: f64) {
    let paths = phase.as_ref().unwrap().paths.iter();
    let paths: Vec<_> = paths.map(|&(path, time)| (run.tree.names(path), time)).collect();
    let chosen = paths.iter().filter(|(path, _)| names.iter().all(|name| path.contains(name)));
    let found = chosen.map(|&(_, time)| time as f64 / 1e9).sum::<f64>();
    assert!(found > 0.7 * seconds, "{found} s in {names:?} among {paths:#?}");
}

#[test]
fn computing_sleeping_and_reading_are_named() {
    on_each_mpi(|mpi| {
        let outcome = slow(mpi).run().succeeded();
        let report = outcome.report();
        assert!(report.has_finding("startup") && !report.has_finding("balanced"));
        let run = load(&outcome);
        let rank = &run.processes[0];
        assert_holds(&run, &rank.startup, &["main", "wait_for_licence", "[sleeping]"], 0.2);
        assert_holds(&run, &rank.startup, &["main", "read_input", "[I/O]"], 0.2);
        assert_holds(&run, &rank.startup, &["main", "use_plugin", "prepare"], 0.2);
        assert_holds(&run, &rank.startup, &["main", "build_tables"], 0.2);
        assert_holds(&run, &rank.shutdown, &["main", "write_summary"], 0.2);
        assert_holds(&run, &rank.shutdown, &["linger", "[sleeping]"], 0.2);
    });
}

#[test]
fn without_samples_they_still_have_their_lengths() {
    let run = load(&slow(&Mpi::any()).options("--sampling off").run().succeeded());
    let rank = &run.processes[0];
    assert_holds(&run, &rank.startup, &["the code before MPI_Init"], 0.8);
    assert_holds(&run, &rank.shutdown, &["the code after MPI_Finalize"], 0.4);
}

#[test]
fn a_sampled_start_up_may_exec_sleep_and_fork() {
    let outcome = phases(&Mpi::any()).args("restless 20").run().succeeded();
    let run = load(&outcome);
    assert!(run.complete);
    assert_holds(&run, &run.processes[0].shutdown, &["sleep_between_work", "[sleeping]"], 0.1);
}

#[test]
fn only_a_likely_rank_is_sampled() {
    let mpi = Mpi::any();
    let program = mpi.build("phases.c", &["-pthread", "-ldl"]);
    let script = r#""$0" run --no-report -o out -- sh -c '
        "$0" timers; export PMI_RANK=0; "$0" timers; cat /proc/self/timers' "$1""#;
    let outcome = shell(script, &[program.to_str().unwrap()]).succeeded();
    assert_eq!(outcome.stdout, "timers 0\ntimers 1\n");
}
