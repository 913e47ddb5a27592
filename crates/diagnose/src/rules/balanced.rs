//! A run in which no cause of waiting stands out.

use super::{Candidate, Finding};
use crate::evidence::Evidence;

/// No cause of waiting stands out.
#[derive(Clone, Debug, PartialEq)]
pub struct Balanced {
    /// The waiting that there is, as a share of all ranks' time.
    pub waiting_share: f64,
    /// Whether there is much time in MPI all the same.
    pub has_much_mpi_time: bool,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let calls = &evidence.calls;
    let is_balanced = calls.is_whole()
        && evidence.has_little_waiting()
        && !calls.is_work_uneven()
        && !calls.may_hide_waiting();
    is_balanced.then(|| Candidate {
        finding: Finding::Balanced(Balanced {
            waiting_share: calls.share_of_all(calls.waiting_seconds()),
            has_much_mpi_time: calls.has_much_mpi_time(),
        }),
        ranks: Vec::new(),
        seconds: 0.0,
    })
}
