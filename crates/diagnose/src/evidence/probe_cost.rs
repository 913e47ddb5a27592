//! Whether the recording itself took a notable part of the time.

use laggard_analysis::budget::{BudgetItem, Spending};
use laggard_model::{Process, Run};

/// Above this share of a rank's time, the run is no longer quite the one that would have been.
const NOTABLE_SHARE: f64 = 0.05;
/// A call from a known path costs the probe less, even on a slow processor with cold caches.
const PLAIN_CALL_SECONDS: f64 = 200e-9;

/// The probe's time on the rank where it weighs most.
#[derive(Clone, Debug, PartialEq)]
pub struct ProbeCost {
    /// That rank.
    pub rank: u32,
    /// The number of others on which it is notable.
    pub other_ranks: usize,
    /// The probe's share of its time.
    pub share: f64,
    /// Its MPI calls.
    pub calls: u64,
    /// Whether the mere number of those explains the time.
    pub is_by_calls: bool,
    /// Whether the MPI library's memory was followed.
    pub follows_memory: bool,
    /// Whether its OpenMP regions may have been timed.
    pub has_team: bool,
}

impl ProbeCost {
    /// `spending` is that of each of the run's processes.
    pub(crate) fn if_notable(run: &Run, spending: &[Spending]) -> Option<ProbeCost> {
        let share = |own: &Spending| own[BudgetItem::Probe] / own.total();
        let ranks = run.processes.iter().zip(spending);
        let notable: Vec<(&Process, &Spending)> =
            ranks.filter(|(_, own)| share(own) > NOTABLE_SHARE).collect();
        let &(process, own) = notable.iter().max_by(|a, b| share(a.1).total_cmp(&share(b.1)))?;
        let calls = process.calls.iter().fold(0u64, |sum, total| sum.saturating_add(total.count));
        Some(ProbeCost {
            rank: process.rank.0,
            other_ranks: notable.len() - 1,
            share: share(own),
            calls,
            is_by_calls: own[BudgetItem::Probe] <= calls as f64 * PLAIN_CALL_SECONDS,
            follows_memory: process.mpi_memory.is_some(),
            has_team: process.team.is_some(),
        })
    }
}
