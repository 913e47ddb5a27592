//! The parts of a process's life that lie outside its timelines: start-up and shutdown.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Nanos, PathId, Process};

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

impl Process {
    /// From the process's start to its exit. Where one of those was not measured, it is the main
    /// thread's first or last event.
    pub fn lifetime(&self) -> Range<Nanos> {
        let times = self.threads.first().map_or(&[][..], |main| &main.times);
        let first_event = times.first().copied().unwrap_or(0);
        let last_event = times.last().copied().unwrap_or(0);
        let startup = self.startup.as_ref().map_or(0, Phase::length);
        let shutdown = self.shutdown.as_ref().map_or(0, Phase::length);
        first_event.saturating_sub(startup)..last_event.saturating_add(shutdown)
    }
}
