//! The sums of some work over the whole run, and the savings that follow from those alone.

use std::collections::BTreeMap;

use laggard_analysis::Summary;
use laggard_model::Run;

use super::{Remedy, Work};
use crate::farm::Farm;

/// Work is one rank's own if that has this share of it. The rest may be stray samples.
const MIN_OWN_WORK_SHARE: f64 = 0.95;

/// The sums of some work, in nanoseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Totals {
    /// Its time on all ranks together.
    pub all: f64,
    /// Its time on each peer.
    pub by_peer: BTreeMap<u32, f64>,
    /// The mean on the late ranks.
    pub late_mean: f64,
    /// The mean on the other peers, if there are any.
    pub others_mean: Option<f64>,
    /// The waiting that it causes on the late ranks, summed over those who wait.
    pub cost: f64,
    /// Its time on the critical path.
    critical: f64,
    /// The part of that on the late ranks.
    critical_on_late_ranks: f64,
    /// The waiting of the rank that waits least, which no change of order can save more than.
    least_waiting: f64,
    /// The run's main part.
    length: f64,
    world_size: usize,
    late_ranks: usize,
}

impl Totals {
    pub(super) fn of(run: &Run, summary: &Summary, work: &Work) -> Totals {
        let Summary { usage, delays, .. } = summary;
        let paths = work.paths_outside_mpi(run);
        let peers = work.peers.iter().chain(&work.late_ranks);
        let mut by_peer: BTreeMap<u32, f64> = peers.map(|&rank| (rank, 0.0)).collect();
        let mut all = 0.0;
        for row in usage.profile.iter().filter(|row| paths[row.path as usize]) {
            all += row.time as f64;
            by_peer.entry(row.rank).and_modify(|time| *time += row.time as f64);
        }
        let late: f64 = work.late_ranks.iter().map(|rank| by_peer[rank]).sum();
        let others = by_peer.values().sum::<f64>() - late;
        let other_ranks = by_peer.len() - work.late_ranks.len();

        let critical = delays.critical_path.iter().filter(|row| paths[row.path as usize]);
        let critical_on_late_ranks = critical.clone().filter(|row| work.is_late(row.rank));
        let costs = delays.costs.iter().filter(|row| paths[row.path as usize]);
        let costs = costs.filter(|row| work.is_late(row.rank));
        Totals {
            all,
            by_peer,
            late_mean: late / work.late_ranks.len().max(1) as f64,
            others_mean: (other_ranks > 0).then(|| others / other_ranks as f64),
            cost: costs.map(|row| row.short_term + row.long_term).sum(),
            critical: critical.map(|row| row.time as f64).sum(),
            critical_on_late_ranks: critical_on_late_ranks.map(|row| row.time as f64).sum(),
            least_waiting: usage.ranks.iter().map(|rank| rank.waiting).min().unwrap_or(0) as f64,
            length: usage.window.length() as f64,
            world_size: usage.ranks.len(),
            late_ranks: work.late_ranks.len(),
        }
    }

    /// The mean time on the peers.
    pub fn mean(&self) -> f64 {
        self.by_peer.values().sum::<f64>() / self.by_peer.len().max(1) as f64
    }

    /// The most time on one of them.
    pub fn most(&self) -> f64 {
        self.by_peer.values().copied().fold(0.0, f64::max)
    }

    /// A bound on what a remedy saves. It is reached if all ranks go in step.
    pub(super) fn most_gain(&self, remedy: Remedy) -> f64 {
        // Once the late ranks have caught up with the others, those set the pace.
        let until_caught_up = match self.world_size.saturating_sub(self.late_ranks) {
            0 => self.critical_on_late_ranks,
            others => self.critical_on_late_ranks.min(self.cost / others as f64),
        };
        match remedy {
            Remedy::Balance | Remedy::LongestTaskFirst => self.critical - self.mean(),
            Remedy::BalanceStatically => self.most().min(self.critical) - self.mean(),
            Remedy::MatchPeers => self.critical - self.others_mean.unwrap_or(self.mean()),
            Remedy::Remove => until_caught_up,
            Remedy::SpeedUp(factor) => {
                until_caught_up.min(self.critical_on_late_ranks * (1.0 - 1.0 / factor))
            }
            Remedy::Decouple => self.critical - self.most(),
            Remedy::SendFirst => self.critical_on_late_ranks.min(self.least_waiting),
        }
    }

    /// If the peers finished their tasks together. None can finish before the longest task has.
    pub(super) fn gain_of_packing(&self, longest_task: Option<f64>) -> f64 {
        self.most() - self.mean().max(longest_task.unwrap_or(0.0))
    }

    /// Whether it is work of a master's own, on top of the tasks that it runs. Answering sooner then
    /// leaves that master as much to do.
    pub(super) fn is_only_on_working_master(&self, farm: &Farm) -> bool {
        let own = self.by_peer.get(&farm.master).copied().unwrap_or(0.0);
        farm.master_runs_tasks && own >= MIN_OWN_WORK_SHARE * self.all
    }

    /// If no worker waited for this work of the master's, the time that they lose would go to tasks.
    ///
    /// A master that runs no tasks is as busy as before, so workers still queue for it. Each is spared
    /// only the work on its own requests, and the master can take on more only while it idles.
    pub(super) fn gain_of_serving_at_once(&self, farm: &Farm) -> f64 {
        let ranks = farm.task_ranks().len() as f64;
        if farm.master_runs_tasks {
            return self.cost / ranks;
        }
        let own = self.by_peer.get(&farm.master).copied().unwrap_or(0.0);
        (own / ranks).min((1.0 - farm.master_load) * self.length)
    }
}
