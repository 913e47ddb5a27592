//! A moment that all ranks share, from which the windows of detail are counted.
//!
//! On one host that is the steady clock's own zero. Across hosts the clocks may be far apart, but
//! all ranks leave `MPI_Init` at about the same time, and a barrier or an all-to-all on the world
//! very nearly. They agree on the numbers of such *meetings*, so those with round numbers renew the
//! moment, and clocks never drift for more than a fifth of the meetings so far.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use laggard_probe_core::clock;

/// A round number has no more significant bits.
const ROUND_BITS: u32 = 3;

static HAS_SEVERAL_CLOCKS: AtomicBool = AtomicBool::new(false);
static MEETINGS: AtomicU64 = AtomicU64::new(0);
/// The steady clock at the shared moment.
static ORIGIN: AtomicU64 = AtomicU64::new(0);

/// `init_left` is the steady clock as the library's `MPI_Init` returned.
pub fn start(init_left: u64, has_one_clock: bool) {
    if !has_one_clock {
        HAS_SEVERAL_CLOCKS.store(true, Relaxed);
        ORIGIN.store(init_left, Relaxed);
    }
}

/// Runs as a meeting is left. No two threads may be in one at once.
#[inline(always)]
pub fn count() {
    if HAS_SEVERAL_CLOCKS.load(Relaxed) {
        let number = MEETINGS.load(Relaxed).wrapping_add(1);
        MEETINGS.store(number, Relaxed);
        if number.leading_zeros() + number.trailing_zeros() >= u64::BITS - ROUND_BITS {
            ORIGIN.store(clock::steady(), Relaxed);
        }
    }
}

/// The nanoseconds from the shared moment to this reading of the steady clock.
pub fn since_shared_moment(steady: u64) -> u64 {
    steady.saturating_sub(ORIGIN.load(Relaxed))
}
