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
mod save;
mod tables;
mod timebase;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use laggard_otf2::Archive;
use rayon::prelude::*;

use crate::{Ending, Rank, Run};
use paths::SharedTree;
use problems::Problem;
use rank::{LoadedRank, Scratch};
use tables::Tables;

pub use anchor::find_otf2_anchor;
pub use save::save_otf2;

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
}

/// The steps of progress in one event file.
const STEPS_PER_FILE: u64 = 1000;

/// What the workers share.
struct Loader<'a> {
    archive: &'a Archive,
    tables: &'a Tables,
    tree: &'a SharedTree,
    advance: &'a (dyn Fn(u64) + Sync),
}

/// Loads the archive with this anchor file. Missing and damaged parts become notices.
///
/// `progress` is called from several threads with the work done and the total, in the same unit.
pub fn load_otf2(
    anchor: &Path,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Run, Otf2LoadError> {
    let archive = Archive::open(anchor)?;
    let mut run = Run::default();
    let tables = Tables::read(&archive, &mut run)?;
    let tree = SharedTree::new(std::mem::take(&mut run.tree));

    let files: usize = tables.ranks.iter().map(|rank| rank.locations.len()).sum();
    let (done, total) = (AtomicU64::new(0), files as u64 * STEPS_PER_FILE);
    let advance = |steps| progress(done.fetch_add(steps, Ordering::Relaxed) + steps, total);
    let loader = Loader { archive: &archive, tables: &tables, tree: &tree, advance: &advance };
    let mut ranks: Vec<LoadedRank> = (0..run.world_size)
        .into_par_iter()
        .map_init(|| Scratch::new(&loader), |scratch, rank| loader.load_rank(Rank(rank), scratch))
        .collect::<Result<_, _>>()?;

    rank::distrust_without_local_definitions(&mut ranks, archive.anchor());
    if ranks.iter().all(|rank| rank.process.threads.is_empty()) {
        let cause = ranks.iter_mut().find_map(|rank| rank.fault.take());
        return Err(cause.map_or(Otf2LoadError::Unusable("it holds no events"), |e| (*e).into()));
    }
    rank::identify_clocks(&mut ranks, &tables);
    gaps::drop_doubtful_pairs(&mut ranks, &run.communicators);

    run.tree = tree.finish(&mut run.notices);
    run.notices.extend(problems::notices(&ranks, &run.tree));
    run.complete = tables.is_whole
        && ranks.iter().all(|rank| {
            rank.process.ending == Ending::Finished && !rank.problems.any(Problem::LOSE_EVENTS)
        });
    let program = ranks.iter().find_map(|rank| rank.program);
    run.program = program.map(|path| run.tree.name(path).to_owned());
    let processes = ranks.into_iter().map(|rank| rank.process);
    run.processes = processes.filter(|process| !process.threads.is_empty()).collect();
    run.processes.shrink_to_fit();
    Ok(run)
}
