//! Says which of a thread's calls of one kind to time, where reading the clock is most of the cost.
//!
//! Every call is timed until many in a row have been quick. From then on only some are, and each of the
//! others is taken to be as long as the last of those. One slow reading starts it all anew. So slow calls
//! that come in numbers are measured, and a single one amid quick ones may be missed.

use std::cell::Cell;

/// The quick readings in a row after which calls are left out.
const TRUSTED_READINGS: u32 = 256;
/// One call in this many is timed then. It is a prime, so that it keeps step with few loops.
const STRIDE: u32 = 7;

/// It begins as zeroes.
#[derive(Default)]
pub struct Stopwatch {
    quick_readings: Cell<u32>,
    /// The calls to leave out before the next reading.
    to_skip: Cell<u32>,
    last_reading: Cell<u64>,
}

impl Stopwatch {
    /// Whether the call that is about to be made is to be timed.
    #[inline(always)]
    pub fn wants_reading(&self) -> bool {
        self.to_skip.replace(self.to_skip.get().saturating_sub(1)) == 0
    }

    /// Takes the ticks of such a call. It was quick if they are fewer than `quick_ticks`.
    #[inline(always)]
    pub fn add_reading(&self, ticks: u64, quick_ticks: u64) {
        let in_a_row =
            if ticks < quick_ticks { self.quick_readings.get().saturating_add(1) } else { 0 };
        self.quick_readings.set(in_a_row);
        self.to_skip.set(if in_a_row >= TRUSTED_READINGS { STRIDE - 1 } else { 0 });
        self.last_reading.set(ticks);
    }

    /// The ticks that the last call took, or is taken to have.
    #[inline(always)]
    pub fn last_reading(&self) -> u64 {
        self.last_reading.get()
    }

    /// Has the next calls timed, since they may be slow.
    #[inline(always)]
    pub fn distrust(&self) {
        self.quick_readings.set(0);
        self.to_skip.set(0);
    }
}

#[test]
fn a_storm_is_timed_in_part_and_the_slow_calls_after_it_nearly_all() {
    let stopwatch = Stopwatch::default();
    let run = |calls: u64, ticks: u64| {
        let mut readings = 0;
        let mut total = 0;
        for _ in 0..calls {
            if stopwatch.wants_reading() {
                stopwatch.add_reading(ticks, 100);
                readings += 1;
            }
            total += stopwatch.last_reading();
        }
        (readings, total)
    };
    assert_eq!(run(256 + 7000, 5), (256 + 1000, 5 * 7256));
    assert_eq!(run(106, 1000), (100, 6 * 5 + 100 * 1000));
}
