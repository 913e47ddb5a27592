//! What is doubtful in a diagnosis or a comparison.

use laggard_diagnose::Notice;
use laggard_diagnose::comparison::ComparisonNotice;
use laggard_units::describe_seconds;

use super::{ReportNotice, analysis};

pub(crate) fn word(notice: &Notice) -> ReportNotice {
    match notice {
        Notice::Input(notice) => notice.into(),
        Notice::Analysis(notice) => analysis::word(notice),
        Notice::PreemptedInMpi { seconds } => ReportNotice::new(
            "preempted_in_mpi",
            format!(
                "Ranks were without a CPU for {} inside MPI calls, so the time in MPI overstates \
                 the cost of communication.",
                describe_seconds(*seconds),
            ),
        ),
    }
}

pub(crate) fn word_of_comparison(notice: &ComparisonNotice) -> ReportNotice {
    match notice {
        ComparisonNotice::IncompleteRun(input) => ReportNotice::new(
            "incomplete_run",
            format!(
                "{input} is incomplete. Its time covers only what it holds, and it is left out of \
                 fits."
            ),
        ),
        ComparisonNotice::DifferentPrograms(programs) => ReportNotice::new(
            "different_programs",
            format!("The runs are of different programs: {}.", programs.join(", ")),
        ),
        ComparisonNotice::OfRun { input, notice } => {
            let notice = word(notice);
            ReportNotice::new(notice.code, format!("{input}: {}", notice.message))
        }
    }
}
