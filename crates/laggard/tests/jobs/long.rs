//! Long runs: slices of time, windows and damage.

use std::collections::BTreeMap;
use std::path::Path;

use laggard_format::chunk::{Kind, Reader};
use laggard_format::event::RESTART_TAG;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{LAGGARD, Mpi, command, on_each_mpi, repository, shell};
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

fn all_calls(report: &Report, rank: u32) -> f64 {
    report.rows("calls").filter(|row| row["rank"] == rank).map(|row| number(&row["count"])).sum()
}

#[test]
fn a_window_is_the_same_by_the_index_and_reads_no_earlier_calls() {
    let outcome =
        Mpi::any().job("ring.c").args("300000 0").options("--no-report").run().succeeded();
    let recording = outcome.recording();
    let seconds = number(&in_slices(&recording, 0, &[]).0["run"]["seconds"]);
    let from = format!("{}s", 0.9 * seconds);
    let window = |calls| in_slices(&recording, calls, &["--from", &from]);
    let without_index = window(0);
    assert_eq!(without_index.notices(), ["window"]);
    assert!(
        difference([&without_index, &window(4096)], "waits", &["seconds"])
            <= 0.01 * waiting(&without_index)
    );

    in_slices(&recording, 1 << 16, &[]);
    assert!(recording.join("rank-1.index").exists());
    let by_index = window(0);
    assert_eq!(by_index.0["calls"], without_index.0["calls"]);
    assert_eq!(difference([&by_index, &without_index], "waits", &["seconds"]), 0.0);

    let file = recording.join("rank-1.laggard");
    let mut bytes = std::fs::read(&file).unwrap();
    let place = restarts(&bytes)[2];
    bytes[place + 1] ^= 1;
    std::fs::write(file, bytes).unwrap();
    assert_eq!(window(0).notices(), ["window"]);
}

/// Where the payloads are that begin with a restart.
fn restarts(file: &[u8]) -> Vec<usize> {
    let mut reader = Reader::new(file).unwrap();
    let mut places = Vec::new();
    while let Some(chunk) = reader.next_chunk().unwrap() {
        if chunk.kind == Kind::Events && chunk.payload[0] == RESTART_TAG {
            places.push(chunk.offset as usize);
        }
    }
    places
}

/// The report on a recording with one bit flipped in the file of rank 1.
fn with_damage(recording: &Path, place: usize) -> Report {
    let copy = TempDir::new().unwrap();
    for name in ["rank-0.laggard", "rank-1.laggard", "names.json"] {
        let mut bytes = std::fs::read(recording.join(name)).unwrap();
        if name == "rank-1.laggard" {
            bytes[place] ^= 0x10;
        }
        std::fs::write(copy.path().join(name), bytes).unwrap();
    }
    Report::of(copy.path(), &[])
}

#[test]
fn damage_costs_only_the_calls_near_it() {
    let outcome =
        Mpi::any().job("ring.c").args("100000 50").options("--no-report").run().succeeded();
    let sound = outcome.report().whole();
    let restarts = restarts(&std::fs::read(outcome.recording().join("rank-1.laggard")).unwrap());
    // In the payload, and in the length of a chunk.
    for place in [restarts[3] + 1, restarts[3] - 7] {
        let damaged = with_damage(&outcome.recording(), place);
        assert_eq!(damaged.notices(), ["damaged_file"]);
        let kept = all_calls(&damaged, 1) / all_calls(&sound, 1);
        assert!(0.8 < kept && kept < 1.0, "{kept}");
        let [found, due] =
            [&damaged, &sound].map(|own| own.waiting(1, "late_steps", "late_sender"));
        assert_eq!(found, due);
    }
}

#[test]
fn damage_anywhere_is_called_damage() {
    let recording = repository("tests/data/recordings/v1/delay");
    let size = recording.join("rank-1.laggard").metadata().unwrap().len() as usize;
    for place in [0, 9, 12, 20, 40].into_iter().chain((300..size).step_by(size / 24)) {
        let report = with_damage(&recording, place);
        let notices = report.notices();
        assert!(
            notices.contains(&"damaged_file") && !notices.contains(&"missing_ranks"),
            "byte {place}: {notices:?}"
        );
    }
}

#[test]
fn an_interrupted_report_keeps_the_recording_and_the_status_of_the_job() {
    // Should the report be done before the signal comes, all of this holds too.
    let script = r#"
        mkfifo errors
        env --default-signal=INT "$0" run -o out -- sh -c '"$@" 2> /dev/null; exit 7' sh "$@" 2> errors & run=$!
        exec 3< errors
        read -r line <&3
        echo "$line"
        kill -INT $run
        cat <&3
        wait $run
    "#;
    let words = Mpi::any().job("ring.c").args("1500000 0").words();
    let outcome = shell(script, &words.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(outcome.status.code(), Some(7));
    assert!(outcome.stdout.starts_with("laggard: the job has ended; analysing "));
    assert!(outcome.stdout.contains("the recording is in out"));
    assert!(outcome.recording().join("rank-1.laggard").exists());
}
