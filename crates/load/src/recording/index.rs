//! The index of a rank's file, with which a window is read without the calls before it.
//!
//! A stream of calls can be decoded from any of its restarts. But a reader there also needs the call
//! sites, communicators and persistent requests that were defined earlier, and how many operations have
//! gone by on each channel. Keeping those counts would slow the job's calls. So the first replay of a whole
//! file notes them, and where the definitions are, and saves that beside the file.

use std::ops::Range;
use std::path::Path;

use laggard_format::folder::index_file;
use laggard_model::{CommId, Skipped};
use serde::{Deserialize, Serialize};

use super::scale::Ticks;

/// Reading this many bytes of calls takes a few milliseconds.
const MIN_BLOCK_BYTES: u64 = 256 << 10;
/// So the index stays small, and a window costs no more than its own calls and a five-hundredth of all.
const MAX_BLOCKS: u64 = 1024;

/// Tells a file from an earlier one of its name, and from what it was before it grew.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FileIdentity {
    pub started: i64,
    pub size: u64,
}

/// A restart at which a reader may begin.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    /// Its place among the chunks of calls.
    chunk: usize,
    /// When the call before it was left.
    time: Ticks,
    /// The operations that started since the checkpoint before. A communicator goes by its place among
    /// those that the rank has had.
    operations: Vec<Skipped>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index {
    file: FileIdentity,
    checkpoints: Vec<Checkpoint>,
    /// The chunks, each from one restart to another, that define something which lasts.
    defining: Vec<Range<usize>>,
}

/// The way to a checkpoint.
pub(super) struct Jump {
    pub target: usize,
    defining: Vec<Range<usize>>,
    /// All before the target, with the numbers that [`Checkpoint::operations`] gives communicators.
    pub operations: Vec<Skipped>,
}

impl Jump {
    /// The chunk to read in place of this one.
    pub fn next_needed(&self, chunk: usize) -> usize {
        let next = self.defining.get(self.defining.partition_point(|own| own.end <= chunk));
        next.map_or(self.target, |own| own.start.min(self.target)).max(chunk)
    }
}

impl Index {
    /// That of a rank's file, if there is one and it is still true.
    pub fn read(rank_file: &Path, file: FileIdentity) -> Option<Index> {
        let path = Some(index_file(rank_file)).filter(|path| path.is_file())?;
        let bytes = std::fs::read(path).ok()?;
        let (checksum, json) = bytes.split_first_chunk()?;
        let is_sound = u32::from_le_bytes(*checksum) == crc32fast::hash(json);
        serde_json::from_slice(json).ok().filter(|index: &Index| is_sound && index.file == file)
    }

    /// A folder that cannot be written only makes windows slower, so errors do not matter.
    fn save(&self, rank_file: &Path) -> std::io::Result<()> {
        let json = serde_json::to_vec(self)?;
        let path = index_file(rank_file);
        // Another report may be reading it.
        let temporary = path.with_extension(format!("{}.tmp", std::process::id()));
        let written =
            std::fs::write(&temporary, [&crc32fast::hash(&json).to_le_bytes(), &json[..]].concat());
        written
            .and_then(|()| std::fs::rename(&temporary, path))
            .inspect_err(|_| drop(std::fs::remove_file(&temporary)))
    }

    /// To a checkpoint from which some calls come before this time, so that its gap is known.
    pub fn jump_before(self, time: Ticks) -> Option<Jump> {
        let last = self.checkpoints.partition_point(|own| own.time < time).checked_sub(2)?;
        let passed = &self.checkpoints[..=last];
        let operations = passed.iter().flat_map(|own| &own.operations).copied().collect();
        Some(Jump { target: passed[last].chunk, defining: self.defining, operations })
    }
}

/// Makes the index while a stream is replayed.
pub(super) struct Indexer {
    index: Index,
    block_bytes: u64,
    /// The bytes of calls that were unread at the last checkpoint.
    unread_at_checkpoint: u64,
    /// The chunk of the last restart, and the number of definitions by then.
    restart: usize,
    definitions: u64,
}

impl Indexer {
    /// For a stream of so many bytes.
    pub fn new(file: FileIdentity, bytes: u64) -> Indexer {
        Indexer {
            index: Index { file, ..Index::default() },
            block_bytes: MIN_BLOCK_BYTES.max(bytes / MAX_BLOCKS),
            unread_at_checkpoint: bytes,
            restart: 0,
            definitions: 0,
        }
    }

    /// Notes a restart, given the definitions so far and the bytes after its chunk. Says whether it is a
    /// checkpoint.
    pub fn restart_at(&mut self, chunk: usize, time: Ticks, definitions: u64, unread: u64) -> bool {
        if std::mem::replace(&mut self.definitions, definitions) < definitions {
            self.index.defining.push(self.restart..chunk);
        }
        self.restart = chunk;
        let is_due = self.unread_at_checkpoint - unread >= self.block_bytes;
        if is_due {
            self.unread_at_checkpoint = unread;
            self.index.checkpoints.push(Checkpoint { chunk, time, operations: Vec::new() });
        }
        is_due
    }

    /// Saves the index if it is of any use. `communicators` are the rank's, in the order that it had them.
    pub fn finish(mut self, rank_file: &Path, blocks: &[Vec<Skipped>], communicators: &[CommId]) {
        let places: rustc_hash::FxHashMap<CommId, u32> =
            communicators.iter().copied().zip(0..).collect();
        for (checkpoint, block) in self.index.checkpoints.iter_mut().zip(blocks) {
            let placed = block
                .iter()
                .filter_map(|own| Some(own.with_comm(CommId(*places.get(&own.comm())?))));
            checkpoint.operations = placed.collect();
        }
        if self.index.checkpoints.len() > 2 {
            let _ = self.index.save(rank_file);
        }
    }
}
