//! The reader, checked record by record against `otf2-print`.

mod printed;
mod rewrite;
#[path = "../../../../tests/support/traces.rs"]
mod traces;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use laggard_otf2::{Archive, Event, Fault};
use printed::assert_reads_as_printed;
use rewrite::Rewrite;
use tempfile::{TempDir, tempdir};

const CHUNK: usize = 256 << 10;
const KINDS_OF_EVENT: usize = 79;

/// An archive with each kind of event `rounds` times on each of three locations.
fn every_record(rounds: usize) -> (TempDir, PathBuf) {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| traces::build_with_libotf2("crates/otf2/tests/reader/every_record.c"));
    let folder = tempdir().unwrap();
    traces::output(Command::new(&*PROGRAM).arg(folder.path()).arg(rounds.to_string()));
    let anchor = folder.path().join("every.record.otf2");
    (folder, anchor)
}

fn events_file(anchor: &Path) -> PathBuf {
    anchor.with_extension("").join("1.evt")
}

/// The events of location 1, and the fault that ended them.
fn read(anchor: &Path) -> (Vec<(u64, Event)>, Option<Fault>) {
    let archive = Archive::open(anchor).unwrap();
    let mut buffer = Vec::new();
    let mut all = Vec::new();
    let local = archive.local_definitions(1, &mut buffer).unwrap();
    let mut events = archive.events(1, &local, &mut buffer).unwrap();
    loop {
        match events.read_chunk(|record| all.push((record.time, record.event))) {
            Ok(true) => {}
            end => return (all, end.err().map(|error| error.fault)),
        }
    }
}

#[test]
fn score_p_traces_read_as_printed() {
    for anchor in traces::scalasca() {
        assert!(assert_reads_as_printed(&anchor) > 0);
    }
}

#[test]
fn public_traces_read_as_printed() {
    for anchor in traces::public() {
        assert!(assert_reads_as_printed(&anchor) > 0);
    }
}

#[test]
fn every_record_reads_as_printed_across_chunks_mappings_and_clock_offsets() {
    let (_folder, anchor) = every_record(300);
    for file in [events_file(&anchor), anchor.with_extension("def")] {
        assert!(fs::metadata(file).unwrap().len() > 2 * CHUNK as u64);
    }
    assert_eq!(assert_reads_as_printed(&anchor), 3 * 300 * KINDS_OF_EVENT);
}

#[test]
fn a_big_endian_archive_with_unknown_records_reads_as_printed() {
    let (_folder, anchor) = every_record(150);
    let (before, _) = read(&anchor);
    Rewrite::BigEndian.archive(&anchor);
    assert_eq!(fs::read(events_file(&anchor)).unwrap()[1], 0x23);
    assert_eq!(assert_reads_as_printed(&anchor), 3 * 150 * KINDS_OF_EVENT);

    let (after, fault) = read(&anchor);
    assert!(fault.is_none());
    let changed: Vec<_> = before.iter().zip(&after).filter(|(old, new)| old != new).collect();
    assert!(!changed.is_empty());
    assert!(changed.iter().all(|(_, new)| new.1 == Event::Unknown { kind: rewrite::UNKNOWN }));
}

#[test]
fn the_short_definitions_of_version_1_read_as_printed() {
    let (_folder, anchor) = every_record(1);
    Rewrite::Version1.archive(&anchor);
    assert_eq!(Archive::open(&anchor).unwrap().anchor().version[0], 1);
    assert_reads_as_printed(&anchor);
}

#[test]
fn a_file_cut_anywhere_gives_the_events_before_the_cut_and_says_so() {
    let folder = tempdir().unwrap();
    let small = traces::copy_scalasca("chain", folder.path());
    let (_folder, large) = every_record(150);
    for (anchor, cuts) in [(small, 0..335), (large, CHUNK - 3..CHUNK + 30)] {
        let (bytes, (whole, _)) = (fs::read(events_file(&anchor)).unwrap(), read(&anchor));
        let mut kept = 0;
        for cut in cuts {
            fs::write(events_file(&anchor), &bytes[..cut]).unwrap();
            let (events, fault) = read(&anchor);
            assert!(matches!(fault, Some(Fault::Cut(at)) if at == cut as u64), "{cut}: {fault:?}");
            assert!(whole.starts_with(&events) && events.len() >= kept);
            kept = events.len();
        }
        assert!(kept > whole.len() / 2);
    }
}

#[test]
fn a_block_of_zeros_is_damage_and_not_the_end_of_a_chunk() {
    let (_folder, anchor) = every_record(150);
    let mut bytes = fs::read(events_file(&anchor)).unwrap();
    bytes[8192..12288].fill(0);
    fs::write(events_file(&anchor), bytes).unwrap();
    assert!(matches!(read(&anchor).1, Some(Fault::Damaged(7000..12288))));
}

#[test]
fn a_huge_count_in_a_mapping_table_is_refused_without_allocating() {
    let folder = tempdir().unwrap();
    let anchor = traces::copy_scalasca("chain", folder.path());
    let file = folder.path().join("traces/1.def");
    let table = [5, 11, 3, 8, 0, 0, 0, 0, 0, 0, 0, 0x7f, 0];
    fs::write(&file, [&fs::read(&file).unwrap()[..18], &table, &[0; 300], &[2, 1]].concat())
        .unwrap();
    let error = Archive::open(&anchor).unwrap().local_definitions(1, &mut Vec::new()).unwrap_err();
    assert!(matches!(error.fault, Fault::Damaged(18)), "{error}");
}

#[test]
fn an_archive_that_cannot_be_read_is_refused_with_the_remedy() {
    let folder = tempdir().unwrap();
    let anchor = traces::copy_scalasca("chain", folder.path());
    let whole = fs::read(&anchor).unwrap();
    for (offset, byte, words) in [
        (28, 2, "SIONlib containers, which cannot be read; record it again with SCOREP_TRACING"),
        (29, 2, "compressed"),
        (28, 3, "without files"),
        (9, 4, "OTF2 4.x"),
        (19, 1, "damaged at byte 12"),
        (3, b'X', "not an OTF2 anchor file"),
    ] {
        let mut bytes = whole.clone();
        bytes[offset] = byte;
        fs::write(&anchor, bytes).unwrap();
        let message = Archive::open(&anchor).unwrap_err().to_string();
        assert!(message.contains(words) && message.contains("traces.otf2"), "{message}");
    }
}

#[test]
fn a_pipe_in_place_of_a_file_is_an_error_and_not_a_hang() {
    let folder = tempdir().unwrap();
    let anchor = folder.path().join("traces.otf2");
    traces::output(Command::new("mkfifo").arg(&anchor));
    assert!(Archive::open(&anchor).unwrap_err().to_string().contains("not a plain file"));
}
