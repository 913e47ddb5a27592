//! What lies before and after the main part of the run: each rank's start-up and shutdown.
//!
//! ```text
//! | loading, code | MPI_Init |  ...  | the main part |  MPI_Finalize | code, exit |
//! |---------- start-up --------------|               |--------- shutdown ---------|
//! ```
//!
//! Start-up lasts until all ranks have left `MPI_Init`, and shutdown begins when all have entered
//! `MPI_Finalize`. Only the main thread counts in them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{CallTree, CollectiveOp, Nanos, Phase, Process};
use laggard_workers::Workers;

use crate::profile::{PathTime, Profile};
use crate::span::{Span, lifetime_call};

/// The life of one process.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Lifetime {
    /// When it started, or else its first event.
    pub start: Nanos,
    /// When it exited, or else its last event.
    pub end: Nanos,
    /// Its time before the main part.
    pub startup: Nanos,
    /// Its time after the main part.
    pub shutdown: Nanos,
}

/// The start-up and shutdown of all ranks.
#[derive(Default)]
pub struct Lifetimes {
    /// In the order of the ranks.
    pub ranks: Vec<Lifetime>,
    /// The time by rank and path, from a process's start until it leaves `MPI_Init`.
    pub startup: Vec<PathTime>,
    /// The same from when it enters `MPI_Finalize` until it exits.
    pub shutdown: Vec<PathTime>,
}

impl Lifetimes {
    pub(crate) fn measure(tree: &CallTree, processes: &[Process], main: Span) -> Lifetimes {
        let mut lifetimes = Lifetimes::default();
        let mut profile = Profile::new(tree);
        for process in processes {
            let Range { start, end } = process.lifetime();
            let life = Span { start, end };
            lifetimes.ranks.push(Lifetime {
                start,
                end,
                startup: life.overlap(start, main.start),
                shutdown: life.overlap(main.end.max(main.start), end),
            });

            let Some(thread) = process.threads.first() else { continue };
            let segments = thread.activities.len();
            let init = lifetime_call(thread, CollectiveOp::Init);
            let finalize = lifetime_call(thread, CollectiveOp::Finalize);
            let before = 0..init.map_or(0, |call| call.index() + 1);
            let after = finalize.map_or(segments, |call| call.index())..segments;
            add_rows(&mut lifetimes.startup, &mut profile, process, before, &process.startup);
            add_rows(&mut lifetimes.shutdown, &mut profile, process, after, &process.shutdown);
        }
        lifetimes
    }

    /// Those of all workers, on the first. All must call this together.
    pub(crate) fn gather(self, workers: &Workers) -> Lifetimes {
        Lifetimes {
            ranks: workers.gather_lists(self.ranks),
            startup: workers.gather_lists(self.startup),
            shutdown: workers.gather_lists(self.shutdown),
        }
    }

    /// From the first start to the last exit. It holds the span of all `events`.
    pub fn wall(&self, events: Span) -> Span {
        let lived = self.ranks.iter().filter(|rank| rank.end > rank.start);
        lived.fold(events, |wall, rank| Span {
            start: wall.start.min(rank.start),
            end: wall.end.max(rank.end),
        })
    }
}

/// Adds the time of these segments of the main thread, and of the `phase` beyond them. `profile` is
/// empty, and is left so.
fn add_rows(
    rows: &mut Vec<PathTime>,
    profile: &mut Profile,
    process: &Process,
    segments: Range<usize>,
    phase: &Option<Phase>,
) {
    let thread = &process.threads[0];
    profile.add_segments(thread, segments, &[]);
    profile.expand_samples(thread);
    for &(path, time) in phase.iter().flat_map(|phase| &phase.paths) {
        profile.add_path(path.0, time);
    }
    profile.drain(|path, time| rows.push(PathTime { time, rank: process.rank.0, path }));
}
