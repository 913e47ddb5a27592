//! What the delays in a set of call paths cost, and how their time is spread over the ranks.

use laggard_analysis::blame::Manner;
use laggard_model::PathId;

use crate::evidence::amounts::{bulk, ranked};
use crate::evidence::calls::Calls;

/// A delay is steady if the ranks' totals differ by enough to explain this share of its cost.
const MIN_SHARE_SHOWN_BY_TOTALS: f64 = 0.5;
/// A rank with less than this share of the late ranks' time in some paths does not run them. Stray
/// samples and a branch that is entered in vain stay below it.
const MIN_RUNNING_SHARE: f64 = 0.05;

/// The delays in a set of call paths. Times are nanoseconds.
#[derive(Clone)]
pub(crate) struct Excess {
    pub paths: Vec<PathId>,
    /// The waiting that they cause, summed over ranks.
    pub cost: f64,
    /// By process, the part of that which it causes.
    pub costs: Vec<f64>,
    /// By process, its time in the paths.
    pub times: Vec<f64>,
    /// The ranks that cause the bulk of the cost.
    pub ranks: Vec<u32>,
    /// By process, whether it is one of those.
    pub is_late: Vec<bool>,
    /// How most of the cost was spent.
    pub manner: Manner,
    /// The share that was spent so.
    pub manner_share: f64,
    /// Whether it is mostly threads of the same rank that wait for it at first hand.
    pub is_among_threads: bool,
}

impl Excess {
    pub fn of(calls: &Calls, paths: Vec<PathId>) -> Excess {
        let costs = calls.costs.by_process(&paths);
        let cost: f64 = costs.iter().sum();
        let by_rank = calls.ranks().zip(costs.iter().copied());
        let ranks = bulk(by_rank.filter(|&(_, cost)| cost > 0.0));
        let by_manner =
            paths.iter().map(|&path| (calls.manner(path), calls.costs.totals[path.index()]));
        let (manner, manner_cost) =
            ranked(by_manner).first().copied().unwrap_or((Manner::Computing, 0.0));
        Excess {
            cost,
            costs,
            times: calls.times.by_process(&paths),
            is_late: calls.ranks().map(|rank| ranks.binary_search(&rank).is_ok()).collect(),
            ranks,
            manner,
            manner_share: manner_cost / cost,
            is_among_threads: calls.thread_surplus.total(&paths) > 0.0,
            paths,
        }
    }

    /// The mean time on the late ranks.
    pub fn own_time(&self) -> f64 {
        mean_over(&self.times, &self.is_late).unwrap_or(0.0)
    }

    /// By process, whether it runs the paths at all.
    pub fn runners(&self) -> Vec<bool> {
        let least = MIN_RUNNING_SHARE * self.own_time();
        self.times
            .iter()
            .zip(&self.is_late)
            .map(|(&time, &is_late)| is_late || time > least)
            .collect()
    }

    /// Whether there are other ranks than the late ones, and none of them runs the paths.
    pub fn is_exclusive(&self) -> bool {
        self.ranks.len() < self.times.len() && self.runners() == self.is_late
    }

    /// Whether the same ranks are slow throughout, so that it shows in their totals.
    pub fn is_steady(&self) -> bool {
        let longest = self.times.iter().copied().fold(0.0, f64::max);
        let total: f64 = self.times.iter().sum();
        // If the same ranks are always slow, the others wait for this long.
        let shortfall = longest * self.times.len() as f64 - total;
        let is_slower = self.own_time() > total / self.times.len() as f64;
        self.is_among_threads || is_slower && shortfall >= MIN_SHARE_SHOWN_BY_TOTALS * self.cost
    }

    /// The waiting caused by each second in the paths, on the ranks that cause it.
    pub fn intensity(&self) -> f64 {
        let late_cost = mean_over(&self.costs, &self.is_late).unwrap_or(0.0);
        late_cost / self.own_time().max(1.0)
    }
}

/// The mean of the chosen amounts, if any is chosen.
pub(crate) fn mean_over(amounts: &[f64], is_chosen: &[bool]) -> Option<f64> {
    let chosen = amounts.iter().zip(is_chosen).filter(|(_, is_chosen)| **is_chosen);
    let count = chosen.clone().count();
    (count > 0).then(|| chosen.map(|(amount, _)| amount).sum::<f64>() / count as f64)
}
