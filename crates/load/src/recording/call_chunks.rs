//! One thread's stream of calls, which is read from the file a chunk at a time.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

/// Where the payload of a sound chunk of calls is in its file.
#[derive(Clone, Copy, Debug)]
pub(super) struct CallChunk {
    pub offset: u64,
    pub bytes: u32,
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

    fn read(&mut self, chunk: CallChunk, payload: &mut Vec<u8>) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(File::open(&self.path)?),
        };
        payload.resize(chunk.bytes as usize, 0);
        file.read_exact_at(payload, chunk.offset)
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
    payload: Vec<u8>,
    /// The bytes at the end of `payload` that are still to be decoded.
    left: usize,
    /// Those of the chunks from `next` on.
    unread_bytes: u64,
}

impl CallChunks {
    pub fn new(all: Vec<CallChunk>) -> CallChunks {
        let mut chunks = CallChunks { all, ..CallChunks::default() };
        chunks.seek(0);
        chunks
    }

    /// Has `decode` take what it wants from the front of the rest of the present chunk.
    #[inline(always)]
    pub fn decode<T>(&mut self, decode: impl FnOnce(&mut &[u8]) -> T) -> T {
        let mut rest = &self.payload[self.payload.len() - self.left..];
        let decoded = decode(&mut rest);
        self.left = rest.len();
        decoded
    }

    /// Goes on to the next chunk, if there is one.
    pub fn read_next(&mut self, file: &mut ChunkFile) -> io::Result<Option<CallChunk>> {
        let Some(&chunk) = self.all.get(self.next) else { return Ok(None) };
        self.left = 0;
        file.read(chunk, &mut self.payload)?;
        self.next += 1;
        self.unread_bytes -= u64::from(chunk.bytes);
        self.left = self.payload.len();
        Ok(Some(chunk))
    }

    /// Goes to the start of the chunk with this index, or past the last.
    pub fn seek(&mut self, index: usize) {
        self.next = index.min(self.all.len());
        self.unread_bytes = self.all[self.next..].iter().map(|chunk| u64::from(chunk.bytes)).sum();
        self.payload = Vec::new();
        self.left = 0;
    }

    pub fn unread_bytes(&self) -> u64 {
        self.unread_bytes
    }
}
