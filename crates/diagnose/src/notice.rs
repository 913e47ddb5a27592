//! What is missing, repaired or doubtful in a diagnosis.

/// Something that the user must be told beside the findings.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// What loading found.
    Input(laggard_model::Notice),
    /// What the passes found.
    Analysis(laggard_analysis::Notice),
    /// A port's counter of stalls had stopped at its greatest value, so congestion went unseen.
    StallCounterStopped {
        /// The first host with such a port.
        host: String,
        /// Its port.
        port: String,
        /// The number of other hosts with one.
        other_hosts: usize,
    },
    /// Ranks had no CPU inside MPI calls, so the time in MPI overstates the cost of communication.
    PreemptedInMpi {
        /// For how long, summed over ranks.
        seconds: f64,
    },
}
