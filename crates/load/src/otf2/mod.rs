//! Loads a [`Run`] from an OTF2 archive.
//!
//! The global definitions become [`Tables`]. Ranks are then replayed in parallel, each straight into
//! its timelines, and share nothing but the call tree, which is locked only for a path that is new
//! to a thread. What is amiss on the way is counted, and becomes notices once at the end.

mod anchor;
mod awaited_kernels;
mod communicators;
pub mod conventions;
mod definitions;
mod error;
mod holes;
mod id_map;
mod loaded_rank;
mod local_definitions;
mod paths;
mod problems;
mod rank;
mod regions;
mod replay;
mod streams;
mod tables;
mod timebase;

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use laggard_model::{Ending, Rank, Run};
use laggard_otf2::Archive;
use laggard_workers::Workers;
use rayon::prelude::*;

pub use self::anchor::find_otf2_anchor;
pub use self::error::Otf2LoadError;
use self::loaded_rank::LoadedRank;
use self::paths::SharedTree;
use self::rank::{Loader, STEPS_PER_FILE};
use self::tables::{RankLocations, Tables};
use crate::budget::MemoryForecast;
use crate::readers::with_readers;
use crate::scope::Scope;
use crate::shared_ids::unite_trees;
use crate::window::Window;

/// The memory that a rank takes whatever it did, with its rows in the report.
const FIXED_BYTES_PER_RANK: u64 = 2000;
/// The most memory that one event comes to, with its analysis.
const MAX_BYTES_PER_EVENT: u64 = 100;
/// In dividing the ranks, each counts as if it had this many more events, for opening its files.
const EXTRA_EVENTS_PER_RANK: u64 = 100;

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
    laggard_workers::start_pool();
    let workers = &scope.workers;
    let archive = Archive::open(anchor)?;
    let mut run = Run::default();
    let tables = Tables::read(&archive, &mut run, workers)?;
    let tree = SharedTree::new(std::mem::take(&mut run.tree));
    let window = Window::of(scope, tables.start)?;

    let share = own_share(&tables.ranks, workers);
    let own_ranks = &tables.ranks[share.clone()];
    let steps = own_ranks.iter().map(|rank| rank.locations.len() as u64 * STEPS_PER_FILE).sum();
    let done = AtomicU64::new(0);
    let loader = Loader {
        archive: &archive,
        tables: &tables,
        tree: &tree,
        window: window.as_ref(),
        forecast: forecast(&archive, own_ranks, scope),
        advance: &|more| progress(done.fetch_add(more, Ordering::Relaxed) + more, steps),
    };
    let mut ranks: Vec<_> = share.map(|rank| LoadedRank::new(Rank(rank as u32))).collect();
    with_readers(ranks.len(), || {
        (ranks.par_iter_mut())
            .try_for_each_init(|| loader.scratch(), |scratch, rank| loader.load_rank(rank, scratch))
    })?;

    local_definitions::distrust_ranks_without(&mut ranks, archive.anchor(), workers);
    require_events(&mut ranks, workers)?;
    local_definitions::identify_clocks(&mut ranks, &tables, workers);
    match scope.to {
        None => holes::drop_doubtful_pairs(&mut ranks, &run.communicators, workers),
        Some(end) => holes::warn_before(tables.start.saturating_add(end), &mut ranks),
    }

    run.tree = tree.finish(&mut run.notices, workers);
    run.notices.extend(problems::notices(&ranks, &run.tree, workers));
    let is_partial =
        |rank: &LoadedRank| rank.process.ending != Ending::Finished || rank.problems.lose_events();
    run.complete = !workers.any(!tables.is_whole || ranks.iter().any(is_partial));
    for rank in &mut ranks {
        rank.process.program = rank.program.map(|root| run.tree.name(root).to_owned());
    }
    let program = ranks.iter().find_map(|rank| rank.process.program.clone());
    run.program = workers.all_gather(program).into_iter().flatten().next();
    let processes = ranks.into_iter().map(|rank| rank.process);
    run.processes = processes.filter(|process| !process.threads.is_empty()).collect();
    run.processes.shrink_to_fit();
    awaited_kernels::name(&mut run.processes, &mut run.tree);
    if let Some(renaming) = unite_trees(&mut run.tree, workers) {
        run.processes.par_iter_mut().for_each(|process| process.rename_paths(&renaming));
    }
    if let Some(window) = window {
        window.finish(&mut run, scope)?;
    }
    Ok(run)
}

/// The ranks that this worker loads.
fn own_share(ranks: &[RankLocations], workers: &Workers) -> Range<usize> {
    let sizes = ranks.iter().map(|rank| rank.events.saturating_add(EXTRA_EVENTS_PER_RANK));
    workers.shares(&Vec::from_iter(sizes)).swap_remove(workers.own())
}

/// Asking for the size of every file takes a while, and is spared where the budget is ample. This
/// is collective.
fn forecast(archive: &Archive, ranks: &[RankLocations], scope: &Scope) -> MemoryForecast {
    let are_events_known = ranks.iter().all(|rank| rank.events > 0);
    let events = ranks.iter().map(|rank| rank.events).fold(0, u64::saturating_add);
    let is_ample = |budget: u64| are_events_known && events <= budget / MAX_BYTES_PER_EVENT;
    let budget = scope.budget_for(ranks.len()).filter(|&budget| !is_ample(budget));
    let mut size = 0;
    if budget.is_some() {
        let locations =
            ranks.par_iter().flat_map_iter(|rank| rank.locations.iter().chain(&rank.streams));
        size =
            with_readers(ranks.len(), || locations.map(|&own| archive.size_of_events(own)).sum());
    }
    MemoryForecast::new(budget, ranks.len() as u64 * FIXED_BYTES_PER_RANK, size)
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
