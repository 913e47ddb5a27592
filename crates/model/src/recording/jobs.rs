//! Sorts a folder's files into jobs. A script may launch several, and their ranks must not mix.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use laggard_format::chunk::ReadError;
use laggard_format::folder::{REASON_FILE, rank_files};
use laggard_format::meta::Process;
use rayon::prelude::*;

use super::RecordingError;
use super::file::read_head;
use crate::Notice;
use crate::words::name_some;

/// One rank's file.
pub(super) struct Entry {
    pub path: PathBuf,
    pub process: Process,
    pub size: u64,
    started: i64,
}

/// The files of one `MPI_COMM_WORLD`, by rank. There is at least one.
#[derive(Default)]
pub(super) struct Job {
    pub files: Vec<Entry>,
}

impl Job {
    pub fn size(&self) -> u64 {
        self.files.iter().map(|entry| entry.size).sum()
    }
}

/// The job to load, and notices of what else is in the folder.
pub(super) fn choose(
    folder: &Path,
    wanted: Option<usize>,
) -> Result<(Job, Vec<Notice>), RecordingError> {
    let files =
        rank_files(folder).map_err(|error| RecordingError::Folder(folder.to_owned(), error))?;
    let heads: Vec<_> =
        files.into_par_iter().map(|file| (read_head(&file.path), file.path)).collect();
    let (mut jobs, mut turns, mut unreadable) =
        (BTreeMap::<_, Job>::new(), BTreeMap::new(), Vec::new());
    for (head, path) in heads {
        match head {
            Err(error @ ReadError::Newer(_)) => return Err(RecordingError::File(path, error)),
            Err(error) => unreadable.push((path, error)),
            Ok((process, started, size)) => {
                // Where the launcher gives no name, a rank's k-th file goes with the others' k-th.
                let launch = (process.job.clone(), process.world_size);
                let turn = turns.entry((launch.clone(), process.rank)).or_insert(0);
                *turn += 1;
                jobs.entry((launch, *turn)).or_default().files.push(Entry {
                    path,
                    process,
                    size,
                    started,
                });
            }
        }
    }
    let mut jobs: Vec<Job> = jobs.into_values().collect();
    jobs.iter_mut().for_each(|job| job.files.sort_by_key(|entry| entry.process.rank));
    jobs.sort_by_key(|job| job.files[0].started);
    let Some(largest) = (0..jobs.len()).max_by_key(|&index| jobs[index].size()) else {
        let reason = Some(folder.join(REASON_FILE)).filter(|file| file.is_file());
        return Err(
            match (unreadable.pop(), reason.and_then(|file| std::fs::read_to_string(file).ok())) {
                (Some((path, error)), _) => RecordingError::File(path, error),
                (None, Some(reason)) => RecordingError::NotRecorded(folder.to_owned(), reason),
                (None, None) => RecordingError::NoRanks(folder.to_owned()),
            },
        );
    };
    let number = wanted.unwrap_or(largest + 1);
    if !(1..=jobs.len()).contains(&number) {
        return Err(RecordingError::NoSuchJob(number, jobs.len()));
    }

    let mut notices = Vec::new();
    if !unreadable.is_empty() {
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let files: Vec<_> =
            unreadable.iter().map(|(path, error)| format!("{} ({error})", name(path))).collect();
        notices.push(Notice::new("unreadable_file", format!("Left out: {}.", name_some(&files))));
    }
    if jobs.len() > 1 {
        let describe = |(job, number): (&Job, usize)| {
            let Process { program, world_size, .. } = &job.files[0].process;
            format!("{number}: {program} on {world_size}")
        };
        let list: Vec<_> = jobs.iter().zip(1..).map(describe).collect();
        let message = format!(
            "The recording holds {} MPI jobs ({}). This is job {number}; choose another with --job.",
            jobs.len(),
            name_some(&list),
        );
        notices.push(Notice::new("several_jobs", message));
    }
    Ok((jobs.swap_remove(number - 1), notices))
}
