//! Decides which gaps between the same two calls are of about the same length.
//!
//! A short gap has too few samples to be divided by its own, so it uses those of similar gaps. If
//! gaps of all lengths were pooled, an imbalance that moves from rank to rank would be spread over
//! every function in the gap.
//!
//! 1. Of all neighbouring pools that a [`JoinRule`] lets be joined, the two closest in mean length
//!    are, until there are none.
//! 2. Taking a sample makes its gap longer, so the samples of very short gaps are all found among
//!    longer ones. At the rate `r` of all these gaps, a pool of `T` ticks is due `n = r·T` samples. If
//!    it has fewer than `n - 2·√n`, it is joined with the next, where a sample can add that much.

use std::ops::Range;

/// With fewer samples than this, no function is named.
pub(super) const MIN_SAMPLES: u64 = 5;
/// A count of samples that is this many standard deviations too low is no chance.
const SIGNIFICANT_DEVIATIONS: f64 = 2.0;

/// Two pools are joined if their mean lengths are within `max_ratio`, and one of them has fewer
/// than `below_samples`.
struct JoinRule {
    max_ratio: f64,
    below_samples: u64,
}

/// The fewer the samples, the more their noise outweighs a difference in length.
const TOLERANCES: [JoinRule; 4] = [
    JoinRule { max_ratio: 1.04, below_samples: u64::MAX },
    JoinRule { max_ratio: 1.1, below_samples: 200 },
    JoinRule { max_ratio: 1.25, below_samples: 30 },
    JoinRule { max_ratio: 2.0, below_samples: MIN_SAMPLES },
];

/// The sums over gaps of nearly one length, or over a pool of them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lengths {
    pub gaps: u64,
    pub ticks: f64,
    pub samples: u64,
}

impl Lengths {
    fn mean(&self) -> f64 {
        (self.ticks / self.gaps as f64).max(1.0)
    }

    /// Whether these have fewer samples than chance explains.
    fn lack_samples(&self, samples_per_tick: f64) -> bool {
        let due = samples_per_tick * self.ticks;
        let least_by_chance = due - SIGNIFICANT_DEVIATIONS * due.sqrt();
        let fewest = MIN_SAMPLES as f64;
        due >= fewest && (self.samples as f64) < fewest.max(least_by_chance)
    }
}

/// Some neighbouring lengths.
struct Pool {
    members: Range<usize>,
    sum: Lengths,
}

impl Pool {
    fn join(&mut self, next: Pool) {
        self.members.end = next.members.end;
        self.sum.gaps += next.sum.gaps;
        self.sum.ticks += next.sum.ticks;
        self.sum.samples += next.sum.samples;
    }

    /// The ratio of the next pool's mean length to this one's, if it is within a tolerance.
    fn tolerable_ratio_to(&self, next: &Pool) -> Option<f64> {
        let ratio = next.sum.mean() / self.sum.mean();
        let samples = self.sum.samples.min(next.sum.samples);
        let allows = |own: &JoinRule| ratio <= own.max_ratio && samples < own.below_samples;
        TOLERANCES.iter().any(allows).then_some(ratio)
    }
}

/// Groups lengths, which are in ascending order, into pools of neighbours. A sample makes its gap
/// longer by up to `sample_cost` ticks.
pub(super) fn pool(lengths: &[Lengths], sample_cost: f64) -> Vec<Range<usize>> {
    let samples: u64 = lengths.iter().map(|lengths| lengths.samples).sum();
    let ticks: f64 = lengths.iter().map(|lengths| lengths.ticks).sum();
    let rate = samples as f64 / ticks.max(1.0);
    let mut pools: Vec<Pool> = Vec::new();
    for pool in join_similar(lengths) {
        match pools.last_mut() {
            Some(last)
                if last.sum.lack_samples(rate)
                    && pool.sum.mean() - last.sum.mean() <= sample_cost =>
            {
                last.join(pool);
            }
            _ => pools.push(pool),
        }
    }
    pools.into_iter().map(|pool| pool.members).collect()
}

fn join_similar(lengths: &[Lengths]) -> Vec<Pool> {
    let alone = |(index, &sum)| Pool { members: index..index + 1, sum };
    let mut pools: Vec<_> = lengths.iter().enumerate().map(alone).collect();
    loop {
        let ratios = (1..pools.len())
            .filter_map(|next| Some((pools[next - 1].tolerable_ratio_to(&pools[next])?, next)));
        let Some((_, next)) = ratios.min_by(|(a, _), (b, _)| a.total_cmp(b)) else { return pools };
        let joined = pools.remove(next);
        pools[next - 1].join(joined);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(lengths_and_samples: &[(f64, u64)], expected: &[Range<usize>]) {
        let lengths = |&(length, samples)| Lengths { gaps: 10, ticks: 10.0 * length, samples };
        assert_eq!(
            pool(&lengths_and_samples.iter().map(lengths).collect::<Vec<_>>(), 10.0),
            expected
        );
    }

    #[test]
    fn slow_steps_stay_apart_from_usual_ones_unless_samples_are_few() {
        check(&[(400.0, 300), (405.0, 40), (425.0, 3), (480.0, 90), (490.0, 150)], &[0..3, 3..5]);
        check(&[(400.0, 300), (480.0, 10), (4000.0, 2)], &[0..2, 2..3]);
    }

    #[test]
    fn short_gaps_get_back_the_samples_that_lengthened_them() {
        let lengths = [(100_000, 10.0, 0), (20, 25.0, 20), (380, 50.0, 380), (200, 5000.0, 400)]
            .map(|(gaps, length, samples)| Lengths { gaps, ticks: gaps as f64 * length, samples });
        assert_eq!(pool(&lengths, 100.0), [0..3, 3..4]);
        assert_eq!(pool(&lengths, 1.0), [0..1, 1..2, 2..3, 3..4]);
    }
}
