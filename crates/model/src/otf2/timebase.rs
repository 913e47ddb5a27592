//! From the ticks of a trace to nanoseconds.

use crate::Nanos;

/// No event may lie further from the origin: about nine years, which is more than clocks that count
/// from their nodes' boot differ by, and leaves room to add and subtract times.
const FURTHEST: i128 = 1 << 58;

#[derive(Clone, Copy)]
pub(super) struct Timebase {
    origin: u64,
    /// Nanoseconds a tick, in fixed point. Floating point would lose the last digits of long runs.
    scale: i64,
    shift: u32,
}

impl Timebase {
    pub(super) fn new(ticks_per_second: u64, origin: u64) -> Option<Self> {
        (0..=62).rev().find_map(|shift| {
            let ticks = u128::from(ticks_per_second);
            let scale = ((1_000_000_000u128 << shift) + ticks / 2).checked_div(ticks)?;
            Some(Timebase { origin, scale: scale.try_into().ok()?, shift })
        })
    }

    /// The time of a tick, unless it is absurd.
    #[inline(always)]
    pub(super) fn nanos(&self, ticks: u64) -> Option<Nanos> {
        let since = i128::from(ticks.wrapping_sub(self.origin) as i64);
        let shift = self.shift & 63;
        let nanos = (since * i128::from(self.scale) + i128::from((1u64 << shift) >> 1)) >> shift;
        (-FURTHEST..FURTHEST).contains(&nanos).then_some(nanos as Nanos)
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
