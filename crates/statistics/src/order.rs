//! Figures from the order of values, which a few outliers do not move.
//!
//! An even number of values has two in the middle. [`median`] is their mean. [`low_median`] and
//! [`high_median`] take one of them, for callers that need a value that really occurred.

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

/// The lower and the higher of the two values in the middle, which for an odd number are the same.
fn middle_pair(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let values = sorted(values);
    let last = values.len().checked_sub(1)?;
    Some((values[last / 2], values[last.div_ceil(2)]))
}

/// The value in the middle, or the mean of the two there.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    middle_pair(values).map(|(low, high)| low.midpoint(high))
}

/// The value in the middle, or the lower of the two there.
pub fn low_median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    middle_pair(values).map(|(low, _)| low)
}

/// The value in the middle, or the higher of the two there.
pub fn high_median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    middle_pair(values).map(|(_, high)| high)
}

/// The value that is this share of the way from the least to the greatest, by its place. It rounds
/// down, takes linear time, and reorders the values.
pub fn quantile<T: Copy + Ord>(values: &mut [T], share: f64) -> Option<T> {
    let place = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable(place).1)
}

/// The values that leave a quarter below them, and a quarter above. Without values, both are 0.
pub fn quartiles(values: &[f64]) -> [f64; 2] {
    let values = sorted(values.iter().copied());
    let outer = values.len() / 4;
    if values.is_empty() { [0.0; 2] } else { [values[outer], values[values.len() - 1 - outer]] }
}

/// The mean of the middle half, or 0 without values. Unlike medians, those of the parts of a whole still
/// add up where a machine flips between two speeds.
pub fn interquartile_mean(values: &[f64]) -> f64 {
    let values = sorted(values.iter().copied());
    let outer = (values.len() + 1) / 4;
    let middle = &values[outer..values.len() - outer];
    middle.iter().sum::<f64>() / middle.len().max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn medians(values: &[f64]) -> [Option<f64>; 3] {
        let values = values.iter().copied();
        [low_median(values.clone()), median(values.clone()), high_median(values)]
    }

    #[test]
    fn the_medians_differ_only_for_an_even_number() {
        assert_eq!(medians(&[9.0, 1.0, 2.0]), [Some(2.0); 3]);
        assert_eq!(medians(&[90.0, 1.0, 4.0, 2.0]), [Some(2.0), Some(3.0), Some(4.0)]);
        assert_eq!(medians(&[]), [None; 3]);
    }

    #[test]
    fn a_quantile_is_one_of_the_values() {
        let quantiles = [0.0, 0.5, 0.99, 1.0].map(|share| quantile(&mut [90, 1, 4, 2], share));
        assert_eq!(quantiles, [1, 2, 4, 90].map(Some));
        assert_eq!(quantile::<i64>(&mut [], 0.5), None);
    }

    #[test]
    fn outliers_are_left_out() {
        assert_eq!(interquartile_mean(&[900.0, 2.0, 4.0, 0.0]), 3.0);
        assert_eq!([&[][..], &[5.0], &[1.0, 5.0, 90.0]].map(interquartile_mean), [0.0, 5.0, 5.0]);
        assert_eq!(quartiles(&[5.0, 1.0, 2.0, 3.0, 4.0]), [2.0, 4.0]);
    }
}
