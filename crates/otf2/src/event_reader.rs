//! The stream of one location's events.
//!
//! A timestamp is a record of its own and holds until the next. An attribute list belongs to the
//! event that follows it.

use crate::chunks::{Chunk, ChunkFile, END_OF_CHUNK, END_OF_FILE, FIRST_RECORD_KIND};
use crate::cursor::Cursor;
use crate::fast_path::RecordWindow;
use crate::local::{Correction, Mappings};
use crate::{Attributes, Error, Event, LocalDefinitions};

pub(crate) const TIMESTAMP: u8 = 5;
/// Its kind, and the time.
const TIMESTAMP_BYTES: usize = 9;
const ATTRIBUTE_LIST: u8 = 6;

/// An event with its time and attributes.
#[derive(Clone, Copy, Debug)]
pub struct EventRecord<'a> {
    /// In ticks of the global clock.
    pub time: u64,
    /// What happened.
    pub event: Event,
    /// What the writer attached to it.
    pub attributes: Attributes<'a>,
}

/// Reads one location's events. See [`Archive::events`](crate::Archive::events).
pub struct EventReader<'a> {
    file: ChunkFile<'a>,
    decoder: Decoder<'a>,
    finished: bool,
}

/// What carries over from one chunk to the next.
struct Decoder<'a> {
    local: &'a LocalDefinitions,
    correction: Correction,
    time: u64,
    /// How many events the current chunk has had.
    events: u64,
}

impl<'a> EventReader<'a> {
    pub(crate) fn new(file: ChunkFile<'a>, local: &'a LocalDefinitions) -> Self {
        let decoder = Decoder { local, correction: local.correction_at(0), time: 0, events: 0 };
        EventReader { file, decoder, finished: false }
    }

    /// How many bytes have been read, and how many the file has.
    pub fn progress(&self) -> (u64, u64) {
        (self.file.offset, self.file.length)
    }

    /// Gives each event of the next chunk to `visit`, and says whether another chunk follows.
    /// Nothing follows an error.
    pub fn read_chunk(&mut self, visit: impl FnMut(EventRecord)) -> Result<bool, Error> {
        if self.finished {
            return Ok(false);
        }
        let more = self.file.next_chunk().and_then(|Chunk { records, events, place }| {
            let (mark, at) = self.decoder.decode(records, visit).map_err(|at| place.fault(at))?;
            // A stray end mark, as in a block of zeros, would otherwise drop events unnoticed.
            let is_whole = std::mem::take(&mut self.decoder.events) >= events;
            match mark {
                END_OF_CHUNK if is_whole => Ok(true),
                END_OF_FILE if is_whole || place.is_end_of_file(at) => Ok(false),
                _ => Err(place.fault(at)),
            }
        });
        self.finished = !matches!(more, Ok(true));
        more.map_err(|fault| self.file.error(fault))
    }
}

impl Decoder<'_> {
    /// Gives the mark that ends the records and its position, or the position of a malformed record.
    fn decode(
        &mut self,
        mut c: Cursor,
        mut visit: impl FnMut(EventRecord),
    ) -> Result<(u8, u32), u32> {
        let mut list = None;
        let mappings = self.local.common_mappings();
        loop {
            if let Some(mappings) = mappings.filter(|_| list.is_none()) {
                c.at += self.decode_common(c.little_endian_rest(), mappings, &mut visit) as u32;
            }
            let start = c.at;
            let mut kind = c.u8().ok_or(start)?;
            if kind == TIMESTAMP {
                let raw = c.fixed(8).ok_or(start)?;
                if raw > self.correction.until {
                    self.correction = self.local.correction_at(raw);
                }
                self.time = self.correction.apply(raw);
                kind = c.u8().ok_or(start)?;
            }
            match kind {
                _ if kind < FIRST_RECORD_KIND => return Ok((kind, c.at - 1)),
                TIMESTAMP => c.at -= 1,
                ATTRIBUTE_LIST => {
                    let mut fields = c.record().ok_or(start)?;
                    let count = fields.u32().ok_or(start)?;
                    list = Some((fields, count));
                }
                _ => {
                    let time = self.time;
                    let local = self.local;
                    let attributes = Attributes { list: list.take(), local };
                    self.events += 1;
                    let read = Event::read(
                        kind,
                        &mut c,
                        local,
                        #[inline(always)]
                        |event| visit(EventRecord { time, event, attributes }),
                    );
                    read.ok_or(start)?;
                }
            }
        }
    }

    /// Goes as far as the records are [common](crate::common), and says how many bytes that was.
    /// It is a function of its own so that the registers hold nothing else.
    #[inline(never)]
    fn decode_common(
        &mut self,
        bytes: &[u8],
        mappings: Mappings,
        visit: &mut impl FnMut(EventRecord),
    ) -> usize {
        let mut rest = bytes;
        let attributes = Attributes { list: None, local: self.local };
        let mut events = 0;
        while let Some(&[first, ref stamp @ ..]) = rest.first_chunk::<TIMESTAMP_BYTES>() {
            let mut record = rest;
            if first == TIMESTAMP {
                let raw = u64::from_le_bytes(*stamp);
                if raw > self.correction.until {
                    break;
                }
                self.time = self.correction.apply(raw);
                record = &rest[TIMESTAMP_BYTES..];
            }
            let Some(bytes) = record.first_chunk() else { break };
            let mut window = RecordWindow { bytes, at: 1 };
            let time = self.time;
            let read = window.event(
                bytes[0],
                mappings,
                #[inline(always)]
                |event| visit(EventRecord { time, event, attributes }),
            );
            if read.is_none() {
                break;
            }
            rest = &record[usize::from(window.at)..];
            events += 1;
        }
        self.events += events;
        bytes.len() - rest.len()
    }
}
