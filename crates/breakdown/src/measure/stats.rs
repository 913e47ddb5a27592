//! Figures that a few disturbed rounds do not move.

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

/// The mean of the middle half. Unlike medians, these still add up where a machine flips between
/// two speeds.
pub fn middle_mean(values: &[f64]) -> f64 {
    let (values, outer) = (sorted(values), (values.len() + 1) / 4);
    let middle = &values[outer..values.len() - outer];
    middle.iter().sum::<f64>() / middle.len().max(1) as f64
}

pub fn quartiles(values: &[f64]) -> [f64; 2] {
    let (values, outer) = (sorted(values), values.len() / 4);
    if values.is_empty() { [0.0; 2] } else { [values[outer], values[values.len() - 1 - outer]] }
}

/// Half the width of the 95% confidence interval for the mean of two to ten values.
pub fn margin(values: &[f64]) -> Option<f64> {
    const STUDENT: [f64; 9] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262];
    let (factor, count) = (STUDENT.get(values.len().checked_sub(2)?)?, values.len() as f64);
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Some(factor * (squares / (count - 1.0) / count).sqrt())
}

#[test]
fn outliers_are_left_out() {
    assert_eq!(middle_mean(&[900.0, 2.0, 4.0, 0.0]), 3.0);
    assert_eq!([&[][..], &[5.0], &[1.0, 5.0, 90.0]].map(middle_mean), [0.0, 5.0, 5.0]);
    assert_eq!(quartiles(&[5.0, 1.0, 2.0, 3.0, 4.0]), [2.0, 4.0]);
    assert_eq!((margin(&[1.0]), margin(&[1.0, 3.0])), (None, Some(12.706)));
}
