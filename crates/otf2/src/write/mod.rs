//! Writes archives of OTF2 3.0, little-endian, with global ids and times throughout.

mod chunks;
mod definitions;
mod events;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::chunks::{ChunkWriter, SMALLEST_CHUNK};
pub use self::definitions::{DefinitionWriter, NewRegion};
pub use self::events::EventWriter;
use crate::anchor::LARGEST_CHUNK;
use crate::fields::Fields;
use crate::local::CLOCK_OFFSET;

/// An archive in the making. Any number of threads may write its locations.
///
/// The anchor file comes last, so an archive that was not finished cannot be taken for a whole one.
pub struct ArchiveWriter {
    anchor_path: PathBuf,
    folder: PathBuf,
}

impl ArchiveWriter {
    /// Begins the archive whose anchor file will be `path`, in place of any that is there.
    pub fn create(path: &Path) -> io::Result<Self> {
        let folder = path.with_extension("");
        fs::create_dir_all(&folder)?;
        match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(ArchiveWriter { anchor_path: path.into(), folder }),
        }
    }

    /// Begins a location's events. Its clock is declared to be the global one, by offsets of zero
    /// at the first and the last tick of the trace.
    pub fn location(&self, id: u64, [first, last]: [u64; 2]) -> io::Result<EventWriter> {
        let create = |extension| File::create(self.folder.join(format!("{id}.{extension}")));
        let mut local = ChunkWriter::new(create("def")?, SMALLEST_CHUNK);
        for time in [first, last.max(first + 1)] {
            let mut record = Vec::new();
            record.record(CLOCK_OFFSET, |fields| {
                fields.fixed(time).u64(0).fixed(0f64.to_bits());
            });
            local.add(&record, 0)?;
        }
        local.finish()?;
        Ok(EventWriter::new(ChunkWriter::new(create("evt")?, SMALLEST_CHUNK)))
    }

    /// Writes the global definitions and the anchor file. `properties` are those that hold, such
    /// as `OTF2::MPI_COMMUNICATION_COMPLETE`.
    pub fn finish(
        self,
        definitions: DefinitionWriter,
        creator: &str,
        properties: &[&str],
    ) -> io::Result<()> {
        let longest = definitions.records().map(<[u8]>::len).max().unwrap_or(0);
        let chunk_size = chunks::size_for(longest);
        if chunk_size as u64 > LARGEST_CHUNK {
            return Err(io::Error::other("a group has more members than OTF2 can hold"));
        }
        let mut file =
            ChunkWriter::new(File::create(self.anchor_path.with_extension("def"))?, chunk_size);
        definitions.records().try_for_each(|record| file.add(record, 0))?;
        file.finish()?;

        // The header, the versions of the anchor's and the trace's format, and that of OTF2.
        let mut anchor = b"\x03\x42OTF2\0\x03\x02\x03\x00\x02".to_vec();
        let plain_files = 1;
        let uncompressed = 1;
        anchor.fixed(SMALLEST_CHUNK as u64).fixed(chunk_size as u64);
        anchor.u8(plain_files).u8(uncompressed);
        anchor.fixed(definitions.locations()).fixed(definitions.records().len() as u64);
        anchor.string("").string(creator).string("");
        anchor.extend((properties.len() as u32).to_le_bytes());
        for property in properties {
            anchor.string(property).string("true");
        }
        // The trace's id, no snapshots or thumbnails, and the end marks.
        anchor.fixed(definitions.fingerprint()).fixed(0).extend([2, 1, 0]);
        File::create(self.anchor_path)?.write_all(&anchor)
    }
}
