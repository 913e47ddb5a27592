//! One location's events.

use std::io;

use super::chunks::ChunkWriter;
use crate::Event;
use crate::event_reader::TIMESTAMP;
use crate::fields::Fields;

/// Writes a location's events. See [`ArchiveWriter::location`](super::ArchiveWriter::location).
pub struct EventWriter {
    file: ChunkWriter,
    time: Option<u64>,
    record: Vec<u8>,
}

impl EventWriter {
    pub(super) fn new(file: ChunkWriter) -> Self {
        EventWriter { file, time: None, record: Vec::new() }
    }

    /// Adds an event. A time that runs backwards is held.
    ///
    /// It takes the events of regions, of MPI's messages, collectives and epochs, and parameters.
    /// The others lack fields that a file needs, and are refused.
    pub fn write(&mut self, time: u64, event: Event) -> io::Result<()> {
        let time = self.time.map_or(time, |last| last.max(time));
        self.record.clear();
        let stamp = self.record.u8(TIMESTAMP).fixed(time).len();
        encode(event, &mut self.record).ok_or(io::ErrorKind::Unsupported)?;
        // Every chunk begins with a time.
        let is_known = self.time.replace(time) == Some(time);
        let skipped = if is_known && self.file.has_room(self.record.len()) { stamp } else { 0 };
        self.file.add(&self.record[skipped..], 1)
    }

    /// Closes the file, and gives the number of its events.
    pub fn finish(self) -> io::Result<u64> {
        let events = self.file.events;
        self.file.finish().map(|()| events)
    }
}

fn encode(event: Event, out: &mut Vec<u8>) -> Option<()> {
    use Event as E;
    /// These hold all the fields of their records.
    macro_rules! whole {
        ($($name:ident)*) => { matches!(event, $(E::$name { .. })|*) };
    }
    let is_whole = whole!(
        Enter Leave MpiSend MpiIsend MpiIsendComplete MpiIrecvRequest MpiRecv MpiIrecv
        MpiRequestTest MpiRequestCancelled MpiCollectiveBegin MpiCollectiveEnd RmaCollectiveBegin
        RmaCollectiveEnd RmaGroupSync NonBlockingCollectiveRequest NonBlockingCollectiveComplete
        ParameterUnsignedInt
    );
    is_whole.then(|| event.write(out))
}
