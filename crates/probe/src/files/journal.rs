//! Writes what has been counted into the recording.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use laggard_format::chunk::{self, Kind};
use laggard_format::files::{FileCounts, Stage};
use laggard_probe_core::clock;
use laggard_probe_core::files::Taken;
use laggard_probe_core::lock::Lock;

use super::TABLE;
use crate::recorder::Recorder;

/// Each count of a chunk puts the next chunk off by this, which holds them to about 5 kB a second.
const MICROSECONDS_PER_COUNT: u64 = 5_000;
/// In a long run, the time to the next chunk is at least its age over this.
const AGE_TO_INTERVAL_RATIO: u64 = 1000;

static TAKEN: Lock<Taken> = Lock::new(Taken::NOTHING);
/// The ticks at which the counts were last taken, and from which on they next are.
static TAKEN_AT: AtomicU64 = AtomicU64::new(0);
static DUE: AtomicU64 = AtomicU64::new(0);

/// Appends a chunk of all that was counted since the last one, and says how many counts it has. The
/// caller is shielded.
pub fn put(out: &mut Vec<u8>, stage: Stage) -> usize {
    let until = clock::now().0;
    let mut taken =
        FileCounts { since: TAKEN_AT.swap(until, Relaxed), until, stage, ..FileCounts::default() };
    TABLE.take(&mut TAKEN.lock(), &mut taken.names, &mut taken.counts);
    if !taken.counts.is_empty() {
        chunk::put(out, Kind::Files, 0, &chunk::to_json(&taken));
    }
    taken.counts.len()
}

/// The writer's turn.
pub fn turn(recorder: &Recorder, is_last: bool) {
    let now = clock::now().0;
    if now < DUE.load(Relaxed) && !is_last {
        return;
    }
    let mut chunks = Vec::new();
    let counts = put(&mut chunks, Stage::Main) as u64;
    recorder.post_with(|outbox| outbox.append(&mut chunks));
    let by_size = recorder.clock.ticks_in(counts * MICROSECONDS_PER_COUNT);
    let by_age = now.saturating_sub(recorder.clock.first.ticks) / AGE_TO_INTERVAL_RATIO;
    DUE.store(now + by_size.max(by_age), Relaxed);
}
