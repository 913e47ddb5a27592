//! On a virtual machine the hypervisor can take the cores, and so drown a planted delay.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::harness::Outcome;

/// A job is disturbed if more than this share of the cores' time was taken.
const MOST_STOLEN: f64 = 0.04;
const MOST_REPEATS: usize = 3;
/// What all tests together may still spend on disturbed jobs.
static BUDGET: Mutex<Duration> = Mutex::new(Duration::from_secs(120));

/// The ticks of all cores so far, and the stolen ones among them.
fn ticks() -> [f64; 2] {
    let text = std::fs::read_to_string("/proc/stat").unwrap();
    let states = text.split_whitespace().skip(1).take(8).map(|ticks| ticks.parse().unwrap());
    let states: Vec<f64> = states.collect();
    [states.iter().sum(), states[7]]
}

/// Runs a job again while it is disturbed. One that failed is never run again: noise excuses no crash.
pub fn undisturbed(job: impl Fn() -> Outcome) -> Outcome {
    for _ in 0..MOST_REPEATS {
        let start = Instant::now();
        let before = ticks();
        let outcome = job();
        let after = ticks();
        let stolen = (after[1] - before[1]) / (after[0] - before[0]);
        let mut budget = BUDGET.lock().unwrap();
        if !outcome.status.success() || stolen <= MOST_STOLEN || budget.is_zero() {
            return outcome;
        }
        *budget = budget.saturating_sub(start.elapsed());
        eprintln!(
            "the hypervisor took {:.0}% of that job's time, so it runs again",
            100.0 * stolen
        );
    }
    job()
}
