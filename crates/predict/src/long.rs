//! Predicts from a run that is too long to hold.
//!
//! A first pass over its slices keeps some windows. They give the network, the notices, the latency curve
//! and the width of the range. A second pass replays every slice with the change. Each thread begins a slice
//! as far ahead or behind as it ended the one before, so only a message that is under way at an edge is not
//! followed.

use laggard_analysis::sample::Matches;
use laggard_analysis::{MatchedRun, Options, Slice, match_slices, seconds};
use laggard_model::{Nanos, Run, Unread};

use crate::build;
use crate::lanes::Extent;
use crate::protocol::Assumptions;
use crate::range::PredictedRange;
use crate::replay::Replay;
use crate::result::{IdealNetwork, PredictError};
use crate::scenario::{Prediction, Scenario};
use crate::threads::Threads;
use crate::timing::{Calibration, Changes};
use crate::work;

/// A run whose timelines are unread.
pub struct LongRun<'a> {
    outline: Run,
    unread: Unread,
    options: &'a Options,
    excerpts: Run,
    matched: MatchedRun,
}

/// How much later than recorded the threads are in one replay.
#[derive(Default)]
struct Lag {
    /// What all of them are.
    common: f64,
    /// And each beyond that, by its number.
    threads: Vec<Nanos>,
    /// What the run's end is, beyond the common lag.
    at_end: Nanos,
}

impl<'a> LongRun<'a> {
    /// Makes the first pass. `progress` is called with the slices done and all of them.
    pub fn new(
        outline: Run,
        unread: Unread,
        options: &'a Options,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> LongRun<'a> {
        let mut excerpts = outline.clone();
        let matched = match_slices(&mut excerpts, unread.clone(), options, progress, None);
        LongRun { outline, unread, options, excerpts, matched }
    }

    /// A replay of its windows, whose times are scaled to the run's.
    pub fn sample(&self, assumptions: &Assumptions) -> Result<Replay<'_>, PredictError> {
        Replay::of_matches(&self.excerpts, &self.matched, self.options, assumptions)
    }

    /// The prediction for a scenario, and the ideal network if that is wanted, from all slices.
    pub fn predict(
        &self,
        sample: &Replay,
        scenario: &Scenario,
        wants_ideal: bool,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<(Prediction, Option<IdealNetwork>), PredictError> {
        let mut prediction = sample.predict(scenario)?;
        let mut changed = (*scenario != Scenario::default()).then(Lag::default);
        let mut ideal = wants_ideal.then(Lag::default);
        let mut outside_mpi = Vec::<f64>::new();
        let mut replay_slice = |slice: Slice, matches: Matches| {
            if slice.weight == 0.0 {
                return;
            }
            let replay = sample.of_slice(slice, &matches);
            // The sample has shown that the scenario can be applied.
            if let Some((lag, (changes, _))) = changed.as_mut().zip(replay.changes(scenario).ok()) {
                lag.add(&replay, changes, slice.weight);
            }
            if let Some(lag) = &mut ideal {
                lag.add(
                    &replay,
                    Changes { is_ideal: true, ..Changes::none(&replay.calibration) },
                    slice.weight,
                );
                outside_mpi.resize(replay.threads.all.len(), 0.0);
                for lane in replay.graph.lanes.iter().filter(|lane| lane.is_main) {
                    outside_mpi[lane.thread as usize] +=
                        slice.weight * replay.time_outside_mpi(lane) as f64;
                }
            }
        };
        match_slices(
            &mut self.outline.clone(),
            self.unread.clone(),
            self.options,
            progress,
            Some(&mut replay_slice),
        );

        let recorded = self.matched.span.length() as f64;
        if let Some(lag) = changed {
            let predicted_seconds = seconds(lag.run_time(recorded));
            let moved = |bound: f64| {
                seconds(1e9 * (bound + predicted_seconds - prediction.predicted_seconds).max(0.0))
            };
            let PredictedRange { low_seconds, high_seconds } = prediction.range;
            prediction.range = PredictedRange {
                low_seconds: moved(low_seconds),
                high_seconds: moved(high_seconds),
            };
            prediction.predicted_seconds = predicted_seconds;
        }
        let most = outside_mpi.into_iter().fold(0.0, f64::max);
        Ok((prediction, ideal.map(|lag| IdealNetwork::new(lag.run_time(recorded), most, recorded))))
    }
}

impl Replay<'_> {
    /// A replay of one slice on the same network.
    fn of_slice<'s>(&self, slice: Slice<'s>, matches: &Matches) -> Replay<'s> {
        let threads = Threads::new(slice.run);
        let extent = Extent { threads: threads.all.len(), windows: &matches.windows };
        let graph = build::build(&threads, matches, self.protocol, extent);
        let mut fit = self.fit.clone();
        fit.network.starts_slowly &= slice.is_first;
        Replay {
            calibration: Calibration::new(&graph, &fit.network),
            threads,
            graph,
            fit,
            span: self.span,
            windows: matches.windows.clone(),
            notices: Vec::new(),
            protocol: self.protocol,
            workers: self.workers,
        }
    }
}

impl Lag {
    /// Replays the next slice, which counts `weight` times.
    fn add(&mut self, replay: &Replay, mut changes: Changes, weight: f64) {
        let graph = &replay.graph;
        self.threads.resize(replay.threads.all.len(), 0);
        let work = changes.work.get_or_insert_with(|| work::recorded(graph));
        for lane in &graph.lanes {
            let first_work = &mut work[lane.steps.start as usize + 1];
            *first_work = first_work.saturating_add(self.threads[lane.thread as usize]);
        }
        let ends = changes.replay(graph, &replay.calibration);

        let mut recorded_end = Nanos::MIN;
        let mut new_end = Nanos::MIN;
        for (lane, end) in graph.lanes.iter().zip(ends) {
            let recorded = graph.step(lane.last_step()).leave;
            self.threads[lane.thread as usize] = end.saturating_sub(recorded);
            if lane.ends_the_run {
                recorded_end = recorded_end.max(recorded);
                new_end = new_end.max(end);
            }
        }
        let before = self.at_end;
        self.at_end = new_end.saturating_sub(recorded_end);
        self.common += (weight - 1.0) * self.at_end.saturating_sub(before) as f64;

        // Work is never negative, so the thread that is furthest ahead gets none.
        let least = self.threads.iter().copied().min().unwrap_or(0);
        self.threads.iter_mut().for_each(|lag| *lag = lag.saturating_sub(least));
        self.at_end = self.at_end.saturating_sub(least);
        self.common += least as f64;
    }

    fn run_time(&self, recorded: f64) -> f64 {
        (recorded + self.common + self.at_end as f64).max(0.0)
    }
}
