//! Decides which gaps between the same two calls are of about the same length.
//!
//! A short gap has too few samples to be divided by its own, so it borrows those of its likes. If
//! gaps of all lengths were pooled, an imbalance that moves from rank to rank would be spread over
//! every function in the gap.

use std::ops::Range;

use super::gaps::FEWEST_SAMPLES;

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

    /// Whether these have fewer samples than chance explains, at so many a tick.
    fn is_starved(&self, rate: f64) -> bool {
        let (due, fewest) = (rate * self.ticks, FEWEST_SAMPLES as f64);
        due >= fewest && (self.samples as f64) < fewest.max(due - 2.0 * due.sqrt())
    }
}

/// Some neighbouring lengths, and their sums.
type Pool = (Range<usize>, Lengths);

fn join((range, sum): &mut Pool, (next, more): Pool) {
    range.end = next.end;
    sum.gaps += more.gaps;
    sum.ticks += more.ticks;
    sum.samples += more.samples;
}

/// Two pools are joined if their mean lengths are within a ratio, and one of them has fewer samples
/// than goes with it: the fewer samples, the more their noise outweighs a difference in length.
const TOLERANCES: [(f64, u64); 4] =
    [(1.04, u64::MAX), (1.1, 200), (1.25, 30), (2.0, FEWEST_SAMPLES)];

/// Groups lengths, which are in ascending order, into pools of neighbours.
///
/// Taking a sample makes its gap longer, by up to `stretch` ticks. So the samples of very short gaps
/// are all found among longer ones, and those join them.
pub(super) fn pool(lengths: &[Lengths], stretch: f64) -> Vec<Range<usize>> {
    let samples: u64 = lengths.iter().map(|lengths| lengths.samples).sum();
    let rate = samples as f64 / lengths.iter().map(|lengths| lengths.ticks).sum::<f64>().max(1.0);
    let mut pools: Vec<Pool> = Vec::new();
    for pool in alike(lengths) {
        match pools.last_mut() {
            Some(last) if last.1.is_starved(rate) && pool.1.mean() - last.1.mean() <= stretch => {
                join(last, pool);
            }
            _ => pools.push(pool),
        }
    }
    pools.into_iter().map(|pool| pool.0).collect()
}

/// Joins the lengths that are within the tolerances. The closest go first.
fn alike(lengths: &[Lengths]) -> Vec<Pool> {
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
        let Some((_, index)) = joinable.min_by(|a, b| a.0.total_cmp(&b.0)) else { return pools };
        let next = pools.remove(index + 1);
        join(&mut pools[index], next);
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
