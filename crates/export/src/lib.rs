//! Writes a [`Run`] for other tools: an OTF2 archive, a timeline for Perfetto, and tables as CSV.

mod counters;
mod jobs;
mod otf2;
mod perfetto;
mod sheet;
mod tables;

use laggard_analysis::MessageSide;
use laggard_model::{Nanos, Run, Selection, Timeline};
use laggard_output::Report;

pub use counters::{Counter, counters};
pub use jobs::{JobsTable, write_jobs_csv};
pub use otf2::save_otf2;
pub use perfetto::write_perfetto;
pub use tables::{table_names, write_tables};

/// What is exported.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// The run, cut to the window.
    pub run: &'a Run,
    /// Its report.
    pub report: &'a Report,
    /// Its [`counters`].
    pub counters: &'a [Counter],
    /// The window and the ranks.
    pub selection: &'a Selection,
    /// The start of the whole run, from which times count.
    pub origin: Nanos,
}

impl Subject<'_> {
    /// The thread at one end of a message.
    fn timeline(&self, side: MessageSide) -> &Timeline {
        &self.run.processes[side.process as usize].threads[side.thread as usize]
    }

    fn seconds(&self, time: Nanos) -> f64 {
        (time - self.origin) as f64 / 1e9
    }
}
