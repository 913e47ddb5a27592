//! What is missing, repaired or doubtful in a diagnosis.

/// Something that the user must be told beside the findings.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// What loading found.
    Input(laggard_model::Notice),
    /// What the passes found.
    Analysis(laggard_analysis::Notice),
    /// Ranks had no CPU inside MPI calls, so the time in MPI overstates the cost of communication.
    PreemptedInMpi {
        /// For how long, summed over ranks.
        seconds: f64,
    },
}
