//! Loads the recording of a program that made no MPI call, and so has only resources.

use std::path::Path;

use laggard_format::folder::plain_files;
use laggard_model::{Notice, Run};

use super::file::{RankFile, read_head};

/// `None` if the folder holds no such recording.
pub(super) fn load(folder: &Path) -> Option<Run> {
    let read = |path: &Path| Some(RankFile::read(path, read_head(path).ok()?.process));
    let files: Vec<RankFile> =
        plain_files(folder).ok()?.iter().filter_map(|file| read(&file.path)).collect();
    let first = &files.first()?.process;
    Some(Run {
        world_size: first.world_size,
        program: Some(first.program.clone()),
        complete: files.len() == first.world_size as usize,
        notices: vec![Notice::NoMpi],
        resources: files.into_iter().map(|file| file.resources).collect(),
        ..Run::default()
    })
}
