//! The values of options that several commands have.

use std::time::Duration;

use anyhow::{Context, Result};
use laggard_units::parse_seconds;

/// A time to wait, above zero. A bare number is seconds, as for `sleep`.
pub fn duration(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().or_else(|| parse_seconds(text).ok());
    let seconds = seconds.filter(|&seconds| seconds > 0.0 && seconds < 1e9);
    seconds.map(Duration::from_secs_f64).with_context(|| {
        format!("{text:?} is not a clear time to wait; write for example 30s or 5min")
    })
}

#[test]
fn a_time_to_wait_may_lack_its_unit() {
    assert_eq!(["300", "300s", "5 min"].map(|text| duration(text).unwrap().as_secs()), [300; 3]);
    assert!(["0", "-1", "5m", "nan", "1e12"].iter().all(|text| duration(text).is_err()));
}
