//! Habits of file I/O, from planted counts and times.

use laggard_model::files::Operation::{self, *};
use laggard_model::files::{FileUse, Tally};
use laggard_output::{FindingRow, Report, write_files};

use crate::job::{Job, MS, check};

/// A file with these operations, each with its count, bytes and milliseconds.
fn file(path: &str, operations: &[(Operation, u64, u64, i64)]) -> FileUse {
    let mut file = FileUse { path: path.into(), ..FileUse::default() };
    for &(operation, count, bytes, milliseconds) in operations {
        file.operations.add(operation, Tally { count, bytes, time: milliseconds * MS });
    }
    file
}

/// Two ranks that each compute for 1 s, spend these milliseconds in call paths, and have these files.
fn report(paths: &[(&str, i64)], files: &[FileUse]) -> Report {
    let mut job = Job::new(2);
    for _ in 0..100 {
        for rank in 0..2 {
            job.work(rank, "solve", 10 * MS);
            for &(path, milliseconds) in paths {
                job.work(rank, path, milliseconds * MS / 100);
            }
        }
        job.barrier();
    }
    let mut run = job.finish();
    run.processes.iter_mut().for_each(|process| process.files = files.to_vec());
    check(&run)
}

fn habits(report: &Report) -> Vec<(Option<&str>, &str)> {
    let findings = report.findings.iter().filter(|finding| finding.kind == "file_io");
    findings.map(|finding| (finding.nature, finding.function.as_deref().unwrap())).collect()
}

#[track_caller]
fn assert_saves(finding: &FindingRow, seconds: f64) {
    assert!((finding.saving_seconds / seconds - 1.0).abs() < 0.02, "{finding:?}");
}

#[test]
fn each_habit_is_told_with_its_own_function() {
    let report = report(
        &[("note/write/[kernel]", 900), ("poll/stat/[kernel]", 700), ("dump/write/[kernel]", 400)],
        &[
            file("/dump", &[(LargeWrite, 10, 400_000_000, 400)]),
            file("/flag", &[(Stat, 500_000, 0, 700)]),
            file("/log", &[(TinyWrite, 1_000_000, 100_000_000, 900)]),
        ],
    );
    let expected = [(Some("small_operations"), "note"), (Some("metadata"), "poll"), (None, "dump")];
    assert_eq!(habits(&report), expected);
    // The log's bytes would still take 0.1 s.
    assert_saves(&report.findings[0], 0.8);
    assert!(report.findings[0].message.contains("2,000,000 small writes of 100 bytes to log"));
}

#[test]
fn a_sync_is_a_habit_after_a_line_but_not_after_a_checkpoint() {
    let synced = |class, bytes| {
        let file = file("/out", &[(class, 200, bytes, 50), (Sync, 200, 0, 950)]);
        report(&[("save/fsync/[blocked]", 1000)], &[file])
    };
    assert_eq!(habits(&synced(TinyWrite, 200 * 80)), [(Some("syncs"), "save")]);
    assert_eq!(habits(&synced(LargeWrite, 200 << 20)), [(None, "save")]);
}

#[test]
fn independent_writes_could_be_collective_only_if_they_have_gaps_in_a_shared_file() {
    let nature = |more: &[(Operation, u64, u64, i64)]| {
        let asked = [(IndependentWrite, 1000, 1_000_000, 1000)];
        let file = file("/out", &[&asked, more].concat());
        report(&[("save/MPI_File_write_at", 1000)], &[file]).findings[0].nature
    };
    let shared = (SharedOpen, 1, 0, 0);
    let pieces = (SmallWrite, 1000, 1_000_000, 0);
    let jumps = (Jump, 1000, 0, 0);
    assert_eq!(nature(&[shared, pieces, jumps]), Some("independent"));
    assert_eq!(nature(&[shared, (LargeWrite, 1000, 100_000_000, 0)]), Some("independent"));
    assert_eq!(nature(&[shared, pieces]), Some("small_operations"));
    assert_eq!(nature(&[pieces, jumps]), Some("small_operations"));
}

#[test]
fn calls_that_only_fill_a_buffer_do_not_blame_the_disk() {
    let paths = [("save/fwrite", 900), ("save/fwrite/[kernel]", 100)];
    let report = report(&paths, &[file("/out", &[(MediumWrite, 25_000, 102_400_000, 100)])]);
    assert_eq!(habits(&report), [(Some("small_operations"), "save")]);
    assert!(report.findings[0].advice.contains("whole arrays"));
}

#[test]
fn a_path_cannot_act_on_a_terminal() {
    let report = report(&[], &[file("/a\u{1b}[2J\nb", &[(TinyRead, 3, 24, 1)])]);
    let mut out = Vec::new();
    write_files(&report, &mut out).unwrap();
    let text = String::from_utf8(out).unwrap();
    assert!(text.contains(r"/a\u{1b}[2J\nb") && text.contains("on 2 ranks: 6 reads"), "{text}");
}
