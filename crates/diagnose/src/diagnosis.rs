//! The steps from a run to its diagnosis.

use laggard_analysis::budget::{Budget, BudgetItem, GpuBudget, Spending};
use laggard_analysis::tables::{Efficiency, RunSummary, Tables};
use laggard_analysis::teams::{self, teams};
use laggard_analysis::{HotSpot, Names, Options, Picture, Slice, Summary, seconds};
use laggard_model::Run;
use laggard_model::resources::Resources;
use laggard_workers::Workers;
use schemars::JsonSchema;
use serde::Serialize;

use crate::evidence::stalls::{OpenOperations, WaitForGraph};
use crate::evidence::traffic::Traffic;
use crate::evidence::{Evidence, hosts};
use crate::explain::{Conclusion, explain, fit_to_budget};
use crate::rules::{self, Candidate};
use crate::tables::{FileRow, MemoryTables, ResourceTables, file_rows};
use crate::{Finding, Notice, ProbeCost, Standstill, StoppedGroup, stopped};

/// All that is known of a run, as numbers and types.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// The run as a whole.
    pub run: RunSummary,
    /// How well it used its ranks.
    pub efficiency: Efficiency,
    /// Where all of its time went.
    pub budget: Budget,
    /// The functions that hold the time.
    pub hot_spots: Vec<HotSpot>,
    /// How much of the waiting the findings explain.
    pub waiting: WaitingAccount,
    /// What is missing, repaired or doubtful.
    pub notices: Vec<Notice>,
    /// The findings, the most important first.
    pub conclusions: Vec<Conclusion>,
    /// The ranks that ended early, the most telling first.
    pub stopped: Vec<StoppedGroup>,
    /// Who waits for whom, if the job hangs.
    pub standstill: Option<Standstill>,
    /// Calls, waits, delays and the critical path.
    pub tables: Tables,
    /// Threads and nodes.
    pub resources: ResourceTables,
    /// The MPI library's memory.
    pub memory: MemoryTables,
    /// What each rank did with each file.
    pub files: Vec<FileRow>,
}

/// How much of the waiting in the main part of a run the findings explain. The three add up to it,
/// but for waiting that is due to an uneven start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct WaitingAccount {
    /// The waiting whose cause a finding names.
    pub explained_seconds: f64,
    /// That of a task farm's master, which is no loss.
    pub by_design_seconds: f64,
    /// The rest: causes too small to tell, and waiting that follows no delay.
    pub left_seconds: f64,
}

impl WaitingAccount {
    fn of(evidence: &Evidence) -> WaitingAccount {
        let explained_seconds = evidence.explained_waiting_seconds();
        WaitingAccount {
            explained_seconds,
            by_design_seconds: evidence.calls.idle_by_design_seconds(),
            left_seconds: evidence.calls.waiting_seconds() - explained_seconds,
        }
    }

    /// Adds the waiting of the threads that have no timeline.
    fn with_threads(mut self, evidence: &Evidence, conclusions: &[Conclusion]) -> WaitingAccount {
        let calls = &evidence.calls;
        let lost = seconds(teams(evidence.run).map(|(_, team)| teams::lost(team)).sum());
        let told = conclusions.iter().filter_map(|own| match &own.finding {
            Finding::Threads(threads) => Some(threads.share * calls.budget_with_threads.total()),
            _ => None,
        });
        let told = told.sum::<f64>().min(lost);
        let waiting = |budget: &Spending| budget[BudgetItem::WaitingForRanks];
        let factor = match waiting(&calls.budget) {
            0.0 => 1.0,
            of_ranks => waiting(&calls.budget_with_threads) / of_ranks,
        };
        self.explained_seconds = factor * self.explained_seconds + told;
        self.by_design_seconds *= factor;
        self.left_seconds = factor * self.left_seconds + lost - told;
        self
    }
}

/// What the passes have found in a run that has MPI calls.
pub struct Measurements {
    /// The sums of the passes.
    pub summary: Summary,
    traffic: Traffic,
}

/// Analyses a run. Where its clocks contradict its messages, the run's times are corrected.
///
/// `progress` is called with the steps done and the steps in all.
pub fn diagnose(
    run: &mut Run,
    options: &Options,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Diagnosis {
    let measurements = Measurements::take(run, options, None, progress);
    Diagnosis::new(run, measurements)
}

/// As [`diagnose`], for a share of the ranks that was loaded among `workers`. Every process calls
/// this, and the first gets the result.
///
/// That one's `run` then has all ranks, with only excerpts of their timelines. The others' have none.
pub fn diagnose_share(
    run: &mut Run,
    workers: &Workers,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Option<Diagnosis> {
    let measurements = Measurements::take_share(run, workers, progress);
    workers.is_first().then(|| Diagnosis::new(run, measurements))
}

/// The findings that need only the ranks' resources, the costliest first.
pub fn diagnose_resources<'a>(ranks: impl IntoIterator<Item = &'a Resources>) -> Vec<Conclusion> {
    explain(rules::apply_to_hosts(&hosts::group(ranks)))
}

/// Why a job that was killed, or is still running, stands still; `None` if it does not.
pub fn diagnose_hang(run: &Run) -> Option<Conclusion> {
    let open = OpenOperations::if_stalled(run, &Workers::default())?;
    let graph = WaitForGraph::new(run, &open)?;
    rules::apply_to_stalls(&graph).map(Candidate::into)
}

impl Measurements {
    /// Runs the passes, unless the program has no MPI. `picture` is as in
    /// [`summarise`](laggard_analysis::summarise).
    pub fn take(
        run: &mut Run,
        options: &Options,
        picture: Option<Picture>,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Option<Measurements> {
        let mut traffic = Traffic::default();
        let mut survey = |slice: Slice| traffic.add(slice, &Workers::default());
        let summary = laggard_analysis::summarise(run, options, picture, progress, &mut survey)?;
        Some(Measurements { summary, traffic })
    }

    /// The same for a share of the ranks. Only the first process's result is filled, and it is left
    /// with all ranks, as in [`diagnose_share`].
    pub fn take_share(
        run: &mut Run,
        workers: &Workers,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Option<Measurements> {
        let mut traffic = Traffic::default();
        let mut survey = |slice: Slice| traffic.add(slice, workers);
        let mut summary = laggard_analysis::summarise_share(run, workers, progress, &mut survey)?;
        laggard_analysis::gather_ranks(run, &mut summary, workers);
        Some(Measurements { summary, traffic })
    }
}

impl Diagnosis {
    /// Applies the rules. Without measurements, the program made no MPI call.
    pub fn new(run: &Run, measurements: Option<Measurements>) -> Diagnosis {
        match measurements {
            Some(measurements) => Diagnosis::with_calls(run, measurements),
            None => Diagnosis::without_calls(run),
        }
    }

    fn with_calls(run: &Run, Measurements { mut summary, traffic }: Measurements) -> Diagnosis {
        let mut names = Names::new(&run.tree);
        let start = summary.usage.whole.start;
        let mut notices = input_notices(run);
        notices.extend(summary.notices.drain(..).map(Notice::Analysis));

        let mut evidence = Evidence::new(run, &summary, &traffic, &names);
        notices.extend(
            evidence.notable_preemption_in_mpi().map(|seconds| Notice::PreemptedInMpi { seconds }),
        );
        notices.extend(ProbeCost::if_notable(run, &evidence.calls.spending).map(Notice::ProbeCost));
        notices.extend(crate::evidence::network::stopped_counters(run));
        notices.extend(Notice::of_gpus(&evidence.hosts));
        let budget = Budget {
            gpus: GpuBudget::of(&summary),
            ..Budget::new(run, &evidence.calls.budget_with_threads)
        };
        let mut conclusions = explain(rules::apply(&evidence));
        fit_to_budget(&mut conclusions, budget.total_seconds);
        let waiting = WaitingAccount::of(&evidence).with_threads(&evidence, &conclusions);
        let hangs = conclusions.first().is_some_and(|first| first.finding.is_standstill());
        let standstill = evidence.wait_for_graph.as_ref().filter(|_| hangs).map(Standstill::of);
        let resources = ResourceTables::new(run, &evidence.hosts);
        let efficiency = evidence.calls.efficiency.clone();
        let hot_spots = std::mem::take(&mut evidence.hot_spots);
        drop(evidence);

        Diagnosis {
            run: RunSummary::new(run, &summary),
            efficiency,
            budget,
            hot_spots,
            waiting,
            notices,
            conclusions,
            stopped: stopped::group(run, start),
            standstill,
            resources,
            files: file_rows(run),
            memory: MemoryTables::new(run, &mut names, start),
            tables: Tables::new(run, summary, &mut names),
        }
    }

    fn without_calls(run: &Run) -> Diagnosis {
        let hosts = hosts::group(&run.resources);
        Diagnosis {
            run: RunSummary::without_calls(run),
            budget: Budget::new(run, &Spending::default()),
            notices: input_notices(run).into_iter().chain(Notice::of_gpus(&hosts)).collect(),
            conclusions: explain(rules::apply_to_hosts(&hosts)),
            resources: ResourceTables::new(run, &hosts),
            ..Diagnosis::default()
        }
    }
}

fn input_notices(run: &Run) -> Vec<Notice> {
    run.notices.iter().cloned().map(Notice::Input).collect()
}
