//! Ranks that were late because they had no CPU. Why they had none is for the [`host`](super::host)
//! rules to find.

use super::{Candidate, Finding};
use crate::evidence::impact::Impact;
use crate::evidence::{AssessedCause, Evidence, late_for_lack_of_cpu};

/// Ranks were late because they had no CPU.
#[derive(Clone, Debug, PartialEq)]
pub enum Preemption {
    /// That was between their calls, where samples show it.
    BetweenCalls(Impact),
    /// That was at least in part inside MPI calls, which only the kernel's totals show.
    PartlyInMpi,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let causes: Vec<&AssessedCause> =
        evidence.causes.iter().filter(|own| own.cause.is_lack_of_cpu()).collect();
    let preemption = match causes[..] {
        [] => return None,
        [only] if !only.cause.is_preemption_in_mpi => {
            Preemption::BetweenCalls(only.impact(&evidence.calls))
        }
        _ => Preemption::PartlyInMpi,
    };
    let gains = causes.iter().map(|own| own.assessment.gain);
    Some(Candidate {
        finding: Finding::Preemption(preemption),
        ranks: late_for_lack_of_cpu(&evidence.causes),
        seconds: causes.iter().map(|own| own.assessment.seconds).sum(),
        gain: gains.max_by(|a, b| a.seconds.total_cmp(&b.seconds)),
    })
}
