//! Every call is counted once, with its payload, from any language and thread.

use serde_json::json;

use crate::harness::{Mpi, compile, on_each_mpi, repository, skip};
use crate::report::{Report, number, path};

/// Checks `(function, count, bytes sent)` on both ranks.
#[track_caller]
fn check(report: &Report, expected: &[(&str, u64, u64)]) {
    for rank in [0, 1] {
        let found = expected
            .iter()
            .map(|&(name, ..)| (name, report.calls(rank, name).0, report.calls(rank, name).1));
        assert_eq!(found.collect::<Vec<_>>(), expected, "on rank {rank}");
    }
}

const MESSAGES: &[(&str, u64, u64)] = &[
    ("MPI_Send", 1, 0),
    ("MPI_Sendrecv", 1, 12),
    ("MPI_Sendrecv_replace", 1, 20),
    ("MPI_Isend", 20, 80),
    ("MPI_Irecv", 21, 0),
    ("MPI_Send_init", 1, 0),
    ("MPI_Startall", 10, 80),
    ("MPI_Waitall", 11, 0),
    ("MPI_Test", 100_000, 0),
    ("MPI_Rsend", 1, 4),
    ("MPI_Finalize", 1, 0),
];

#[test]
fn messages_of_every_form_are_counted_and_matched() {
    on_each_mpi(|mpi| {
        let outcome = mpi.job("counts.c").args("messages").run().succeeded();
        check(&outcome.report().whole(), MESSAGES);
        let size = outcome.recording().join("rank-0.laggard").metadata().unwrap().len();
        assert!(size < 100_000, "polls are folded, yet the file has {size} bytes");
    });
}

#[test]
fn a_summary_has_the_same_totals() {
    on_each_mpi(|mpi| {
        let report = mpi.job("counts.c").args("messages").options("--summary").report();
        check(&report, MESSAGES);
        assert_eq!(report.notices(), ["summary_only"]);
    });
}

#[test]
fn ignored_arguments_are_not_looked_at() {
    on_each_mpi(|mpi| {
        let report = mpi.job("counts.c").args("ignored_arguments").report().whole();
        let own = ["MPI_Allgather", "MPI_Allgatherv", "MPI_Allreduce", "MPI_Gather", "MPI_Gatherv"];
        let all = ["MPI_Alltoall", "MPI_Alltoallv", "MPI_Alltoallw", "MPI_Reduce_scatter"];
        check(&report, &own.map(|name| (name, 1, 8)));
        check(&report, &all.map(|name| (name, 1, 16)));
        for scatter in ["MPI_Scatter", "MPI_Scatterv"] {
            assert_eq!([0, 1].map(|rank| report.calls(rank, scatter)), [(1, 16), (1, 0)]);
        }
    });
}

#[test]
fn a_handle_that_is_reused_is_a_new_communicator() {
    on_each_mpi(|mpi| {
        let report = mpi.job("counts.c").args("reused_handles").report().whole();
        check(
            &report,
            &[("MPI_Comm_split", 33, 0), ("MPI_Comm_dup", 17, 0), ("MPI_Comm_free", 50, 0)],
        );
    });
}

#[test]
fn forks_and_wrapper_scripts_add_nothing() {
    on_each_mpi(|mpi| {
        let program = mpi.build("counts.c", &[]);
        let job = mpi.job_of("env").args(&format!("timeout 100 {} children", program.display()));
        let outcome = job.run().succeeded();
        check(&outcome.report().whole(), &[("MPI_Init", 1, 0), ("MPI_Barrier", 1, 0)]);
        assert_eq!(laggard_format::folder::rank_files(&outcome.recording()).unwrap().len(), 2);
    });
}

#[test]
fn threads_may_call_at_once_start_early_or_live_briefly() {
    on_each_mpi(|mpi| {
        let job =
            mpi.job("counts.c").args("threads").env("OMPI_MCA_hwloc_base_binding_policy", "none");
        let outcome = job.run().succeeded();
        let expected = [
            ("MPI_Sendrecv_replace", 600, 2400),
            ("MPI_Wait", 10_000, 0),
            ("MPI_Init_thread", 1, 0),
        ];
        check(&outcome.report().whole(), &expected);
        assert_eq!(laggard_format::folder::rank_files(&outcome.recording()).unwrap().len(), 2);
    });
}

#[test]
fn a_pause_leaves_calls_out_and_later_ones_are_still_paired_rightly() {
    on_each_mpi(|mpi| {
        let outcome = mpi.job("counts.c").args("paused").run().succeeded();
        let report = outcome.report();
        assert_eq!(report.notices(), ["recording_paused", "unmatched_collectives"]);
        assert_eq!([0, 1].map(|rank| report.calls(rank, "MPI_Send").0), [1, 20_002]);
        assert!(report.waiting(0, "MPI_Wait", "late_sender") > 0.1);
        assert!(report.cost_on(1, "late", "wait_at_barrier") > 0.1);
        let window = Report::of(&outcome.recording(), &["--from", "1ms"]);
        assert!(window.waiting(0, "MPI_Wait", "late_sender") > 0.1);
        let unrecorded = |report: &Report| number(&report.0["efficiency"]["unrecorded_seconds"]);
        assert!((unrecorded(&window) - unrecorded(&report)).abs() < 1e-6);
        let size = |name| outcome.recording().join(name).metadata().unwrap().len();
        assert!(size("rank-0.laggard") < size("rank-1.laggard") / 5);
    });
}

#[test]
fn fortran_is_counted_once_through_each_interface() {
    on_each_mpi(|mpi| {
        for interface in ["-DINTERFACE=77", "-DINTERFACE=90", "-DINTERFACE=2008"] {
            if interface.ends_with("2008") && std::env::var_os("LAGGARD_TEST_NO_F08").is_some() {
                skip("this library has no mpi_f08 for gfortran");
                continue;
            }
            let report = mpi.job_of(mpi.build("ring.F90", &[interface])).report().whole();
            let expected = [
                ("MPI_Init", 1, 0),
                ("MPI_Irecv", 10, 0),
                ("MPI_Isend", 10, 120),
                ("MPI_Waitall", 10, 0),
                ("MPI_Sendrecv_replace", 10, 120),
                ("MPI_Allreduce", 10, 40),
                ("MPI_Finalize", 1, 0),
            ];
            check(&report, &expected);
            assert_eq!(report.rows("calls").count(), 2 * expected.len());
            assert_eq!(report.finding("delay")["function"], "physics::relax");
            assert!(report.rows("waits").any(|row| path(row).ends_with("ring/MPI_Waitall")));
        }
    });
}

#[test]
fn mpi4py_is_recorded_with_its_matched_probes() {
    let script = repository("crates/laggard/tests/programs/ring.py");
    let report = Mpi::debian("openmpi")
        .job_of("/usr/bin/python3")
        .args(script.to_str().unwrap())
        .report()
        .whole();
    check(&report, &[("MPI_Allreduce", 10, 160), ("MPI_Finalize", 1, 0)]);
    assert_eq!((report.calls(0, "MPI_Mprobe").0, report.calls(0, "MPI_Mrecv").0), (10, 10));
    assert!(report.waiting(0, "MPI_Mprobe", "late_sender") > 0.15);
}

#[test]
fn mpi_that_is_loaded_and_looked_up_by_hand_is_recorded() {
    on_each_mpi(|mpi| {
        let plugin = mpi.build("plugin.c", &["-shared", "-fPIC"]);
        let job = mpi.job_of(compile("cc", "by_hand.c", &["-Wall", "-Wextra", "-Werror", "-ldl"]));
        let report = job.args(plugin.to_str().unwrap()).report().whole();
        check(&report, &[("MPI_Init", 1, 0), ("MPI_Barrier", 1, 0), ("MPI_Finalize", 1, 0)]);
    });
}

fn hybrid(mpi: &Mpi, case: &str) -> crate::harness::Job {
    let runtime = mpi.build("gpu_runtime.c", &["-shared", "-fPIC"]);
    mpi.job_of(mpi.build("hybrid.c", &["-fopenmp", runtime.to_str().unwrap()])).args(case)
}

#[test]
fn a_delay_on_an_openmp_worker_is_charged_to_its_function() {
    on_each_mpi(|mpi| {
        let report = hybrid(mpi, "on_a_worker").env("OMP_WAIT_POLICY", "passive").report().whole();
        let finding = report.finding("delay");
        assert_eq!((&finding["function"], &finding["ranks"]), (&json!("assemble"), &json!([1])));
        assert!(report.rows("delays").any(|row| path(row) == "main/on_a_worker/assemble"));
    });
}

#[test]
fn time_in_a_gpu_runtime_is_waiting_for_the_gpu() {
    let report = hybrid(&Mpi::any(), "on_the_gpu").report().whole();
    let finding = report.finding("delay");
    assert_eq!((&finding["function"], &finding["spent"]), (&json!("on_the_gpu"), &json!("gpu")));
    assert!(report.cost_of("[waiting for the GPU]") > 0.3);
}
