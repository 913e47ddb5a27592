//! A run in which no loss stands out, so that its hot spots are what is left to work on.

use laggard_analysis::budget::BudgetItem;
use laggard_analysis::teams::{self, teams};
use laggard_analysis::{HotSpot, seconds};

use super::{Candidate, Finding};
use crate::evidence::Evidence;

/// With this share of the main part in useful work, a run is called balanced.
const MIN_COMPUTING_SHARE: f64 = 0.8;
/// Beside a problem on its machines that costs this share of the run, it is not.
const MAX_HOST_LOSS_SHARE: f64 = 0.1;
/// A sentence has room for this many hot spots…
const MAX_HOT_SPOTS: usize = 3;
/// …of which all but the first need this share of the time budget.
const MIN_HOT_SPOT_SHARE: f64 = 0.05;

/// No loss stands out.
#[derive(Clone, Debug, PartialEq)]
pub struct Balanced {
    /// Whether nearly all of the main part is computing. Otherwise several small losses add up.
    pub is_mostly_computing: bool,
    /// The waiting that there is, as a share of the time budget.
    pub waiting_share: f64,
    /// The functions that hold the time, each with its own time as a share of the budget.
    pub hot_spots: Vec<(HotSpot, f64)>,
    /// The master of a task farm, which is idle by design.
    pub idle_master: Option<u32>,
    /// Whether ranks have working threads whose balance the input does not show.
    pub has_unjudged_threads: bool,
    /// A problem on its machines that would save this much run time outweighs it.
    pub(crate) max_host_loss_seconds: f64,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let calls = &evidence.calls;
    let is_balanced = calls.is_whole()
        && evidence.has_little_waiting()
        && !calls.is_work_uneven()
        && !evidence.run.notices.iter().any(|notice| notice.hides_teams())
        && !calls.may_hide_waiting();
    if !is_balanced {
        return None;
    }
    let useful = calls.budget[BudgetItem::Computing] + calls.budget[BudgetItem::Gpu];
    let efficiency = &calls.efficiency;
    let judged = efficiency.total_seconds
        - efficiency.startup_waiting_seconds
        - calls.idle_by_design_seconds();
    let lost_by_threads: f64 = teams(calls.run).map(|(_, team)| teams::lost(team)).sum();
    let balanced = Balanced {
        is_mostly_computing: useful
            * efficiency.threads.filter(|_| calls.run.is_sampled).unwrap_or(1.0)
            >= MIN_COMPUTING_SHARE * judged,
        waiting_share: calls.share_of_all(calls.waiting_seconds())
            + seconds(lost_by_threads) / calls.budget_with_threads.total(),
        hot_spots: main_hot_spots(evidence),
        idle_master: calls.farm.as_ref().map(|farm| farm.master),
        has_unjudged_threads: efficiency.threads.is_none(),
        max_host_loss_seconds: MAX_HOST_LOSS_SHARE * efficiency.seconds,
    };
    Some(Candidate {
        finding: Finding::Balanced(balanced),
        ranks: Vec::new(),
        seconds: 0.0,
        gain: None,
    })
}

fn main_hot_spots(evidence: &Evidence) -> Vec<(HotSpot, f64)> {
    let mut spots = Vec::new();
    for spot in evidence.hot_spots.iter().filter(|spot| spot.is_function).take(MAX_HOT_SPOTS) {
        let share = (spot.own_seconds / evidence.calls.budget_with_threads.total()).min(1.0);
        if spots.is_empty() || share >= MIN_HOT_SPOT_SHARE {
            spots.push((spot.clone(), share));
        }
    }
    spots
}
