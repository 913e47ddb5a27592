//! Prints the least microseconds that the analysis of an OTF2 trace takes, the preparing of its
//! replay, and one replay. `benchmarks/replay-speed` runs it.

use std::error::Error;
use std::time::Instant;

use laggard_analysis::Options;
use laggard_diagnose::diagnose;
use laggard_output::Report;
use laggard_predict::{Assumptions, Replay, Scenario};

fn timed<T>(least: &mut u128, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *least = start.elapsed().as_micros().min(*least);
    result
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, anchor, runs] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: replay_times ANCHOR_FILE RUNS".into());
    };
    let mut run = laggard_load::load_otf2(anchor.as_ref(), &|_, _| ())?;
    let (options, mut scenario) = (Options::default(), Scenario::default());
    scenario.added_latency = 1e-3;
    let [mut analysis, mut preparing, mut replaying] = [u128::MAX; 3];
    for _ in 0..runs.parse()? {
        timed(&mut analysis, || Report::from(diagnose(&mut run, &options, &|_, _| ())));
        let replay =
            timed(&mut preparing, || Replay::new(&mut run, &options, &Assumptions::default()))?;
        let prediction = timed(&mut replaying, || replay.predict(&scenario))?;
        if prediction.predicted_seconds <= prediction.recorded_seconds {
            return Err("the added latency cost nothing".into());
        }
    }
    println!("{analysis} {preparing} {replaying}");
    Ok(())
}
