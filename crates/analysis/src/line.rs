//! The straight line through points, by least squares.

/// Student's t for a two-sided interval of 95%, from one degree of freedom on.
const STUDENT: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

/// `y = slope · x + intercept`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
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

/// Fits a line to points (x, y). `None` unless x varies.
pub fn fit_line(points: &[(f64, f64)]) -> Option<Line> {
    let count = points.len() as f64;
    let (mean_x, mean_y) =
        points.iter().fold((0.0, 0.0), |sum, p| (sum.0 + p.0 / count, sum.1 + p.1 / count));
    let sum = |term: fn(f64, f64) -> f64| {
        points.iter().map(|p| term(p.0 - mean_x, p.1 - mean_y)).sum::<f64>()
    };
    let (xx, xy, yy) = (sum(|x, _| x * x), sum(|x, y| x * y), sum(|_, y| y * y));
    let varies =
        |of: fn(&(f64, f64)) -> f64| points.iter().any(|point| of(point) != of(&points[0]));
    if !varies(|point| point.0) || !(xx + yy).is_finite() {
        return None;
    }
    let (slope, freedom) = (xy / xx, points.len() - 2);
    let margin = |freedom: usize| {
        // Beyond the table, the first terms of t's expansion are good to three digits.
        let n = freedom as f64;
        let t = STUDENT.get(freedom - 1).copied().unwrap_or(1.96 + 2.372 / n + 2.823 / (n * n));
        t * ((yy - slope * xy).max(0.0) / n / xx).sqrt()
    };
    Some(Line {
        slope,
        intercept: mean_y - slope * mean_x,
        correlation: if varies(|point| point.1) {
            (xy / (xx * yy).sqrt()).clamp(-1.0, 1.0)
        } else {
            0.0
        },
        slope_margin: (freedom > 0).then(|| margin(freedom)),
    })
}

#[test]
fn anscombes_first_set_gives_its_known_line() {
    let x = [10.0, 8.0, 13.0, 9.0, 11.0, 14.0, 6.0, 4.0, 12.0, 7.0, 5.0];
    let y = [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68];
    let line = fit_line(&x.into_iter().zip(y).collect::<Vec<_>>()).unwrap();
    let figures = [line.slope, line.intercept, line.correlation, line.slope_margin.unwrap()];
    assert_eq!(figures.map(|figure| (figure * 1e3).round()), [500.0, 3000.0, 816.0, 267.0]);
    assert_eq!(fit_line(&[(0.1, 1.0), (0.1, 2.0), (0.1, 3.0)]), None);
    assert_eq!(fit_line(&[(0.0, 1.0), (1.0, 2.0)]).unwrap().slope_margin, None);
}
