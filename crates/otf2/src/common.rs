//! A faster way through the records that make up nearly all of a trace: regions and messages.
//!
//! It reads a little-endian record from a window that no record can overrun, and so needs no checks
//! of bounds. It gives up at whatever is rare or malformed, which the general decoder then meets.

use crate::Event;
use crate::cursor::MASKS;

/// A position of one byte, and a word from there.
const WINDOW: usize = 256 + 8;

/// The tables that make the ids in these records global. An id beyond them is global already.
#[derive(Clone, Copy)]
pub(crate) struct Mappings<'a> {
    pub(crate) regions: &'a [u64],
    pub(crate) comms: &'a [u64],
}

pub(crate) struct Window<'a> {
    pub(crate) bytes: &'a [u8; WINDOW],
    pub(crate) at: u8,
}

impl Window<'_> {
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

    /// The peer, the communicator, the tag, the size and perhaps the request of a message.
    #[inline(always)]
    fn message(&mut self, comms: &[u64], has_request: bool) -> Option<(u32, u32, u32, u64, u64)> {
        let (length, start) = (self.u8(), self.at);
        let (peer, comm) = (self.compressed(4)? as u32, self.id(comms)?);
        let (tag, bytes) = (self.compressed(4)? as u32, self.compressed(8)?);
        let request = if has_request { self.compressed(8)? } else { 0 };
        (self.at.wrapping_sub(start) == length).then_some((peer, comm, tag, bytes, request))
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
        if kind & !1 == 12 {
            let region = self.id(regions)?;
            match kind & 1 {
                0 => visit(Event::Enter { region }),
                _ => visit(Event::Leave { region }),
            }
            return Some(());
        }
        match kind {
            14 => {
                let (receiver, comm, tag, bytes, _) = self.message(comms, false)?;
                visit(Event::MpiSend { receiver, comm, tag, bytes });
            }
            15 => {
                let (receiver, comm, tag, bytes, request) = self.message(comms, true)?;
                visit(Event::MpiIsend { receiver, comm, tag, bytes, request });
            }
            16 => visit(Event::MpiIsendComplete { request: self.compressed(8)? }),
            17 => visit(Event::MpiIrecvRequest { request: self.compressed(8)? }),
            18 => {
                let (sender, comm, tag, bytes, _) = self.message(comms, false)?;
                visit(Event::MpiRecv { sender, comm, tag, bytes });
            }
            19 => {
                let (sender, comm, tag, bytes, request) = self.message(comms, true)?;
                visit(Event::MpiIrecv { sender, comm, tag, bytes, request });
            }
            20 => visit(Event::MpiRequestTest { request: self.compressed(8)? }),
            _ => return None,
        }
        Some(())
    }
}
