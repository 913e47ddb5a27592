//! From the ticks of a trace to nanoseconds.

use laggard_model::Nanos;

/// No event may lie further from the origin: about nine years, which is more than clocks that count
/// from their nodes' boot differ by, and leaves room to add and subtract times.
const MAX_DISTANCE_NANOS: u128 = 1 << 58;

/// A thread that seems to run for more seconds than this, a year, has a damaged timestamp.
const MAX_RUN_SECONDS: u64 = 365 * 86_400;

#[derive(Clone, Copy)]
pub(super) struct Timebase {
    /// The earliest tick that is accepted, a whole number of seconds before the origin.
    earliest: u64,
    earliest_time: Nanos,
    /// How many ticks from there on are accepted.
    span: u64,
    /// [`MAX_RUN_SECONDS`] in ticks.
    longest_run: u64,
    /// Nanoseconds a tick, with 64 bits of fraction. Floating point would lose the last digits.
    whole: u64,
    fraction: u64,
}

impl Timebase {
    pub(super) fn new(ticks_per_second: u64, origin: u64) -> Option<Self> {
        const NANOS_PER_SECOND: u128 = 1_000_000_000;
        let ticks = u128::from(ticks_per_second);
        let scale = (NANOS_PER_SECOND << 64).checked_div(ticks)?;
        // Twice as many ticks must fit in 64 bits.
        let seconds = (MAX_DISTANCE_NANOS / NANOS_PER_SECOND).min((1 << 61) / ticks);
        Some(Timebase {
            earliest: origin.wrapping_sub((seconds * ticks) as u64),
            earliest_time: -((seconds * NANOS_PER_SECOND) as Nanos),
            span: (2 * seconds * ticks) as u64,
            longest_run: ticks_per_second.saturating_mul(MAX_RUN_SECONDS),
            whole: (scale >> 64) as u64,
            fraction: scale as u64,
        })
    }

    /// The time of a tick, unless it is absurd.
    pub(super) fn nanos(&self, tick: u64) -> Option<Nanos> {
        (tick.wrapping_sub(self.earliest) < self.span).then(|| self.plausible_nanos(tick))
    }

    /// The time of a tick that is known not to be absurd.
    #[inline(always)]
    pub(super) fn plausible_nanos(&self, tick: u64) -> Nanos {
        let ticks = tick.wrapping_sub(self.earliest);
        if self.fraction == 0 {
            return self.earliest_time + (ticks * self.whole) as Nanos;
        }
        let rounded = (u128::from(ticks) * u128::from(self.fraction) + (1 << 63)) >> 64;
        self.earliest_time + (ticks * self.whole + rounded as u64) as Nanos
    }

    /// The last plausible tick of a thread that begins at the plausible tick `first`.
    pub(super) fn horizon(&self, first: u64) -> u64 {
        first
            .saturating_add(self.longest_run.min(self.span - 1 - first.wrapping_sub(self.earliest)))
    }
}

#[cfg(test)]
mod tests {
    use super::Timebase;

    #[test]
    fn ticks_become_the_nearest_nanosecond_even_after_a_month() {
        let month = 30 * 86_400;
        for ticks_per_second in [1, 1_000_000, 1_000_000_000, 2_095_197_216] {
            let timebase = Timebase::new(ticks_per_second, 77).unwrap();
            let nanos = timebase.nanos(77 + month * ticks_per_second);
            assert_eq!(nanos, Some(month as i64 * 1_000_000_000));
        }
        assert_eq!(Timebase::new(1000, 77).unwrap().nanos(76), Some(-1_000_000));
        assert_eq!(Timebase::new(1, 0).unwrap().nanos(1 << 40), None);
        assert!(Timebase::new(0, 0).is_none());
    }
}
