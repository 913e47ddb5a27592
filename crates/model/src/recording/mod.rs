//! Loads a Laggard recording.
//!
//! Each rank is [replayed](replay) by itself, with times in its own ticks. The ranks meet only in
//! the tables of [call paths](stacks) and [communicators], and when [clocks] become one.

mod clocks;
mod communicators;
mod drafts;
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
mod replay;
mod samples;
mod stacks;
mod totals;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use laggard_format::chunk::ReadError;
use rayon::prelude::*;

use crate::symbols::Symbols;
use crate::{Ending, Run};
use communicators::CommunicatorTable;
use file::RankFile;
pub use live::{Live, LiveRank};
use stacks::SharedTree;

/// The largest `MPI_COMM_WORLD` that is loaded.
const MOST_RANKS: u32 = 1 << 24;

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
}

/// What the ranks share while they are loaded.
struct Tables {
    tree: Mutex<SharedTree>,
    symbols: Mutex<Symbols>,
    communicators: Mutex<CommunicatorTable>,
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
    if let Some(run) = plain::load(folder) {
        return Ok(run);
    }
    let (job, mut notices) = jobs::choose(folder, options.job)?;
    let first = &job.files[0].process;
    let tables = Tables {
        tree: Mutex::default(),
        symbols: Mutex::new(Symbols::new(folder, &options.debug_folders)),
        communicators: Mutex::new(CommunicatorTable::new(first.world_size)),
    };
    let (done, total) = (AtomicU64::new(0), job.size());
    let mut ranks: Vec<_> = (job.files.par_iter())
        .filter_map(|entry| {
            let rank = replay::replay(RankFile::read(&entry.path, entry.process.clone()), &tables);
            progress(done.fetch_add(entry.size, Relaxed) + entry.size, total);
            rank
        })
        .collect();
    if ranks.is_empty() {
        return Err(RecordingError::NoCalls(folder.to_owned()));
    }
    clocks::unify(&mut ranks);
    notices.extend(notices::about(&ranks, first.world_size));
    notices.extend(mpi_memory::notices(ranks.iter().map(|rank| &rank.process)));
    let is_whole =
        |rank: &replay::Replayed| rank.process.ending == Ending::Finished && rank.damage.is_none();
    let complete = ranks.len() == first.world_size as usize && ranks.iter().all(is_whole);

    fn own<T>(mutex: Mutex<T>) -> T {
        mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
    notices.extend(own(tables.symbols).finish());
    let resources = ranks.iter_mut().map(|rank| std::mem::take(&mut rank.resources));
    Ok(Run {
        counts_bytes_by_member: false,
        resources: resources.filter(|resources| resources.is_read()).collect(),
        world_size: first.world_size,
        program: Some(first.program.clone()),
        mpi_library: Some(first.mpi_library.clone()),
        complete,
        tree: own(tables.tree).finish(),
        communicators: own(tables.communicators).finish(),
        processes: ranks.into_iter().map(|rank| rank.process).collect(),
        notices,
    })
}
