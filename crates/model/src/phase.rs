//! The parts of a process's life that lie outside its timelines: start-up and shutdown.

use serde::{Deserialize, Serialize};

use crate::{Nanos, PathId};

/// The time from a process's start to its first event, or from its last event to its exit.
///
/// It has no times of its own, so it stays right when an analysis corrects the rank's clock. It is
/// empty where the timeline itself reaches that far, as in a trace with a `ProgramBegin` record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Phase {
    /// How one thread spent it, by call path. The times are exclusive, and add up to its length.
    pub paths: Vec<(PathId, Nanos)>,
}

impl Phase {
    /// How long it lasts.
    pub fn length(&self) -> Nanos {
        self.paths.iter().map(|&(_, time)| time).sum()
    }
}
