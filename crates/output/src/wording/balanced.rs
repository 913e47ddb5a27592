//! A run in which no cause of waiting stands out.

use laggard_diagnose::rules::balanced::Balanced;
use laggard_diagnose::{Conclusion, Remark};
use laggard_units::describe_share;

use super::Wording;

pub(super) fn word(balanced: &Balanced, conclusion: &Conclusion) -> Wording {
    let has_other_losses =
        balanced.has_much_mpi_time || conclusion.remarks.contains(&Remark::BesideHostProblems);
    Wording::new("The run is balanced.")
        .detail(format!(
            "Waiting takes {} of the time, and no cause stands out.",
            describe_share(balanced.waiting_share)
        ))
        .advice(match has_other_losses {
            true => "Moving work between ranks will gain little.",
            false => "To go faster, speed up the computation itself or use more ranks.",
        })
}
