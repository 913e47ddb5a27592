//! Call paths are exact, and have their names wherever those can be had.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Mpi, Outcome, on_each_mpi};
use crate::report::{Report, number, path};

#[test]
fn paths_are_right_under_variable_frames_and_from_callers_at_one_depth() {
    on_each_mpi(|mpi| {
        let [first, second] = ["-DOTHER=first", "-DOTHER=other"]
            .map(|name| mpi.build("plugin.c", &["-shared", "-fPIC", name]));
        let plugins = format!("{} first {} other", first.display(), second.display());
        let report = mpi.job_of(mpi.build("paths.cpp", &["-ldl"])).args(&plugins).report().whole();
        let rows = || {
            report.rows("waits").filter(|row| row["rank"] == 0 && row["kind"] == "wait_at_barrier")
        };
        let expected = [
            "left/meet",
            "right/meet",
            "deeper/deep/padded",
            "padded",
            "realigned/meet",
            "mesh::Grid<double>::exchange/inlined/meet",
            "load/first",
            "load/other",
        ];
        let expected = BTreeSet::from(expected.map(|path| format!("main/{path}/MPI_Barrier")));
        assert_eq!(rows().map(path).collect::<BTreeSet<_>>(), expected);
        // Each has 20 waits of 8 ms, which a path that lost its calls to another would lack.
        assert!(rows().all(|row| number(&row["seconds"]) > 0.03));
    });
}

/// A copy of `causes.c`, changed by a shell script in its folder, and a recording of it.
fn record_copy(script: &str) -> (TempDir, PathBuf, Outcome) {
    let (mpi, folder) = (Mpi::any(), TempDir::new().unwrap());
    let program = folder.path().join("app");
    std::fs::copy(mpi.build("causes.c", &[]), &program).unwrap();
    change(folder.path(), script);
    let outcome =
        mpi.job_of(&program).args("chain").ranks(3).options("--no-report").run().succeeded();
    (folder, program, outcome)
}

fn change(folder: &Path, script: &str) {
    assert!(
        Command::new("sh").args(["-ec", script]).current_dir(folder).status().unwrap().success()
    );
}

fn cause(report: &Report) -> (&str, &str) {
    let finding = report.finding("delay");
    (finding["function"].as_str().unwrap(), finding["source"].as_str().unwrap_or_default())
}

#[track_caller]
fn assert_fully_named(report: &Report) {
    let (function, source) = cause(report);
    assert!(function == "imbalanced" && source.ends_with("causes.c:6"), "{function} at {source}");
}

#[test]
fn a_stripped_function_is_one_offset_until_its_debug_file_is_found() {
    let (folder, _, outcome) = record_copy(
        "objcopy --only-keep-debug app app.dbg; strip app; objcopy --add-gnu-debuglink=app.dbg app; mkdir away; mv app.dbg away",
    );
    let report = outcome.report();
    assert_eq!(report.notices(), ["stripped_binary"]);
    assert!(cause(&report).0.starts_with("app+0x"));
    assert!(number(&report.finding("delay")["seconds"]) > 0.4);
    let away = folder.path().join("away");
    assert_fully_named(&Report::of(&outcome.recording(), &["--debug-dir", away.to_str().unwrap()]));
}

#[test]
fn a_debug_file_is_found_by_its_build_id() {
    let (folder, _, outcome) = record_copy(
        r"id=$(readelf -n app | sed -n 's|.*Build ID: \(..\)|.build-id/\1/|p'); mkdir -p ${id%/*}
          objcopy --only-keep-debug --compress-debug-sections app $id.debug; strip app",
    );
    assert_fully_named(&Report::of(
        &outcome.recording(),
        &["--debug-dir", folder.path().to_str().unwrap()],
    ));
}

#[test]
fn an_unstripped_copy_is_found_under_any_name_among_other_files() {
    let (folder, program, outcome) = record_copy(
        "mkdir -p kept/old; cp app kept/old/with-symbols; strip app; cp app kept; cp /bin/sh kept
         ln -s .. kept/old/circle; mkfifo kept/pipe",
    );
    change(outcome.folder.path(), "cp -r out moved");
    let kept = folder.path().join("kept");
    let options = ["--debug-dir", kept.to_str().unwrap()];
    assert_fully_named(&Report::of(&outcome.recording(), &options));
    std::fs::remove_file(program).unwrap();
    std::fs::remove_file(kept.join("app")).unwrap();
    assert_fully_named(&Report::of(&outcome.folder.path().join("moved"), &options));
}

#[test]
fn names_stay_with_a_recording_that_was_reported_on() {
    let (folder, program, outcome) = record_copy("");
    change(outcome.folder.path(), "cp -r out unreported");
    outcome.report();
    // Another program is now where this one was, and must not lend its names.
    std::fs::copy(Mpi::any().build("counts.c", &[]), program).unwrap();
    change(outcome.folder.path(), "cp -r out copy");
    assert_fully_named(&Report::of(&outcome.folder.path().join("copy"), &[]).whole());

    let unreported = Report::of(&outcome.folder.path().join("unreported"), &[]);
    assert_eq!(unreported.notices(), ["missing_symbols"]);
    assert!(cause(&unreported).0.starts_with("app+0x"));
    drop(folder);
}
