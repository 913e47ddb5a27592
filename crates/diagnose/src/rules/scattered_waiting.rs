//! Much waiting, and no function that answers for a good part of it.

use laggard_analysis::seconds;

use super::{Candidate, Finding};
use crate::evidence::Evidence;
use crate::evidence::amounts::bulk;

/// There is much waiting, and no one cause.
#[derive(Clone, Debug, PartialEq)]
pub struct ScatteredWaiting {
    /// The waiting that no cause accounts for, as a share of the time budget.
    pub share: f64,
    /// Whether most of it follows no delay at all. Otherwise it follows many small ones.
    pub is_mostly_unexplained: bool,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let calls = &evidence.calls;
    let waiting_seconds = calls.waiting_seconds() - evidence.explained_waiting_seconds();
    if !calls.is_much(waiting_seconds) {
        return None;
    }
    let delays = &calls.summary.delays;
    Some(Candidate {
        finding: Finding::ScatteredWaiting(ScatteredWaiting {
            share: calls.share_of_all(waiting_seconds),
            is_mostly_unexplained: seconds(delays.unexplained) > waiting_seconds / 2.0,
        }),
        ranks: bulk(delays.waiting.iter().map(|row| (row.rank, row.time))),
        seconds: waiting_seconds,
        // With no cause, there is no remedy to price.
        gain: None,
    })
}
