//! The encodings of [`crate::cursor`] and the files of [`crate::chunks`], for writing.

use std::fs::File;
use std::io::{self, Write};

use crate::chunks::{END_OF_CHUNK, END_OF_FILE};

/// The format's own limit.
pub(super) const SMALLEST_CHUNK: usize = 256 << 10;
/// The byte order, and the numbers of the first and the last event.
const HEADER: usize = 18;
/// Room for the marks that end a chunk or a file.
const TRAILER: usize = 2;

/// The size of chunks that hold a record of this length.
pub(super) fn size_for(record: usize) -> usize {
    (HEADER + record + TRAILER).next_power_of_two().max(SMALLEST_CHUNK)
}

/// Appends the fields of records.
pub(crate) trait Fields {
    fn u8(&mut self, value: u8) -> &mut Self;
    fn u32(&mut self, value: u32) -> &mut Self;
    fn u64(&mut self, value: u64) -> &mut Self;
    fn fixed(&mut self, value: u64) -> &mut Self;
    fn string(&mut self, text: &str) -> &mut Self;
    /// A record with its length.
    fn record(&mut self, kind: u8, fields: impl FnOnce(&mut Self)) -> &mut Self;
}

impl Fields for Vec<u8> {
    fn u8(&mut self, value: u8) -> &mut Self {
        self.push(value);
        self
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.u64(if value == u32::MAX { u64::MAX } else { value.into() })
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        if value == u64::MAX {
            return self.u8(u8::MAX);
        }
        let width = 8 - value.leading_zeros() as usize / 8;
        self.u8(width as u8).extend(&value.to_le_bytes()[..width]);
        self
    }

    fn fixed(&mut self, value: u64) -> &mut Self {
        self.extend(value.to_le_bytes());
        self
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.extend(text.bytes().map(|byte| if byte == 0 { b'?' } else { byte }));
        self.u8(0)
    }

    fn record(&mut self, kind: u8, fields: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.u8(kind).u8(u8::MAX).len();
        fields(self);
        match self.len() - start {
            short @ ..255 => self[start - 1] = short as u8,
            long => drop(self.splice(start..start, (long as u64).to_le_bytes())),
        }
        self
    }
}

pub(super) struct ChunkWriter {
    file: File,
    size: usize,
    chunk: Vec<u8>,
    /// The events in earlier chunks, and in all.
    events_before: u64,
    pub(super) events: u64,
}

impl ChunkWriter {
    pub(super) fn new(file: File, size: usize) -> Self {
        ChunkWriter { file, size, chunk: vec![0; HEADER], events_before: 0, events: 0 }
    }

    /// Whether so many more bytes go into the current chunk.
    pub(super) fn has_room(&self, bytes: usize) -> bool {
        self.chunk.len() + bytes + TRAILER <= self.size
    }

    /// Adds records that must stay together, of which so many are `events`.
    pub(super) fn add(&mut self, records: &[u8], events: u64) -> io::Result<()> {
        if !self.has_room(records.len()) {
            self.chunk.resize(self.size, END_OF_CHUNK);
            self.flush()?;
        }
        self.chunk.extend_from_slice(records);
        self.events += events;
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.chunk.extend([END_OF_FILE, 1]);
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut header = vec![3, 0x42];
        header.fixed(std::mem::replace(&mut self.events_before, self.events) + 1);
        self.chunk[..HEADER].copy_from_slice(header.fixed(self.events));
        self.file.write_all(&self.chunk)?;
        self.chunk.truncate(HEADER);
        Ok(())
    }
}
