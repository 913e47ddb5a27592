//! A run that is ready to be replayed.

use laggard_analysis::sample::{Matches, spread_windows};
use laggard_analysis::{MatchedRun, Options, Span, match_run, seconds};
use laggard_model::{Nanos, Process, Run};

use crate::fit::{self, Fit};
use crate::graph::{Graph, Lane, MPI};
use crate::lanes::Extent;
use crate::network::NetworkModel;
use crate::notice::Notice;
use crate::protocol::{Assumptions, Protocol};
use crate::result::{CollectiveModel, Delivery, IdealNetwork, PredictError, RecordedNetwork};
use crate::threads::Threads;
use crate::timing::{Calibration, Changes};
use crate::{build, caveats};

/// A graph numbers its nodes and edges in 32 bits, and an operation can make a hundred.
const MAX_OPERATIONS: usize = 1 << 28;
/// Fitting the network takes some tens of passes, so it uses only about this many segments, of this
/// many threads at most.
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
    /// The parts of that which the graph has, unless it has all.
    pub(crate) windows: Vec<Span>,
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
        if run.processes.is_empty() {
            return Err(PredictError::NoCalls);
        }
        let matched = match_run(run, options);
        Replay::of_matches(run, &matched, options, assumptions)
    }

    pub(crate) fn of_matches(
        run: &'a Run,
        MatchedRun { matches, span, notices: found }: &MatchedRun,
        options: &Options,
        assumptions: &Assumptions,
    ) -> Result<Self, PredictError> {
        let workers = options.threads();
        let span = *span;
        let threads = Threads::new(run);
        let segments = count_segments(&threads, threads.all.len());
        if segments / 4 + matches.messages.len() + 8 * matches.members.len() > MAX_OPERATIONS {
            return Err(PredictError::TooLarge);
        }
        if !run.processes.iter().any(has_detail) || matches.windows.is_empty() {
            return Err(PredictError::OnlyTotals);
        }

        let protocol =
            Protocol::infer(&threads, matches, assumptions).in_most_detail(&threads, matches);
        let fabric = fabric(&threads, protocol, assumptions)?;
        let whole = Extent { threads: threads.all.len(), windows: &matches.windows };
        let graph = build::build(&threads, matches, protocol, whole);
        let mut windows = matches.windows.clone();
        windows.retain(|&window| window != Span::ALWAYS);
        let fit = if segments <= 2 * FITTED_SEGMENTS || !windows.is_empty() {
            fit::closely(&graph, protocol, fabric, run)
        } else {
            fit::closely(
                &graph_for_fitting(&threads, matches, protocol, span),
                protocol,
                fabric,
                run,
            )
        };
        let calibration = Calibration::new(&graph, &fit.network);
        let notices = caveats::of_run(&threads, &graph, found);
        Ok(Replay { threads, graph, protocol, fit, calibration, span, windows, notices, workers })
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
        let network = &self.fit.network;
        let protocol = &self.protocol;
        RecordedNetwork {
            hosts: if self.threads.is_one_host { 1 } else { self.threads.hosts as u32 },
            latency_seconds: self.fit.has_latency.then(|| seconds(network.latency as f64)),
            bytes_per_second: (network.per_byte > 0.0).then(|| (1e9 / network.per_byte).round()),
            burst_bytes: network.burst as u64,
            overhead_seconds: protocol.overhead.map(|time| seconds(time as f64)),
            eager_limit_bytes: protocol.eager_limits.between_hosts,
            is_tcp: protocol.is_tcp,
        }
    }

    /// How long messages took. `None` if no call waited for one.
    pub fn delivery(&self) -> Option<Delivery> {
        let mean = self.fit.mean_trip?;
        let messages = self.fit.awaited_messages;
        let least = mean.min(self.fit.network.latency as f64);
        Some(Delivery { mean_seconds: seconds(mean), least_seconds: seconds(least), messages })
    }

    /// How its collectives are replayed, if it has any.
    pub fn collective_model(&self) -> Option<CollectiveModel> {
        let are_many = self.threads.run.processes.len() > self.protocol.max_detailed_ranks;
        let model =
            if are_many { CollectiveModel::AmongHosts } else { CollectiveModel::AmongRanks };
        self.graph.has_collectives.then_some(model)
    }

    /// The run time if communication took no time, and the efficiencies that follow from it.
    pub fn ideal_network(&self) -> IdealNetwork {
        let ideal =
            self.run_time(&Changes { is_ideal: true, ..Changes::none(&self.calibration) }) as f64;
        let main_lanes = self.graph.lanes.iter().filter(|lane| lane.is_main);
        let most = main_lanes.map(|lane| self.time_outside_mpi(lane)).max().unwrap_or(0);
        IdealNetwork::new(ideal, most as f64, self.span.length() as f64)
    }

    pub(crate) fn time_outside_mpi(&self, lane: &Lane) -> Nanos {
        let steps = &self.graph.steps[lane.steps.start as usize..lane.steps.end as usize];
        let calls = steps.iter().filter(|step| step.is(MPI));
        let in_mpi: Nanos = calls.map(|step| self.span.overlap(step.enter, step.leave)).sum();
        self.span.overlap(steps[0].enter, steps[steps.len() - 1].leave) - in_mpi
    }

    pub(crate) fn run_time(&self, changes: &Changes) -> Nanos {
        self.length(changes.replay(&self.graph, &self.calibration))
    }

    /// The run time, from when each lane ends.
    pub(crate) fn length(&self, ends: Vec<Nanos>) -> Nanos {
        let ends = self.graph.lanes.iter().zip(ends).filter(|(lane, _)| lane.ends_the_run);
        if self.windows.is_empty() {
            return ends
                .map(|(_, end)| end.saturating_sub(self.span.start))
                .max()
                .unwrap_or(0)
                .max(0);
        }
        // The run grows as its windows do.
        let mut last_ends = vec![[Nanos::MIN; 2]; self.windows.len()];
        for (lane, end) in ends {
            let [recorded, new] = &mut last_ends[lane.window as usize];
            *recorded = (*recorded).max(self.graph.step(lane.last_step()).leave);
            *new = (*new).max(end);
        }
        let growth: f64 =
            last_ends.iter().map(|&[recorded, new]| new.saturating_sub(recorded) as f64).sum();
        let covered: f64 = self.windows.iter().map(|window| window.length() as f64).sum();
        (self.span.length() as f64 * (1.0 + growth / covered.max(1.0)).max(0.0)) as Nanos
    }
}

/// What the user says of the network, before anything is fitted.
fn fabric(
    threads: &Threads,
    protocol: Protocol,
    assumptions: &Assumptions,
) -> Result<NetworkModel, PredictError> {
    let Some(switches) = &assumptions.switches else { return Ok(NetworkModel::default()) };
    let switches = threads.switches(switches)?;
    if switches.iter().all(|&switch| switch == switches[0]) {
        return Err(PredictError::OneSwitch);
    }
    Ok(NetworkModel {
        switches: switches.into(),
        uplink_per_byte: assumptions.recorded_uplink.map_or(0.0, |rate| protocol.per_byte(rate)),
        ..NetworkModel::default()
    })
}

/// Whether more than totals was recorded of a rank.
fn has_detail(process: &Process) -> bool {
    process.undetailed.is_empty()
        || process.threads.iter().any(|thread| {
            thread.sends.len() + thread.receives.len() > 0
                || thread.collectives.iter().any(|one| !one.op.is_lifetime())
        })
}

/// Those of the first `count` threads.
fn count_segments(threads: &Threads, count: usize) -> usize {
    threads.all[..count].iter().map(|thread| thread.timeline.times.len()).sum()
}

/// A small graph that stands for a large run.
fn graph_for_fitting(
    threads: &Threads,
    matches: &Matches,
    protocol: Protocol,
    span: Span,
) -> Graph {
    let count = threads.all.len().min(FITTED_THREADS);
    let windows = spread_windows(span, count, count_segments(threads, count), FITTED_SEGMENTS);
    let windows = windows.as_deref().unwrap_or(&[Span::ALWAYS]);
    build::build(threads, matches, protocol, Extent { threads: count, windows })
}
