//! The files of [`crate::chunks`], for writing.

use std::fs::File;
use std::io::{self, Write};

use crate::chunks::{END_OF_CHUNK, END_OF_FILE};
use crate::fields::Fields;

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

    /// Whether this many more bytes fit in the current chunk.
    pub(super) fn has_room(&self, bytes: usize) -> bool {
        self.chunk.len() + bytes + TRAILER <= self.size
    }

    /// Adds records that must stay together, and counts the `events` among them.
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
