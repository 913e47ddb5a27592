//! How often a thread is sampled: less often as its samples add up, and as each costs more.

use std::time::Duration;

/// Microseconds of CPU time between the first samples. It is no round number, so that samples do not
/// keep step with a program that runs on a timer.
pub const FIRST_PERIOD_MICROSECONDS: u32 = 2731;
/// From each of these ages on the period is about twice as long. In a virtual machine the kernel
/// alone takes 15 µs for a sample.
const LATER_PERIODS: [(Duration, u32); 2] =
    [(Duration::from_secs(3), 5477), (Duration::from_secs(30), 10_957)];
/// Walking stacks may take a thread's time over this.
const TIME_TO_WALKING_RATIO: u32 = 512;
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
    by_age.max(affordable_period(walk_nanos) | 1)
}

#[test]
fn slow_walks_and_long_runs_get_fewer_samples() {
    let seconds = Duration::from_secs;
    assert_eq!(period(seconds(1), 5_000), FIRST_PERIOD_MICROSECONDS);
    assert!(period(seconds(1), 31_000) > 500 * 31);
    assert!(period(seconds(60), 5_000) > period(seconds(10), 5_000));
    assert_eq!(period(seconds(1), u32::MAX), MAX_PERIOD_MICROSECONDS);
}
