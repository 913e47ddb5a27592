//! Every kind of waiting is found in a recording, and traced to its planted cause.

use crate::export::assert_otf2_gives_the_same_waits;
use crate::harness::on_each_mpi;
use crate::report::{number, path};

/// The function of `waits.c`, and the kind of rank 0's waiting in it.
const CASES: &[(&str, &[&str])] = &[
    (
        "late_sender",
        &[
            "plain_receive",
            "wait_one",
            "wait_all",
            "wait_any",
            "wait_some",
            "spin_test",
            "spin_test_all",
            "spin_test_any",
            "spin_test_some",
            "nap_and_test",
            "probe",
            "spin_probe",
            "matched_probe",
            "spin_matched_probe",
            "persistent",
            "after_cancel",
            "posting_order",
            "sendrecv",
            "inter_message",
            "partitioned",
        ],
    ),
    ("late_receiver", &["ssend", "longest_of_two"]),
    ("wait_at_barrier", &["barrier", "inter_barrier"]),
    ("late_broadcast", &["bcast", "inter_bcast"]),
    ("early_reduce", &["gather"]),
    ("wait_at_nxn", &["alltoallv", "iallreduce", "large_count", "persistent_collective"]),
    ("early_scan", &["scan"]),
    ("wait_at_neighbourhood", &["neighbours"]),
    ("wait_at_management", &["split"]),
    ("wait_at_fence", &["fence"]),
    ("early_wait", &["exposure"]),
    ("wait_at_file_io", &["file_open", "file_write"]),
    ("wait_at_finalize", &["finalize"]),
];
const MPI_4: [&str; 3] = ["partitioned", "large_count", "persistent_collective"];

#[test]
fn each_planted_delay_costs_its_kind_of_waiting() {
    on_each_mpi(|mpi| {
        let outcome = mpi.job("waits.c").run().succeeded();
        let report = outcome.report().whole();
        let mut missed = Vec::new();
        for (kind, functions) in CASES {
            for function in functions
                .iter()
                .filter(|name| outcome.stdout.contains("MPI-4") || !MPI_4.contains(name))
            {
                // The delay is 0.1 s, of which a busy machine may hide some or add more. But a
                // rank cannot wait for longer than it was in the function.
                let (waiting, cost) =
                    (report.waiting(0, function, kind), report.cost_on(1, function, kind));
                if waiting < 0.04 || cost < 0.03 || waiting > outcome.figure(function) + 0.001 {
                    missed.push(format!("{function}: {waiting} s of {kind}, {cost} s traced"));
                }
            }
        }
        assert!(missed.is_empty(), "{missed:#?}");
        let total = |table, column| report.rows(table).map(|row| number(&row[column])).sum::<f64>();
        let costs = total("delays", "short_term_seconds") + total("delays", "long_term_seconds");
        assert!(costs <= total("waits", "seconds") + 0.001);
        assert_otf2_gives_the_same_waits(&outcome.recording());
        assert!(report.waiting(0, "overlap", "late_sender") < 0.02);
        let in_second_receive = |row: &&_| path(row).ends_with("posting_order/MPI_Recv");
        assert!(
            report
                .rows("waits")
                .filter(in_second_receive)
                .any(|row| number(&row["seconds"]) > 0.04)
        );
    });
}
