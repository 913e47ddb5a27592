//! A run that is too short to judge.

use laggard_diagnose::rules::too_short::TooShort;
use laggard_units::describe_seconds;

use super::Wording;

pub(super) fn word(run: &TooShort) -> Wording {
    Wording::new(format!(
        "The {} between start-up and MPI_Finalize are too short to judge.",
        describe_seconds(run.seconds)
    ))
    .detail("First calls and single interrupts decide such figures. A longer run would tell more.")
}
