//! Threads: their cancellation, their stacks, their error states and their plug-ins.

use crate::harness::{Job, Mpi, compile, on_each_mpi, shell};

fn threads(mpi: &Mpi, case: &str) -> Job {
    mpi.job_of(mpi.build("threads.c", &["-pthread", "-ldl", "-lm"])).args(case).ranks(1)
}

/// Asserts that a case passes its own checks with either sampler, and is recorded to its end.
#[track_caller]
fn check(case: &str) {
    on_each_mpi(|mpi| {
        for sampling in ["--sampling auto", "--sampling timer"] {
            let report = threads(mpi, case).options("--no-report").options(sampling).report();
            assert_eq!(report.0["run"]["complete"], true);
            assert_eq!(report.calls(0, "MPI_Barrier").0, 1);
        }
    });
}

#[test]
fn a_thread_is_cancelled_where_it_would_have_been_and_nowhere_else() {
    check("cancellation");
}

#[test]
fn a_cancellation_unwinds_through_an_mpi_call() {
    // The MPICH family would keep its lock.
    threads(&Mpi::debian("openmpi"), "unwinding").report();
}

#[test]
fn errno_and_dlerror_stay_as_they_were() {
    check("errors");
}

#[test]
fn a_thread_with_the_smallest_stack_can_call_mpi() {
    check("small_stack");
}

#[test]
fn the_probe_raises_no_floating_point_exception() {
    check("float_traps");
}

#[test]
fn a_forked_child_finds_the_loader_unlocked() {
    check("forks");
}

#[test]
fn plugins_are_unloaded_while_their_frames_are_on_the_stacks() {
    let plugin = |number| {
        let room = format!("-DROOM={}", 64 * number);
        compile("cc", "call_back.c", &["-shared", "-fPIC", "-O0", &room]).display().to_string()
    };
    let plugins: Vec<String> = (1..=8).map(plugin).collect();
    let job = threads(&Mpi::any(), "plugins").args(&plugins.join(" ")).words().join(" ");
    // On one core a thread moves on in the middle of a walk.
    let first_cpu = "$(taskset -cp $$ | grep -o '[0-9]*' | sed -n 2p)";
    for _ in 0..3 {
        let script = format!(r#"taskset -c {first_cpu} "$0" run --no-report -o out -- {job}"#);
        assert_eq!(shell(&script, &[]).succeeded().report().0["run"]["complete"], true);
    }
}

#[test]
fn a_thread_that_calls_mpi_costs_at_most_32_kib() {
    let job = threads(&Mpi::any(), "footprint").options("--no-report");
    let added = job.run().succeeded().figure("bytes") - job.run_bare().succeeded().figure("bytes");
    // The figure is one of pages, which are larger on some AArch64 kernels.
    let pages = added / rustix::param::page_size() as f64;
    assert!(0.0 < pages && pages <= 8.0, "{added} bytes");
}

#[test]
fn a_thread_that_never_allocates_gets_no_arena() {
    let job = threads(&Mpi::any(), "new_arenas").options("--no-report");
    let bare = job.run_bare().succeeded().figure("arenas");
    assert_eq!(job.run().succeeded().figure("arenas"), bare);
}
