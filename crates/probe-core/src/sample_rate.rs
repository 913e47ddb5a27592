//! How often a thread is sampled: less often as its samples add up, and as each costs more.

use std::time::Duration;

/// Microseconds of CPU time between the first samples. It is no round number, so that samples do not
/// keep step with a program that runs on a timer. Against any other rhythm, it is [`varied`].
pub const FIRST_PERIOD_MICROSECONDS: u32 = 2731;
/// From each of these ages on the period is about twice as long. In a virtual machine the kernel
/// alone takes 15 to 30 µs for a sample.
const LATER_PERIODS: [(Duration, u32); 2] =
    [(Duration::from_secs(3), 5477), (Duration::from_secs(30), 10_957)];
/// Walking stacks may take a thread's time over this.
const TIME_TO_WALKING_RATIO: u32 = 256;
/// However slow the walks are, a run of some seconds needs its samples.
const MAX_PERIOD_MICROSECONDS: u32 = 20_011;

/// The least microseconds that a sample must stand for, if a walk takes these nanoseconds.
#[inline]
pub fn affordable_period(walk_nanos: u32) -> u32 {
    (walk_nanos.saturating_mul(TIME_TO_WALKING_RATIO) / 1000).min(MAX_PERIOD_MICROSECONDS)
}

/// The period for a thread of this age.
pub fn period(age: Duration, walk_nanos: u32) -> u32 {
    let later = LATER_PERIODS.iter().rfind(|(since, _)| age >= *since);
    let by_age = later.map_or(FIRST_PERIOD_MICROSECONDS, |&(_, period)| period);
    by_age.max(affordable_period(walk_nanos))
}

/// The period for one batch of samples, within an eighth of the `mean`.
///
/// A loop whose turn takes just one period would be sampled at the same point each time. This
/// limits that to one batch. Multiples of the golden ratio spread the periods evenly.
#[inline]
pub fn varied(mean: u32, batch: u32) -> u32 {
    const GOLDEN_FRACTION: u32 = 0x9e37_79b9;
    let fraction = u64::from(batch.wrapping_mul(GOLDEN_FRACTION));
    let added = (u64::from(mean / 4) * fraction) >> u32::BITS;
    (mean - mean / 8 + added as u32) | 1
}

#[test]
fn samples_do_not_keep_step_with_a_loop_of_any_length() {
    const BATCH: u32 = 32;
    const SAMPLES: u32 = 30 * BATCH;
    for turn in 500..3 * FIRST_PERIOD_MICROSECONDS {
        let mut time = 0;
        let mut in_first_half = 0;
        for sample in 0..SAMPLES {
            time += varied(FIRST_PERIOD_MICROSECONDS, sample / BATCH);
            in_first_half += u32::from(time % turn < turn / 2);
        }
        let share = f64::from(in_first_half) / f64::from(SAMPLES);
        assert!((share - 0.5).abs() < 0.1, "{share} of a turn of {turn} µs");
    }
}

#[test]
fn slow_walks_and_long_runs_get_fewer_samples() {
    let seconds = Duration::from_secs;
    assert_eq!(period(seconds(1), 5_000), FIRST_PERIOD_MICROSECONDS);
    assert!(period(seconds(1), 31_000) > 250 * 31);
    assert!(period(seconds(60), 5_000) > period(seconds(10), 5_000));
    assert_eq!(period(seconds(1), u32::MAX), MAX_PERIOD_MICROSECONDS);
}
