//! Sorts a folder's files into jobs. A script may launch several, and their ranks must not mix.

use std::collections::BTreeMap;
use std::path::Path;

use laggard_format::chunk::ReadError;
use laggard_format::folder::REASON_FILE;
use laggard_format::folder::rank_of_file;
use laggard_format::meta::Process;
use laggard_model::{JobSummary, Notice, UnreadableFile};
use laggard_workers::{Owners, Workers};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::error::RecordingError;
use super::file::{Head, read_head};
use super::find::recording_files;
use super::index::FileIdentity;
use crate::readers::with_readers;

/// The memory that a rank takes whatever it did, with its resources and its rows in the report.
pub(super) const FIXED_BYTES_PER_RANK: u64 = 16_000;
/// In dividing the ranks, each counts as if its file were this much larger: about the size of a
/// file that takes that memory.
const EXTRA_FILE_BYTES_PER_RANK: u64 = FIXED_BYTES_PER_RANK / 16;

/// One rank's file.
#[derive(Serialize, Deserialize)]
pub(super) struct JobFile {
    pub name: String,
    pub process: Process,
    pub size: u64,
    /// When the rank began, by the wall clock.
    started: i64,
}

impl JobFile {
    pub fn identity(&self) -> FileIdentity {
        FileIdentity { started: self.started, size: self.size }
    }
}

/// One `MPI_COMM_WORLD`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Job {
    /// Its lowest rank.
    pub first: Process,
    /// When its earliest rank began, by the wall clock.
    pub started: i64,
    /// The files of this worker's share, by rank.
    pub files: Vec<JobFile>,
    /// On the first worker: the files whose first chunks cannot be read.
    pub unreadable: Vec<UnreadableFile>,
}

/// The job to load, and notices of what else is in the folder. `None` if it has no rank's file.
/// This is collective.
pub(super) fn choose(
    folder: &Path,
    wanted: Option<usize>,
    workers: &Workers,
) -> Result<Option<(Job, Vec<Notice>)>, RecordingError> {
    let (names, owners) = divide_files(folder, workers)?;
    if !workers.any(!names.is_empty()) {
        return Ok(None);
    }
    let heads: Vec<_> = with_readers(names.len(), || {
        names.into_par_iter().map(|name| (read_head(&folder.join(&name)), name)).collect()
    });
    let mut files = Vec::new();
    let mut unreadable = Vec::new();
    for (head, name) in heads {
        match head {
            Err(error @ ReadError::Newer(_)) => {
                return Err(RecordingError::File(folder.join(name), error));
            }
            Err(error) => {
                let rank = rank_of_file(Path::new(&name)).unwrap_or(u32::MAX);
                unreadable.push(UnreadableFile { name, rank, error: error.to_string() });
            }
            Ok(Head { process, started, size }) => {
                files.push(JobFile { name, process, size, started })
            }
        }
    }
    let files = workers.gather(files);
    let unreadable = workers.gather(unreadable);

    let mut shares = workers.one_for_each::<Job>();
    let mut notices = Vec::new();
    if workers.is_first() {
        if files.is_empty() {
            let path = folder.join(unreadable.last().map_or("", |file| &file.name));
            let error = read_head(&path).err().unwrap_or(ReadError::Foreign);
            return Err(RecordingError::File(path, error));
        }
        if !unreadable.is_empty() {
            notices.push(Notice::UnreadableFiles(unreadable.clone()));
            shares[0].unreadable = unreadable;
        }
        let files = pick(sort_into_jobs(files), wanted, &mut notices)?;
        let started = files.iter().map(|file| file.started).min().unwrap_or(0);
        for share in &mut shares {
            share.first = files[0].process.clone();
            share.started = started;
        }
        for file in files {
            shares[owners.of(file.process.rank)].files.push(file);
        }
    }
    Ok(Some((workers.all_to_all(shares).swap_remove(0), notices)))
}

/// Why a folder has no rank's file.
pub(super) fn why_none(folder: &Path) -> RecordingError {
    let reason = Some(folder.join(REASON_FILE)).filter(|file| file.is_file());
    match reason.and_then(|file| std::fs::read_to_string(file).ok()) {
        Some(reason) => RecordingError::NotRecorded(folder.to_owned(), reason),
        None => RecordingError::NoRanks(folder.to_owned()),
    }
}

/// The first worker lists the folder and divides the ranks. Gives the names of this one's files.
fn divide_files(folder: &Path, workers: &Workers) -> Result<(Vec<String>, Owners), RecordingError> {
    let mut files = Vec::new();
    if workers.is_first() {
        files = recording_files(folder)?;
    }
    let size = |path: &Path| match workers.count() {
        1 => 0,
        _ => path.metadata().map_or(0, |file| file.len()) + EXTRA_FILE_BYTES_PER_RANK,
    };
    let sizes: Vec<_> = files.par_iter().map(|file| size(&file.path)).collect();
    let shares = workers.shares(&sizes).into_iter();
    let lowest_ranks = shares.map(|share| files[share].first().map_or(u32::MAX, |file| file.rank));
    let owners = Owners::new(lowest_ranks.collect());
    let mut names = workers.empty_lists();
    for file in files {
        let name = file.path.strip_prefix(folder).unwrap_or(&file.path).display().to_string();
        names[owners.of(file.rank)].push(name);
    }
    Ok((workers.all_to_all(names).swap_remove(0), owners))
}

/// The files of each job by rank, and the jobs in the order of their start.
fn sort_into_jobs(files: Vec<JobFile>) -> Vec<Vec<JobFile>> {
    let mut by_name_and_size = BTreeMap::<_, Vec<JobFile>>::new();
    for file in files {
        let key = (file.process.job.clone(), file.process.world_size);
        by_name_and_size.entry(key).or_default().push(file);
    }
    let mut jobs: Vec<Vec<JobFile>> = Vec::new();
    for mut files in by_name_and_size.into_values() {
        // Where the launcher gives no name, a rank's k-th file goes with the others' k-th.
        files.sort_by_key(|file| file.process.rank);
        let first_job = jobs.len();
        let mut job = first_job;
        let mut last_rank = None;
        for file in files {
            let is_same_rank = last_rank.replace(file.process.rank) == Some(file.process.rank);
            job = if is_same_rank { job + 1 } else { first_job };
            if job == jobs.len() {
                jobs.push(Vec::new());
            }
            jobs[job].push(file);
        }
    }
    jobs.sort_by_key(|files| files[0].started);
    jobs
}

/// The files of the job with the wanted number, or else of the one with the most data.
fn pick(
    mut jobs: Vec<Vec<JobFile>>,
    wanted: Option<usize>,
    notices: &mut Vec<Notice>,
) -> Result<Vec<JobFile>, RecordingError> {
    let size = |&job: &usize| jobs[job].iter().map(|file| file.size).sum::<u64>();
    let largest = (0..jobs.len()).max_by_key(size).unwrap_or(0);
    let chosen = wanted.unwrap_or(largest + 1);
    if !(1..=jobs.len()).contains(&chosen) {
        return Err(RecordingError::NoSuchJob(chosen, jobs.len()));
    }
    // The finding on a wrong launcher tells of the copies that it started.
    let copies = jobs[chosen - 1][0].process.foreign_launch.and_then(|launch| launch.processes);
    if jobs.len() > copies.unwrap_or(1) as usize {
        let summaries = jobs.iter().map(|files| {
            let Process { program, world_size, .. } = &files[0].process;
            JobSummary { program: program.clone(), ranks: *world_size }
        });
        notices.push(Notice::SeveralJobs { jobs: summaries.collect(), chosen });
    }
    Ok(jobs.swap_remove(chosen - 1))
}
