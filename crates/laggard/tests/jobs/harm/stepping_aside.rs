//! Where the probe cannot be sure, it says so in one line and leaves the job alone.

use crate::harness::{Job, Mpi, on_each_mpi};

#[track_caller]
fn check_steps_aside(job: Job, reason: &str) {
    let outcome = job.args("children").run().succeeded();
    let [line] = outcome.said()[..] else { panic!("one line is enough") };
    assert!(line.contains(reason));
}

/// `counts.c`, with a library in front of MPI's that is built with these flags.
fn disguised(mpi: &Mpi, flags: &[&str]) -> Job {
    let library = mpi.build("disguise.c", &[&["-shared", "-fPIC"], flags].concat());
    mpi.job_of(mpi.build("counts.c", &["-Wl,--no-as-needed", library.to_str().unwrap()]))
}

#[test]
fn from_a_known_wrapper() {
    check_steps_aside(disguised(&Mpi::debian("mpich"), &["-DTRAMPOLINE"]), "MPItrampoline");
}

#[test]
fn from_a_library_that_does_not_behave_as_its_family_does() {
    on_each_mpi(|mpi| check_steps_aside(disguised(mpi, &[]), "does not have the binary interface"));
}

#[test]
fn from_thread_sanitizer() {
    let mpi = Mpi::debian("openmpi");
    let program = mpi.build("counts.c", &["-fsanitize=thread"]);
    // It cannot start where addresses are as random as recent kernels make them, and it finds races
    // in the MPI library.
    let job = mpi.job_of("setarch").args("-R").args(program.to_str().unwrap());
    check_steps_aside(job.env("TSAN_OPTIONS", "report_bugs=0"), "ThreadSanitizer");
}
