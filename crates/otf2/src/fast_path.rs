//! A faster way through the records that make up nearly all of a trace: regions and messages.
//!
//! It reads a little-endian record from a window that no record can overrun, and so needs no checks
//! of bounds. It gives up at whatever is rare or malformed, which the general decoder then meets.

use crate::Event;
use crate::cursor::MASKS;
use crate::local::Mappings;

// The kinds of these records. A leave is the kind after an enter.
const ENTER: u8 = 12;
const MPI_SEND: u8 = 14;
const MPI_ISEND: u8 = 15;
const MPI_ISEND_COMPLETE: u8 = 16;
const MPI_IRECV_REQUEST: u8 = 17;
const MPI_RECV: u8 = 18;
const MPI_IRECV: u8 = 19;
const MPI_REQUEST_TEST: u8 = 20;

/// A position of one byte, and a word from there.
const WINDOW: usize = 256 + 8;

/// What the records of sends and receives hold.
struct MessageFields {
    peer: u32,
    comm: u32,
    tag: u32,
    bytes: u64,
    /// 0 in a record that has none.
    request: u64,
}

pub(crate) struct RecordWindow<'a> {
    pub(crate) bytes: &'a [u8; WINDOW],
    pub(crate) at: u8,
}

impl RecordWindow<'_> {
    #[inline(always)]
    fn u8(&mut self) -> u8 {
        let byte = self.bytes[usize::from(self.at)];
        self.at = self.at.wrapping_add(1);
        byte
    }

    /// An uncompressed number of this width, which is at most eight.
    #[inline(always)]
    fn fixed(&mut self, width: u8) -> u64 {
        let word = self.bytes[usize::from(self.at)..].first_chunk().expect("the window has room");
        self.at = self.at.wrapping_add(width);
        u64::from_le_bytes(*word) & MASKS[usize::from(width)]
    }

    #[inline(always)]
    fn compressed(&mut self, widest: u8) -> Option<u64> {
        let width = self.u8();
        if width <= widest { Some(self.fixed(width)) } else { None }
    }

    #[inline(always)]
    fn id(&mut self, table: &[u64]) -> Option<u32> {
        let id = self.compressed(4)?;
        Some(table.get(id as usize).copied().unwrap_or(id) as u32)
    }

    #[inline(always)]
    fn message(&mut self, comms: &[u64], has_request: bool) -> Option<MessageFields> {
        let length = self.u8();
        let start = self.at;
        let peer = self.compressed(4)? as u32;
        let comm = self.id(comms)?;
        let tag = self.compressed(4)? as u32;
        let bytes = self.compressed(8)?;
        let request = if has_request { self.compressed(8)? } else { 0 };
        (self.at.wrapping_sub(start) == length).then_some(MessageFields {
            peer,
            comm,
            tag,
            bytes,
            request,
        })
    }

    /// As [`Event::read`]. Where it gives `None`, it has visited nothing.
    #[inline(always)]
    pub(crate) fn event(
        &mut self,
        kind: u8,
        Mappings { regions, comms }: Mappings,
        mut visit: impl FnMut(Event),
    ) -> Option<()> {
        // Two plain branches for these are foreseen better than a jump through a table.
        if kind & !1 == ENTER {
            let region = self.id(regions)?;
            match kind & 1 {
                0 => visit(Event::Enter { region }),
                _ => visit(Event::Leave { region }),
            }
            return Some(());
        }
        match kind {
            MPI_SEND => {
                let MessageFields { peer: receiver, comm, tag, bytes, .. } =
                    self.message(comms, false)?;
                visit(Event::MpiSend { receiver, comm, tag, bytes });
            }
            MPI_ISEND => {
                let MessageFields { peer: receiver, comm, tag, bytes, request } =
                    self.message(comms, true)?;
                visit(Event::MpiIsend { receiver, comm, tag, bytes, request });
            }
            MPI_ISEND_COMPLETE => visit(Event::MpiIsendComplete { request: self.compressed(8)? }),
            MPI_IRECV_REQUEST => visit(Event::MpiIrecvRequest { request: self.compressed(8)? }),
            MPI_RECV => {
                let MessageFields { peer: sender, comm, tag, bytes, .. } =
                    self.message(comms, false)?;
                visit(Event::MpiRecv { sender, comm, tag, bytes });
            }
            MPI_IRECV => {
                let MessageFields { peer: sender, comm, tag, bytes, request } =
                    self.message(comms, true)?;
                visit(Event::MpiIrecv { sender, comm, tag, bytes, request });
            }
            MPI_REQUEST_TEST => visit(Event::MpiRequestTest { request: self.compressed(8)? }),
            _ => return None,
        }
        Some(())
    }
}
