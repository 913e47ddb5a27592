//! A run that is ready to be replayed.

use laggard_analysis::sample::{ALWAYS, windows};
use laggard_analysis::{MatchedRun, Options, Span, match_run, seconds};
use laggard_model::{Nanos, Run};

use crate::fit::{self, Fit};
use crate::graph::{self, Graph};
use crate::lanes::Threads;
use crate::protocol::Protocol;
use crate::timing::{Calibration, Changes};
use crate::{
    Assumptions, Delivery, IdealNetwork, Notice, PredictError, Prediction, RecordedNetwork,
    Scenario, build, doubts,
};

/// A graph numbers its nodes and edges in 32 bits, and an operation can make a hundred.
const MOST_REPLAYED: usize = 1 << 28;
/// The network is fitted to about so many segments, of so many threads at most.
const FITTED_SEGMENTS: usize = 100_000;
const FITTED_THREADS: usize = 512;

/// A run, ready to be replayed any number of times.
pub struct Replay<'a> {
    pub(crate) threads: Threads<'a>,
    pub(crate) graph: Graph,
    pub(crate) protocol: Protocol,
    pub(crate) fit: Fit,
    pub(crate) calibration: Calibration,
    /// From when all ranks have left `MPI_Init` until all have entered `MPI_Finalize`.
    pub(crate) span: Span,
    pub(crate) notices: Vec<Notice>,
    pub(crate) workers: usize,
}

impl<'a> Replay<'a> {
    /// Prepares a run. Where its clocks contradict its messages, the run's times are corrected.
    pub fn new(
        run: &'a mut Run,
        options: &Options,
        assumptions: &Assumptions,
    ) -> Result<Self, PredictError> {
        let workers = options.threads();
        if run.processes.is_empty() {
            return Err(PredictError::NoCalls);
        }
        let MatchedRun { matches, span, notices: found } = match_run(run, options);
        let run = &*run;
        let timelines = || run.processes.iter().flat_map(|process| &process.threads);
        let segments: usize = timelines().map(|timeline| timeline.times.len()).sum();
        if segments / 4 + matches.messages.len() + 8 * matches.members.len() > MOST_REPLAYED {
            return Err(PredictError::TooLarge);
        }
        let has_detail = |process: &laggard_model::Process| {
            process.undetailed.is_empty()
                || process.threads.iter().any(|thread| {
                    thread.sends.len() + thread.receives.len() > 0
                        || thread.collectives.iter().any(|one| !one.op.is_lifetime())
                })
        };
        if !run.processes.iter().any(has_detail) {
            return Err(PredictError::OnlyTotals);
        }

        let threads = Threads::new(run);
        let protocol = Protocol::infer(&threads, &matches, assumptions);
        let graph = build::build(&threads, &matches, protocol, (threads.all.len(), &[ALWAYS]));
        let fit = if segments <= 2 * FITTED_SEGMENTS {
            fit::fit(&graph, protocol, true)
        } else {
            let count = threads.all.len().min(FITTED_THREADS);
            let own: usize = timelines().take(count).map(|timeline| timeline.times.len()).sum();
            let windows = windows(span, count, own, FITTED_SEGMENTS).unwrap_or(vec![ALWAYS]);
            fit::fit(&build::build(&threads, &matches, protocol, (count, &windows)), protocol, true)
        };
        drop(matches);
        let calibration = Calibration::new(&graph, &fit.network);
        let notices = doubts::find(&threads, &graph, &found);
        Ok(Replay { threads, graph, protocol, fit, calibration, span, notices, workers })
    }

    /// The time from when all ranks had left `MPI_Init` until all had entered `MPI_Finalize`.
    pub fn recorded_seconds(&self) -> f64 {
        seconds(self.span.length() as f64)
    }

    /// The run, with its clocks corrected.
    pub fn run(&self) -> &'a Run {
        self.threads.run
    }

    /// Where any prediction from this run is unsound.
    pub fn notices(&self) -> Vec<Notice> {
        self.notices.clone()
    }

    /// The network that the run was recorded on, as far as it shows.
    pub fn network(&self) -> RecordedNetwork {
        let (network, protocol) = (&self.fit.network, &self.protocol);
        RecordedNetwork {
            hosts: if self.threads.is_one_host { 1 } else { self.threads.hosts as u32 },
            latency_seconds: self.fit.has_latency.then(|| seconds(network.latency as f64)),
            bytes_per_second: (network.per_byte > 0.0).then(|| (1e9 / network.per_byte).round()),
            burst_bytes: network.burst as u64,
            overhead_seconds: protocol.overhead.map(|time| seconds(time as f64)),
            eager_limit_bytes: protocol.eager_limits[1],
            is_tcp: protocol.is_tcp,
        }
    }

    /// How long messages took. `None` if no call waited for one.
    pub fn delivery(&self) -> Option<Delivery> {
        let (mean, messages) = self.fit.delivery?;
        let least = mean.min(self.fit.network.latency as f64);
        Some(Delivery { mean_seconds: seconds(mean), least_seconds: seconds(least), messages })
    }

    /// The run time in a scenario.
    pub fn predict(&self, scenario: &Scenario) -> Result<Prediction, PredictError> {
        let mut prediction = Prediction::new(self);
        let changes = scenario.changes(self, &mut prediction)?;
        let time = self.run_time(&changes);
        if time > Nanos::MAX / 4 {
            return Err(PredictError::TooLong);
        }
        prediction.predicted_seconds = seconds(time as f64);
        Ok(prediction)
    }

    /// The run time if communication took no time, and the efficiencies that follow from it.
    pub fn ideal_network(&self) -> IdealNetwork {
        let ideal =
            self.run_time(&Changes { is_ideal: true, ..Changes::none(&self.calibration) }) as f64;
        let (graph, span) = (&self.graph, self.span);
        let useful = |lane: &graph::Lane| {
            let steps = &graph.steps[lane.steps.start as usize..lane.steps.end as usize];
            let in_mpi = steps.iter().filter(|step| step.is(graph::MPI));
            let own = span.overlap(steps[0].enter, steps[steps.len() - 1].leave);
            own - in_mpi.map(|step| span.overlap(step.enter, step.leave)).sum::<Nanos>()
        };
        let most = graph.lanes.iter().filter(|lane| lane.is_main).map(useful).max().unwrap_or(0);
        let share = |part: f64, whole: f64| if whole > part { part / whole } else { 1.0 };
        IdealNetwork {
            seconds: seconds(ideal),
            serialisation_efficiency: share(most as f64, ideal),
            transfer_efficiency: share(ideal, span.length() as f64),
        }
    }

    pub(crate) fn run_time(&self, changes: &Changes) -> Nanos {
        let ends = changes.replay(&self.graph, &self.calibration);
        let ends = self.graph.lanes.iter().zip(ends).filter(|lane| lane.0.ends_the_run);
        ends.map(|lane| lane.1.saturating_sub(self.span.start)).max().unwrap_or(0).max(0)
    }
}
