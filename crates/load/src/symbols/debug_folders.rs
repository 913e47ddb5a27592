//! The folders in which copies of binaries and their debug files are looked for.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::elf::Elf;

/// Where distributions install debug files. It is large, and keeps to the GNU tools' naming.
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub(super) struct DebugFolders {
    /// The user's, and last the system's.
    all: Vec<PathBuf>,
    /// The ELF files in and below the user's, by build id. They are read once one is needed.
    by_build_id: OnceCell<BTreeMap<String, Vec<PathBuf>>>,
}

impl DebugFolders {
    pub fn new(given: &[PathBuf]) -> DebugFolders {
        DebugFolders {
            all: [given, &[SYSTEM_FOLDER.into()]].concat(),
            by_build_id: OnceCell::new(),
        }
    }

    pub fn all(&self) -> &[PathBuf] {
        &self.all
    }

    /// The user's files that have this build id, whatever their names.
    pub fn copies(&self, build_id: &str) -> impl Iterator<Item = Elf> {
        let paths = self.by_build_id.get_or_init(|| self.index()).get(build_id);
        paths.into_iter().flatten().cloned().filter_map(Elf::open)
    }

    fn index(&self) -> BTreeMap<String, Vec<PathBuf>> {
        let mut index = BTreeMap::<_, Vec<_>>::new();
        let given = &self.all[..self.all.len() - 1];
        for elf in given.iter().flat_map(|folder| files_below(folder)).filter_map(Elf::open) {
            let build_id = elf.build_id();
            if !build_id.is_empty() {
                index.entry(build_id).or_default().push(elf.path);
            }
        }
        index
    }
}

/// In order of name. Links to folders below the top are not followed, as they can form a circle.
fn files_below(top: &Path) -> Vec<PathBuf> {
    if !top.is_dir() {
        return vec![top.to_owned()];
    }
    let mut files = Vec::new();
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                _ => files.push(entry.path()),
            }
        }
    }
    files.sort();
    files
}
