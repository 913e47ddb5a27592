//! Event records.

use crate::LocalDefinitions;
use crate::cursor::Cursor;
use crate::fields::Fields;
use crate::local::table;

/// The kinds of event that OTF2 3.0 defines.
const KNOWN_KINDS: std::ops::RangeInclusive<u8> = 10..=88;

/// The Rust type of a field that is written as a number, or as an id of some mapping table.
macro_rules! field_type {
    (u8) => {
        u8
    };
    (u64) => {
        u64
    };
    (time) => {
        u64
    };
    ($other:ident) => {
        u32
    };
}

macro_rules! read_field {
    ($c:ident, $local:ident, u8) => {
        $c.u8()?
    };
    ($c:ident, $local:ident, u32) => {
        $c.u32()?
    };
    ($c:ident, $local:ident, u64) => {
        $c.u64()?
    };
    ($c:ident, $local:ident, time) => {{
        let time = $c.fixed(8)?;
        $local.correction_at(time).apply(time)
    }};
    ($c:ident, $local:ident, $table:ident) => {
        $local.global(table::$table, $c.u32()?.into()) as u32
    };
}

macro_rules! write_field {
    ($out:ident, $value:ident, u8) => {
        $out.u8($value)
    };
    ($out:ident, $value:ident, u64) => {
        $out.u64($value)
    };
    ($out:ident, $value:ident, time) => {
        $out.fixed($value)
    };
    ($out:ident, $value:ident, $other:ident) => {
        $out.u32($value)
    };
}

/// Defines [`Event`] and its coding from the fields of each record, in the order of the file.
/// The `bare` records are a single number with no length before it.
macro_rules! events {
    (
        bare { $($(#[$bare_doc:meta])* $bare_kind:literal $bare:ident { $one:ident: $how:ident })* }
        $($(#[$doc:meta])* $kind:literal $name:ident { $($field:ident: $type:ident),* })*
    ) => {
        /// What happened. Ids are global. A peer or a root is a rank in the communicator; see
        /// [`codes`](crate::codes) for operations and flags.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        #[expect(missing_docs, reason = "the fields are those of the OTF2 specification")]
        pub enum Event {
            $($(#[$bare_doc])* $bare { $one: field_type!($how) },)*
            $($(#[$doc])* $name { $($field: field_type!($type)),* },)*
            /// A record of OTF2 3.0 that is not decoded, such as a metric, a lock or a task.
            Other { kind: u8 },
            /// A record of a newer version or of an extension, passed by its length.
            Unknown { kind: u8 },
        }

        impl Event {
            /// Reads the record whose kind has just been read, and passes all of it.
            ///
            /// Each kind has its own call of `visit`, so that a visitor that is inlined and matches
            /// on the event needs no second jump.
            #[inline(always)]
            pub(crate) fn read(
                kind: u8,
                c: &mut Cursor,
                local: &LocalDefinitions,
                mut visit: impl FnMut(Event),
            ) -> Option<()> {
                match kind {
                    $($bare_kind => visit(Event::$bare { $one: read_field!(c, local, $how) }),)*
                    // The task records of OTF2 1.0 are bare too.
                    28..=30 => visit(c.u64().map(|_| Event::Other { kind })?),
                    $($kind => {
                        let end = c.record_end()?;
                        let event = Event::$name { $($field: read_field!(c, local, $type)),* };
                        visit((std::mem::replace(&mut c.at, end) <= end).then_some(event)?);
                    })*
                    _ => {
                        c.at = c.record_end()?;
                        let known = KNOWN_KINDS.contains(&kind);
                        visit(if known { Event::Other { kind } } else { Event::Unknown { kind } });
                    }
                }
                Some(())
            }

            /// Appends the record, as far as its fields are known here.
            pub(crate) fn write(self, out: &mut Vec<u8>) {
                match self {
                    $(Event::$bare { $one } => {
                        out.u8($bare_kind);
                        write_field!(out, $one, $how);
                    })*
                    $(Event::$name { $($field),* } => {
                        out.record($kind, |_fields| { $(write_field!(_fields, $field, $type);)* });
                    })*
                    Event::Other { .. } | Event::Unknown { .. } => {}
                }
            }
        }
    };
}

events! {
    bare {
        /// A region begins.
        12 Enter { region: REGION }
        /// A region ends.
        13 Leave { region: REGION }
        /// A non-blocking send completes.
        16 MpiIsendComplete { request: u64 }
        /// A non-blocking receive is posted.
        17 MpiIrecvRequest { request: u64 }
        /// A request is tested and is not complete.
        20 MpiRequestTest { request: u64 }
        /// A request turns out to be cancelled.
        21 MpiRequestCancelled { request: u64 }
        /// A parallel region opens, before OTF2 1.2.
        24 OmpFork { threads: u32 }
    }
    /// The tracer writes its buffer to disk until `stop`.
    10 BufferFlush { stop: time }
    /// Measurement is switched on or off.
    11 MeasurementOnOff { mode: u8 }
    /// A blocking send.
    14 MpiSend { receiver: u32, comm: COMM, tag: u32, bytes: u64 }
    /// A non-blocking send starts.
    15 MpiIsend { receiver: u32, comm: COMM, tag: u32, bytes: u64, request: u64 }
    /// A blocking receive.
    18 MpiRecv { sender: u32, comm: COMM, tag: u32, bytes: u64 }
    /// A non-blocking receive completes.
    19 MpiIrecv { sender: u32, comm: COMM, tag: u32, bytes: u64, request: u64 }
    /// A blocking collective operation begins.
    22 MpiCollectiveBegin {}
    /// A blocking collective operation ends.
    23 MpiCollectiveEnd { op: u8, comm: COMM, root: u32, sent: u64, received: u64 }
    /// A parallel region closes, before OTF2 1.2.
    25 OmpJoin {}
    /// The current region has this value of a parameter.
    34 ParameterUnsignedInt { parameter: PARAMETER, value: u64 }
    /// A collective operation on a window begins.
    37 RmaCollectiveBegin {}
    /// A collective operation on a window ends.
    38 RmaCollectiveEnd { op: u8, level: u32, window: WINDOW, root: u32, sent: u64, received: u64 }
    /// An epoch with a group opens or closes.
    39 RmaGroupSync { level: u32, window: WINDOW, group: GROUP }
    /// A one-sided write starts.
    46 RmaPut { window: WINDOW, remote: u32, bytes: u64 }
    /// A one-sided read starts.
    47 RmaGet { window: WINDOW, remote: u32, bytes: u64 }
    /// A one-sided atomic operation starts.
    48 RmaAtomic { window: WINDOW, remote: u32, op: u8, sent: u64, received: u64 }
    /// A one-sided operation that was waited for is complete.
    49 RmaOpCompleteBlocking { window: WINDOW }
    /// One that was not waited for is complete.
    50 RmaOpCompleteNonBlocking { window: WINDOW }
    /// This thread opens a parallel region.
    53 ThreadFork { paradigm: u8, threads: u32 }
    /// The parallel region has closed.
    54 ThreadJoin { paradigm: u8 }
    /// This thread begins its part in a parallel region.
    55 ThreadTeamBegin { team: COMM }
    /// This thread ends its part in a parallel region.
    56 ThreadTeamEnd { team: COMM }
    /// A region begins, at the end of an unwound stack.
    66 CallingContextEnter { context: CONTEXT }
    /// That region ends.
    67 CallingContextLeave { context: CONTEXT }
    /// A sample of the stack.
    68 CallingContextSample { context: CONTEXT }
    /// A read or a write starts.
    75 IoOperationBegin { handle: IO_HANDLE, mode: u8, flags: u32, bytes: u64, operation: u64 }
    /// A read or a write completes.
    78 IoOperationComplete { handle: IO_HANDLE, bytes: u64, operation: u64 }
    /// The program starts.
    83 ProgramBegin { name: STRING }
    /// The program ends.
    84 ProgramEnd {}
    /// A non-blocking collective operation starts.
    85 NonBlockingCollectiveRequest { request: u64 }
    /// A non-blocking collective operation completes.
    86 NonBlockingCollectiveComplete {
        op: u8, comm: COMM, root: u32, sent: u64, received: u64, request: u64
    }
}
