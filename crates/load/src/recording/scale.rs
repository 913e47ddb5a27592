//! Converts between the ticks of a rank's counter and nanoseconds.

use std::ops::Range;

use laggard_format::meta::Anchor;
use laggard_model::Nanos;
use serde::{Deserialize, Serialize};

/// A reading of a rank's counter since its first anchor, or a difference of two.
pub(super) type Ticks = i64;

/// Times and durations are held below this, about two years, so that their sums cannot overflow.
pub(super) const MAX_TICKS: Ticks = 1 << 56;
/// Counters run at 1 MHz to 100 GHz. Any other rate means that an anchor is damaged.
const PLAUSIBLE_NANOS_PER_TICK: Range<f64> = 0.01..1000.0;
/// Ranks that share a counter read the wall clock at different moments, and agree on it this well.
const WALL_CLOCK_MARGIN_NANOS: Nanos = 1_000_000;

/// The first and the last of a rank's anchors, each of which reads its clocks at one moment.
#[derive(Clone, Copy)]
pub(super) struct Anchors {
    pub first: Anchor,
    pub last: Anchor,
}

impl Anchors {
    /// Those so far, with one more.
    pub fn with(earlier: Option<Anchors>, last: Anchor) -> Anchors {
        Anchors { first: earlier.map_or(last, |earlier| earlier.first), last }
    }
}

/// The rate of a rank's counter, and where it starts.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct TickScale {
    pub first: Anchor,
    /// The ticks from the first anchor to the last.
    pub span: u64,
    nanos_per_tick: f64,
}

impl TickScale {
    /// `None` unless time passes between the anchors at a rate that a counter can have.
    pub fn new(Anchors { first, last }: Anchors) -> Option<TickScale> {
        let span = last.ticks.checked_sub(first.ticks)?;
        let nanos_per_tick = last.steady.checked_sub(first.steady)? as f64 / span as f64;
        PLAUSIBLE_NANOS_PER_TICK.contains(&nanos_per_tick).then_some(TickScale {
            first,
            span,
            nanos_per_tick,
        })
    }

    /// A reading of the counter, as ticks since the first anchor.
    #[inline]
    pub fn since_start(&self, reading: u64) -> Ticks {
        bounded(reading.saturating_sub(self.first.ticks))
    }

    /// The last moment at which the rank is known to have been alive.
    pub fn last_seen(&self) -> Ticks {
        bounded(self.span)
    }

    #[inline]
    pub fn ticks(&self, nanos: Nanos) -> Ticks {
        ((nanos as f64 / self.nanos_per_tick) as Ticks).min(MAX_TICKS)
    }

    #[inline]
    pub fn nanos(&self, ticks: Ticks) -> Nanos {
        ((ticks as f64 * self.nanos_per_tick) as Nanos).clamp(-MAX_TICKS, MAX_TICKS)
    }

    /// The ticks in a stretch of nanoseconds since `origin`, which is by the wall clock. They reach a
    /// little further on both sides.
    pub fn around(&self, times: &Range<Nanos>, origin: i64) -> Range<Ticks> {
        let start = self.first.wall.saturating_sub(origin);
        let ticks = |time: Nanos| self.ticks(time.saturating_sub(start).max(0));
        ticks(times.start - WALL_CLOCK_MARGIN_NANOS)
            ..ticks(times.end.saturating_add(WALL_CLOCK_MARGIN_NANOS))
    }
}

/// A duration as a file gives it, held below [`MAX_TICKS`].
#[inline]
pub(super) fn bounded(duration: u64) -> i64 {
    duration.min(MAX_TICKS as u64) as i64
}
