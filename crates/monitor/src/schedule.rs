//! When a reading is due. Periods grow with the run's age, so a short run has some readings and a
//! day has under a thousand of the costly ones.

use std::time::Duration;

/// Calling [`Monitor::turn`](crate::Monitor::turn) more often than this gains nothing.
pub const TURN_INTERVAL: Duration = Duration::from_millis(200);

/// How much a reading takes in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadingDepth {
    /// What a live view shows: the process's CPU time and memory, and the GPUs.
    Process,
    /// Also the threads that have run.
    Threads,
    /// Everything.
    Full,
}

impl ReadingDepth {
    const ALL: [ReadingDepth; 3] =
        [ReadingDepth::Process, ReadingDepth::Threads, ReadingDepth::Full];

    /// The time from a reading at the age of `age` to the next of this depth.
    fn period(self, age: Duration) -> Duration {
        let seconds = Duration::from_secs;
        match self {
            ReadingDepth::Process => (age / 60).clamp(seconds(1), seconds(5)),
            ReadingDepth::Threads => {
                (age / 30).max(age.min(seconds(3))).clamp(TURN_INTERVAL, seconds(120))
            }
            ReadingDepth::Full => {
                (age / 15).max((age * 3).min(seconds(15))).clamp(2 * TURN_INTERVAL, seconds(300))
            }
        }
    }

    /// From outside there is no reading at the very end, so the last must miss little of the run.
    fn period_from_outside(self, age: Duration) -> Duration {
        self.period(age).min(age / if self == ReadingDepth::Full { 10 } else { 50 })
    }
}

pub struct ReadingSchedule {
    /// By depth, the age at which the next reading is due.
    due: [Duration; 3],
    is_from_outside: bool,
}

impl ReadingSchedule {
    pub fn new(is_from_outside: bool) -> ReadingSchedule {
        ReadingSchedule { due: [Duration::ZERO; 3], is_from_outside }
    }

    pub fn make_due(&mut self, depth: ReadingDepth) {
        self.due[depth as usize] = Duration::ZERO;
    }

    /// The deepest reading that is due, which also stands for the shallower ones. At the last turn
    /// all are due.
    pub fn take_due(&mut self, age: Duration, is_last: bool) -> Option<ReadingDepth> {
        let is_due =
            |depth: &ReadingDepth| is_last || self.due[*depth as usize] <= age + TURN_INTERVAL / 2;
        let deepest = ReadingDepth::ALL.into_iter().rfind(is_due)?;
        for depth in ReadingDepth::ALL.into_iter().filter(|&depth| depth <= deepest) {
            let period = if self.is_from_outside {
                depth.period_from_outside(age)
            } else {
                depth.period(age)
            };
            self.due[depth as usize] = age + period;
        }
        Some(deepest)
    }
}

#[test]
fn a_day_takes_few_readings_and_a_second_takes_some() {
    let count = |depth: ReadingDepth, seconds| {
        let ages =
            std::iter::successors(Some(Duration::ZERO), |&age| Some(age + depth.period(age)));
        ages.take_while(|age| age.as_secs() < seconds).count()
    };
    assert!(count(ReadingDepth::Threads, 1) >= 4 && count(ReadingDepth::Threads, 86_400) < 1000);
    assert!(count(ReadingDepth::Full, 1) == 2 && count(ReadingDepth::Full, 86_400) < 400);
}
