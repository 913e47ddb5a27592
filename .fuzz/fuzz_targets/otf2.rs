//! Reads, loads, analyses and renders an OTF2 archive.
//!
//! An input is the files of [`FILES`], with a separator between them. `fuzz/seed-otf2` makes such
//! inputs of real archives.

#![no_main]

use std::fs;
use std::io::sink;
use std::sync::LazyLock;

use laggard_analysis::Options;
use laggard_diagnose::diagnose;
use laggard_load::load_otf2;
use laggard_output::Report;
use libfuzzer_sys::fuzz_target;
use tempfile::TempDir;

const SEPARATOR: &[u8] = b"<FILE>";

/// Four ranks, and a second thread of the first.
const FILES: [&str; 12] = [
    "traces.otf2",
    "traces.def",
    "traces/0.evt",
    "traces/0.def",
    "traces/1.evt",
    "traces/1.def",
    "traces/2.evt",
    "traces/2.def",
    "traces/3.evt",
    "traces/3.def",
    "traces/4294967296.evt",
    "traces/4294967296.def",
];

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("traces")).unwrap();
    folder
});

fuzz_target!(|input: &[u8]| {
    let mut rest = input;
    for file in FILES.map(|name| FOLDER.path().join(name)) {
        let length = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        let bytes = &rest[..length.unwrap_or(rest.len())];
        rest = rest.get(bytes.len() + SEPARATOR.len()..).unwrap_or_default();
        let _ = fs::remove_file(&file);
        if !bytes.is_empty() {
            fs::write(file, bytes).unwrap();
        }
    }
    if let Ok(mut run) = load_otf2(&FOLDER.path().join(FILES[0]), &|_, _| {}) {
        let report =
            Report::from(diagnose(&mut run, &Options { workers: 1 + input.len() % 2 }, &|_, _| {}));
        laggard_output::write_text(&report, &mut sink()).unwrap();
        laggard_output::write_json(&report, &mut sink()).unwrap();
    }
});
