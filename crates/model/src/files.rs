//! What a rank did with files.

pub use laggard_format::files::{OTHER_FILES, Operation, Stage};
use serde::{Deserialize, Serialize};

use crate::Nanos;

/// One rank's use of one file, in one stage of its life.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileUse {
    /// The file's absolute path.
    pub path: String,
    /// Whether it stands for many files, with `*` for what differs.
    pub is_group: bool,
    /// When it was used.
    pub stage: Stage,
    /// How.
    pub operations: Operations,
}

/// Some operations on files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// How many.
    pub count: u64,
    /// The bytes that they moved.
    pub bytes: u64,
    /// The time in them.
    pub time: Nanos,
}

/// A tally for each operation that occurred.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operations(Vec<(Operation, Tally)>);

impl Tally {
    /// Both together.
    pub fn plus(self, other: Tally) -> Tally {
        Tally {
            count: self.count.saturating_add(other.count),
            bytes: self.bytes.saturating_add(other.bytes),
            time: self.time.saturating_add(other.time),
        }
    }

    /// The time.
    pub fn seconds(self) -> f64 {
        self.time as f64 / 1e9
    }

    /// The bytes of the mean one, or 0 if there is none.
    pub fn mean_bytes(self) -> u64 {
        self.bytes.checked_div(self.count).unwrap_or(0)
    }
}

impl Operations {
    /// Counts more of one.
    pub fn add(&mut self, operation: Operation, tally: Tally) {
        match self.0.binary_search_by_key(&operation, |own| own.0) {
            Ok(at) => self.0[at].1 = self.0[at].1.plus(tally),
            Err(at) => self.0.insert(at, (operation, tally)),
        }
    }

    /// Counts all of another's.
    pub fn add_all(&mut self, other: &Operations) {
        other.0.iter().for_each(|&(operation, tally)| self.add(operation, tally));
    }

    /// The sum of these.
    pub fn of(&self, operations: &[Operation]) -> Tally {
        let chosen = self.0.iter().filter(|own| operations.contains(&own.0));
        chosen.fold(Tally::default(), |sum, own| sum.plus(own.1))
    }

    /// The time in all.
    pub fn time(&self) -> Nanos {
        self.of(&Operation::ALL).time
    }

    /// The typical size among these classes, which go from small to large: the mean of the class that
    /// holds the median. It is 0 if there is no such operation.
    pub fn typical_bytes(&self, classes: &[Operation]) -> u64 {
        let mut missing = self.of(classes).count.div_ceil(2);
        for &class in classes {
            let tally = self.of(&[class]);
            if tally.count >= missing {
                return tally.mean_bytes();
            }
            missing -= tally.count;
        }
        0
    }
}

#[test]
fn one_large_write_does_not_change_the_typical_size() {
    let mut operations = Operations::default();
    operations.add(Operation::LargeWrite, Tally { count: 1, bytes: 1 << 30, time: 0 });
    operations.add(Operation::TinyWrite, Tally { count: 10, bytes: 80, time: 0 });
    assert_eq!(operations.typical_bytes(&Operation::WRITES), 8);
    assert_eq!(operations.typical_bytes(&Operation::READS), 0);
}
