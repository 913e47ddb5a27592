//! Shapes on which recursion, a round for each link, or a walk of each interval would not finish.

use crate::job::{Job, MS, US, check, delays};

#[test]
fn a_chain_of_200_000_waits_leads_back_to_its_start() {
    let mut job = Job::new(3);
    job.work(0, "slow", 1000 * MS);
    for hop in 0..200_000 {
        job.message(hop % 3, (hop + 1) % 3);
    }
    let report = check(&job.finish());
    assert_eq!(report.findings[0].function.as_deref(), Some("slow"));
    let length: f64 = report.critical_path.iter().map(|row| row.seconds).sum();
    assert!((length - report.run.seconds).abs() < 1e-5);
}

#[test]
fn a_master_of_30_000_workers_has_intervals_as_long_as_the_run() {
    let mut job = Job::new(30_001);
    for worker in 1..=30_000 {
        job.work(0, "deal", 9 * US);
        job.message(0, worker);
    }
    let report = check(&job.finish());
    // Every worker waits, first for its task and then for the end, through all of the dealing.
    assert_eq!(
        delays(&report).iter().find(|delay| delay.0 == "deal"),
        Some(&("deal", 0, 8_100_000))
    );
}
