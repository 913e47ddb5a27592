//! Traces for tests: those in the repository, those beside it, and the tools that write and print them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn anchors_in(folder: &Path) -> Vec<PathBuf> {
    let traces = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut anchors: Vec<_> =
        traces.map(|trace| trace.join("traces.otf2")).filter(|anchor| anchor.exists()).collect();
    anchors.sort();
    assert!(!anchors.is_empty(), "no traces in {}", folder.display());
    anchors
}

/// The anchors of the traces that Score-P recorded for this project.
pub fn scalasca() -> Vec<PathBuf> {
    anchors_in(&repository().join("tests/data/scalasca"))
}

/// The anchors of other people's traces, which are not part of the repository.
pub fn public() -> Vec<PathBuf> {
    let folder = repository().join("../shared/reference/public");
    if !folder.is_dir() {
        eprintln!("skipped: the public traces are not in {}", folder.display());
        return Vec::new();
    }
    anchors_in(&folder)
}

/// Copies one of the Score-P traces into `folder` and gives the copy's anchor.
pub fn copy_scalasca(name: &str, folder: &Path) -> PathBuf {
    let trace = repository().join("tests/data/scalasca").join(name).join(".");
    output(Command::new("cp").arg("-R").arg(trace).arg(folder));
    folder.join("traces.otf2")
}

/// Runs a command that must succeed, and gives what it printed.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn otf2_print(options: &[&str], anchor: &Path) -> String {
    output(Command::new("otf2-print").args(options).arg(anchor))
}

/// Builds a C program of the repository against the OTF2 library. Call it once a process.
pub fn build_with_libotf2(source: &str) -> PathBuf {
    let source = repository().join(source);
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(source.file_stem().unwrap());
    // Another test process may be running the program, so it is replaced and not overwritten.
    let fresh = program.with_extension(std::process::id().to_string());
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations", "-o"]);
    output(cc.arg(&fresh).arg(source).arg("-lopen-trace-format2"));
    fs::rename(fresh, &program).unwrap();
    program
}
