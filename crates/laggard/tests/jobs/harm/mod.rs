//! The job does and gets what it would have without Laggard.

mod exhaustion;
mod files;
mod machine_code;
mod memory;
mod openmp;
mod signals;
mod stepping_aside;
mod threads;

use crate::harness::{LAGGARD, Mpi, compile, on_each_mpi, shell, skip};

fn harm(mpi: &Mpi, case: &str) -> crate::harness::Job {
    mpi.job_of(mpi.build("harm.cpp", &["-ldl"])).args(case)
}

#[test]
fn callbacks_may_call_mpi_throw_or_jump() {
    on_each_mpi(|mpi| {
        let report = harm(mpi, "callbacks").report().whole();
        assert_eq!([0, 1].map(|rank| report.calls(rank, "MPI_Barrier").0), [4, 4]);
        assert_eq!([0, 1].map(|rank| report.calls(rank, "MPI_Send")), [(3, 0), (4, 8)]);
    });
}

#[test]
fn sampling_interrupts_no_sleep() {
    for sampling in ["--sampling auto", "--sampling timer"] {
        harm(&Mpi::any(), "sleeps").options(sampling).report().whole();
    }
}

#[test]
fn a_program_that_takes_every_signal_gets_only_its_own_and_is_still_sampled() {
    on_each_mpi(|mpi| {
        assert_eq!(harm(mpi, "signals").report().whole().finding("delay")["function"], "busy")
    });
}

#[test]
fn a_coroutine_is_sampled_without_its_callers() {
    assert_eq!(
        harm(&Mpi::any(), "coroutine").report().whole().finding("delay")["function"],
        "busy"
    );
}

#[test]
fn nothing_is_written_to_a_file_that_took_the_recordings_descriptor() {
    let outcome = harm(&Mpi::any(), "descriptors").options("--no-report").run().succeeded();
    assert!(
        outcome.said().iter().any(|line| line.contains("the program closed the recording's file"))
    );
}

#[test]
fn functions_that_the_library_lacks_do_not_seem_to_exist() {
    on_each_mpi(|mpi| {
        let job = harm(mpi, "optional_functions");
        assert_eq!(job.run().succeeded().stdout, job.run_bare().succeeded().stdout);
    });
}

#[test]
fn sessions_run_unharmed_with_a_notice() {
    let mut tested = 0;
    for mpi in Mpi::all() {
        let alone = harm(&mpi, "only_session").run().succeeded();
        // Libraries before MPI 4 have no sessions.
        if alone.stdout.contains("session") {
            assert_eq!(alone.said().iter().filter(|line| line.contains("MPI sessions")).count(), 1);
            assert_eq!(harm(&mpi, "session").report().notices(), ["mpi_sessions"]);
            tested += 1;
        }
    }
    if tested == 0 {
        skip("no library has sessions");
    }
}

#[test]
fn spawning_runs_unharmed_with_a_notice() {
    // Debian's MPICH cannot spawn.
    let report = harm(&Mpi::debian("openmpi"), "spawn").ranks(1).report();
    assert_eq!(report.notices(), ["spawned_processes"]);
    assert_eq!(report.calls(0, "MPI_Allreduce"), (1, 4));
}

#[test]
fn another_tool_works_before_and_after_the_probe() {
    on_each_mpi(|mpi| {
        let tool = mpi.build("tool.c", &["-shared", "-fPIC"]);
        let (tool, program) = (tool.display(), mpi.build("counts.c", &[]));
        for order in [format!("{tool}:$LD_PRELOAD"), format!("$LD_PRELOAD:{tool}")] {
            let rank = format!("LD_PRELOAD={order} exec {} children", program.display());
            let outcome =
                shell(r#""$0" run -o out -- "$1" -n 2 sh -c "$2""#, &[&mpi.tool("mpirun"), &rank])
                    .succeeded();
            assert_eq!(outcome.stdout, "barriers 1\nbarriers 1\n");
            assert_eq!(outcome.report().whole().calls(0, "MPI_Barrier").0, 1);
        }
    });
}

#[test]
fn a_library_of_no_known_family_is_left_alone() {
    let library = compile("cc", "serial_mpi.c", &["-shared", "-fPIC"]);
    let program = compile("cc", "serial_mpi.c", &["-DPROGRAM", library.to_str().unwrap()]);
    let outcome = shell(r#""$0" run -o out -- "$1""#, &[program.to_str().unwrap()]);
    assert_eq!(outcome.status.code(), Some(42));
    assert!(outcome.said()[0].contains("Laggard needs MPI 3.0"));
}

#[test]
fn arguments_input_output_and_exit_status_are_the_programs() {
    for command in ["run", "record"] {
        let script = r#"echo in | "$0" "$1" -o out -- sh -c 'cat; printf "[%s]" "$@"; exit 7' - 'a b' '' -o --"#;
        let outcome = shell(script, &[command]);
        assert_eq!(
            (outcome.stdout.as_str(), outcome.status.code()),
            ("in\n[a b][][-o][--]", Some(7))
        );
        let outcome = shell(r#""$0" "$1" -o out -- sh -c 'kill -USR1 $$'; echo $?"#, &[command]);
        assert_eq!(outcome.stdout, "138\n");
        let outcome = shell(
            r#"trap '' HUP; "$0" "$1" -o out -- sh -c 'kill -HUP $$; echo alive'"#,
            &[command],
        );
        assert_eq!(outcome.stdout, "alive\n");
    }
}

#[test]
fn a_folder_that_cannot_be_written_costs_only_the_recording() {
    let job = Mpi::any().job("counts.c").args("children").words().join(" ");
    let ranks = job.replacen(" -n 2 ", &format!(" -n 2 {LAGGARD} record -o file/out -- "), 1);
    for command in [format!("{LAGGARD} run -o file/out -- {job}"), ranks] {
        let outcome = shell(&format!("touch file; {command}"), &[]).succeeded();
        let [line] = outcome.said()[..] else { panic!("one line is enough") };
        assert!(line.contains("the job runs unrecorded: cannot write in file/out"));
    }
}
