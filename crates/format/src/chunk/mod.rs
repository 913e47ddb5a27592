//! The framing of a rank's file: a header, then chunks that each carry their own checksum.

mod recovery;

use std::io::{self, Read, Seek};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::recovery::Lost;
use crate::Malformed;
use crate::wire::codes;

/// The format version that this build writes, and the newest that it reads.
pub const VERSION: u32 = 2;
/// The longest payload of a chunk.
pub const MAX_PAYLOAD_BYTES: usize = 64 << 20;

const MAGIC: &[u8; 8] = b"LAGGARD\0";
/// What comes before the first chunk.
pub const FILE_HEADER_BYTES: u64 = MAGIC.len() as u64 + 4;
/// What comes before a chunk's payload.
pub const CHUNK_HEADER_BYTES: usize = 16;
/// No version will need more than one byte, so a higher one is damage.
const MAX_VERSION: u32 = 255;

codes! {
    /// What a chunk holds. Readers skip kinds that they do not know.
    Kind {
        /// A [`Process`](crate::meta::Process). It is the first chunk.
        1 => Process,
        /// A [`Thread`](crate::meta::Thread), before that thread's other chunks.
        2 => Thread,
        /// A [`Module`](crate::meta::Module).
        3 => Module,
        /// An [`Anchor`](crate::meta::Anchor).
        4 => Anchor,
        /// More of a thread's [events](crate::event).
        5 => Events,
        /// More of a thread's [samples](crate::sample) on the CPU.
        6 => Samples,
        /// More of a thread's [samples](crate::sample) while it was blocked.
        7 => BlockedSamples,
        /// A list of [`Total`](crate::meta::Total)s, to be added to the earlier ones.
        8 => Totals,
        /// A [`Note`](crate::meta::Note).
        9 => Note,
        /// An [`End`](crate::meta::End).
        10 => End,
        /// [`Facts`](crate::resources::Facts) about what the readings measure.
        11 => Facts,
        /// A [`Reading`](crate::resources::Reading) of resources.
        12 => Reading,
        /// An [`Awaited`](crate::meta::Awaited), for a thread that has been in one call for a while.
        13 => Awaited,
        /// A [`MemoryReading`](crate::memory::MemoryReading) of the MPI library's memory.
        14 => Memory,
        /// The MPI library's own [`Variables`](crate::memory::Variables).
        15 => Variables,
        /// The [`Phase`](crate::meta::Phase) before `MPI_Init`.
        16 => Startup,
        /// Its [samples](crate::sample), each of which stands for all the time of one stack and state.
        17 => StartupSamples,
        /// The [`Phase`](crate::meta::Phase) after `MPI_Finalize`.
        18 => Shutdown,
        /// Its samples, likewise.
        19 => ShutdownSamples,
        /// [`Signals`](crate::network::Signals) of congestion.
        20 => Signals,
        /// What the governor has [done](crate::network::Governed) so far.
        21 => Governed,
        /// [`FileCounts`](crate::files::FileCounts), to be added to the earlier ones.
        26 => Files,
        /// The [`Transport`](crate::network::Transport) so far.
        27 => Transport,
        /// A parallel [`Region`](crate::team::Region).
        30 => Region,
        /// More of a thread's [`Slice`](crate::team::Slice)s.
        31 => TeamSlices,
        /// A [`ThreadLife`](crate::meta::ThreadLife), as a thread ends.
        32 => ThreadLife,
        /// The process's Python [`Interpreter`](crate::python::Interpreter).
        36 => Interpreter,
        /// A list of Python's [`Code`](crate::python::Code) that stacks refer to.
        37 => PythonCode,
        /// The [`Exception`](crate::python::Exception) that ended the process's script.
        38 => PythonException,
        /// A thread's [`ProbeInCalls`](crate::meta::ProbeInCalls) so far.
        50 => ProbeInCalls,
    }
}

/// The bytes that a rank's file begins with.
pub fn file_header() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

/// Appends a chunk to `out`. `thread` is 0 where the kind belongs to no thread.
pub fn put(out: &mut Vec<u8>, kind: Kind, thread: u32, payload: &[u8]) {
    let start = out.len();
    for word in [kind as u32, thread, payload.len() as u32] {
        out.extend(word.to_le_bytes());
    }
    let checksum = checksum(&out[start..], payload);
    out.extend(checksum.to_le_bytes());
    out.extend_from_slice(payload);
}

/// The payload of a chunk of metadata.
pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("metadata has only strings as keys")
}

/// The metadata in a payload.
pub fn from_json<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Malformed> {
    serde_json::from_slice(payload).map_err(|_| Malformed)
}

/// Whether these bytes are one whole chunk that passes its checksum.
pub fn is_sound(chunk: &[u8]) -> bool {
    let parts = chunk.split_at_checked(CHUNK_HEADER_BYTES);
    parts.is_some_and(|(header, payload)| {
        checksum(&header[..12], payload).to_le_bytes() == header[12..]
    })
}

fn checksum(header: &[u8], payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    hasher.update(payload);
    hasher.finalize()
}

/// Why reading cannot go on. All chunks before the error are sound, and [later ones](Reader::skip_damage) may be.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file is something else.
    #[error("it is not a file of a Laggard recording")]
    Foreign,
    /// The file comes from a later Laggard.
    #[error(
        "it has format version {0} and this Laggard reads up to {VERSION}; use a newer Laggard"
    )]
    Newer(u32),
    /// The file ends within its header or a chunk.
    #[error("it is cut off after byte {0}")]
    Cut(u64),
    /// A chunk fails its checksum.
    #[error("it is damaged after byte {0}")]
    Damaged(u64),
    /// The system could not read it.
    #[error("{0}")]
    Io(#[from] io::Error),
}

/// One chunk.
#[derive(Debug, PartialEq, Eq)]
pub struct Chunk<'a> {
    /// What it holds.
    pub kind: Kind,
    /// The thread that it belongs to.
    pub thread: u32,
    /// Its contents.
    pub payload: &'a [u8],
    /// Where those begin in the file.
    pub offset: u64,
}

/// Reads a rank's file chunk by chunk.
#[derive(Debug)]
pub struct Reader<R> {
    input: R,
    offset: u64,
    buffer: Vec<u8>,
}

/// A chunk of calls that has been passed over, and not checked.
#[derive(Debug, PartialEq, Eq)]
pub struct PassedCalls {
    /// The thread that it belongs to.
    pub thread: u32,
    /// Where its payload is in the file.
    pub payload: std::ops::Range<u64>,
}

impl<R: Read + Seek> Reader<R> {
    /// Passes over the next chunk if it is one of [`Kind::Events`].
    pub fn pass_calls(&mut self) -> io::Result<Option<PassedCalls>> {
        self.buffer.clear();
        let is_calls = self.fill(CHUNK_HEADER_BYTES)?
            && self.word(0) == Kind::Events as u32
            && self.word(2) as usize <= MAX_PAYLOAD_BYTES;
        if !is_calls {
            return self.input.seek_relative(-(self.buffer.len() as i64)).map(|()| None);
        }
        self.input.seek_relative(self.word(2).into())?;
        let start = self.offset + CHUNK_HEADER_BYTES as u64;
        self.offset = start + u64::from(self.word(2));
        Ok(Some(PassedCalls { thread: self.word(1), payload: start..self.offset }))
    }
}

impl<R: Read> Reader<R> {
    /// Checks the file's header.
    pub fn new(input: R) -> Result<Self, ReadError> {
        let mut reader = Reader { input, offset: 0, buffer: Vec::new() };
        let whole = reader.fill(MAGIC.len() + 4)?;
        if !MAGIC.iter().zip(&reader.buffer).all(|(a, b)| a == b) {
            return Err(ReadError::Foreign);
        }
        if !whole {
            return Err(ReadError::Cut(0));
        }
        reader.offset = reader.buffer.len() as u64;
        match reader.word(2) {
            0 => Err(ReadError::Foreign),
            1..=VERSION => Ok(reader),
            newer @ ..=MAX_VERSION => Err(ReadError::Newer(newer)),
            _ => Err(ReadError::Damaged(MAGIC.len() as u64)),
        }
    }

    /// Goes on with a file that has grown. `input` stands at an earlier [`Reader::offset`].
    pub fn resume(input: R, offset: u64) -> Self {
        Reader { input, offset, buffer: Vec::new() }
    }

    /// Where the last sound chunk ends.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next chunk of a known kind, or `None` at the end of the file.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk<'_>>, ReadError> {
        loop {
            self.buffer.clear();
            if !self.fill(CHUNK_HEADER_BYTES)? {
                return if self.buffer.is_empty() { Ok(None) } else { Err(self.cut()) };
            }
            let length = self.word(2) as usize;
            if length > MAX_PAYLOAD_BYTES {
                return Err(ReadError::Damaged(self.offset));
            }
            if !self.fill(length)? {
                return Err(self.cut());
            }
            if !is_sound(&self.buffer) {
                return Err(ReadError::Damaged(self.offset));
            }
            self.offset += self.buffer.len() as u64;
            if let Some(kind) = Kind::from_code(self.word(0).into()) {
                let payload = &self.buffer[CHUNK_HEADER_BYTES..];
                let offset = self.offset - payload.len() as u64;
                return Ok(Some(Chunk { kind, thread: self.word(1), payload, offset }));
            }
        }
    }

    fn cut(&self) -> ReadError {
        ReadError::Cut(self.offset)
    }

    /// Appends up to `length` bytes. The buffer grows with what is there, not with what is claimed.
    fn fill(&mut self, length: usize) -> io::Result<bool> {
        Ok((&mut self.input).take(length as u64).read_to_end(&mut self.buffer)? == length)
    }

    fn word(&self, index: usize) -> u32 {
        u32::from_le_bytes(self.buffer.as_chunks().0[index])
    }
}
