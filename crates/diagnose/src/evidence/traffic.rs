//! What some rules need to know of all of a rank's operations.
//!
//! The passes do not ask this, and the first of several processes has only excerpts of the
//! timelines. So each process works it out for its own ranks before they are reduced to those.

use laggard_model::Run;
use laggard_workers::Workers;

use super::memory::MessageSurvey;
use super::network;
use super::stalls::OpenOperations;

/// Only the first process's is filled.
pub(crate) struct Traffic {
    /// How often any one rank waited for a message to cross the network, at most.
    pub crossings: f64,
    /// What was still under way at the end, if any call had stood long.
    pub open_operations: Option<OpenOperations>,
    /// The messages behind the MPI library's memory.
    pub messages: MessageSurvey,
}

impl Traffic {
    /// This is collective.
    pub fn of(run: &Run, workers: &Workers) -> Traffic {
        Traffic {
            crossings: network::most_crossings(run, workers),
            open_operations: OpenOperations::if_stalled(run, workers),
            messages: MessageSurvey::of(run, workers),
        }
    }
}
