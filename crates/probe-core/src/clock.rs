//! The clock of events and samples. All of it is safe in a signal handler.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use laggard_format::Ticks;

use crate::arch;

static USES_CYCLES: AtomicBool = AtomicBool::new(false);

/// Chooses between the cycle counter and the system's steady clock. No tick may be read before.
pub fn use_cycles(uses_cycles: bool) {
    USES_CYCLES.store(uses_cycles, Relaxed);
}

/// The present moment.
#[inline(always)]
pub fn now() -> Ticks {
    match USES_CYCLES.load(Relaxed) {
        true => Ticks(arch::counter()),
        false => now_by_system(),
    }
}

#[cold]
fn now_by_system() -> Ticks {
    Ticks(read(libc::CLOCK_MONOTONIC_RAW) as u64)
}

/// One of the system's clocks, in nanoseconds.
pub fn read(clock: libc::clockid_t) -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// The nanoseconds of a clock that never goes back.
pub fn steady() -> u64 {
    read(libc::CLOCK_MONOTONIC) as u64
}

/// The steady clock less the calling thread's CPU clock: it runs while the thread does not.
pub fn off_cpu() -> i64 {
    let used = read(libc::CLOCK_THREAD_CPUTIME_ID);
    read(libc::CLOCK_MONOTONIC_RAW) - used
}
