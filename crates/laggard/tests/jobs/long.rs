//! Long runs: slices of time, windows and damage.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::harness::{LAGGARD, command, on_each_mpi, repository};
use crate::report::{Report, number};

/// The report in slices of so many calls, or with 0 in one piece.
fn in_slices(recording: &Path, calls: u64, options: &[&str]) -> Report {
    let mut report = command(recording, LAGGARD);
    report
        .args(["report", ".", "--json"])
        .args(options)
        .env("LAGGARD_SLICE_CALLS", calls.to_string());
    let output = report.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Report(serde_json::from_slice(&output.stdout).unwrap())
}

/// The differences between the rows of two reports' tables, added up.
fn difference(reports: [&Report; 2], table: &str, fields: &[&str]) -> f64 {
    let mut sums = BTreeMap::<String, f64>::new();
    for (report, sign) in reports.into_iter().zip([1.0, -1.0]) {
        for row in report.rows(table) {
            let key = format!("{} {} {}", row["kind"], row["path"], row["rank"]);
            *sums.entry(key).or_default() +=
                sign * fields.iter().map(|field| number(&row[field])).sum::<f64>();
        }
    }
    sums.values().map(|seconds| seconds.abs()).sum()
}

fn waiting(report: &Report) -> f64 {
    report.rows("waits").map(|row| number(&row["seconds"])).sum()
}

fn kinds(report: &Report) -> Vec<&Value> {
    report.rows("findings").map(|finding| &finding["kind"]).collect()
}

#[track_caller]
fn assert_agree(whole: &Report, sliced: &Report) {
    let both = [whole, sliced];
    // A stall that is dropped as chance in the end leaves no shorter wait in its call.
    assert!(difference(both, "waits", &["seconds"]) <= 0.002 * waiting(whole));
    assert!(
        difference(both, "delays", &["short_term_seconds", "long_term_seconds"])
            <= 0.01 * waiting(whole)
    );
    for table in ["run", "calls", "messages", "stopped", "threads", "nodes", "mpi_memory", "files"]
    {
        assert_eq!(sliced.0[table], whole.0[table], "{table}");
    }
    assert_eq!(sliced.notices(), whole.notices());
}

#[test]
fn a_random_job_is_the_same_in_slices() {
    on_each_mpi(|mpi| {
        let outcome = mpi.job("mixed.c").args("21 20000").options("--no-report").run().succeeded();
        let whole = in_slices(&outcome.recording(), 0, &[]).whole();
        assert_agree(&whole, &in_slices(&outcome.recording(), 4096, &[]));
    });
}

#[test]
fn kept_recordings_have_their_findings_in_slices() {
    for name in ["v1/calls", "v1/deadlock", "v1/delay", "v1/summary", "v2/python", "v2/threads"] {
        let recording = repository("tests/data/recordings").join(name);
        let [whole, sliced] = [0, 32].map(|calls| in_slices(&recording, calls, &[]));
        assert_agree(&whole, &sliced);
        assert_eq!(difference([&whole, &sliced], "waits", &["seconds"]), 0.0, "{name}");
        assert_eq!(kinds(&sliced), kinds(&whole), "{name}");
    }
}
