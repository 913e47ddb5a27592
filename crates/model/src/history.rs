//! The course of a figure over a run of any length, in a bounded number of points.

use serde::{Deserialize, Serialize};

/// Enough for a small chart, and little beside the rest of a rank.
const MAX_POINTS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u64, u64)", into = "(u64, u64)")]
pub(crate) struct HistoryPoint {
    pub time: u64,
    pub value: u64,
}

// Between processes a point travels without the names of its fields.
impl From<(u64, u64)> for HistoryPoint {
    fn from((time, value): (u64, u64)) -> HistoryPoint {
        HistoryPoint { time, value }
    }
}

impl From<HistoryPoint> for (u64, u64) {
    fn from(point: HistoryPoint) -> (u64, u64) {
        (point.time, point.value)
    }
}

/// Points that merge keep the later time and the greater value, which is the peak of a level and
/// the last value of a counter.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub points: Vec<HistoryPoint>,
    /// The last point takes in further values until it is this far from the one before.
    spacing: u64,
}

impl History {
    /// Times must not decrease.
    pub fn add(&mut self, time: u64, value: u64) {
        match &mut self.points[..] {
            [.., before, last] if last.time - before.time < self.spacing => {
                *last = HistoryPoint { time, value: value.max(last.value) };
            }
            _ => self.points.push(HistoryPoint { time, value }),
        }
        if self.points.len() > MAX_POINTS {
            // Start again with a spacing that leaves about half as many.
            self.spacing = (time - self.points[0].time) / (MAX_POINTS as u64 / 2) + 1;
            for point in std::mem::take(&mut self.points) {
                self.add(point.time, point.value);
            }
        }
    }

    /// How fast the value grew up to a point. The first point has the rate of the second.
    pub fn rate_at(&self, index: usize) -> Option<f64> {
        let after = self.points.get(index.max(1))?;
        let before = self.points[index.max(1) - 1];
        let length = after.time - before.time;
        (length > 0).then(|| after.value.saturating_sub(before.value) as f64 / length as f64)
    }
}

#[test]
fn a_long_history_keeps_its_ends_and_its_peak() {
    let mut history = History::default();
    (0..100_000).for_each(|time| history.add(time, if time == 31_415 { 9 } else { 1 }));
    let points = history.points;
    assert!((MAX_POINTS / 4..=MAX_POINTS).contains(&points.len()));
    assert_eq!(points[0], HistoryPoint { time: 0, value: 1 });
    assert_eq!(points[points.len() - 1], HistoryPoint { time: 99_999, value: 1 });
    let peak = points.iter().find(|point| point.value == 9).unwrap();
    assert!((31_415..35_000).contains(&peak.time));
}
