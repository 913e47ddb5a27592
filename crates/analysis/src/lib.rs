//! Measures a [`Run`]: who waited, and whose delay caused it. It gives numbers, and judges nothing.
//!
//! The ranks are split into partitions. One worker a partition runs the same passes (`passes`),
//! and workers share nothing but the run's definitions and the plain data that they exchange
//! (`laggard_workers`). The result does not depend on the number of workers. `docs/method.md` gives the
//! method.

pub mod blame;
mod clocks;
mod cut;
mod delays;
mod distributed;
mod groups;
mod line;
mod matching;
mod messages;
mod names;
mod notice;
mod partition;
mod partners;
mod passes;
mod profile;
pub mod sample;
pub mod tables;
mod usage;
mod wait_kind;
mod waits;

use std::num::NonZeroUsize;

use laggard_model::Run;

pub use cut::{Pair, Side, cut, pair_messages};
pub use delays::{Cost, Delays, End, Origin, Symptom, Testimony, Traced, Waiting};
pub use distributed::{gather_ranks, summarise_share};
pub use line::{Line, fit_line};
pub use messages::MessageRow;
pub use names::{Names, Path};
pub use notice::Notice;
pub use partners::{Partner, Partners};
pub use passes::Summary;
pub use usage::{PathTime, RankUsage, Span, Usage, lifetime_call, lifetime_span};
pub use wait_kind::WaitKind;

use crate::partition::{Definitions, Worker};
use crate::sample::{ALWAYS, Matches};

/// Every pair of workers has a channel, so their number is bounded.
const MOST_WORKERS: usize = 64;
/// The most [operations](laggard_model::Timeline::count_operations) of all processes together. Messages
/// and waits are numbered through the whole run in 32 bits.
pub const MOST_OPERATIONS: u64 = 4_000_000_000;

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
        self.workers.clamp(1, MOST_WORKERS)
    }
}

/// Runs the passes, unless the program has no MPI. Where the run's clocks contradict its messages,
/// its times are corrected.
///
/// With `subjects`, single waits are kept too. It has for each path the one that stands for all
/// that are blamed alike. `progress` is called with the steps done and the steps in all.
pub fn summarise(
    run: &mut Run,
    options: &Options,
    subjects: Option<&[u32]>,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Option<Summary> {
    if run.processes.is_empty() && !run.resources.is_empty() {
        return None;
    }
    let mut definitions = Definitions::new(&run.tree, &run.communicators, run.ends_early);
    definitions.subjects = subjects;
    Some(laggard_workers::on_threads(
        options.threads(),
        |count| partition::split(&mut run.processes, count),
        |processes, workers| {
            passes::run(&Worker::new(&definitions, processes, workers), processes, progress)
        },
    ))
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
            let (matching, found, mut notices) =
                passes::synchronise(&worker, processes, &mut || ());
            notices.extend(passes::notice_of(found.census.of_all(&worker.workers)));
            drop(found);
            let partition = worker.partition(processes);
            let matches = Matches::gather(&partition, &matching, vec![ALWAYS]);
            MatchedRun { matches, span: usage::spans(&partition).1, notices }
        },
    )
}

/// Nanoseconds as seconds, rounded to a nanosecond.
#[inline]
pub fn seconds(nanos: f64) -> f64 {
    // Adding zero turns the negative zero of an empty sum into the ordinary one.
    nanos.round() / 1e9 + 0.0
}
