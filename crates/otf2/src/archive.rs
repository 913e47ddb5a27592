//! The files of an archive.

use std::path::{Path, PathBuf};

use crate::chunks::ChunkFile;
use crate::{Anchor, Definition, Error, EventReader, LocalDefinitions};

/// An archive on disk. It holds no file open, and any number of threads may read from it.
#[derive(Clone, Debug)]
pub struct Archive {
    anchor: Anchor,
    anchor_path: PathBuf,
    folder: PathBuf,
}

impl Archive {
    /// Reads the anchor file at `path`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let anchor = Anchor::read(path).map_err(|fault| Error { path: path.into(), fault })?;
        // The other files lie beside the anchor itself, not beside a link to it.
        let dangling = path.is_symlink() && !path.with_extension("def").exists();
        let target = dangling.then(|| path.canonicalize().ok()).flatten();
        let anchor_path = target.unwrap_or_else(|| path.into());
        Ok(Archive { anchor, folder: anchor_path.with_extension(""), anchor_path })
    }

    /// What the anchor file says.
    pub fn anchor(&self) -> &Anchor {
        &self.anchor
    }

    /// Gives each global definition to `visit`, in the order of the file.
    pub fn read_definitions(&self, mut visit: impl FnMut(Definition)) -> Result<(), Error> {
        let path = self.anchor_path.with_extension("def");
        let mut buffer = Vec::new();
        ChunkFile::open(path, self.anchor.definition_chunk_size, &mut buffer)?
            .read_definitions(|kind, fields| Definition::read(kind, fields).map(&mut visit))
    }

    /// Reads a location's mapping tables and clock offsets. A writer that needs none may leave the
    /// file out; the default value stands for it. `buffer` is working space, to be used again.
    pub fn local_definitions(
        &self,
        location: u64,
        buffer: &mut Vec<u8>,
    ) -> Result<LocalDefinitions, Error> {
        let path = self.folder.join(format!("{location}.def"));
        LocalDefinitions::read(ChunkFile::open(path, self.anchor.definition_chunk_size, buffer)?)
    }

    /// The size of a location's file of events, or 0 if it has none.
    pub fn size_of_events(&self, location: u64) -> u64 {
        self.event_file(location).metadata().map_or(0, |file| file.len())
    }

    fn event_file(&self, location: u64) -> PathBuf {
        self.folder.join(format!("{location}.evt"))
    }

    /// Opens a location's events, whose ids and times `local` makes global. `buffer` is working
    /// space, to be used again.
    pub fn events<'a>(
        &self,
        location: u64,
        local: &'a LocalDefinitions,
        buffer: &'a mut Vec<u8>,
    ) -> Result<EventReader<'a>, Error> {
        let path = self.event_file(location);
        Ok(EventReader::new(ChunkFile::open(path, self.anchor.event_chunk_size, buffer)?, local))
    }
}
