//! Goes on reading a rank's file after damage.
//!
//! Nothing marks the start of a chunk, but its header and checksum fit only there.

use std::io::{self, Read, Seek, SeekFrom};

use super::{CHUNK_HEADER_BYTES, Kind, MAX_PAYLOAD_BYTES, ReadError, Reader};

/// The search reads this much at a time.
const SEARCH_BYTES: u64 = 1 << 20;
/// It gives up after so many headers whose checksums fail, since each may take a long read.
const MAX_FALSE_HEADERS: usize = 256;

/// What lay between two sound chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lost {
    /// One chunk, whose header is sound.
    Chunk {
        /// What it held.
        kind: Kind,
        /// The thread that it belonged to.
        thread: u32,
    },
    /// Any chunks of any thread.
    Unknown,
}

fn word(header: &[u8], index: usize) -> u32 {
    u32::from_le_bytes(header.as_chunks().0[index])
}

impl<R: Read + Seek> Reader<R> {
    /// After [`ReadError::Damaged`] or [`ReadError::Cut`], moves to the next sound chunk. `None` if there
    /// is none.
    pub fn skip_damage(&mut self) -> io::Result<Option<Lost>> {
        let damaged = std::mem::take(&mut self.buffer);
        let start = self.offset;
        let Some(next) = self.find_sound_chunk(start + 1)? else {
            self.offset = start;
            return Ok(None);
        };
        self.input.seek(SeekFrom::Start(next))?;
        self.offset = next;
        let is_one_chunk =
            damaged.len() as u64 == next - start && damaged.len() >= CHUNK_HEADER_BYTES;
        let kind = is_one_chunk.then(|| Kind::from_code(word(&damaged, 0).into())).flatten();
        Ok(Some(match kind.filter(|_| !is_mislabelled(&damaged)) {
            Some(kind) => Lost::Chunk { kind, thread: word(&damaged, 1) },
            None => Lost::Unknown,
        }))
    }

    fn find_sound_chunk(&mut self, mut from: u64) -> io::Result<Option<u64>> {
        let mut false_headers = 0;
        let mut bytes = Vec::new();
        loop {
            bytes.clear();
            self.input.seek(SeekFrom::Start(from))?;
            (&mut self.input)
                .take(SEARCH_BYTES + CHUNK_HEADER_BYTES as u64 - 1)
                .read_to_end(&mut bytes)?;
            if bytes.len() < CHUNK_HEADER_BYTES {
                return Ok(None);
            }
            for (header, offset) in bytes.windows(CHUNK_HEADER_BYTES).zip(from..) {
                let is_known = Kind::from_code(word(header, 0).into()).is_some();
                if !is_known || word(header, 2) as usize > MAX_PAYLOAD_BYTES {
                    continue;
                }
                self.input.seek(SeekFrom::Start(offset))?;
                self.offset = offset;
                match self.next_chunk() {
                    Ok(_) => return Ok(Some(offset)),
                    Err(ReadError::Io(error)) => return Err(error),
                    Err(_) if false_headers == MAX_FALSE_HEADERS => return Ok(None),
                    Err(_) => false_headers += 1,
                }
            }
            from += SEARCH_BYTES;
        }
    }
}

/// Whether a chunk would be sound with one other byte in its kind or its thread.
fn is_mislabelled(chunk: &[u8]) -> bool {
    let mut of_payload = crc32fast::Hasher::new();
    of_payload.update(&chunk[CHUNK_HEADER_BYTES..]);
    let fits = |place: usize, byte: u8| {
        let mut header = chunk[..12].to_vec();
        header[place] = byte;
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&header);
        hasher.combine(&of_payload);
        hasher.finalize() == word(chunk, 3)
    };
    (0..8).any(|place| (0..=u8::MAX).any(|byte| fits(place, byte)))
}

#[test]
fn any_flipped_byte_costs_only_its_chunk() {
    let mut file = super::file_header();
    let mut starts = Vec::new();
    for (thread, payload) in
        [&b"first"[..], b"second, which is hit", b"third"].into_iter().enumerate()
    {
        starts.push(file.len());
        super::put(&mut file, Kind::Samples, thread as u32, payload);
    }
    for place in starts[1]..starts[2] {
        let mut damaged = file.clone();
        damaged[place] ^= 1;
        let mut reader = Reader::new(io::Cursor::new(damaged)).unwrap();
        assert_eq!(reader.next_chunk().unwrap().unwrap().payload, b"first");
        assert!(reader.next_chunk().is_err());
        let is_in_label = place < starts[1] + 12;
        let lost = if is_in_label {
            Lost::Unknown
        } else {
            Lost::Chunk { kind: Kind::Samples, thread: 1 }
        };
        assert_eq!(reader.skip_damage().unwrap(), Some(lost));
        assert_eq!(reader.next_chunk().unwrap().unwrap().payload, b"third");
    }

    let mut cut = Reader::new(io::Cursor::new(&file[..starts[1] - 1])).unwrap();
    assert!(cut.next_chunk().is_err());
    assert_eq!(cut.skip_damage().unwrap(), None);
}
