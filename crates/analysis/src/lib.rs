//! Measures a [`Run`]: who waited, and whose delay caused it. It gives numbers, and judges nothing.
//!
//! The passes run in this order. Each module starts with its method, and `docs/method.md` has it all in
//! one place.
//!
//! | Pass | Finds |
//! |---|---|
//! | `matching` | The other side of each message and collective |
//! | `clocks` | Corrections, so that nothing is received before it is sent |
//! | `waits` | The wait states, and where ranks synchronised |
//! | `delays` | The work that caused each wait, its costs, and the critical path |
//! | `usage` | How each rank spent its time |
//! | `transfers` | What the MPI calls moved, and how long that took |
//!
//! The ranks are split into *partitions*, one for each worker. The workers are threads or MPI processes.
//! They run the same code, and share only the run's definitions and the plain data that they exchange.
//! The result does not depend on their number. A run that is too long to hold goes through the passes in
//! `slices` of time.
//!
//! It is a [`Summary`], with ids for call paths. [`tables`] puts names to those, [`blame`] says which of
//! the application's functions a path counts for, and [`sample`] keeps what a replay needs. [`budget`]
//! and [`hot_spots`] say where all the time went, and [`teams`] adds the threads that have no timeline.

pub mod blame;
pub mod budget;
mod clocks;
mod cut;
mod delays;
mod distributed;
mod groups;
mod hot_spots;
mod lifetimes;
mod matching;
mod messages;
mod names;
mod notice;
mod partition;
mod partners;
mod passes;
mod profile;
mod rows;
pub mod sample;
mod slices;
mod span;
pub mod tables;
pub mod teams;
mod transfers;
mod usage;
mod wait_kind;
mod waits;

use std::num::NonZeroUsize;

use laggard_model::Run;
use laggard_workers::Workers;

pub use cut::{MessagePair, MessageSide, cut, pair_messages};
pub use delays::{
    CauseRecord, Cost, CostHistory, CriticalPathEnd, Delays, GpuDelays, GpuUsage, INTERVALS,
    Series, Symptom, TimeAxis, WaitRecord, WaitRecords, Waiting,
};
pub use distributed::{gather_ranks, summarise_share};
pub use hot_spots::{HotSpot, hot_spots};
pub use lifetimes::{Lifetime, Lifetimes};
pub use messages::MessageRow;
pub use names::{Names, Path};
pub use notice::Notice;
pub use partition::main_path;
pub use partners::{Partner, Partners};
pub use passes::Summary;
pub use profile::PathTime;
pub use slices::{Cell, CostUncertainty, MAX_STATES, Overview, Slice, match_slices};
pub use span::{Span, lifetime_call, lifetime_span, seconds};
pub use transfers::{MIN_LARGE_BYTES, Operation, Payload, Transfers};
pub use usage::{RankUsage, Usage};
pub use wait_kind::WaitKind;

use crate::partition::{Definitions, Worker};
use crate::passes::Synchronised;
use crate::sample::Matches;
use crate::span::RunSpans;
use crate::waits::Synchronisation;

/// Every pair of workers has a channel, so their number is bounded.
const MAX_WORKERS: usize = 64;
/// The most [operations](laggard_model::Timeline::count_operations) of all processes together. Messages
/// and waits are numbered through the whole run in 32 bits.
pub const MAX_OPERATIONS: u64 = 4_000_000_000;

/// How to analyse.
#[derive(Clone, Debug)]
pub struct Options {
    /// The number of threads to use. The default is one for each CPU.
    pub workers: usize,
}

impl Default for Options {
    fn default() -> Self {
        Options { workers: std::thread::available_parallelism().map_or(1, NonZeroUsize::get) }
    }
}

impl Options {
    /// The number of threads that are really used.
    pub fn threads(&self) -> usize {
        self.workers.clamp(1, MAX_WORKERS)
    }
}

/// What a picture of the run needs beside the sums. With it, single waits are kept too.
#[derive(Clone, Copy)]
pub struct Picture<'a> {
    /// For each path, the one that stands for all that are blamed alike.
    pub subjects: &'a [u32],
    /// For each path, its state in an [`Overview`]. It is below [`MAX_STATES`].
    pub states: &'a [u8],
    /// The state of waiting.
    pub waiting: u8,
}

/// Runs the passes, unless the program has no MPI. Where the run's clocks contradict its messages,
/// its times are corrected. A run that was [unread](Run::unread) is left with excerpts of its timelines.
///
/// `progress` is called with the steps done and the steps in all. `look_at` is given each slice, while
/// its timelines are there. A run that is held whole is one slice.
pub fn summarise(
    run: &mut Run,
    options: &Options,
    picture: Option<Picture>,
    progress: &(dyn Fn(u64, u64) + Sync),
    look_at: &mut dyn FnMut(Slice),
) -> Option<Summary> {
    if run.processes.is_empty() && !run.resources.is_empty() {
        return None;
    }
    if let Some(unread) = run.unread.take() {
        return Some(slices::summarise(
            run,
            unread,
            options,
            &Workers::default(),
            picture,
            progress,
            look_at,
        ));
    }
    let mut definitions = Definitions::new(&run.tree, &run.communicators, run.ends_early);
    definitions.subjects = picture.map(|picture| picture.subjects);
    let summary = laggard_workers::on_threads(
        options.threads(),
        |count| partition::split(&mut run.processes, count),
        |processes, workers| {
            passes::run(&Worker::new(&definitions, processes, workers), processes, progress)
        },
    );
    look_at(Slice::whole(run));
    Some(summary)
}

/// What a replay of a whole run starts from.
pub struct MatchedRun {
    /// Who was matched with whom.
    pub matches: Matches,
    /// From when all ranks have left `MPI_Init` until all have entered `MPI_Finalize`.
    pub span: Span,
    /// What could not be matched, and what was corrected.
    pub notices: Vec<Notice>,
}

/// Only matches all operations, and corrects the clocks as [`summarise`] does.
pub fn match_run(run: &mut Run, options: &Options) -> MatchedRun {
    let definitions = Definitions::new(&run.tree, &run.communicators, run.ends_early);
    laggard_workers::on_threads(
        options.threads(),
        |count| partition::split(&mut run.processes, count),
        |processes, workers| {
            let worker = Worker::new(&definitions, processes, workers);
            let Synchronised { matching, synchronisation, counts } =
                passes::synchronise(&worker, processes, &mut [], &mut || ());
            let Synchronisation { waits, .. } = { synchronisation };
            let partition = worker.partition(processes);
            let matches = Matches::gather(&partition, &matching, &waits, vec![Span::ALWAYS]);
            MatchedRun { matches, span: RunSpans::of(&partition).main, notices: counts.notices() }
        },
    )
}
