//! The few statistics that Laggard needs: figures that outliers do not move, confidence intervals, and
//! least squares.

mod confidence;
mod least_squares;
mod line;
mod order;

pub use confidence::mean_margin;
pub use least_squares::{DependentColumn, dot, least_squares};
pub use line::{Line, fit_line};
pub use order::{high_median, interquartile_mean, low_median, median, quantile, quartiles};
