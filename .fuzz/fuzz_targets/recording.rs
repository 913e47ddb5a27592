//! Reads, loads, analyses and renders a recording.
//!
//! An input is the files of two ranks, one after the other, as `cat rank-[01].laggard` gives them.
//! Their checksums are mended first, so that changed bytes reach the records.

#![no_main]

use std::fs;
use std::io::sink;
use std::sync::LazyLock;

use laggard_analysis::Options;
use laggard_diagnose::diagnose;
use laggard_load::{RecordingOptions, load_recording};
use laggard_output::Report;
use libfuzzer_sys::fuzz_target;
use tempfile::TempDir;

const MAGIC: &[u8] = b"LAGGARD\0";

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

fn mend_checksums(file: &mut [u8]) -> Option<()> {
    let mut rest = file.get_mut(MAGIC.len() + 4..)?;
    loop {
        let header = rest.split_off_mut(..16)?;
        let length = u32::from_le_bytes(header.as_chunks().0[2]) as usize;
        let checksum = crc32fast::hash(&[&header[..12], rest.split_off_mut(..length)?].concat());
        header[12..].copy_from_slice(&checksum.to_le_bytes());
    }
}

fuzz_target!(|input: &[u8]| {
    let second = input.windows(MAGIC.len()).skip(1).position(|window| window == MAGIC);
    let files = input.split_at(second.map_or(input.len(), |place| place + 1));
    for (rank, file) in [files.0, files.1].into_iter().enumerate() {
        let mut file = file.to_vec();
        mend_checksums(&mut file);
        fs::write(FOLDER.path().join(format!("rank-{rank}.laggard")), file).unwrap();
    }
    if let Ok(mut run) = load_recording(FOLDER.path(), &RecordingOptions::default(), &|_, _| {}) {
        let report =
            Report::from(diagnose(&mut run, &Options { workers: 1 + input.len() % 2 }, &|_, _| {}));
        laggard_output::write_text(&report, &mut sink()).unwrap();
        laggard_output::write_json(&report, &mut sink()).unwrap();
    }
});
