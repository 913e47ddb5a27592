//! Global definitions.
//!
//! The format grows by adding fields to the end of a record, so a reader ignores what follows the
//! fields that it knows, and finds a short record where the writer was older.

use crate::codes::{UNDEFINED, group, paradigm, role};
use crate::cursor::Cursor;

/// One global definition. A `name` or a `file` is the id of a string; see [`codes`](crate::codes)
/// for kinds, roles and flags.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are those of the OTF2 specification")]
pub enum Definition {
    /// The unit of time, and the tick at which the trace begins.
    ClockProperties { ticks_per_second: u64, global_offset: u64, length: u64 },
    /// Text. Bytes that are not UTF-8 are replaced.
    String { id: u32, text: String },
    /// A process or a GPU's context on a node of the machine. A context's `creator` is its process.
    LocationGroup { id: u32, name: u32, kind: u8, node: u32, creator: u32 },
    /// A thread, or another source of events.
    Location { id: u64, name: u32, kind: u8, events: u64, group: u32 },
    /// A function, or another piece of code.
    Region { id: u32, name: u32, role: u8, paradigm: u8, file: u32, line: u32 },
    /// The locations of a paradigm, or some of their indices, or any other set.
    Group { id: u32, name: u32, kind: u8, paradigm: u8, flags: u32, members: Vec<u64> },
    /// A communicator or a team of threads.
    Comm { id: u32, name: u32, group: u32, parent: u32 },
    /// An inter-communicator. Its id is of the same series as those of communicators.
    InterComm { id: u32, name: u32, group_a: u32, group_b: u32 },
    /// A window for one-sided communication.
    RmaWin { id: u32, name: u32, comm: u32 },
    /// An open file, shared by the members of `comm` if that is defined.
    IoHandle { id: u32, name: u32, file: u32, io_paradigm: u8, flags: u32, comm: u32 },
    /// A frame of an unwound stack.
    CallingContext { id: u32, region: u32, source: u32, parent: u32 },
    /// A record of another kind, passed by its length.
    Other { kind: u8 },
}

impl Definition {
    pub(crate) fn read(kind: u8, mut c: Cursor) -> Option<Self> {
        use Definition as D;
        Some(match kind {
            5 => D::ClockProperties {
                ticks_per_second: c.u64()?,
                global_offset: c.u64()?,
                length: c.u64()?,
            },
            10 => D::String { id: c.u32()?, text: String::from_utf8_lossy(c.string()?).into() },
            13 => D::LocationGroup {
                id: c.u32()?,
                name: c.u32()?,
                kind: c.u8()?,
                node: c.u32()?,
                creator: if c.remaining() > 0 { c.u32()? } else { UNDEFINED },
            },
            14 => D::Location {
                id: c.u64()?,
                name: c.u32()?,
                kind: c.u8()?,
                events: c.u64()?,
                group: c.u32()?,
            },
            15 => Self::region(c)?,
            18 => Self::group(c)?,
            22 => D::Comm { id: c.u32()?, name: c.u32()?, group: c.u32()?, parent: c.u32()? },
            24 => D::RmaWin { id: c.u32()?, name: c.u32()?, comm: c.u32()? },
            34 => D::CallingContext {
                id: c.u32()?,
                region: c.u32()?,
                source: c.u32()?,
                parent: c.u32()?,
            },
            40 => D::IoHandle {
                id: c.u32()?,
                name: c.u32()?,
                file: c.u32()?,
                io_paradigm: c.u8()?,
                flags: c.u32()?,
                comm: c.u32()?,
            },
            43 => {
                D::InterComm { id: c.u32()?, name: c.u32()?, group_a: c.u32()?, group_b: c.u32()? }
            }
            _ => D::Other { kind },
        })
    }

    fn region(mut c: Cursor) -> Option<Self> {
        let id = c.u32()?;
        let name = c.u32()?;
        let _description = c.u32()?;
        let old_type = c.u8()?;
        let file = c.u32()?;
        let line = c.u32()?;
        let _last_line = c.u32()?;
        let (role, paradigm) = if c.remaining() > 0 {
            let _canonical_name = c.u32()?;
            (c.u8()?, c.u8()?)
        } else {
            // OTF2 1.0 had one type in place of a role and a paradigm.
            match old_type {
                5 => (role::PARALLEL, paradigm::OPENMP),
                14 => (role::BARRIER, paradigm::OPENMP),
                15 => (role::IMPLICIT_BARRIER, paradigm::OPENMP),
                6..=21 | 33..=35 => (role::UNKNOWN, paradigm::OPENMP),
                22..=26 => (role::UNKNOWN, paradigm::MPI),
                _ => (role::UNKNOWN, paradigm::UNKNOWN),
            }
        };
        Some(Definition::Region { id, name, role, paradigm, file, line })
    }

    fn group(mut c: Cursor) -> Option<Self> {
        let id = c.u32()?;
        let name = c.u32()?;
        let old_type = c.u8()?;
        let count = c.u32()?;
        let members = c.list(count.into())?;
        let (kind, paradigm, flags) = match old_type {
            _ if c.remaining() > 0 => (c.u8()?, c.u8()?, c.u32()?),
            // Before OTF2 1.2, only MPI had communicators.
            4 => (group::COMM_GROUP, paradigm::MPI, 0),
            5 => (group::COMM_SELF, paradigm::MPI, 0),
            6 => (group::COMM_LOCATIONS, paradigm::MPI, 0),
            other => (other, paradigm::UNKNOWN, 0),
        };
        Some(Definition::Group { id, name, kind, paradigm, flags, members })
    }
}
