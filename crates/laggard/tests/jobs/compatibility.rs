//! Recordings of every format version, in `tests/data/recordings`, must always open.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;

use laggard_format::chunk::{Reader, VERSION};
use serde_json::{Value, json};

use crate::harness::{repository, shell};
use crate::report::{Report, path};

/// The recordings of one version, each beside a file of what it holds.
fn recordings(version: u32) -> Vec<PathBuf> {
    let folder = repository(&format!("tests/data/recordings/v{version}"));
    let entries = folder.read_dir().expect("every version needs its recordings");
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

/// What a report repeats from its input, and a better analysis would not change.
fn facts(report: &Report) -> Value {
    let columns = |table: &str, fields: &[&str]| -> Vec<String> {
        let cells =
            |row: &Value| fields.iter().map(|field| row[field].to_string()).collect::<Vec<_>>();
        report.rows(table).map(|row| cells(row).join(" ").replace('"', "")).collect()
    };
    let waited_at: BTreeSet<_> = report.rows("waits").map(path).collect();
    json!({
        "run": (["ranks", "complete", "mpi_library"].map(|field| &report.0["run"][field])),
        "calls": columns("calls", &["function", "rank", "count", "bytes_sent"]),
        "messages": columns("messages", &["from", "to", "count", "bytes"]),
        "threads": columns("threads", &["rank", "name", "role", "user_seconds"]),
        "mpi_memory": columns("mpi_memory", &["rank", "peak_heap_bytes", "peak_mapped_bytes"]),
        "findings": columns("findings", &["kind", "function"]),
        "waited_at": waited_at,
        "notices": report.notices(),
    })
}

#[test]
fn every_kept_recording_opens_whole_and_says_what_it_said() {
    for recording in (1..=VERSION).flat_map(recordings) {
        // A report may save names, so it gets a copy.
        let script = r#"cp -r "$1" out && "$0" report out --html page.html &&
            "$0" export out --format csv -o tables"#;
        let found = facts(&shell(script, &[recording.to_str().unwrap()]).succeeded().report());
        let expected: Value =
            serde_json::from_slice(&fs::read(recording.with_extension("json")).unwrap()).unwrap();
        let losses = ["damaged_file", "unreadable_file", "missing_symbols", "unknown_note"];
        assert!(losses.iter().all(|code| !found["notices"].to_string().contains(code)));
        for (name, expected) in expected.as_object().unwrap() {
            let (found, expected) = (found[name].as_array().unwrap(), expected.as_array().unwrap());
            let is_kept = match name.as_str() {
                "findings" | "waited_at" | "notices" => {
                    expected.iter().all(|row| found.contains(row))
                }
                _ => found == expected,
            };
            assert!(is_kept, "{name} of {recording:?}: {found:#?}");
        }
    }
}

#[test]
fn the_recordings_of_version_1_have_every_kind_of_chunk_that_it_began_with() {
    let mut kinds = BTreeSet::new();
    for file in recordings(1).iter().flat_map(|folder| folder.read_dir().unwrap()) {
        let path = file.unwrap().path();
        if path.extension().is_some_and(|ending| ending == "laggard") {
            let mut reader = Reader::new(File::open(path).unwrap()).unwrap();
            while let Some(chunk) = reader.next_chunk().unwrap() {
                kinds.insert(chunk.kind as u32);
            }
        }
    }
    assert_eq!(kinds, (1..=15).chain([20, 21]).collect());
}

#[test]
fn the_next_version_is_refused_by_every_command() {
    let script = r#"cp -r "$1" new
        printf "\\$(printf %o "$2")" | dd of=new/rank-1.laggard bs=1 seek=8 conv=notrunc status=none
        for command in report predict sensitivity 'compare new' 'export --format csv -o tables' watch; do
            "$0" $command new; [ $? = 1 ] || exit 1
        done"#;
    let (old, next) = (repository("tests/data/recordings/v1/calls"), (VERSION + 1).to_string());
    let outcome = shell(script, &[old.to_str().unwrap(), &next]).succeeded();
    let refusal =
        format!("format version {next} and this Laggard reads up to {VERSION}; use a newer");
    assert_eq!(outcome.said().iter().filter(|line| line.contains(&refusal)).count(), 6);
    assert!(outcome.stdout.is_empty());
}
