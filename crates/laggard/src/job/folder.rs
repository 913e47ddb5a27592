//! The folder that a job is recorded in: its name, and that no recording in it is lost.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use laggard_format::folder::{
    NAMES_FILE, REASON_FILE, RankFile, SUMMARY_FILE, index_file, plain_file_name, plain_files,
    rank_file_name, rank_files,
};
use laggard_host::Launch;

use super::program;
use crate::page_file::{PAGE_FILE, is_page};

/// Longer names of programs and jobs are cut, so that the folder's name can be typed.
const MAX_NAME_CHARACTERS: usize = 60;

/// Keeps only what needs no quoting in a shell.
fn plain(text: &str) -> String {
    text.chars()
        .take(MAX_NAME_CHARACTERS)
        .map(|c| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' })
        .collect()
}

fn base_name(command: &[OsString]) -> String {
    format!("laggard-{}", plain(&program::name(command)))
}

/// A folder that was not there. It is made here, so that two jobs cannot both choose it.
pub fn fresh(command: &[OsString]) -> PathBuf {
    let base = base_name(command);
    let mut names =
        std::iter::once(base.clone()).chain((2..).map(|number| format!("{base}-{number}")));
    let is_taken = |name: &String| {
        std::fs::create_dir(name).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
    };
    names.find(|name| !is_taken(name)).unwrap_or_default().into()
}

/// A name that all ranks of one launch choose without communicating, also those of different programs.
pub fn for_launch(command: &[OsString], launch: &Launch) -> PathBuf {
    match (&launch.job, launch.rank) {
        (Some(job), _) => format!("laggard-{}", plain(job)).into(),
        (None, Some(_)) => base_name(&command[..1]).into(),
        (None, None) => fresh(&command[..1]),
    }
}

/// Makes the folder if need be, checks that it can be written, and gives its absolute path.
pub fn create(folder: &Path) -> io::Result<PathBuf> {
    std::fs::create_dir_all(folder)?;
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?;
    std::path::absolute(folder)
}

/// The files of ranks and of programs without MPI. A folder that cannot be read has none.
pub fn all_files(folder: &Path) -> impl Iterator<Item = RankFile> {
    [rank_files(folder), plain_files(folder)].into_iter().flatten().flatten()
}

/// Refuses a folder that holds a recording, or else removes the recording's files and no others.
pub fn claim(folder: &Path, overwrite: bool) -> Result<()> {
    clear(folder, all_files(folder).map(|file| file.path).collect(), overwrite)?;
    remove(&folder.join(REASON_FILE))
}

/// The same for one rank, whose siblings may be writing their files already. So each handles
/// its own file, and rank 0 for those that belong to no rank of this job.
pub fn claim_for_rank(folder: &Path, launch: &Launch, overwrite: bool) -> Result<()> {
    let Some(rank) = launch.rank else { return claim(folder, overwrite) };
    let turns = (1..).map(|turn| folder.join(rank_file_name(rank, turn)));
    let mut files: Vec<_> = turns.take_while(|path| path.exists()).collect();
    files.extend(Some(folder.join(plain_file_name(rank))).filter(|path| path.exists()));
    if let (0, Some(size)) = (rank, launch.size) {
        files.extend(all_files(folder).filter(|file| file.rank >= size).map(|file| file.path));
    }
    clear(folder, files, overwrite)
}

fn clear(folder: &Path, files: Vec<PathBuf>, overwrite: bool) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    if !overwrite {
        bail!(
            "{} is in use: it already holds a recording; choose another folder with -o, or add --overwrite",
            folder.display()
        );
    }
    let page = Some(folder.join(PAGE_FILE)).filter(|page| is_page(page));
    let derived = [NAMES_FILE, SUMMARY_FILE].map(|name| folder.join(name));
    files.iter().try_for_each(|file| remove(&index_file(file)))?;
    files.iter().chain(&derived).chain(&page).try_for_each(|file| remove(file))
}

fn remove(file: &Path) -> Result<()> {
    match std::fs::remove_file(file) {
        Err(_) if !file.exists() => Ok(()),
        result => result.with_context(|| {
            format!("cannot remove {}; choose another folder with -o", file.display())
        }),
    }
}

/// Writes down for `report` why nothing was recorded, if the folder can be written.
pub fn leave_reason(folder: &Path, reason: &str) {
    let _ = create(folder).and_then(|folder| std::fs::write(folder.join(REASON_FILE), reason));
}
