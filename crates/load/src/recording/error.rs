//! Why a recording cannot be loaded.

use std::path::PathBuf;

use laggard_format::chunk::ReadError;
use laggard_model::EmptySelection;

use crate::budget::OverBudget;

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
    /// The folder's subfolders are not the nodes of one job. Two of them follow it.
    #[error("{} holds several recordings, such as {} and {}; give one of them, or rank all with `laggard jobs`", .0[0].display(), .0[1].display(), .0[2].display())]
    SeveralRecordings([PathBuf; 3]),
    /// The probe left the reason why it did not record.
    #[error("nothing was recorded in {}: {}", .0.display(), .1)]
    NotRecorded(PathBuf, String),
    /// A file is of a newer version, or it and all the others cannot be read.
    #[error("cannot read {}: {}", .0.display(), .1)]
    File(PathBuf, ReadError),
    /// No rank got as far as writing a call.
    #[error("{} holds no MPI call: the job ended as it started; record it again", .0.display())]
    NoCalls(PathBuf),
    /// The same, since the files are damaged.
    #[error("{} is damaged, and no rank's first calls can be read: {}", .0.display(), .1)]
    Damaged(PathBuf, String),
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
