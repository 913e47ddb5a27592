//! Times what the probe does while the library runs a recorded call: booking its memory, and counting
//! its operations on files. The budget moves that time out of MPI's. The call's own times stay as
//! they are, since its messages must fit between them.
//!
//! Outside calls the samples find such work. All of this is safe in a signal handler and in `malloc`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use laggard_format::chunk::{self, Kind};
use laggard_format::meta::ProbeInCalls;
use laggard_probe_core::clock;
use laggard_probe_core::stopwatch::Stopwatch;

use crate::position::Position;
use crate::recorder::Recorder;

/// Work that takes longer is rare, so it is timed each time and not by a mean.
pub const QUICK_MICROSECONDS: u64 = 1;

/// Work that takes this many times as long has lost its CPU.
const LONGEST_TO_QUICK_RATIO: u64 = 100;

/// [`QUICK_MICROSECONDS`] in ticks.
static QUICK_TICKS: AtomicU64 = AtomicU64::new(0);

/// The kinds of work. Each takes about the same time whenever it is done.
#[derive(Clone, Copy)]
pub enum Work {
    Memory,
    Files,
}

laggard_probe_core::per_thread!(unsafe fn stopwatches() -> &[Stopwatch; 2] = "laggard_inside_call");

/// Runs once the rate of the clock is known.
pub fn start(quick_ticks: u64) {
    QUICK_TICKS.store(quick_ticks, Relaxed);
}

/// Queues the sums of a thread so far.
pub fn post(recorder: &Recorder, position: &Position) {
    let [memory, files] =
        position.own_ticks.each_ref().map(|ticks| recorder.clock.nanos_in(ticks.load(Relaxed)));
    if memory > 0 || files > 0 {
        recorder.post(
            Kind::ProbeInCalls,
            position.id,
            &chunk::to_json(&ProbeInCalls { memory, files }),
        );
    }
}

/// Does `work`, and notes its time if the calling thread is in a recorded call.
#[inline(always)]
pub fn timed<T>(kind: Work, work: impl FnOnce() -> T) -> T {
    let position = Position::current().filter(|position| position.place().is_in_call());
    let stopwatch = &stopwatches()[kind as usize];
    let began = (position.is_some() && stopwatch.wants_reading()).then(clock::now);
    let result = work();
    if let Some(began) = began {
        stopwatch.add_reading(clock::now().0.saturating_sub(began.0), QUICK_TICKS.load(Relaxed));
    }
    if let Some(position) = position {
        let longest = QUICK_TICKS.load(Relaxed).saturating_mul(LONGEST_TO_QUICK_RATIO);
        let sum = &position.own_ticks[kind as usize];
        // Only this thread writes it.
        sum.store(sum.load(Relaxed).wrapping_add(stopwatch.last_reading().min(longest)), Relaxed);
    }
    result
}
