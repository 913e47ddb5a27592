//! What the probe takes for a call, from timing some of them.
//!
//! Timing every call would double the readings of the clock, which are half of the cost. Work that is
//! rare and long, such as learning a call path, is timed each time and is no part of this.

/// One call in this many is timed. It is a prime, so that it keeps step with few loops.
const STRIDE: u32 = 127;
/// The mean is over about this many readings. As many calls are all timed at first.
const READINGS: u64 = 16;
/// The mean is news once it has moved by itself over this.
const MEAN_TO_CHANGE_RATIO: u64 = 16;
/// It is also told this often, for a reader that begins in the middle.
const READINGS_TO_RETELL: u64 = 16;
/// A call's time of entry is moved by no more than this part of a microsecond. No message is as quick,
/// so none can seem to arrive before it was sent.
const MICROSECOND_TO_ENTRY_RATIO: u64 = 25;
/// No usual call takes the probe this many times its mean, plus a microsecond. It was interrupted.
const OUTLIER_TO_MEAN_RATIO: u64 = 8;

/// One thread's. Nothing here allocates or panics.
pub struct CallCost {
    countdown: u32,
    readings: u64,
    /// In thousandths of a tick, like the next three.
    mean: u64,
    entry: u64,
    told: u64,
    microsecond: u64,
}

impl CallCost {
    /// For a clock with this many ticks in a millisecond.
    pub fn new(ticks_per_millisecond: u64) -> CallCost {
        CallCost {
            countdown: 1,
            readings: 0,
            mean: 0,
            entry: 0,
            told: 0,
            microsecond: ticks_per_millisecond,
        }
    }

    /// Whether the call that begins is to be timed.
    #[inline(always)]
    pub fn wants_reading(&mut self) -> bool {
        self.countdown = self.countdown.wrapping_sub(1);
        let is_due = self.countdown == 0;
        if is_due {
            self.countdown = if self.readings < READINGS { 1 } else { STRIDE };
        }
        is_due
    }

    /// Takes the part of such a call's ticks that would count as the library's, and gives their mean.
    pub fn add_entry(&mut self, ticks: u64) -> u64 {
        let reading = ticks.saturating_mul(1000).min(self.microsecond / MICROSECOND_TO_ENTRY_RATIO);
        self.entry = (self.entry * (READINGS - 1) + reading) / READINGS;
        (self.entry + 500) / 1000
    }

    /// Takes the ticks of such a call. Gives the mean, in thousandths of a tick, if that is news.
    pub fn add_reading(&mut self, ticks: u64) -> Option<u64> {
        let most = OUTLIER_TO_MEAN_RATIO * self.mean + self.microsecond;
        self.readings += 1;
        let weight = self.readings.min(READINGS);
        let sum = self.mean * (weight - 1) + ticks.saturating_mul(1000).min(most);
        self.mean = sum.checked_div(weight)?;
        let is_news = self.mean.abs_diff(self.told) > self.mean / MEAN_TO_CHANGE_RATIO
            || self.readings.is_multiple_of(READINGS_TO_RETELL);
        is_news.then(|| {
            self.told = self.mean;
            self.mean
        })
    }
}

#[test]
fn the_mean_follows_a_change_and_not_an_interruption() {
    let mut cost = CallCost::new(1_000_000);
    let mut told = 0;
    let mut run = |calls: u32, ticks: u64| {
        for _ in 0..calls {
            if cost.wants_reading() {
                told = cost.add_reading(ticks).unwrap_or(told);
            }
        }
        told / 1000
    };
    assert_eq!(run(16, 40), 40);
    assert!(run(1, 4_000_000) < 130);
    assert!((2800..=3000).contains(&run(100 * STRIDE, 3000)));
}
