//! The small file in a recording that spares `laggard jobs` the analysis the next time.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use laggard_format::folder::{SUMMARY_FILE, plain_files};
use laggard_load::recording_files;
use laggard_output::{JobRow, write_json_line};
use serde::{Deserialize, Serialize};

use crate::destination::replace_whole;

/// The files of a running job all grow, so a few tell of a change. Looking at each would take long on a
/// parallel file system.
const CHECKED_FILES: usize = 4;
/// Room for a thousand jobs in one folder.
const MAX_SUMMARY_BYTES: u64 = 4 << 20;

/// What a summary was made of, and by.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    laggard: String,
    files: usize,
    /// Of some of the files, the bytes and the second of the last change.
    checked: Vec<(u64, i64)>,
}

#[derive(Serialize, Deserialize)]
struct Summary {
    stamp: Stamp,
    jobs: Vec<JobRow>,
}

/// The place of a recording's summary, and the recording as it is now.
pub struct SummaryFile {
    path: PathBuf,
    stamp: Stamp,
}

impl SummaryFile {
    /// `None` for an input that is no recording's folder.
    pub fn of(input: &Path) -> Option<SummaryFile> {
        let ranks = recording_files(input).ok().filter(|files| !files.is_empty());
        let files = ranks.or_else(|| plain_files(input).ok()).filter(|files| !files.is_empty())?;
        let checked = files.iter().step_by(files.len().div_ceil(CHECKED_FILES));
        let checked = checked.flat_map(|file| file.path.metadata());
        let stamp = Stamp {
            laggard: env!("CARGO_PKG_VERSION").to_owned(),
            files: files.len(),
            checked: checked.map(|file| (file.len(), file.mtime())).collect(),
        };
        Some(SummaryFile { path: input.join(SUMMARY_FILE), stamp })
    }

    /// The rows that were saved, unless they are out of date or cannot be read.
    pub fn read(&self) -> Option<Vec<JobRow>> {
        let file = self.path.is_file().then(|| File::open(&self.path))?.ok()?;
        let text = io::read_to_string(file.take(MAX_SUMMARY_BYTES)).ok()?;
        let Summary { stamp, jobs } = serde_json::from_str(&text).ok()?;
        (stamp == self.stamp && !jobs.is_empty()).then_some(jobs)
    }

    pub fn write(self, jobs: &[JobRow]) -> io::Result<()> {
        let summary = Summary { stamp: self.stamp, jobs: jobs.to_vec() };
        replace_whole(&self.path, |file| write_json_line(&summary, file))
    }
}
