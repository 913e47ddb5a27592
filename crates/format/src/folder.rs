//! The names of the files in a recording's folder.

use std::io;
use std::path::{Path, PathBuf};

/// Function names and source lines, saved by the first report.
pub const NAMES_FILE: &str = "names.json";
/// What `laggard jobs` found, for the next time.
pub const SUMMARY_FILE: &str = "laggard-summary.json";
/// Says why a job that was to be recorded here was not.
pub const REASON_FILE: &str = "not-recorded.txt";

/// A rank's file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RankFile {
    /// The rank.
    pub rank: u32,
    /// 1, or more where earlier jobs in the folder took the lower numbers for this rank.
    pub turn: u32,
    /// Where it is.
    pub path: PathBuf,
}

/// The name of a rank's file.
pub fn rank_file_name(rank: u32, turn: u32) -> String {
    match turn {
        1 => format!("rank-{rank}.laggard"),
        _ => format!("rank-{rank}.{turn}.laggard"),
    }
}

/// The index that a report saves beside a rank's file.
pub fn index_file(rank_file: &Path) -> PathBuf {
    rank_file.with_extension("index")
}

/// The name of the file with the resources of a program that has not called MPI.
pub fn plain_file_name(rank: u32) -> String {
    format!("process-{rank}.laggard")
}

fn parse(path: PathBuf, prefix: &str) -> Option<RankFile> {
    let numbers = path.file_name()?.to_str()?.strip_prefix(prefix)?.strip_suffix(".laggard")?;
    let (rank, turn) = numbers.split_once('.').unwrap_or((numbers, "1"));
    Some(RankFile { rank: rank.parse().ok()?, turn: turn.parse().ok()?, path })
}

/// The rank that a file's name says.
pub fn rank_of_file(path: &Path) -> Option<u32> {
    parse(path.to_owned(), "rank-").map(|file| file.rank)
}

/// The ranks' files in a folder, ordered by rank and turn.
pub fn rank_files(folder: &Path) -> io::Result<Vec<RankFile>> {
    list(folder, "rank-")
}

/// The files of programs without MPI in a folder. They count only where no rank has a file.
pub fn plain_files(folder: &Path) -> io::Result<Vec<RankFile>> {
    list(folder, "process-")
}

fn list(folder: &Path, prefix: &str) -> io::Result<Vec<RankFile>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        files.extend(parse(entry?.path(), prefix));
    }
    files.sort();
    Ok(files)
}
