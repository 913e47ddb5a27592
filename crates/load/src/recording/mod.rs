//! Loads a Laggard recording.
//!
//! Each rank is [replayed](replay) by itself, with times in its own ticks. The ranks meet only in
//! the tables of [call paths](stacks) and [communicators], and when [clocks] become one.

mod clocks;
mod communicators;
mod drafts;
mod dwelling;
mod ending;
mod file;
mod gaps;
mod jobs;
mod lane;
mod live;
mod mpi_memory;
mod notices;
mod operations;
mod plain;
mod pools;
mod rank;
mod replay;
mod samples;
mod sites;
mod stacks;
mod totals;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use laggard_format::chunk::ReadError;
use laggard_model::{EmptySelection, Ending, Run};
use rayon::prelude::*;

use crate::readers::with_readers;
use crate::scope::Budget;
use crate::symbols::Symbols;
use crate::window::Window;
use crate::{OverBudget, Scope};
use communicators::CommunicatorTable;
use file::RankFile;
pub use live::{Live, LiveRank};
use stacks::SharedTree;

/// The largest `MPI_COMM_WORLD` that is loaded.
const MOST_RANKS: u32 = 1 << 24;
/// The memory that a rank takes whatever it did, with its resources and its rows in the report.
const BYTES_A_RANK: u64 = 16_000;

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

/// Why a recording gives no run at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    /// The folder cannot be listed.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Folder(PathBuf, std::io::Error),
    /// It has no rank's file.
    #[error("{} is not a recording: it has no rank-N.laggard file", .0.display())]
    NoRanks(PathBuf),
    /// The probe left the reason why it did not record.
    #[error("nothing was recorded in {}: {}", .0.display(), .1)]
    NotRecorded(PathBuf, String),
    /// A file is of a newer version, or it and all the others cannot be read.
    #[error("cannot read {}: {}", .0.display(), .1)]
    File(PathBuf, ReadError),
    /// No rank got as far as writing a call.
    #[error("{} holds no MPI call: the job ended as it started; record it again", .0.display())]
    NoCalls(PathBuf),
    /// The job that was asked for is not there.
    #[error("there is no job {0}: the recording holds {1}, counted from 1")]
    NoSuchJob(usize, usize),
    /// It does not fit in the memory at hand.
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    /// The window that was asked for holds nothing.
    #[error(transparent)]
    Window(#[from] EmptySelection),
}

/// What the ranks share while they are loaded.
struct Tables {
    tree: Mutex<SharedTree>,
    symbols: Mutex<Symbols>,
    communicators: Mutex<CommunicatorTable>,
    /// In nanoseconds since the first rank began, which was at `origin` by the wall clock.
    window: Option<Window>,
    origin: i64,
    budget: Budget,
}

/// A panic ends the whole load, so a poisoned lock is never relied on.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
    let workers = &scope.workers;
    let Some((job, mut notices)) = jobs::choose(folder, options.job, workers)? else {
        return plain::load(folder).ok_or_else(|| jobs::why_none(folder));
    };
    let (first, size) = (&job.first, job.files.iter().map(|entry| entry.size).sum());
    let tables = Tables {
        tree: Mutex::default(),
        symbols: Mutex::new(Symbols::new(folder, &options.debug_folders)),
        communicators: Mutex::new(CommunicatorTable::new(first.world_size)),
        window: Window::of(scope, 0)?,
        origin: job.started,
        budget: Budget::new(
            scope.room_with(job.files.len()),
            job.files.len() as u64 * BYTES_A_RANK,
            size,
        ),
    };
    let done = AtomicU64::new(0);
    let mut ranks: Vec<_> = job.files.iter().map(|_| None).collect();
    let load = |(entry, rank): (jobs::Entry, &mut Option<_>)| {
        let file = RankFile::read(&folder.join(entry.name), entry.process);
        *rank = rank::load(file, entry.size, &tables)?;
        progress(done.fetch_add(entry.size, Relaxed) + entry.size, size);
        Ok::<_, OverBudget>(())
    };
    with_readers(ranks.len(), || job.files.into_par_iter().zip(&mut ranks).try_for_each(load))?;
    #[expect(clippy::filter_map_identity, reason = "unlike `flatten`, this needs no second list")]
    let mut ranks: Vec<_> = ranks.into_iter().filter_map(|rank| rank).collect();
    if !workers.any(!ranks.is_empty()) {
        return Err(RecordingError::NoCalls(folder.to_owned()));
    }
    clocks::unify(&mut ranks, job.started, workers);
    let (found, is_everyone_there) = notices::about(&ranks, first.world_size, workers);
    notices.extend(found);
    let is_partial =
        |rank: &rank::Replayed| rank.process.ending != Ending::Finished || rank.damage.is_some();
    let complete = !workers.any(!is_everyone_there || ranks.iter().any(is_partial));

    fn own<T>(mutex: Mutex<T>) -> T {
        mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
    let resources = ranks.iter_mut().map(|rank| std::mem::take(&mut rank.resources));
    let resources = resources.filter(|resources| resources.is_read()).collect();
    let mut processes: Vec<_> = ranks.into_iter().map(|rank| rank.process).collect();
    processes.shrink_to_fit();
    if let Some(window) = &tables.window {
        processes.par_iter_mut().for_each(|process| window.keep(process));
    }
    notices.extend(mpi_memory::notices(&processes, workers));
    notices.extend(own(tables.symbols).finish(workers));
    let mut run = Run {
        ends_early: false,
        counts_bytes_by_member: false,
        is_sampled: true,
        resources,
        world_size: first.world_size,
        program: Some(first.program.clone()),
        mpi_library: Some(first.mpi_library.clone()),
        complete,
        tree: own(tables.tree).finish(&mut processes, workers),
        communicators: own(tables.communicators).finish(&mut processes, workers),
        processes,
        notices,
    };
    tables.window.map(|window| window.finish(&mut run, scope)).transpose()?;
    Ok(run)
}
