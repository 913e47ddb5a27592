//! One thread's stream of calls, which is read from the file a chunk at a time.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use laggard_format::chunk::{CHUNK_HEADER_BYTES, ReadError, is_sound};
use laggard_format::event::RESTART_TAG;

/// Where the payload of a sound chunk of calls is in its file.
#[derive(Clone, Copy, Debug)]
pub(super) struct CallChunk {
    pub offset: u64,
    pub bytes: u32,
    /// Whether chunks before it are lost. It then is a restart.
    pub follows_loss: bool,
}

/// A rank's file. It is open only while it is read, since the ranks may be more than the descriptors.
pub(super) struct ChunkFile {
    path: Arc<Path>,
    file: Option<File>,
}

impl ChunkFile {
    pub fn new(path: &Path) -> ChunkFile {
        ChunkFile { path: path.into(), file: None }
    }

    /// With its header.
    fn read(&mut self, chunk: CallChunk, bytes: &mut Vec<u8>) -> Result<(), ReadError> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(File::open(&self.path)?),
        };
        let start = chunk.offset - CHUNK_HEADER_BYTES as u64;
        bytes.resize(CHUNK_HEADER_BYTES + chunk.bytes as usize, 0);
        file.read_exact_at(bytes, start)?;
        if is_sound(bytes) { Ok(()) } else { Err(ReadError::Damaged(start)) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn close(&mut self) {
        self.file = None;
    }
}

/// How far a stream has been read. No record spans two chunks.
#[derive(Default)]
pub(super) struct CallChunks {
    all: Vec<CallChunk>,
    /// The index of the chunk after the present one.
    next: usize,
    present: Vec<u8>,
    /// The bytes at the end of `present` that are still to be decoded.
    left: usize,
    /// Those of the chunks from `next` on.
    unread_bytes: u64,
}

impl CallChunks {
    pub fn new(all: Vec<CallChunk>) -> CallChunks {
        let mut chunks = CallChunks { all, ..CallChunks::default() };
        chunks.rewind();
        chunks
    }

    /// Has `decode` take what it wants from the front of the rest of the present chunk.
    #[inline(always)]
    pub fn decode<T>(&mut self, decode: impl FnOnce(&mut &[u8]) -> T) -> T {
        let mut rest = &self.present[self.present.len() - self.left..];
        let decoded = decode(&mut rest);
        self.left = rest.len();
        decoded
    }

    /// Goes on to the next chunk, if there is one.
    pub fn read_next(&mut self, file: &mut ChunkFile) -> Result<Option<CallChunk>, ReadError> {
        let Some(&chunk) = self.all.get(self.next) else { return Ok(None) };
        self.left = 0;
        file.read(chunk, &mut self.present)?;
        self.next += 1;
        self.unread_bytes -= u64::from(chunk.bytes);
        self.left = chunk.bytes as usize;
        Ok(Some(chunk))
    }

    /// The place among all of the chunk that is read next.
    pub fn next_place(&self) -> usize {
        self.next
    }

    /// Whether the chunk that was just read can be decoded without those before.
    pub fn is_at_restart(&self) -> bool {
        self.present.get(CHUNK_HEADER_BYTES) == Some(&RESTART_TAG)
    }

    /// Has this later chunk read next.
    pub fn skip_to(&mut self, place: usize) {
        let skipped = self.all.get(self.next..place).unwrap_or_default();
        self.unread_bytes -= bytes_of(skipped);
        self.next += skipped.len();
    }

    pub fn rewind(&mut self) {
        self.next = 0;
        self.unread_bytes = bytes_of(&self.all);
        self.present = Vec::new();
        self.left = 0;
    }

    pub fn unread_bytes(&self) -> u64 {
        self.unread_bytes
    }
}

fn bytes_of(chunks: &[CallChunk]) -> u64 {
    chunks.iter().map(|chunk| u64::from(chunk.bytes)).sum()
}
