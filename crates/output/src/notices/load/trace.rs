//! What is amiss in the events of some ranks of an OTF2 trace.

use laggard_model::{TraceProblem, describe_ranks};

use crate::notices::ReportNotice;

pub(super) fn word(
    problem: TraceProblem,
    ranks: &[u32],
    amount: u64,
    fault: Option<&str>,
) -> ReportNotice {
    let ranks = describe_ranks(ranks);
    let fault = fault.map(|fault| format!(" {fault}.")).unwrap_or_default();
    let seconds = amount as f64 * 1e-9;
    let (code, message) = match problem {
        TraceProblem::MissingRank => (
            "missing_ranks",
            format!(
                "The events of {ranks} are missing or unreadable. Waiting for them is not \
                 counted, and a cause among them cannot be found.{fault}"
            ),
        ),
        TraceProblem::MissingThread => (
            "missing_threads",
            format!(
                "Threads of {ranks} are missing or unreadable ({amount} in all). Their calls and \
                 the waiting for them are not counted.{fault}"
            ),
        ),
        TraceProblem::Truncated => (
            "truncated",
            format!(
                "The events of {ranks} end early. Calls and waiting after that point are not \
                 counted.{fault}"
            ),
        ),
        TraceProblem::NoLocalDefinitions => (
            "missing_local_definitions",
            format!(
                "The local definitions of {ranks} are missing or unreadable, so function names \
                 and times may be wrong there.{fault}"
            ),
        ),
        TraceProblem::NoFinalize => (
            "no_finalize",
            format!(
                "The trace does not show MPI_Finalize on {ranks}, so the run may have gone on \
                 after its last event."
            ),
        ),
        TraceProblem::Paused => (
            "measurement_paused",
            format!(
                "Measurement was switched off for part of the run on {ranks}. Calls and waiting \
                 in that time are not counted."
            ),
        ),
        TraceProblem::Unbalanced => (
            "unbalanced_regions",
            format!(
                "Enter and leave records do not pair up on {ranks} ({amount} in all). Time near \
                 them may be booked on the wrong call path."
            ),
        ),
        TraceProblem::Backwards => (
            "time_runs_backwards",
            format!(
                "Timestamps run backwards on {ranks} ({amount} in all), which points to a \
                 damaged file. Times near them are wrong."
            ),
        ),
        TraceProblem::Undefined => (
            "undefined_references",
            format!(
                "Records on {ranks} name a function, a communicator or a peer that the trace \
                 does not define ({amount} in all). Such communication is left out."
            ),
        ),
        TraceProblem::UnknownRecords => (
            "unknown_records",
            format!(
                "Records of kinds that OTF2 3.0 does not have were skipped on {ranks} ({amount} \
                 in all). Waiting that only they describe is not found."
            ),
        ),
        TraceProblem::Uncompleted => (
            "requests_not_completed",
            format!(
                "The trace has no completion for non-blocking receives or collectives on {ranks} \
                 ({amount} in all). Waiting for them, in MPI_Wait and the like, is not found, so \
                 the real waiting may be far longer. `laggard run` records them."
            ),
        ),
        TraceProblem::CompletedElsewhere => (
            "sends_completed_elsewhere",
            format!(
                "Sends on {ranks} were completed by a thread that did not start them ({amount} \
                 in all). Their waiting for a late receiver is not found."
            ),
        ),
        TraceProblem::OutsideCall => (
            "communication_outside_calls",
            format!(
                "Communication on {ranks} is recorded outside any MPI call ({amount} in all), so \
                 the waiting in it is not found."
            ),
        ),
        TraceProblem::Doubtful => (
            "doubtful_pairs",
            format!(
                "Some messages or collectives on {ranks} are not in the trace, so later ones \
                 ({amount} in all) cannot be paired with certainty and are left out."
            ),
        ),
        TraceProblem::Unchecked => (
            "doubtful_pairs",
            format!(
                "Some messages or collectives on {ranks} may not be in the trace, which would \
                 pair later ones wrongly and give false waiting. Leave out --to to have that \
                 checked."
            ),
        ),
        TraceProblem::NoTeams => (
            "openmp_without_teams",
            format!(
                "The trace does not say which OpenMP threads on {ranks} form a team ({amount} workers \
                 in all). Their time at barriers and between regions counts as waiting, but its causes \
                 cannot be found. `laggard run` finds them."
            ),
        ),
        TraceProblem::Flushed => (
            "buffer_flushed",
            format!(
                "The tracer stopped {ranks} to write its buffer, for {seconds:.6} s in all. That \
                 can show as a delay in whichever function was running. Record with a larger \
                 buffer (SCOREP_TOTAL_MEMORY) or with a filter."
            ),
        ),
    };
    ReportNotice::new(code, message)
}
