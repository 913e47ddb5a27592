//! The stream of one location's events.
//!
//! A timestamp is a record of its own and holds until the next. An attribute list belongs to the
//! event that follows it.

use crate::chunks::{Chunk, ChunkFile, END_OF_CHUNK, END_OF_FILE, FIRST_RECORD_KIND};
use crate::local::Correction;
use crate::{Attributes, Error, Event, Fault, LocalDefinitions};

const TIMESTAMP: u8 = 5;
const ATTRIBUTE_LIST: u8 = 6;

/// An event with its time and attributes.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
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
    local: &'a LocalDefinitions,
    correction: Correction,
    time: u64,
    finished: bool,
}

impl<'a> EventReader<'a> {
    pub(crate) fn new(file: ChunkFile<'a>, local: &'a LocalDefinitions) -> Self {
        EventReader { file, local, correction: local.correction_at(0), time: 0, finished: false }
    }

    /// How many bytes have been read, and how many the file has.
    pub fn progress(&self) -> (u64, u64) {
        (self.file.offset, self.file.length)
    }

    /// Gives each event of the next chunk to `visit`, and says whether another chunk follows.
    /// Nothing follows an error.
    #[inline]
    pub fn read_chunk(&mut self, visit: impl FnMut(Record)) -> Result<bool, Error> {
        if self.finished {
            return Ok(false);
        }
        let more = self.decode(visit);
        self.finished = !matches!(more, Ok(true));
        more.map_err(|fault| self.file.error(fault))
    }

    #[inline]
    fn decode(&mut self, mut visit: impl FnMut(Record)) -> Result<bool, Fault> {
        let Chunk { records: mut c, events: announced, place } = self.file.next_chunk()?;
        let (local, mut time) = (self.local, self.time);
        let mut list = None;
        let mut events = 0;
        loop {
            let start = c.at;
            let fault = || place.fault(start);
            let mut kind = c.u8().ok_or_else(fault)?;
            if kind == TIMESTAMP {
                let raw = c.fixed(8).ok_or_else(fault)?;
                if raw > self.correction.until {
                    self.correction = local.correction_at(raw);
                }
                time = self.correction.apply(raw);
                kind = c.u8().ok_or_else(fault)?;
            }
            if kind > ATTRIBUTE_LIST || kind == FIRST_RECORD_KIND {
                let attributes = Attributes { list: list.take(), local };
                Event::read(
                    kind,
                    &mut c,
                    local,
                    #[inline(always)]
                    |event| visit(Record { time, event, attributes }),
                )
                .ok_or_else(fault)?;
                events += 1;
                continue;
            }
            // A stray end mark, as in a block of zeros, would otherwise drop events unnoticed.
            let is_whole = events >= announced;
            match kind {
                TIMESTAMP => c.at -= 1,
                ATTRIBUTE_LIST => {
                    let mut fields = c.record().ok_or_else(fault)?;
                    let count = fields.u32().ok_or_else(fault)?;
                    list = Some((fields, count));
                }
                END_OF_CHUNK if is_whole => {
                    self.time = time;
                    return Ok(true);
                }
                END_OF_FILE if is_whole || (place.is_last && c.remaining() <= 1) => {
                    return Ok(false);
                }
                _ => return Err(fault()),
            }
        }
    }
}
