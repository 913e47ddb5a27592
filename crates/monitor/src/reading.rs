//! Collects one reading, leaving out what has not changed.

use laggard_format::chunk::{self, Kind};
use laggard_format::resources::{Facts, Metric, Reading};
use rustc_hash::FxHashMap;

/// Values are written in full, so forgetting the last ones costs only a few repeats.
const MAX_REMEMBERED_VALUES: usize = 1 << 13;

#[derive(Default)]
pub struct ReadingBuilder {
    pub facts: Facts,
    /// Each metric with its subject and value.
    values: Vec<(Metric, u64, u64)>,
    /// The last value that was written, by metric and subject.
    last: FxHashMap<(Metric, u64), u64>,
}

impl ReadingBuilder {
    /// Adds a figure, if it could be read.
    pub fn put(&mut self, metric: Metric, subject: impl Into<u64>, value: Option<u64>) {
        let Some(value) = value else { return };
        let subject = subject.into();
        if self.last.insert((metric, subject), value) != Some(value) {
            self.values.push((metric, subject, value));
        }
    }

    /// Appends the chunks and starts the next reading.
    pub fn write(&mut self, time: u64, out: &mut Vec<u8>) {
        let facts = std::mem::take(&mut self.facts);
        if facts != Facts::default() {
            chunk::put(out, Kind::Facts, 0, &chunk::to_json(&facts));
        }
        let reading = Reading { time, values: std::mem::take(&mut self.values) };
        chunk::put(out, Kind::Reading, 0, &reading.encode());
        if self.last.len() > MAX_REMEMBERED_VALUES {
            self.last.clear();
        }
    }
}

#[test]
fn threads_that_come_and_go_leave_nothing_behind() {
    let mut reading = ReadingBuilder::default();
    for tid in 0..100_000u32 {
        reading.put(Metric::ThreadUser, tid, Some(1));
        reading.put(Metric::ThreadUser, tid, Some(1));
        assert_eq!(reading.values.len(), 1);
        reading.write(0, &mut Vec::new());
        assert!(reading.last.len() <= MAX_REMEMBERED_VALUES);
    }
}
