//! Where the time of the calls went, and how far that can be trusted.

use std::collections::BTreeMap;

use laggard_analysis::blame::{Manner, is_startup};
use laggard_analysis::budget::{BudgetItem, Spending, spending_by_rank};
use laggard_analysis::tables::Efficiency;
use laggard_analysis::teams::{ThreadWaits, spending_with_threads};
use laggard_analysis::{Cost, INTERVALS, Names, Summary, WaitKind, seconds};
use laggard_model::{CallTree, Label, PathId, RegionKind, Run};
use laggard_predict::{Farm, SavingBasis};

use super::functions::Functions;
use super::hosts::Host;
use super::level::Levels;
use super::no_cpu;
use super::obstructions::Curable;
use super::path_table::{Cell, PathTable};
use crate::Gain;

/// A shorter main part is the first touch of pages, caches and connections, and one interrupt is a
/// large share of it.
const MIN_JUDGED_SECONDS: f64 = 0.001;
/// Where functions are known only from samples, a run needs time for a few of those too.
const MIN_JUDGED_SECONDS_IF_SAMPLED: f64 = 0.005;
/// So few intervals have enough samples each to compare the courses of two functions.
const COARSE_INTERVALS: usize = 8;
/// Waiting or time in MPI must be accounted for from this share of all ranks' time on, even if no
/// single cause is large.
const MUCH_TIME_SHARE: f64 = 0.1;
/// With more than this share unmatched or unrecorded, finding little waiting proves nothing.
const MAX_MISSING_SHARE: f64 = 0.1;
/// The work is uneven if the load balance is below this…
const MIN_LOAD_BALANCE: f64 = 0.9;
/// …and the busiest rank is outside MPI for this share of the time more than the average one.
const MIN_EXCESS_WORK_SHARE: f64 = 0.1;
/// Less is enough where waiting may be hidden, since no delay would tell of it then.
const MIN_EXCESS_WORK_SHARE_IN_DOUBT: f64 = 0.03;

/// The waiting that one kind of obstruction causes, at first hand and through other waits.
pub(crate) struct Obstructed {
    pub curable: Curable,
    /// Its nanoseconds, by what the ranks in the way ran.
    pub costs: PathTable,
}

impl Obstructed {
    pub fn seconds(&self) -> f64 {
        seconds(self.costs.totals.iter().sum())
    }
}

/// The results of the passes, with what is needed to read them.
pub(crate) struct Calls<'a> {
    pub run: &'a Run,
    pub tree: &'a CallTree,
    pub summary: &'a Summary,
    pub efficiency: Efficiency,
    pub functions: Functions<'a>,
    /// The nanoseconds that are not waiting, in the main part.
    pub times: PathTable,
    /// The nanoseconds of waiting that delays cause.
    pub costs: PathTable,
    /// The waiting that is not among those, since it has a remedy of its own.
    pub obstructed: Vec<Obstructed>,
    /// The waiting that delays cause at first hand in a trace's threads of the same rank, less that in other
    /// ranks.
    pub thread_surplus: PathTable,
    /// By process, its part of the time budget.
    pub spending: Vec<Spending>,
    /// That of all together.
    pub budget: Spending,
    /// The same in the [thread view](laggard_analysis::teams). All else here counts a rank's team once.
    pub budget_with_threads: Spending,
    /// The nanoseconds for which threads idle while their main threads wait for a delay.
    pub idle_costs: PathTable,
    /// Each rank's seconds without a CPU inside MPI calls.
    pub preempted_in_mpi: BTreeMap<u32, f64>,
    /// The master and the workers, if the job is a task farm whose master runs no tasks.
    pub farm: Option<Farm>,
    work_times: Vec<f64>,
    names: &'a Names<'a>,
}

impl<'a> Calls<'a> {
    pub fn new(
        run: &'a Run,
        summary: &'a Summary,
        names: &'a Names<'a>,
        hosts: &[Host],
        curable: Vec<Curable>,
    ) -> Calls<'a> {
        let functions = Functions::new(&run.tree);
        let efficiency = Efficiency::new(run, summary);
        let mut spending = spending_by_rank(run, summary, &functions.blames);
        let preempted_in_mpi = no_cpu::inside_mpi(run, &spending, hosts);
        no_cpu::book(run, &mut spending, &preempted_in_mpi);
        let mut budget: Spending = spending.iter().sum();
        let uneven_start = efficiency.startup_waiting_seconds;
        budget.transfer(uneven_start, BudgetItem::WaitingForRanks, BudgetItem::Startup);

        let with_threads = run.processes.iter().zip(&spending);
        let with_threads: Vec<Spending> = with_threads
            .map(|(process, own)| spending_with_threads(run, process, own, &functions.blames))
            .collect();
        let mut budget_with_threads: Spending = with_threads.iter().sum();
        let mut idle_costs = ThreadWaits::of(run, summary).costs;
        idle_costs.retain(|row| row.long_term > 0.0);
        let of_start = idle_costs.iter().filter(|row| is_startup(&run.tree, row.path));
        let uneven_start = uneven_start + seconds(of_start.map(|row| row.long_term).sum());
        budget_with_threads.transfer(
            uneven_start,
            BudgetItem::WaitingForRanks,
            BudgetItem::Startup,
        );

        let times = summary.usage.profile.iter();
        let times =
            times.map(|row| Cell { path: row.path, rank: row.rank, amount: row.time as f64 });
        // A rank that is in the way for lack of a CPU needs a CPU, and nothing else.
        let is_due_to = |row: &Cost, curable: &Curable| {
            row.obstruction() == Some(curable.kind)
                && functions.blames[row.path as usize].manner != Manner::Preempted
        };
        let all_costs = summary.delays.costs.iter();
        let costs = all_costs.clone().filter(|row| !curable.iter().any(|own| is_due_to(row, own)));
        let obstructed = curable.iter().map(|&curable| {
            let costs = all_costs.clone().filter(|row| is_due_to(row, &curable));
            Obstructed { curable, costs: PathTable::new(run, costs.map(cost_cell)) }
        });
        let for_threads = costs.clone().map(|row| {
            let sign = if WaitKind::from_code(row.kind).is_among_threads() { 1.0 } else { -1.0 };
            Cell { path: row.path, rank: row.rank, amount: sign * row.short_term }
        });
        let mut calls = Calls {
            run,
            tree: &run.tree,
            summary,
            efficiency,
            times: PathTable::new(run, times),
            costs: PathTable::new(run, costs.map(cost_cell)),
            thread_surplus: PathTable::new(run, for_threads),
            obstructed: obstructed.collect(),
            functions,
            spending,
            budget,
            budget_with_threads,
            idle_costs: PathTable::new(run, idle_costs.iter().map(cost_cell)),
            preempted_in_mpi,
            farm: Farm::of(run, summary).filter(|farm| !farm.master_runs_tasks),
            work_times: Vec::new(),
            names,
        };
        calls.work_times = calls.only(&calls.times.totals, &calls.work_paths());
        calls
    }

    /// The rank of each process.
    pub fn ranks(&self) -> impl Iterator<Item = u32> + use<'a> {
        self.run.processes.iter().map(|process| process.rank.0)
    }

    /// The ranks of the processes that are chosen.
    pub fn chosen_ranks(&self, is_chosen: &[bool]) -> Vec<u32> {
        self.ranks()
            .zip(is_chosen)
            .filter(|(_, is_chosen)| **is_chosen)
            .map(|(rank, _)| rank)
            .collect()
    }

    pub fn manner(&self, path: PathId) -> Manner {
        self.functions.blames[path.index()].manner
    }

    /// Whether the time in a path is the application's own doing, between its MPI calls.
    pub fn is_work(&self, path: PathId) -> bool {
        !matches!(self.manner(path), Manner::Mpi | Manner::Preempted)
            && !matches!(self.tree.kind(path), RegionKind::Mpi | RegionKind::Unrecorded)
            && self.tree.label(path) != Some(Label::HeldByGovernor)
    }

    pub fn work_paths(&self) -> Vec<PathId> {
        self.functions.paths().filter(|&path| self.is_work(path)).collect()
    }

    /// By path, the nanoseconds of the application's own work on all ranks.
    pub fn work_times(&self) -> &[f64] {
        &self.work_times
    }

    /// Amounts by path, with zero for all but these paths.
    pub fn only(&self, amounts: &[f64], paths: &[PathId]) -> Vec<f64> {
        let mut kept = vec![0.0; amounts.len()];
        paths.iter().for_each(|path| kept[path.index()] = amounts[path.index()]);
        kept
    }

    /// The cost of the delays in these paths on these ranks, in a few intervals of the run.
    pub fn course(&self, ranks: &[u32], paths: &[PathId]) -> Vec<f64> {
        let is_chosen = self.functions.mask(paths);
        let series = self.summary.delays.history.of(ranks, |path| is_chosen[path as usize]);
        series.chunks(INTERVALS / COARSE_INTERVALS).map(|chunk| chunk.iter().sum()).collect()
    }

    /// Chooses functions to name for costs in the main part.
    pub fn levels(&self) -> Levels<'_> {
        Levels::new(&self.functions, &self.work_times)
    }

    /// Whether any time passed between start-up and `MPI_Finalize`.
    pub fn has_main_part(&self) -> bool {
        self.efficiency.total_seconds > 0.0
    }

    /// Whether enough did to give advice on it.
    pub fn is_long_enough(&self) -> bool {
        let least =
            if self.run.is_sampled { MIN_JUDGED_SECONDS_IF_SAMPLED } else { MIN_JUDGED_SECONDS };
        self.has_main_part() && self.efficiency.seconds >= least
    }

    /// Seconds as a share of the time budget.
    pub fn share_of_all(&self, seconds: f64) -> f64 {
        (seconds / self.budget.total()).min(1.0)
    }

    /// The gain if this many seconds of all ranks and threads were saved, evenly.
    pub fn gain_of_sparing(&self, seconds: f64) -> Gain {
        let Efficiency { seconds: run_seconds, total_seconds, .. } = self.efficiency;
        Gain::estimated(run_seconds * seconds / total_seconds.max(f64::MIN_POSITIVE), run_seconds)
    }

    /// The gain if these paths took no time, as far as the critical path bounds it.
    pub fn gain_on_critical_path(&self, is_chosen: &[bool]) -> Gain {
        self.gain_of_shares_on_critical_path(|path| f64::from(is_chosen[path.index()]))
    }

    /// The same if each path were spared a share of its time.
    pub fn gain_of_shares_on_critical_path(&self, share: impl Fn(PathId) -> f64) -> Gain {
        let rows = self.summary.delays.critical_path.iter();
        // Whole nanoseconds add up exactly, so the order of the rows does not matter.
        let nanos = rows.map(|row| (row.time as f64 * share(PathId(row.path))).round()).sum();
        let gain = Gain::estimated(seconds(nanos), self.efficiency.seconds);
        Gain { basis: Some(SavingBasis::CriticalPath), ..gain }
    }

    /// The seconds for which the master of a task farm waits for its workers, as it is meant to.
    pub fn idle_by_design_seconds(&self) -> f64 {
        let Some(farm) = &self.farm else { return 0.0 };
        let master = self.ranks().position(|rank| rank == farm.master);
        master.map_or(0.0, |master| self.spending[master][BudgetItem::WaitingForRanks])
    }

    /// The waiting that is a loss: not that for ranks which were slow to start, nor an idle master's.
    pub fn waiting_seconds(&self) -> f64 {
        let Efficiency { waiting_seconds, startup_waiting_seconds, .. } = self.efficiency;
        (waiting_seconds - startup_waiting_seconds - self.idle_by_design_seconds()).max(0.0)
    }

    pub fn has_much_waiting(&self) -> bool {
        self.is_much(self.waiting_seconds())
    }

    pub fn has_much_mpi_time(&self) -> bool {
        self.is_much(self.efficiency.mpi_seconds)
    }

    pub fn is_much(&self, seconds: f64) -> bool {
        self.is_long_enough() && seconds >= MUCH_TIME_SHARE * self.efficiency.total_seconds
    }

    /// Whether so much communication lacks its other side that time in MPI may be waiting.
    pub fn has_unmatched_communication(&self) -> bool {
        self.summary.unmatched_share > MAX_MISSING_SHARE
            || self.run.notices.iter().any(|notice| notice.hides_waiting())
    }

    /// Whether much waiting may have gone unfound. What is unmatched is among the time in MPI, and
    /// so matters only if that is large.
    pub fn may_hide_waiting(&self) -> bool {
        let Efficiency { unrecorded_seconds, total_seconds, .. } = self.efficiency;
        self.has_unmatched_communication() && self.has_much_mpi_time()
            || unrecorded_seconds > MAX_MISSING_SHARE * total_seconds
    }

    /// Whether the ranks' totals outside MPI differ by much.
    pub fn is_work_uneven(&self) -> bool {
        let Efficiency {
            parallel: Some(mean),
            communication: Some(most),
            load_balance: Some(load_balance),
            ..
        } = self.efficiency
        else {
            return false;
        };
        let min_excess = match self.may_hide_waiting() {
            true => MIN_EXCESS_WORK_SHARE_IN_DOUBT,
            false => MIN_EXCESS_WORK_SHARE,
        };
        self.farm.is_none() && load_balance < MIN_LOAD_BALANCE && most - mean >= min_excess
    }

    /// Whether the run can be judged as a whole, which one that was cut short cannot.
    pub fn is_whole(&self) -> bool {
        self.is_long_enough() && laggard_analysis::tables::is_complete(self.run)
    }

    /// A key that orders paths by their names, as ids differ from load to load.
    pub fn in_name_order(&self, path: PathId) -> (u32, PathId) {
        (self.names.number(path.0), path)
    }

    /// How often all ranks together called an MPI function.
    pub fn call_count(&self, function: &str) -> u64 {
        let totals = self.run.processes.iter().flat_map(|process| &process.calls);
        totals
            .filter(|total| self.tree.region_name(total.function) == function)
            .fold(0, |sum, total| sum.saturating_add(total.count))
    }
}

fn cost_cell(row: &Cost) -> Cell {
    Cell { path: row.path, rank: row.rank, amount: row.short_term + row.long_term }
}
