//! Says which long gaps and calls are worth a reading of the CPU clock, which is a system call.
//!
//! A sleep or a loss of the CPU lengthens the stretch that it falls in. So once many readings in a
//! row have found nothing, a short stretch is passed over if it is no longer than the last one
//! that was read at its place. Every so often one is read all the same, and whatever is found then
//! ends the trust.

/// Places are told apart by their number's remainder.
const PLACES: usize = 64;
/// The readings in a row that must find nothing, and the most stretches that are then passed over.
const TRUSTED_READINGS: u32 = 32;
/// The reading costs a longer stretch under a thousandth of its time.
const MAX_MICROSECONDS: u64 = 1000;
/// A stretch may be this much longer than usual. No sleep is as short.
const SLACK_MICROSECONDS: u64 = 20;

/// One thread's. Nothing here allocates or panics.
pub struct UsualLengths {
    /// By place, the ticks up to which a stretch is passed over.
    limits: [u32; PLACES],
    empty_readings: u32,
    passed_over: u32,
    slack: u64,
    longest: u64,
}

impl UsualLengths {
    /// For a clock with this many ticks in a millisecond.
    pub fn new(ticks_per_millisecond: u64) -> UsualLengths {
        UsualLengths {
            limits: [0; PLACES],
            empty_readings: 0,
            passed_over: 0,
            slack: SLACK_MICROSECONDS * ticks_per_millisecond / 1000,
            longest: MAX_MICROSECONDS * ticks_per_millisecond / 1000,
        }
    }

    /// Whether a stretch of these `ticks` needs a reading.
    #[inline]
    pub fn wants_reading(&mut self, place: u32, ticks: u64) -> bool {
        let is_usual = self.empty_readings >= TRUSTED_READINGS
            && self.passed_over < TRUSTED_READINGS
            && ticks <= self.limits[place as usize % PLACES].into();
        self.passed_over = if is_usual { self.passed_over + 1 } else { 0 };
        !is_usual
    }

    /// Takes in whether the reading found time off the CPU.
    #[inline]
    pub fn add_reading(&mut self, place: u32, ticks: u64, has_found: bool) {
        self.empty_readings = if has_found { 0 } else { self.empty_readings.saturating_add(1) };
        let limit = if has_found { 0 } else { ticks.saturating_add(self.slack).min(self.longest) };
        self.limits[place as usize % PLACES] = limit as u32;
    }
}

#[test]
fn steady_gaps_are_seldom_read_and_one_with_a_sleep_always() {
    let mut lengths = UsualLengths::new(1000);
    let mut readings = |gaps: u32, microseconds: u64, has_sleep: bool| {
        let mut is_read = || {
            let is_wanted = lengths.wants_reading(3, microseconds);
            is_wanted.then(|| lengths.add_reading(3, microseconds, has_sleep)).is_some()
        };
        (0..gaps).filter(|_| is_read()).count()
    };
    assert_eq!(readings(32 + 3300, 60, false), 32 + 100);
    assert_eq!(readings(1, 60 + 55, true), 1);
    assert_eq!(readings(100, 60, true), 100);
    assert_eq!(readings(100, 2000, false), 100);
}
