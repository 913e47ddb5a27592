//! Loads a Laggard recording.
//!
//! [`jobs`] picks the files. Each [`rank`] is then made by itself, with times in its own ticks:
//!
//! 1. [`mod@file`] joins the chunks into a stream of calls and streams of samples for each thread.
//! 2. [`replay`] lays the calls out as timelines, and has [`operations`] follow their requests.
//! 3. [`attribution`] divides the time between calls among the functions that were sampled, and
//!    [`phases`] the time before and after them.
//! 4. [`team`] accounts for the threads that work beside the main one.
//!
//! The ranks meet only in the tables of [call paths](stacks) and [`communicators`], and when their
//! [`clocks`] become one.

mod attribution;
mod call_stream;
mod clocks;
mod communicators;
mod ending;
mod error;
mod file;
mod files;
mod find;
mod jobs;
mod last_second;
mod live;
mod mpi_memory;
mod notices;
mod operations;
mod phases;
mod plain;
mod rank;
mod replay;
mod samples;
mod scale;
mod shared;
mod sites;
mod stacks;
mod team;
mod totals;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use laggard_model::{Ending, Run};
use rayon::prelude::*;

use self::communicators::CommunicatorTable;
pub use self::error::RecordingError;
use self::file::RankFile;
pub use self::find::{find_inputs, recording_files};
use self::jobs::{FIXED_BYTES_PER_RANK, JobFile};
pub use self::live::{Live, LiveRank};
use self::rank::LoadedRank;
use self::shared::Shared;
use crate::budget::{MemoryForecast, OverBudget};
use crate::lock::unlocked;
use crate::readers::with_readers;
use crate::scope::Scope;
use crate::symbols::Symbols;
use crate::window::Window;

/// Choices in loading a recording.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RecordingOptions {
    /// Which of several MPI jobs in the folder to load, counted from 1 in the order of their start.
    /// By default it is the one with the most data.
    pub job: Option<usize>,
    /// Where to look for binaries that have moved and for debug files, before the system's places.
    pub debug_folders: Vec<PathBuf>,
}

/// Loads the recording in a folder, as far as it goes, and saves the names of its functions there.
/// `progress` gets the bytes done and their total.
pub fn load_recording(
    folder: &Path,
    options: &RecordingOptions,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Run, RecordingError> {
    load_recording_within(folder, options, &Scope::default(), progress)
}

/// As [`load_recording`], for a window of time, a share of the ranks or a limit on memory. Of a
/// program without MPI, every process gets all.
pub fn load_recording_within(
    folder: &Path,
    options: &RecordingOptions,
    scope: &Scope,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Run, RecordingError> {
    laggard_workers::start_pool();
    let workers = &scope.workers;
    let Some((job, mut notices)) = jobs::choose(folder, options.job, workers)? else {
        return plain::load(folder).ok_or_else(|| jobs::why_none(folder));
    };
    let world_size = job.first.world_size;
    let size = job.files.iter().map(|file| file.size).sum();
    let window = Window::of(scope, 0)?;
    let budget = scope.budget_for(job.files.len());
    let shared = Shared {
        tree: Mutex::default(),
        symbols: Mutex::new(Symbols::new(&find::names_folder(folder), &options.debug_folders)),
        communicators: Mutex::new(CommunicatorTable::new(world_size)),
        origin: job.started,
        window,
        forecast: MemoryForecast::new(budget, job.files.len() as u64 * FIXED_BYTES_PER_RANK, size),
    };
    let mut ranks = load_ranks(folder, job.files, &shared, &|done| progress(done, size))?;
    if !workers.any(!ranks.is_empty()) {
        return Err(RecordingError::NoCalls(folder.to_owned()));
    }
    clocks::unify(&mut ranks, job.started, workers);

    notices.extend(notices::about_ranks(&ranks, workers));
    let missing = notices::about_missing_ranks(&ranks, world_size, workers);
    let is_partial =
        |rank: &LoadedRank| rank.process.ending != Ending::Finished || rank.damage.is_some();
    let complete = !workers.any(missing.is_some() || ranks.iter().any(is_partial));
    notices.extend(missing);

    let resources = ranks.iter_mut().map(|rank| std::mem::take(&mut rank.resources));
    let resources = resources.filter(|resources| resources.is_read()).collect();
    let mut processes: Vec<_> = ranks.into_iter().map(|rank| rank.process).collect();
    processes.shrink_to_fit();
    if let Some(window) = &shared.window {
        processes.par_iter_mut().for_each(|process| window.keep(process));
    }
    notices.extend(notices::about_mpi_memory(&processes, workers));
    notices.extend(unlocked(shared.symbols).finish(workers));
    let mut run = Run {
        ends_early: false,
        counts_bytes_by_member: false,
        is_sampled: true,
        resources,
        world_size,
        program: Some(job.first.program),
        mpi_library: Some(job.first.mpi_library),
        complete,
        tree: unlocked(shared.tree).finish(&mut processes, workers),
        communicators: unlocked(shared.communicators).finish(&mut processes, workers),
        processes,
        notices,
    };
    if let Some(window) = shared.window {
        window.finish(&mut run, scope)?;
    }
    Ok(run)
}

/// The ranks that wrote any call, in the order of the files. `progress` gets the bytes done.
fn load_ranks(
    folder: &Path,
    files: Vec<JobFile>,
    shared: &Shared,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Vec<LoadedRank>, OverBudget> {
    let done = AtomicU64::new(0);
    let mut ranks: Vec<Option<LoadedRank>> = files.iter().map(|_| None).collect();
    with_readers(ranks.len(), || {
        files.into_par_iter().zip(&mut ranks).try_for_each(|(file, rank)| {
            let contents = RankFile::read(&folder.join(file.name), file.process);
            *rank = rank::load(contents, file.size, shared)?;
            progress(done.fetch_add(file.size, Relaxed) + file.size);
            Ok(())
        })
    })?;
    #[expect(clippy::filter_map_identity, reason = "unlike `flatten`, this needs no second list")]
    Ok(ranks.into_iter().filter_map(|rank| rank).collect())
}
