//! Where the time of the calls went, and how far that can be trusted.

use std::collections::BTreeMap;

use laggard_analysis::blame::{self, Blame};
use laggard_analysis::tables::Efficiency;
use laggard_analysis::{Names, Summary, seconds};
use laggard_model::{CallTree, PathId, RegionKind, Run};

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

/// The results of the passes, with what is needed to read them.
pub(crate) struct Calls<'a> {
    pub run: &'a Run,
    pub tree: &'a CallTree,
    pub summary: &'a Summary,
    pub efficiency: Efficiency,
    /// Who answers for each path, by its id.
    pub blames: Vec<Blame>,
    names: &'a Names<'a>,
}

impl<'a> Calls<'a> {
    pub fn new(run: &'a Run, summary: &'a Summary, names: &'a Names<'a>) -> Calls<'a> {
        Calls {
            run,
            tree: &run.tree,
            summary,
            efficiency: Efficiency::new(run, summary),
            blames: blame::assign(&run.tree),
            names,
        }
    }

    /// Whether any time passed between start-up and `MPI_Finalize`.
    pub fn has_main_part(&self) -> bool {
        self.efficiency.total_seconds > 0.0
    }

    /// Seconds as a share of all ranks' time.
    pub fn share_of_all(&self, seconds: f64) -> f64 {
        seconds / self.efficiency.total_seconds
    }

    /// All waiting but that for ranks which were slow to start.
    pub fn waiting_seconds(&self) -> f64 {
        self.efficiency.waiting_seconds - self.efficiency.startup_waiting_seconds
    }

    pub fn has_much_waiting(&self) -> bool {
        self.is_much(self.waiting_seconds())
    }

    pub fn has_much_mpi_time(&self) -> bool {
        self.is_much(self.efficiency.mpi_seconds)
    }

    fn is_much(&self, seconds: f64) -> bool {
        self.has_main_part() && seconds >= MUCH_TIME_SHARE * self.efficiency.total_seconds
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
        load_balance < MIN_LOAD_BALANCE && most - mean >= min_excess
    }

    /// Whether the run can be judged as a whole, which one that was cut short cannot.
    pub fn is_whole(&self) -> bool {
        self.has_main_part() && laggard_analysis::tables::is_complete(self.run)
    }

    /// The application's function that a path is called from.
    pub fn caller(&self, path: PathId) -> Option<PathId> {
        self.tree.parent(path).map(|parent| self.blames[parent.index()].owner)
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

    /// Each rank's seconds without a CPU between its calls.
    pub fn preempted_between_calls(&self) -> BTreeMap<u32, f64> {
        let mut by_rank = BTreeMap::new();
        for row in &self.summary.usage.profile {
            if self.tree.kind(PathId(row.path)) == RegionKind::Preempted {
                *by_rank.entry(row.rank).or_default() += seconds(row.time as f64);
            }
        }
        by_rank
    }
}
