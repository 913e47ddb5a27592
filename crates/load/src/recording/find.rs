//! Finds a recording's files, also where they were copied from each node into a subfolder of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use laggard_format::folder::{NAMES_FILE, REASON_FILE, RankFile, plain_files, rank_files};
use walkdir::WalkDir;

use super::error::RecordingError;
use super::file::read_head;
use crate::find_otf2_anchor;

/// Enough for a copy that keeps each node's whole path, as in `node7/tmp/me/job/out`.
const MAX_NODE_DEPTH: usize = 6;
/// Several for each node of the largest machines. It ends the search of a folder such as `/`.
const MAX_NODE_FOLDERS: usize = 100_000;
/// How deep a site's tree of recordings may be.
const MAX_SEARCH_DEPTH: usize = 16;

/// The launcher's name for a job, and its number of ranks.
type JobKey = (String, u32);

/// The ranks' files that are directly in one folder.
struct Holding {
    folder: PathBuf,
    files: Vec<RankFile>,
    /// That of the first file, if that can be read.
    job: Option<JobKey>,
}

impl Holding {
    fn new(folder: &Path, files: Vec<RankFile>) -> Holding {
        let head = files.first().and_then(|file| read_head(&file.path).ok());
        let job = head.map(|head| (head.process.job, head.process.world_size));
        Holding { folder: folder.to_owned(), files, job }
    }

    /// `None` if the folder has no rank's file, or cannot be read.
    fn of(folder: &Path) -> Option<Holding> {
        let files = rank_files(folder).ok().filter(|files| !files.is_empty())?;
        Some(Holding::new(folder, files))
    }

    /// Whether its job has ranks that it lacks.
    fn is_partial(&self) -> bool {
        let ranks = self.files.chunk_by(|a, b| a.rank == b.rank).count();
        self.job.as_ref().is_some_and(|&(_, size)| ranks < size as usize)
    }
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let walk = WalkDir::new(folder).min_depth(1).max_depth(MAX_NODE_DEPTH).follow_links(true);
    let folders = walk.into_iter().flatten().filter(|entry| entry.file_type().is_dir());
    folders.take(MAX_NODE_FOLDERS).map(walkdir::DirEntry::into_path)
}

/// Whether a folder that has no rank's file is an input all the same.
fn is_other_input(folder: &Path) -> bool {
    folder.join(REASON_FILE).exists()
        || plain_files(folder).is_ok_and(|files| !files.is_empty())
        || find_otf2_anchor(folder).is_ok_and(|anchor| anchor.is_some())
}

/// The ranks' files of the recording in a folder, by rank. Subfolders count only if ranks are missing.
pub fn recording_files(folder: &Path) -> Result<Vec<RankFile>, RecordingError> {
    let files = rank_files(folder).map_err(|error| RecordingError::Folder(folder.into(), error))?;
    let own = Holding::new(folder, files);
    let lacks_ranks = if own.files.is_empty() { !is_other_input(folder) } else { own.is_partial() };
    if !lacks_ranks {
        return Ok(own.files);
    }
    let mut nodes: Vec<Holding> = subfolders(folder).filter_map(|own| Holding::of(&own)).collect();
    nodes.retain(|node| own.job.is_none() || node.job == own.job);
    nodes.sort_by(|a, b| a.folder.cmp(&b.folder));
    if nodes.is_empty() {
        return Ok(own.files);
    }

    // Where the folder was shared, each node's copy has every file.
    let mut seen = BTreeSet::new();
    let mut files = Vec::new();
    let mut folders = Vec::new();
    let has_whole_job = nodes.iter().any(|node| node.job.is_some() && !node.is_partial());
    for mut holding in std::iter::once(own).chain(nodes) {
        holding.files.retain(|file| {
            read_head(&file.path).map_or(true, |head| seen.insert((file.rank, head.started)))
        });
        folders.extend((!holding.files.is_empty()).then_some(holding.folder));
        files.extend(holding.files);
    }
    files.sort();
    let has_rank_twice = files.windows(2).any(|pair| pair[0].rank == pair[1].rank);
    match &folders[..] {
        [first, second, ..] if has_whole_job && has_rank_twice => {
            Err(RecordingError::SeveralRecordings([folder, first, second].map(Path::to_owned)))
        }
        _ => Ok(files),
    }
}

/// The folder in which the names of a recording's functions are saved, or are to be.
pub(super) fn names_folder(folder: &Path) -> PathBuf {
    let has_names = |folder: &Path| folder.join(NAMES_FILE).is_file();
    if has_names(folder) || rank_files(folder).is_ok_and(|files| !files.is_empty()) {
        return folder.to_owned();
    }
    subfolders(folder).filter(|own| has_names(own)).min().unwrap_or_else(|| folder.to_owned())
}

/// The recordings and traces at or below a folder, in order, with the files that `is_wanted` accepts
/// and the folders that cannot be read.
pub fn find_inputs(root: &Path, is_wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut inputs = BTreeSet::new();
    let mut partial = BTreeMap::<Option<JobKey>, Vec<Holding>>::new();
    for entry in WalkDir::new(root).max_depth(MAX_SEARCH_DEPTH).follow_links(true) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => match Holding::of(entry.path()) {
                Some(own) if own.is_partial() => {
                    partial.entry(own.job.clone()).or_default().push(own)
                }
                Some(own) => inputs.extend([own.folder]),
                None => inputs.extend(Some(entry.into_path()).filter(|own| is_other_input(own))),
            },
            Ok(entry) => inputs.extend(Some(entry.into_path()).filter(|own| is_wanted(own))),
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                inputs.extend(error.path().filter(|own| own.is_dir()).map(Path::to_owned))
            }
        }
    }
    inputs.extend(partial.values().flatten().map(|node| node.folder.clone()));
    partial.values().for_each(|nodes| join_nodes(nodes, &mut inputs));
    inputs.into_iter().collect()
}

/// Puts one folder in place of those with parts of a job, if it holds them all and nothing else.
fn join_nodes(nodes: &[Holding], inputs: &mut BTreeSet<PathBuf>) {
    let holds_all = |above: &&Path| nodes.iter().all(|node| node.folder.starts_with(above));
    let Some(common) = nodes[0].folder.ancestors().find(holds_all) else { return };
    let below = inputs.range(common.to_owned()..).take_while(|own| own.starts_with(common));
    if below.take(nodes.len() + 1).count() == nodes.len() {
        nodes.iter().for_each(|node| _ = inputs.remove(&node.folder));
        inputs.insert(common.to_owned());
    }
}
