//! A run whose main part is too short to judge.

use super::{Candidate, Finding};
use crate::evidence::Evidence;

/// The run is too short to judge.
#[derive(Clone, Debug, PartialEq)]
pub struct TooShort {
    /// The length of its main part.
    pub seconds: f64,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let calls = &evidence.calls;
    (calls.has_main_part() && !calls.is_long_enough()).then(|| Candidate {
        finding: Finding::TooShort(TooShort { seconds: calls.efficiency.seconds }),
        ranks: Vec::new(),
        seconds: 0.0,
        gain: None,
    })
}
