//! Makes a run of any length fit the size limit.
//!
//! The first half of the limit takes every call. After that, each doubling of the run's age may take
//! a fixed share of what is left, so something is always left. Half of that share is for windows of
//! detail, a quarter for samples, and a quarter for the background thread's readings.
//!
//! Ranks cannot tell each other when to keep detail, and they fill their files at different rates.
//! So they agree only on where windows *start*: at the multiples of a power of two of nanoseconds,
//! counted from a moment that they share. Each ends its window when its own bytes for it are spent.
//! A rank that takes a larger power of two starts at some of the others' starts, never between them.

use std::time::Duration;

use laggard_format::Ticks;

/// A doubling of the age takes the bytes that are left over this. After a day, a twentieth is left
/// of what there was at one second.
const DOUBLINGS_TO_SPEND: u64 = 6;
/// With this many windows in a doubling, six or more are in the last tenth of a run.
const WINDOWS_PER_DOUBLING: u64 = 64;
/// A younger run is treated as this old, so that its first moments do not take most of the room.
const MIN_AGE_NANOS: u64 = 1 << 30;
/// A window has room for some hundred calls. Rather than smaller ones, there are fewer.
const MIN_WINDOW_BYTES: u64 = 2 << 10;
/// The end of the run has chunks of its own. They get the limit over this…
const LIMIT_TO_RESERVE_RATIO: u64 = 8;
/// …or this much if that is less.
const MAX_RESERVE_BYTES: u64 = 1 << 20;

/// How much of the calls there is room for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    /// Every call.
    All,
    /// Those in windows.
    Windows(Windows),
    /// Only their totals.
    None,
}

/// Where windows start, and how large they are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Windows {
    /// The ticks at any one start, and from each to the next.
    origin: f64,
    spacing: f64,
    /// What one thread may write in each.
    pub(super) bytes: u64,
}

impl Windows {
    /// The first start that is later than `time`.
    pub(super) fn start_after(&self, time: Ticks) -> Ticks {
        let passed = ((time.0 as f64 - self.origin) / self.spacing).floor();
        Ticks(((self.origin + (passed + 1.0) * self.spacing) as u64).max(time.0 + 1))
    }
}

/// The present moment, as the schedule needs it.
#[derive(Clone, Copy)]
pub struct Moment {
    /// On the clock of calls.
    pub ticks: Ticks,
    /// The rate of that clock.
    pub ticks_per_nanosecond: f64,
    /// The nanoseconds since a moment that all ranks share.
    pub shared: u64,
}

/// How full a rank's file is.
#[derive(Clone, Copy)]
pub struct Filling {
    /// Its bytes so far.
    pub size: u64,
    /// The most that it may have.
    pub limit: u64,
    /// How long it has been written.
    pub age: Duration,
}

impl Filling {
    /// Whether nothing has to be left out yet.
    pub fn is_ample(&self) -> bool {
        self.size < self.limit / 2
    }

    fn left(&self) -> u64 {
        let reserve = (self.limit / LIMIT_TO_RESERVE_RATIO).min(MAX_RESERVE_BYTES);
        (self.limit - reserve).saturating_sub(self.size)
    }

    fn age_nanos(&self) -> u64 {
        (self.age.as_nanos() as u64).max(MIN_AGE_NANOS)
    }

    /// How long each byte of samples, or of readings, must last.
    pub fn nanos_per_byte(&self) -> u64 {
        match self.is_ample() {
            true => 0,
            false => 4 * DOUBLINGS_TO_SPEND * self.age_nanos() / self.left().max(1),
        }
    }

    /// The room for the calls of each of this many `threads`.
    pub fn room(&self, threads: u32, now: impl FnOnce() -> Moment) -> Room {
        if self.is_ample() {
            return Room::All;
        }
        if self.left() == 0 {
            return Room::None;
        }
        let for_doubling = self.left() / (2 * DOUBLINGS_TO_SPEND);
        let affordable = (for_doubling / MIN_WINDOW_BYTES).clamp(1, WINDOWS_PER_DOUBLING);
        let windows = 1 << affordable.ilog2();
        let spacing: u64 = (1 << self.age_nanos().ilog2()) / windows;
        let now = now();
        let since_start = (now.shared % spacing) as f64 * now.ticks_per_nanosecond;
        Room::Windows(Windows {
            origin: now.ticks.0 as f64 - since_start,
            spacing: spacing as f64 * now.ticks_per_nanosecond,
            bytes: for_doubling / windows / u64::from(threads.max(1)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows(filling: Filling, ticks: u64, ticks_per_nanosecond: f64) -> Windows {
        let shared = filling.age.as_nanos() as u64;
        match filling.room(1, || Moment { ticks: Ticks(ticks), ticks_per_nanosecond, shared }) {
            Room::Windows(windows) => windows,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_month_fits_and_its_last_tenth_has_windows() {
        const MONTH_NANOS: u64 = 30 * 86_400 * 1_000_000_000;
        let limit = 512 << 20;
        let mut filling = Filling { size: limit / 2, limit, age: Duration::ZERO };
        let mut now = 0;
        let mut late_windows = 0;
        while now < MONTH_NANOS {
            filling.age = Duration::from_nanos(now);
            let windows = windows(filling, now, 1.0);
            let next = windows.start_after(Ticks(now)).0;
            filling.size += windows.bytes + 2 * (next - now) / filling.nanos_per_byte();
            late_windows += u32::from(now > MONTH_NANOS / 10 * 9);
            now = next;
        }
        assert!(filling.size < limit && late_windows >= 6, "{late_windows}");
    }

    #[test]
    fn a_fuller_rank_with_another_clock_starts_only_where_the_other_does() {
        let age = Duration::from_millis(77_777);
        let roomy = windows(Filling { size: 5 << 20, limit: 8 << 20, age }, 1 << 40, 1.0);
        let full = windows(Filling { size: (7 << 20) - 200_000, limit: 8 << 20, age }, 999, 0.25);
        assert!(full.spacing * 4.0 > roomy.spacing);
        let nanos_to_start = (full.start_after(Ticks(999)).0 - 999) * 4;
        let same = Ticks((1 << 40) + nanos_to_start);
        assert!(roomy.start_after(Ticks(same.0 - 8)).0.abs_diff(same.0) < 8);
    }
}
