//! Decides which gaps between the same two calls are of about the same length.
//!
//! A short gap has too few samples to be divided by its own, so it borrows those of its likes. If
//! gaps of all lengths were pooled, an imbalance that moves from rank to rank would be spread over
//! every function in the gap.

use std::ops::Range;

/// Gaps of nearly one length, or a pool of them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lengths {
    pub gaps: u64,
    pub ticks: f64,
    pub samples: u64,
}

impl Lengths {
    fn mean(&self) -> f64 {
        (self.ticks / self.gaps as f64).max(1.0)
    }
}

/// Two pools are joined if their mean lengths are within a ratio, and one of them has fewer samples
/// than goes with it: the fewer samples, the more their noise outweighs a difference in length.
const TOLERANCES: [(f64, u64); 4] =
    [(1.04, u64::MAX), (1.1, 200), (1.25, 30), (2.0, super::gaps::FEWEST_SAMPLES)];

/// Groups lengths, which are in ascending order, into pools of neighbours. The closest go first.
pub(super) fn pool(lengths: &[Lengths]) -> Vec<Range<usize>> {
    let mut pools: Vec<_> =
        lengths.iter().enumerate().map(|(i, &lengths)| (i..i + 1, lengths)).collect();
    loop {
        let joinable = pools.windows(2).enumerate().filter_map(|(index, pair)| {
            let (a, b) = (&pair[0].1, &pair[1].1);
            let (ratio, samples) = (b.mean() / a.mean(), a.samples.min(b.samples));
            TOLERANCES
                .iter()
                .any(|&(most, fewer)| ratio <= most && samples < fewer)
                .then_some((ratio, index))
        });
        let Some((_, index)) = joinable.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return pools.into_iter().map(|pool| pool.0).collect();
        };
        let (range, more) = pools.remove(index + 1);
        let (joined, sum) = &mut pools[index];
        joined.end = range.end;
        *sum = Lengths {
            gaps: sum.gaps + more.gaps,
            ticks: sum.ticks + more.ticks,
            samples: sum.samples + more.samples,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(lengths_and_samples: &[(f64, u64)], expected: &[Range<usize>]) {
        let lengths = |&(length, samples)| Lengths { gaps: 10, ticks: 10.0 * length, samples };
        assert_eq!(pool(&lengths_and_samples.iter().map(lengths).collect::<Vec<_>>()), expected);
    }

    #[test]
    fn slow_steps_stay_apart_from_usual_ones_unless_samples_are_few() {
        check(&[(400.0, 300), (405.0, 40), (425.0, 3), (480.0, 90), (490.0, 150)], &[0..3, 3..5]);
        check(&[(400.0, 300), (480.0, 10), (4000.0, 2)], &[0..2, 2..3]);
    }
}
