//! Signals: the application sees only its own, and its handlers may end the job.

use crate::harness::{Job, Mpi, on_each_mpi};

fn signals(mpi: &Mpi, case: &str) -> Job {
    mpi.job_of(mpi.build("signals.c", &["-pthread"])).args(case).ranks(1).options("--no-report")
}

/// Asserts that a case passes its own checks with either sampler, and is recorded to its end.
#[track_caller]
fn check(case: &str) {
    for sampling in ["--sampling auto", "--sampling timer"] {
        let report = signals(&Mpi::any(), case).options(sampling).report();
        assert_eq!(report.0["run"]["complete"], true);
    }
}

#[test]
fn masks_actions_and_the_alternate_stack_look_as_without_the_probe() {
    on_each_mpi(|mpi| {
        let job = signals(mpi, "settings");
        assert_eq!(job.run().succeeded().stdout, job.run_bare().succeeded().stdout);
    });
}

#[test]
fn every_action_keeps_its_handler_mask_and_flags() {
    check("actions");
}

#[test]
fn the_applications_signals_still_interrupt_a_read() {
    check("interruptions");
}

#[test]
fn no_sample_is_ever_pending() {
    check("nothing_pending");
}

#[test]
fn handlers_run_on_the_stack_that_they_would_have_had() {
    check("stacks");
}

#[test]
fn a_sampled_process_can_change_its_ids() {
    check("new_ids");
}

#[test]
fn all_of_that_holds_while_the_start_up_is_sampled() {
    let job = signals(&Mpi::any(), "settings early");
    assert_eq!(job.run().succeeded().stdout, job.run_bare().succeeded().stdout);
    for case in ["actions", "interruptions", "nothing_pending", "stacks", "new_ids"] {
        signals(&Mpi::any(), case).args("early").run().succeeded();
    }
}

#[test]
fn a_handler_can_end_the_job_in_the_middle_of_a_call() {
    for case in ["exit_in_handler", "abort_in_handler"] {
        for _ in 0..5 {
            let outcome = signals(&Mpi::debian("mpich"), case).run();
            assert_eq!(outcome.status.code(), Some(7));
            assert!(outcome.report().calls(0, "MPI_Send").0 > 0);
        }
    }
}
