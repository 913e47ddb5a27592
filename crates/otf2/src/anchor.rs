//! The anchor file, which says how the rest of the archive is stored.

use std::io::Read;
use std::path::Path;

use crate::Fault;
use crate::chunks::open_plain;
use crate::cursor::Cursor;

/// The format's own limit, and so the most that is ever held of one file.
pub(crate) const LARGEST_CHUNK: u64 = 16 << 20;
const NEWEST_VERSION: u8 = 3;

/// What an anchor file says.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Anchor {
    /// The version of the library that wrote it: major, minor and patch.
    pub version: [u8; 3],
    /// The tool that wrote it, such as `Score-P 8.1`. It may be empty.
    pub creator: String,
    /// The size of the chunks of events.
    pub event_chunk_size: u64,
    /// The size of the chunks of definitions.
    pub definition_chunk_size: u64,
    /// How many global definitions were written.
    pub definitions: u64,
}

impl Anchor {
    pub(crate) fn read(path: &Path) -> Result<Self, Fault> {
        let mut bytes = Vec::new();
        open_plain(path)?.0.take(256 << 10).read_to_end(&mut bytes)?;
        let mut cursor = Cursor::after_header(&bytes).ok_or(Fault::NotAnAnchor)?;
        if cursor.string() != Some(b"OTF2") {
            return Err(Fault::NotAnAnchor);
        }
        let (anchor, substrate, compression) =
            Self::fields(&mut cursor).ok_or(Fault::Cut(bytes.len() as u64))?;
        let chunks_fit = [anchor.event_chunk_size, anchor.definition_chunk_size]
            .iter()
            .all(|size| (1..=LARGEST_CHUNK).contains(size));
        match (substrate, compression) {
            _ if anchor.version[0] > NEWEST_VERSION => Err(Fault::Version(anchor.version[0])),
            (1, 1) if chunks_fit => Ok(anchor),
            (2, _) => Err(Fault::Sionlib),
            (3, _) => Err(Fault::NoFiles),
            (_, 2) => Err(Fault::Compressed),
            _ => Err(Fault::Damaged(if chunks_fit { 28 } else { 12 })),
        }
    }

    /// The fields that every version has, with the codes of the substrate and the compression.
    fn fields(cursor: &mut Cursor) -> Option<(Self, u8, u8)> {
        let _anchor_format = cursor.u8()?;
        let _trace_format = cursor.u8()?;
        let version = [cursor.u8()?, cursor.u8()?, cursor.u8()?];
        let event_chunk_size = cursor.fixed(8)?;
        let definition_chunk_size = cursor.fixed(8)?;
        let substrate = cursor.u8()?;
        let compression = cursor.u8()?;
        let _locations = cursor.fixed(8)?;
        let definitions = cursor.fixed(8)?;
        let _machine = cursor.string()?;
        let creator = String::from_utf8_lossy(cursor.string()?).into_owned();
        let anchor =
            Anchor { version, creator, event_chunk_size, definition_chunk_size, definitions };
        Some((anchor, substrate, compression))
    }
}
