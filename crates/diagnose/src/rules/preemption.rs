//! Ranks that were late because they had no CPU. Why they had none is for the [`host`](super::host)
//! rules to find.

use laggard_analysis::seconds;

use super::{Candidate, Finding};
use crate::evidence::Evidence;
use crate::evidence::causes::{Cause, late_for_lack_of_cpu};
use crate::evidence::impact::Impact;

/// Ranks were late because they had no CPU.
#[derive(Clone, Debug, PartialEq)]
pub enum Preemption {
    /// That was between their calls, where samples show it.
    BetweenCalls(Impact),
    /// That was at least in part inside MPI calls, which only the kernel's totals show.
    PartlyInMpi,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let causes: Vec<&Cause> = evidence.causes.iter().filter(|own| own.is_lack_of_cpu()).collect();
    let preemption = match causes[..] {
        [] => return None,
        [only] if !only.is_preemption_in_mpi => {
            Preemption::BetweenCalls(Impact::of(&evidence.calls, only))
        }
        _ => Preemption::PartlyInMpi,
    };
    Some(Candidate {
        finding: Finding::Preemption(preemption),
        ranks: late_for_lack_of_cpu(&evidence.causes),
        seconds: causes.iter().map(|cause| seconds(cause.cost)).sum(),
    })
}
