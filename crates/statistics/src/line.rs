//! The straight line through points, with how well they follow it.

use crate::confidence::student_t;

/// `y = slope · x + intercept`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    /// The slope.
    pub slope: f64,
    /// The value at 0.
    pub intercept: f64,
    /// Pearson's r, and 0 where y does not vary.
    pub correlation: f64,
    /// Half the width of the slope's 95% confidence interval. It needs three points.
    pub slope_margin: Option<f64>,
}

/// Fits a line to points (x, y) by least squares. `None` unless x varies.
///
/// For one variable this is the closed form of [`least_squares`](crate::least_squares). It works
/// around the means, so it also resolves an x that varies little for its size.
pub fn fit_line(points: &[(f64, f64)]) -> Option<Line> {
    let &(first_x, first_y) = points.first()?;
    let count = points.len() as f64;
    let mean_x: f64 = points.iter().map(|(x, _)| x / count).sum();
    let mean_y: f64 = points.iter().map(|(_, y)| y / count).sum();
    let xx: f64 = points.iter().map(|(x, _)| (x - mean_x) * (x - mean_x)).sum();
    let xy: f64 = points.iter().map(|(x, y)| (x - mean_x) * (y - mean_y)).sum();
    let yy: f64 = points.iter().map(|(_, y)| (y - mean_y) * (y - mean_y)).sum();
    // The values themselves are compared, since a rounded mean leaves those sums above 0.
    let x_varies = points.iter().any(|&(x, _)| x != first_x);
    let y_varies = points.iter().any(|&(_, y)| y != first_y);
    if !x_varies || !(xx + yy).is_finite() {
        return None;
    }

    let slope = xy / xx;
    let degrees_of_freedom = points.len() - 2;
    let residual_variance = (yy - slope * xy).max(0.0) / degrees_of_freedom as f64;
    Some(Line {
        slope,
        intercept: mean_y - slope * mean_x,
        correlation: if y_varies { (xy / (xx * yy).sqrt()).clamp(-1.0, 1.0) } else { 0.0 },
        slope_margin: student_t(degrees_of_freedom).map(|t| t * (residual_variance / xx).sqrt()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anscombes_first_set_gives_its_known_line_either_way() {
        let x = [10.0, 8.0, 13.0, 9.0, 11.0, 14.0, 6.0, 4.0, 12.0, 7.0, 5.0];
        let y = [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68];
        let line = fit_line(&x.into_iter().zip(y).collect::<Vec<_>>()).unwrap();
        let figures = [line.slope, line.intercept, line.correlation, line.slope_margin.unwrap()];
        assert_eq!(figures.map(|figure| (figure * 1e3).round()), [500.0, 3000.0, 816.0, 267.0]);

        let weights = crate::least_squares(&[vec![1.0; x.len()], x.to_vec()], &y).unwrap();
        assert!((weights[0] - line.intercept).abs() + (weights[1] - line.slope).abs() < 1e-12);
    }

    #[test]
    fn too_few_points_give_no_line_or_no_margin() {
        assert_eq!(fit_line(&[]), None);
        assert_eq!(fit_line(&[(0.1, 1.0), (0.1, 2.0), (0.1, 3.0)]), None);
        assert_eq!(fit_line(&[(0.0, 1.0), (1.0, 2.0)]).unwrap().slope_margin, None);
    }
}
