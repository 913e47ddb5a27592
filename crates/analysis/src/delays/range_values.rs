//! Applies a value to a range of items, in a time that grows with the logarithm of its length.
//!
//! The interval of one cause can hold a million waits, and so can that of the next. The structure is a
//! segment tree with wide nodes. A running difference would be simpler, but it subtracts, and so a huge
//! value would leave a rounding error outside its range.

use std::ops::Range;

/// Sixteen floats are two cache lines, and a few vector instructions.
const FAN_OUT_BITS: usize = 4;
const FAN_OUT: usize = 1 << FAN_OUT_BITS;

/// A value for each item. Values are not negative, and combine by sum or by maximum.
pub(super) struct RangeValues<F> {
    /// A value at level `l` applies to a block of `FAN_OUT.pow(l)` items. Levels are added as ranges
    /// need them.
    levels: Vec<Vec<f64>>,
    combine: F,
}

impl<F: Fn(f64, f64) -> f64> RangeValues<F> {
    /// Starts from these values of the items.
    pub fn new(values: Vec<f64>, combine: F) -> Self {
        RangeValues { levels: vec![values], combine }
    }

    /// Combines `value` into that of each item in `range`.
    #[inline]
    pub fn apply(&mut self, mut range: Range<usize>, value: f64) {
        for level in 0.. {
            if level == self.levels.len() {
                self.levels.push(vec![0.0; self.levels[level - 1].len() / FAN_OUT + 1]);
            }
            if range.len() < 2 * FAN_OUT {
                self.apply_at_level(level, range, value);
                return;
            }
            // The ragged ends stay at this level, and the whole blocks go to the next.
            let blocks = range.start.div_ceil(FAN_OUT)..range.end / FAN_OUT;
            self.apply_at_level(level, range.start..blocks.start * FAN_OUT, value);
            self.apply_at_level(level, blocks.end * FAN_OUT..range.end, value);
            range = blocks;
        }
    }

    #[inline]
    fn apply_at_level(&mut self, level: usize, range: Range<usize>, value: f64) {
        for stored in &mut self.levels[level][range] {
            *stored = (self.combine)(*stored, value);
        }
    }

    #[inline]
    pub fn get(&self, item: usize) -> f64 {
        let levels = self.levels.iter().enumerate();
        levels
            .map(|(level, values)| values[item >> (FAN_OUT_BITS * level)])
            .fold(0.0, &self.combine)
    }

    pub fn into_values(mut self) -> Vec<f64> {
        if self.levels.len() > 1 {
            for item in 0..self.levels[0].len() {
                self.levels[0][item] = self.get(item);
            }
        }
        self.levels.swap_remove(0)
    }
}

#[test]
fn ranges_of_every_size_reach_exactly_their_items() {
    let mut values = RangeValues::new(vec![0.0; 5000], |a, b| a + b);
    let mut plain = vec![0.0; 5000];
    for range in [0..5000, 7..7, 15..48, 16..4096, 255..4353, 4990..5000] {
        plain[range.clone()].iter_mut().for_each(|value| *value += range.end as f64);
        values.apply(range.clone(), range.end as f64);
    }
    assert_eq!(values.into_values(), plain);
}
