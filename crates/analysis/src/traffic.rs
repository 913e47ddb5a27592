//! What some findings need to know of all of a rank's operations.
//!
//! The passes do not ask this, and the first of several processes has only excerpts of the
//! timelines. So each process works it out for its own ranks before they are reduced.

use laggard_model::Run;
use laggard_workers::Workers;

use crate::{hangs, mpi_memory, network};

/// Only the first process's is filled.
pub(crate) struct Traffic {
    /// How often any rank waited for a message to cross the network, at most.
    pub crossings: f64,
    /// What was still under way at the end, if any call had stood long.
    pub balance: Option<hangs::Balance>,
    pub of_memory: mpi_memory::Survey,
}

impl Traffic {
    /// This is collective.
    pub fn of(run: &Run, workers: &Workers) -> Traffic {
        Traffic {
            crossings: network::most_crossings(run, workers),
            balance: hangs::Balance::if_stalled(run, workers),
            of_memory: mpi_memory::Survey::of(run, workers),
        }
    }
}
