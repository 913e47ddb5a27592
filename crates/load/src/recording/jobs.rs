//! Sorts a folder's files into jobs. A script may launch several, and their ranks must not mix.

use std::collections::BTreeMap;
use std::path::Path;

use laggard_format::chunk::ReadError;
use laggard_format::folder::{REASON_FILE, rank_files};
use laggard_format::meta::Process;
use laggard_model::Notice;
use laggard_workers::{Owners, Workers};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::file::read_head;
use super::{BYTES_A_RANK, RecordingError};
use crate::readers::with_readers;
use crate::words::name_some;

/// One rank's file.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub name: String,
    pub process: Process,
    pub size: u64,
    started: i64,
}

/// One `MPI_COMM_WORLD`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Job {
    /// Its lowest rank.
    pub first: Process,
    /// When its earliest rank began, by the wall clock.
    pub started: i64,
    /// The files of this process's share, by rank.
    pub files: Vec<Entry>,
}

/// A file that cannot be read, and why.
type Unreadable = (String, String);

/// The job to load, and notices of what else is in the folder. `None` if it has no rank's file.
pub(super) fn choose(
    folder: &Path,
    wanted: Option<usize>,
    workers: &Workers,
) -> Result<Option<(Job, Vec<Notice>)>, RecordingError> {
    let (names, owners) = deal(folder, workers)?;
    if !workers.any(!names.is_empty()) {
        return Ok(None);
    }
    let heads: Vec<_> = with_readers(names.len(), || {
        names.into_par_iter().map(|name| (read_head(&folder.join(&name)), name)).collect()
    });
    let (mut entries, mut unreadable) = (Vec::new(), Vec::new());
    for (head, name) in heads {
        match head {
            Err(error @ ReadError::Newer(_)) => {
                return Err(RecordingError::File(folder.join(name), error));
            }
            Err(error) => unreadable.push((name, error.to_string())),
            Ok((process, started, size)) => entries.push(Entry { name, process, size, started }),
        }
    }
    let (entries, unreadable) = (workers.gather(entries), workers.gather(unreadable));
    let (mut shares, mut notices) = (workers.one_for_each::<Job>(), Vec::new());
    if workers.is_first() {
        let files = pick(folder, entries, &unreadable, wanted, &mut notices)?;
        let started = files.iter().map(|entry| entry.started).min().unwrap_or(0);
        shares
            .iter_mut()
            .for_each(|job| (job.first, job.started) = (files[0].process.clone(), started));
        files.into_iter().for_each(|entry| shares[owners.of(entry.process.rank)].files.push(entry));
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

/// The first process lists the folder and divides the ranks. Gives the names of this one's files.
fn deal(folder: &Path, workers: &Workers) -> Result<(Vec<String>, Owners), RecordingError> {
    let listed = workers.is_first().then(|| rank_files(folder)).transpose();
    let files = listed.map_err(|error| RecordingError::Folder(folder.to_owned(), error))?;
    let files = files.unwrap_or_default();
    let size = |path: &Path| match workers.count() {
        1 => 0,
        _ => path.metadata().map_or(0, |file| file.len()) + BYTES_A_RANK / 16,
    };
    let shares = workers.shares(&files.par_iter().map(|file| size(&file.path)).collect::<Vec<_>>());
    let lowest =
        shares.into_iter().map(|own| files[own].first().map_or(u32::MAX, |file| file.rank));
    let (owners, mut names) =
        (Owners::new(lowest.collect()), workers.one_for_each::<Vec<String>>());
    for file in files {
        let name = file.path.file_name().unwrap_or_default().display().to_string();
        names[owners.of(file.rank)].push(name);
    }
    Ok((workers.all_to_all(names).swap_remove(0), owners))
}

/// The files of the wanted job, by rank. There is at least one.
fn pick(
    folder: &Path,
    entries: Vec<Entry>,
    unreadable: &[Unreadable],
    wanted: Option<usize>,
    notices: &mut Vec<Notice>,
) -> Result<Vec<Entry>, RecordingError> {
    let mut launches = BTreeMap::<_, Vec<Entry>>::new();
    for entry in entries {
        launches
            .entry((entry.process.job.clone(), entry.process.world_size))
            .or_default()
            .push(entry);
    }
    let mut jobs: Vec<Vec<Entry>> = Vec::new();
    for mut files in launches.into_values() {
        // Where the launcher gives no name, a rank's k-th file goes with the others' k-th.
        files.sort_by_key(|entry| entry.process.rank);
        let (first, mut turn, mut last) = (jobs.len(), 0, None);
        for entry in files {
            let is_again = last.replace(entry.process.rank) == Some(entry.process.rank);
            turn = if is_again { turn + 1 } else { first };
            jobs.resize_with(jobs.len().max(turn + 1), Vec::new);
            jobs[turn].push(entry);
        }
    }
    jobs.sort_by_key(|files| files[0].started);
    let size = |&job: &usize| jobs[job].iter().map(|entry| entry.size).sum::<u64>();
    let Some(largest) = (0..jobs.len()).max_by_key(size) else {
        let path = folder.join(unreadable.last().map_or("", |file| &file.0));
        let error = read_head(&path).err().unwrap_or(ReadError::Foreign);
        return Err(RecordingError::File(path, error));
    };
    let number = wanted.unwrap_or(largest + 1);
    if !(1..=jobs.len()).contains(&number) {
        return Err(RecordingError::NoSuchJob(number, jobs.len()));
    }

    if !unreadable.is_empty() {
        let files: Vec<_> =
            unreadable.iter().map(|(name, why)| format!("{name} ({why})")).collect();
        notices.push(Notice::new("unreadable_file", format!("Left out: {}.", name_some(&files))));
    }
    if jobs.len() > 1 {
        let describe = |(files, number): (&Vec<Entry>, usize)| {
            let Process { program, world_size, .. } = &files[0].process;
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
    Ok(jobs.swap_remove(number - 1))
}
