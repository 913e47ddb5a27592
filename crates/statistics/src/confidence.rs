//! Two-sided confidence intervals of 95%.

/// Student's t, from one degree of freedom on.
const STUDENT_T: [f64; 10] =
    [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

/// Half the width of an interval, in standard errors. There is none without a degree of freedom.
pub(crate) fn student_t(degrees_of_freedom: usize) -> Option<f64> {
    let tabled = STUDENT_T.get(degrees_of_freedom.checked_sub(1)?).copied();
    // Beyond the table, the first terms of t's expansion in 1/n are good to 0.1%.
    let n = degrees_of_freedom as f64;
    Some(tabled.unwrap_or(1.96 + 2.372 / n + 2.823 / (n * n)))
}

/// Half the width of the interval for the mean of two or more values.
pub fn mean_margin(values: &[f64]) -> Option<f64> {
    let t = student_t(values.len().checked_sub(1)?)?;
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Some(t * (squares / (count - 1.0) / count).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn t_beyond_the_table_has_its_published_values() {
        for (degrees_of_freedom, published) in [(11, 2.201), (20, 2.086), (120, 1.980)] {
            assert!((student_t(degrees_of_freedom).unwrap() / published - 1.0).abs() < 1e-3);
        }
    }

    #[test]
    fn any_two_or_more_values_have_a_margin() {
        assert_eq!([&[][..], &[1.0], &[1.0, 3.0]].map(mean_margin), [None, None, Some(12.706)]);
        // Twelve values with a standard error of 1 / √11.
        let margin = mean_margin(&[1.0, 3.0].repeat(6)).unwrap();
        assert!((margin - 2.201 / 11f64.sqrt()).abs() < 1e-3);
    }
}
