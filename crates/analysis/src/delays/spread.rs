//! Applies a value to a range of items in a time that grows only with the logarithm of its length.

use std::ops::Range;

const FAN_OUT_BITS: usize = 4;
const FAN_OUT: usize = 1 << FAN_OUT_BITS;

/// Values that are not negative, combined by sum or maximum. Unlike a running difference it never
/// subtracts, so a huge value leaves no rounding error outside its range.
pub(super) struct Spread<F> {
    /// A value at level `l` applies to `FAN_OUT.pow(l)` items. Levels are added as ranges need them.
    levels: Vec<Vec<f64>>,
    combine: F,
}

impl<F: Fn(f64, f64) -> f64> Spread<F> {
    /// Starts from these values of the items.
    pub fn new(values: Vec<f64>, combine: F) -> Self {
        Spread { levels: vec![values], combine }
    }

    pub fn into_values(mut self) -> Vec<f64> {
        if self.levels.len() > 1 {
            (0..self.levels[0].len()).for_each(|item| self.levels[0][item] = self.get(item));
        }
        self.levels.swap_remove(0)
    }

    #[inline]
    pub fn apply(&mut self, mut range: Range<usize>, value: f64) {
        for level in 0.. {
            if level == self.levels.len() {
                self.levels.push(vec![0.0; self.levels[level - 1].len() / FAN_OUT + 1]);
            }
            let mut apply = |range: Range<usize>| {
                self.levels[level][range].iter_mut().for_each(|v| *v = (self.combine)(*v, value));
            };
            if range.len() < 2 * FAN_OUT {
                return apply(range);
            }
            let blocks = range.start.div_ceil(FAN_OUT)..range.end / FAN_OUT;
            apply(range.start..blocks.start * FAN_OUT);
            apply(blocks.end * FAN_OUT..range.end);
            range = blocks;
        }
    }

    #[inline]
    pub fn get(&self, item: usize) -> f64 {
        let values = self.levels.iter().enumerate().map(|(l, v)| v[item >> (FAN_OUT_BITS * l)]);
        values.fold(0.0, &self.combine)
    }
}

#[test]
fn ranges_of_every_size_reach_exactly_their_items() {
    let mut spread = Spread::new(vec![0.0; 5000], |a, b| a + b);
    let mut plain = vec![0.0; 5000];
    for range in [0..5000, 7..7, 15..48, 16..4096, 255..4353, 4990..5000] {
        plain[range.clone()].iter_mut().for_each(|value| *value += range.end as f64);
        spread.apply(range.clone(), range.end as f64);
    }
    assert_eq!(spread.into_values(), plain);
}
