//! The course of a figure over a run of any length, in a bounded number of points.

use serde::{Deserialize, Serialize};

const MOST_POINTS: usize = 128;

/// Times and values. Points that merge keep the later time and the greater value, which is the
/// peak of a level and the last value of a counter.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub points: Vec<(u64, u64)>,
    /// The last point takes in further values until it is this far from the one before.
    gap: u64,
}

impl History {
    /// Times must not decrease.
    pub fn add(&mut self, time: u64, value: u64) {
        match &mut self.points[..] {
            [.., before, last] if last.0 - before.0 < self.gap => *last = (time, value.max(last.1)),
            _ => self.points.push((time, value)),
        }
        if self.points.len() > MOST_POINTS {
            let gap = (time - self.points[0].0) / (MOST_POINTS as u64 / 2) + 1;
            let old = std::mem::replace(self, History { points: Vec::new(), gap });
            old.points.into_iter().for_each(|(time, value)| self.add(time, value));
        }
    }
}

#[test]
fn a_long_history_keeps_its_ends_and_its_peak() {
    let mut history = History::default();
    (0..100_000).for_each(|time| history.add(time, if time == 31_415 { 9 } else { 1 }));
    let points = history.points;
    assert!((MOST_POINTS / 4..=MOST_POINTS).contains(&points.len()));
    assert_eq!((points[0], points[points.len() - 1]), ((0, 1), (99_999, 1)));
    let peak = points.iter().find(|point| point.1 == 9).unwrap();
    assert!((31_415..35_000).contains(&peak.0));
}
