//! The launcher started several processes, and each took itself for the whole job.

use laggard_model::launch::Launcher;

use super::{Candidate, Finding};
use crate::Gain;
use crate::evidence::Evidence;

/// The launcher and the MPI library do not understand one another.
#[derive(Clone, Debug, PartialEq)]
pub struct WrongLauncher {
    /// Whose launcher it is.
    pub launcher: Launcher,
    /// The number of processes, if it says.
    pub processes: Option<u32>,
    /// The library's name and version.
    pub library: String,
    /// Whether that is Open MPI.
    pub is_open_mpi: bool,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let launch = evidence.run.processes.first()?.foreign_launch?;
    let run_seconds = evidence.calls.efficiency.seconds;
    // The run is one of the copies. As one of n ranks, it might have had an n-th of the work.
    let repeated_share = 1.0 - 1.0 / f64::from(launch.processes.unwrap_or(2).max(2));
    Some(Candidate {
        finding: Finding::WrongLauncher(WrongLauncher {
            launcher: evidence.run.launcher(),
            processes: launch.processes,
            library: evidence.run.mpi_library.clone().unwrap_or_default(),
            is_open_mpi: evidence.run.uses_open_mpi(),
        }),
        ranks: vec![0],
        seconds: repeated_share * run_seconds,
        gain: Some(Gain::estimated(repeated_share * run_seconds, run_seconds)),
    })
}
