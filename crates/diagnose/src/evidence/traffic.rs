//! What some rules need to know of all of a rank's operations.
//!
//! The passes do not ask this, and the first of several processes has only excerpts of the
//! timelines. So each process works it out for its own ranks before they are reduced to those, and of a
//! long run slice by slice.

use laggard_analysis::Slice;
use laggard_workers::Workers;

use super::memory::MessageSurvey;
use super::network;
use super::stalls::OpenOperations;

/// Only the first process's is filled.
#[derive(Default)]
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
    pub fn add(&mut self, slice: Slice, workers: &Workers) {
        self.crossings += slice.weight * network::most_crossings(slice, workers);
        self.messages.add(slice, workers);
        if slice.is_last {
            self.open_operations = OpenOperations::if_stalled(slice.run, workers);
        }
    }
}
