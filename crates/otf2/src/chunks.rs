//! Files of chunks.
//!
//! All chunks of a file but the last have the size that the anchor gives. Each opens with its byte
//! order and the numbers of its first and last event, and no record crosses into the next one.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::cursor::Cursor;
use crate::{Error, Fault};

/// The rest of the chunk is padding.
pub(crate) const END_OF_CHUNK: u8 = 0;
/// The file's records end here.
pub(crate) const END_OF_FILE: u8 = 2;
/// The kinds below this one mark the structure of a file, and have no length.
pub(crate) const FIRST_RECORD_KIND: u8 = 4;

/// Opens a plain file and gives its length. Opening a pipe could block for ever.
pub(crate) fn open_plain(path: &Path) -> Result<(File, u64), Fault> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Fault::Io(io::Error::other("this is not a plain file")));
    }
    Ok((File::open(path)?, metadata.len()))
}

pub(crate) struct ChunkFile<'a> {
    path: PathBuf,
    file: File,
    buffer: &'a mut Vec<u8>,
    chunk_size: u64,
    pub(crate) length: u64,
    /// Where the next chunk begins.
    pub(crate) offset: u64,
}

pub(crate) struct Chunk<'a> {
    /// At the first record.
    pub(crate) records: Cursor<'a>,
    /// How many events the header announces.
    pub(crate) events: u64,
    pub(crate) place: ChunkExtent,
}

/// Where a chunk lies in its file.
#[derive(Clone, Copy)]
pub(crate) struct ChunkExtent {
    start: u64,
    end: u64,
    is_last: bool,
}

impl ChunkExtent {
    /// Whether a mark at `at` is followed by no more than the byte with which every file closes.
    pub(crate) fn is_end_of_file(self, at: u32) -> bool {
        self.is_last && self.start + u64::from(at) + 2 >= self.end
    }

    /// The fault of a record that begins at `at` in the chunk and cannot be read.
    #[cold]
    pub(crate) fn fault(self, at: u32) -> Fault {
        /// No common record is longer, so one that fails nearer to the end was most likely cut.
        const LONG_RECORD: u64 = 260;
        let offset = self.start + u64::from(at);
        match self.is_last && offset + LONG_RECORD > self.end {
            true => Fault::Cut(self.end),
            false => Fault::Damaged(offset),
        }
    }
}

impl<'a> ChunkFile<'a> {
    pub(crate) fn open(
        path: PathBuf,
        chunk_size: u64,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Self, Error> {
        match open_plain(&path) {
            Ok((file, length)) => Ok(Self { path, file, buffer, chunk_size, length, offset: 0 }),
            Err(fault) => Err(Error { path, fault }),
        }
    }

    pub(crate) fn error(&self, fault: Fault) -> Error {
        Error { path: self.path.clone(), fault }
    }

    /// Readers stop at the end mark, so a file that has no further chunk was cut.
    pub(crate) fn next_chunk(&mut self) -> Result<Chunk<'_>, Fault> {
        let start = self.offset;
        let size = self.chunk_size.min(self.length - self.offset) as usize;
        if self.buffer.len() < size {
            self.buffer.resize(size, 0);
        }
        let bytes = &mut self.buffer[..size];
        self.file.read_exact(bytes)?;
        self.offset += size as u64;
        let place = ChunkExtent { start, end: self.offset, is_last: self.offset == self.length };
        let header = Cursor::after_header(bytes).and_then(|mut records| {
            let first = records.fixed(8)?;
            let last = records.fixed(8)?;
            Some(Chunk { records, events: last.saturating_add(1).saturating_sub(first), place })
        });
        header.ok_or_else(|| place.fault(0))
    }

    /// Gives the kind and the fields of each record in a file of definitions to `visit`, which
    /// answers `None` if they are malformed.
    pub(crate) fn read_definitions(
        mut self,
        mut visit: impl FnMut(u8, Cursor) -> Option<()>,
    ) -> Result<(), Error> {
        let mut read = || loop {
            let Chunk { mut records, place, .. } = self.next_chunk()?;
            loop {
                let start = records.at;
                let read = match records.u8() {
                    Some(END_OF_CHUNK) => break,
                    Some(END_OF_FILE) => return Ok(()),
                    Some(kind @ FIRST_RECORD_KIND..) => {
                        records.record().and_then(|fields| visit(kind, fields))
                    }
                    _ => None,
                };
                read.ok_or_else(|| place.fault(start))?;
            }
        };
        read().map_err(|fault| self.error(fault))
    }
}
