//! Loads a [`Run`] from an OTF2 archive, and saves one as such (`save`).
//!
//! The global definitions become [`Tables`]. Ranks are then replayed in parallel, each straight into
//! its timelines, and share nothing but the call tree, which is locked only for a path that is new
//! to a worker. What is amiss on the way is counted, and put into words once at the end.

mod anchor;
mod communicators;
mod definitions;
mod gaps;
mod id_map;
mod marks;
mod paths;
mod problems;
mod rank;
mod regions;
mod replay;
mod tables;
mod timebase;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use laggard_model::{EmptySelection, Ending, Rank, Run};
use laggard_otf2::Archive;
use laggard_workers::Workers;
use rayon::prelude::*;

use crate::readers::with_readers;
use crate::scope::Budget;
use crate::shared_ids::unite_trees;
use crate::window::Window;
use crate::{OverBudget, Scope};
use paths::SharedTree;
use problems::Problem;
use rank::{LoadedRank, Scratch};
use tables::Tables;

pub use anchor::find_otf2_anchor;

/// What a writer of archives must know of how they are read.
pub mod conventions {
    pub use super::marks::{CREATOR, End, INTER_COMMUNICATOR, Mark, PARAMETERS, REGION_GROUPS};
    pub use super::regions::{Role, shorten};
    pub use super::replay::pattern;
}

/// Why an OTF2 archive gives no result at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Otf2LoadError {
    /// A file without which nothing can be done is unreadable.
    #[error(transparent)]
    File(#[from] laggard_otf2::Error),
    /// The input cannot be searched for an anchor file.
    #[error("{}: {error}", path.display())]
    Search {
        /// The input.
        path: PathBuf,
        /// What the system said.
        error: std::io::Error,
    },
    /// A folder holds more than one archive.
    #[error("{} and {} are both traces; give one of them", .0.display(), .1.display())]
    Ambiguous(PathBuf, PathBuf),
    /// The definitions or the events lack something essential.
    #[error("the trace cannot be used: {0}; copy or record it again")]
    Unusable(&'static str),
    /// The trace is past one of the stated limits.
    #[error("the trace has more than {limit} {what}; record less, with a filter or a shorter run")]
    TooLarge {
        /// What there is too much of.
        what: &'static str,
        /// The most that is accepted.
        limit: u64,
    },
    /// It does not fit in the memory at hand.
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    /// The window that was asked for holds nothing.
    #[error(transparent)]
    Window(#[from] EmptySelection),
    /// What another of the processes met.
    #[error("{0}")]
    Elsewhere(String),
}

/// The steps of progress in one event file.
const STEPS_PER_FILE: u64 = 1000;
/// The memory that a rank takes whatever it did, with its rows in the report.
const BYTES_A_RANK: u64 = 2000;
const MOST_BYTES_AN_EVENT: u64 = 100;

/// What the workers share.
struct Loader<'a> {
    archive: &'a Archive,
    tables: &'a Tables,
    tree: &'a SharedTree,
    window: Option<&'a Window>,
    budget: Budget,
    advance: &'a (dyn Fn(u64) + Sync),
}

/// Loads the archive with this anchor file. Missing and damaged parts become notices.
///
/// `progress` is called from several threads with the work done and the total, in the same unit.
pub fn load_otf2(
    anchor: &Path,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Run, Otf2LoadError> {
    load_otf2_within(anchor, &Scope::default(), progress)
}

/// As [`load_otf2`], for a window of time, a share of the ranks or a limit on memory.
pub fn load_otf2_within(
    anchor: &Path,
    scope: &Scope,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Run, Otf2LoadError> {
    let (archive, workers) = (Archive::open(anchor)?, &scope.workers);
    let mut run = Run::default();
    let tables = Tables::read(&archive, &mut run, workers)?;
    let tree = SharedTree::new(std::mem::take(&mut run.tree));
    let window = Window::of(scope, tables.start)?;

    let sizes: Vec<_> = tables.ranks.iter().map(|rank| rank.events.saturating_add(100)).collect();
    let share = workers.shares(&sizes).swap_remove(workers.own());
    let locations = || tables.ranks[share.clone()].par_iter().flat_map_iter(|rank| &rank.locations);
    // Asking for the size of every file takes a while, and is spared where the room is ample.
    let room = scope.room_with(share.len()).filter(|&room| {
        let events = tables.ranks[share.clone()].iter().map(|rank| rank.events);
        events.clone().any(|events| events == 0)
            || events.fold(0, u64::saturating_add) > room / MOST_BYTES_AN_EVENT
    });
    let size = room.map(|_| {
        with_readers(share.len(), || locations().map(|&own| archive.size_of_events(own)).sum())
    });
    let budget = Budget::new(room, share.len() as u64 * BYTES_A_RANK, size.unwrap_or(0));
    let (done, total) = (AtomicU64::new(0), locations().count() as u64 * STEPS_PER_FILE);
    let advance = |steps| progress(done.fetch_add(steps, Ordering::Relaxed) + steps, total);
    let loader = Loader {
        archive: &archive,
        tables: &tables,
        tree: &tree,
        window: window.as_ref(),
        budget,
        advance: &advance,
    };
    let mut ranks: Vec<_> = share.map(|rank| LoadedRank::new(Rank(rank as u32))).collect();
    with_readers(ranks.len(), || {
        (ranks.par_iter_mut())
            .try_for_each_init(|| Scratch::new(&loader), |own, rank| loader.load_rank(rank, own))
    })?;

    rank::distrust_without_local_definitions(&mut ranks, archive.anchor(), workers);
    require_events(&mut ranks, workers)?;
    rank::identify_clocks(&mut ranks, &tables, workers);
    match scope.to {
        None => gaps::drop_doubtful_pairs(&mut ranks, &run.communicators, workers),
        Some(end) => gaps::warn_before(tables.start.saturating_add(end), &mut ranks),
    }

    run.tree = tree.finish(&mut run.notices, workers);
    run.notices.extend(problems::notices(&ranks, &run.tree, workers));
    let is_partial = |rank: &LoadedRank| {
        rank.process.ending != Ending::Finished || rank.problems.any(Problem::LOSE_EVENTS)
    };
    run.complete = !workers.any(!tables.is_whole || ranks.iter().any(is_partial));
    let program = ranks.iter().find_map(|rank| Some(run.tree.name(rank.program?).to_owned()));
    run.program = workers.all_gather(program).into_iter().flatten().next();
    let processes = ranks.into_iter().map(|rank| rank.process);
    run.processes = processes.filter(|process| !process.threads.is_empty()).collect();
    run.processes.shrink_to_fit();
    if let Some(renaming) = unite_trees(&mut run.tree, workers) {
        run.processes.par_iter_mut().for_each(|process| process.rename_paths(&renaming));
    }
    window.map(|window| window.finish(&mut run, scope)).transpose()?;
    Ok(run)
}

/// Fails with the first fault if no rank has any events.
fn require_events(ranks: &mut [LoadedRank], workers: &Workers) -> Result<(), Otf2LoadError> {
    if workers.any(ranks.iter().any(|rank| !rank.process.threads.is_empty())) {
        return Ok(());
    }
    let own = ranks.iter_mut().find_map(|rank| rank.fault.take());
    let first =
        workers.all_gather(own.as_ref().map(ToString::to_string)).into_iter().flatten().next();
    Err(match (own, first) {
        (Some(own), _) => (*own).into(),
        (None, Some(first)) => Otf2LoadError::Elsewhere(first),
        (None, None) => Otf2LoadError::Unusable("it holds no events"),
    })
}
