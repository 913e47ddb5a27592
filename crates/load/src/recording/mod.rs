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
//!
//! Of a [`long`] recording, step 2 keeps only an [`outline`]. The analysis then has the calls replayed
//! again, a slice of time after another. They are read twice since a gap's functions are known only
//! from the samples of all gaps like it.

mod attribution;
mod call_chunks;
mod call_stream;
mod clocks;
mod communicators;
mod ending;
mod error;
mod file;
mod files;
mod find;
mod index;
mod jobs;
mod last_second;
mod live;
mod long;
mod mpi_memory;
mod notices;
mod operations;
mod outline;
mod phases;
mod plain;
mod rank;
mod repair;
mod replay;
mod samples;
mod scale;
mod shared;
mod sites;
mod stacks;
mod team;
mod totals;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use laggard_model::{Ending, Nanos, Run, SliceSize};
use rayon::prelude::*;

use self::communicators::CommunicatorTable;
pub use self::error::RecordingError;
pub use self::find::{find_inputs, recording_files};
use self::jobs::{FIXED_BYTES_PER_RANK, Job, JobFile};
pub use self::live::{Live, LiveRank};
use self::long::{JobSize, LongRecording, RankSource, needs_slices};
use self::rank::{LoadedRank, NoCalls};
use self::shared::Shared;
use crate::budget::{MemoryForecast, OverBudget};
use crate::lock::locked;
use crate::readers::with_readers;
use crate::scope::{Scope, Slicing};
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
    let Some((job, notices)) = jobs::choose(folder, options.job, workers)? else {
        return plain::load(folder).ok_or_else(|| jobs::why_none(folder));
    };
    let size = JobSize {
        bytes: workers.sum(job.files.iter().map(|file| file.size).sum()),
        ranks: workers.sum(job.files.len() as u64),
    };
    let load =
        |scope: &Scope, slice_size| load_job(folder, &job, options, scope, slice_size, progress);
    let mut run = match scope.slicing {
        Slicing::Never => load(scope, None)?,
        Slicing::Calls(calls) => load(scope, Some(size.slices_of(calls)))?,
        // How much of a long run is in a window shows only as it is read.
        Slicing::IfLong if size.is_long() && scope.from.or(scope.to).is_none() => {
            load(scope, Some(size.slices()))?
        }
        Slicing::IfLong => {
            let mut modest = scope.clone();
            modest.memory_budget =
                Some(scope.memory_budget.unwrap_or(u64::MAX).min(size.most_memory_whole()));
            match load(&modest, None) {
                Ok(run) if !workers.any(needs_slices(&run)) => run,
                Ok(_) | Err(RecordingError::OverBudget(_)) => load(scope, Some(size.slices()))?,
                Err(error) => return Err(error),
            }
        }
    };
    run.notices.splice(..0, notices);
    Ok(run)
}

/// With a `slice_size`, the timelines are left unread.
fn load_job(
    folder: &Path,
    job: &Job,
    options: &RecordingOptions,
    scope: &Scope,
    slice_size: Option<SliceSize>,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Run, RecordingError> {
    let workers = &scope.workers;
    let world_size = job.first.world_size;
    let size = job.files.iter().map(|file| file.size).sum();
    let window = Window::of(scope, 0)?;
    let budget = scope.budget_for(job.files.len());
    let fixed_bytes = job.files.len() as u64 * FIXED_BYTES_PER_RANK;
    let shared = Arc::new(Shared {
        tree: Mutex::default(),
        symbols: Arc::new(Mutex::new(Symbols::new(
            &find::names_folder(folder),
            &options.debug_folders,
        ))),
        communicators: Arc::new(Mutex::new(CommunicatorTable::new(world_size))),
        origin: job.started,
        window,
        forecast: MemoryForecast::new(budget, fixed_bytes, size),
        slice_size,
    });
    let ranks = load_ranks(folder, &job.files, &shared, &|done| progress(done, size));
    // Where a refusal leads to another try, all workers must know of it.
    if scope.slicing == Slicing::IfLong && slice_size.is_none() && workers.any(ranks.is_err()) {
        return Err(ranks.err().unwrap_or(OverBudget { need: 0 }).into());
    }
    let mut damaged: Vec<_> =
        job.unreadable.iter().map(|file| (file.rank, file.error.clone())).collect();
    let ranks = ranks?.into_iter().zip(&job.files).filter_map(|(rank, file)| {
        rank.map_err(|NoCalls { damage }| {
            damaged.extend(damage.map(|fault| (file.process.rank, fault)))
        })
        .ok()
    });
    let mut ranks: Vec<LoadedRank> = ranks.collect();
    if !workers.any(!ranks.is_empty()) {
        return Err(match workers.all_gather(damaged.pop()).into_iter().flatten().next() {
            Some((_, fault)) => RecordingError::Damaged(folder.to_owned(), fault),
            None => RecordingError::NoCalls(folder.to_owned()),
        });
    }

    let conversions = clocks::unify(&mut ranks, job.started, workers);

    let mut notices = notices::about_ranks(&ranks, workers);
    let missing = notices::about_missing_ranks(&ranks, damaged, world_size, workers);
    let is_partial =
        |rank: &LoadedRank| rank.process.ending != Ending::Finished || rank.damage.is_some();
    let complete = !workers.any(!missing.is_empty() || ranks.iter().any(is_partial));
    let has_finished =
        missing.is_empty() && ranks.iter().all(|rank| rank.process.ending == Ending::Finished);
    notices.extend(missing);

    let resources = ranks.iter_mut().map(|rank| std::mem::take(&mut rank.resources));
    let resources = resources.filter(|resources| resources.is_read()).collect();
    let sources = ranks.iter_mut().zip(conversions).filter_map(|(rank, conversion)| {
        Some(RankSource {
            rank: rank.process.rank,
            conversion,
            state: Mutex::new(*rank.long.take()?),
        })
    });
    let sources: Vec<_> = sources.collect();
    let mut processes: Vec<_> = ranks.into_iter().map(|rank| rank.process).collect();
    processes.shrink_to_fit();
    if let Some(window) = &shared.window {
        processes.par_iter_mut().for_each(|process| window.keep(process));
    }
    notices.extend(notices::about_mpi_memory(&processes, workers));
    notices.extend(locked(&shared.symbols).finish(workers));
    // The second replay of a long run looks its paths and communicators up under their first ids.
    let tree = locked(&shared.tree).clone();
    let (tree, paths) = tree.finish(&mut processes, workers);
    let table = locked(&shared.communicators).clone();
    let (communicators, communicator_ids) = table.finish(&mut processes, workers);
    for rank in repair::count_losses(
        &sources,
        has_finished,
        communicator_ids.as_deref(),
        &communicators,
        workers,
    ) {
        let place = processes.partition_point(|process| process.rank < rank);
        processes[place].lacks_operations = false;
    }
    notices.extend(notices::about_lost_operations(&processes, workers));
    let window = shared.window.as_ref().map_or(Nanos::MIN..Nanos::MAX, |own| own.times.clone());
    let unread = slice_size.map(|size| {
        LongRecording { ranks: sources, paths, communicators: communicator_ids, window }
            .into_unread(size)
    });

    let mut run = Run {
        ends_early: false,
        counts_bytes_by_member: false,
        is_sampled: true,
        resources,
        world_size,
        program: Some(job.first.program.clone()),
        mpi_library: Some(job.first.mpi_library.clone()),
        complete,
        tree,
        communicators,
        unread,
        processes,
        notices,
    };
    if let Some(window) = &shared.window {
        window.finish(&mut run, scope)?;
    }
    Ok(run)
}

/// In the order of the files. `progress` gets the bytes done.
fn load_ranks(
    folder: &Path,
    files: &[JobFile],
    shared: &Arc<Shared>,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Vec<Result<LoadedRank, NoCalls>>, OverBudget> {
    let done = AtomicU64::new(0);
    let advance = |bytes| progress(done.fetch_add(bytes, Relaxed) + bytes);
    let mut ranks: Vec<_> = files.iter().map(|_| Err(NoCalls { damage: None })).collect();
    with_readers(ranks.len(), || {
        files.par_iter().zip(&mut ranks).try_for_each(|(file, rank)| {
            *rank = rank::load(&folder.join(&file.name), file, shared, &advance)?;
            Ok(())
        })
    })?;
    Ok(ranks)
}
