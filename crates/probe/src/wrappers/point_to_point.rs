//! Sends, receives and probes.

use std::ffi::c_int;

use laggard_format::Handle;
use laggard_format::event::Event;
use laggard_mpi::StatusBuffer;

use super::datatype::MIN_PACKED_BYTES;
use super::{Outcome, around, poll, record, tag};
use crate::entry::{Form, Frame};
use crate::thread::Thread;

impl Thread {
    /// The communicator, and the rank and tag that are arguments `peer` and `peer + 1`.
    #[inline(always)]
    fn envelope(&self, frame: &Frame, peer: usize, comm: usize) -> (Handle, i32, i32) {
        (self.handle(frame, comm), self.peer(frame.int(peer)), tag(frame.int(peer + 1)))
    }

    /// Records the payload of a send that succeeded, with count, type and rank as arguments 1 to 3.
    #[inline(always)]
    fn sent(&mut self, frame: &Frame) {
        if frame.int(3) != self.mpi.abi.proc_null {
            // SAFETY: the call succeeded.
            let bytes = unsafe { self.payload(frame, 1) };
            self.emit(Event::Sent { bytes });
            if bytes >= MIN_PACKED_BYTES {
                // SAFETY: as above.
                unsafe { self.note_gaps(frame, 1) };
            }
        }
    }

    #[inline(always)]
    fn want_status_if_blocking(&self, frame: &mut Frame, spare: &mut StatusBuffer) {
        if frame.function.form == Form::Blocking {
            self.want_status(frame, spare);
        }
    }

    /// Records the status of a call that succeeded, if it is a blocking one.
    #[inline(always)]
    fn found(&mut self, frame: &Frame) {
        if frame.function.form == Form::Blocking {
            // SAFETY: the last argument is a status, and the call has filled it.
            let status = unsafe { self.mpi.status(frame.last(), 0) };
            let (peer, tag) = (self.peer(status.source), tag(status.tag));
            self.emit(Event::Status { peer, tag, bytes: status.bytes });
        }
    }

    fn probed<const MATCHING: bool>(&mut self, frame: &Frame) {
        self.found(frame);
        if MATCHING {
            // SAFETY: the call found a message, and wrote its handle before the status.
            let message = unsafe { self.handle_at(frame.word(frame.function.arity - 2), 0) };
            self.emit(Event::Matched { message });
        }
    }
}

/// `(buffer, count, type, rank, tag, comm, …)`
pub unsafe extern "C-unwind" fn send<const BUFFERED: bool>(frame: &mut Frame) -> c_int {
    record(
        frame,
        #[inline(always)]
        |thread, frame| {
            let (comm, peer, tag) = thread.envelope(frame, 3, 5);
            thread.emit(match BUFFERED {
                true => Event::BufferedSend { comm, peer, tag },
                false => Event::Send { comm, peer, tag },
            });
        },
        #[inline(always)]
        |thread, frame| thread.sent(frame),
    )
}

/// `(buffer, count, type, rank, tag, comm, status or request)`
pub unsafe extern "C-unwind" fn receive(frame: &mut Frame) -> c_int {
    let mut spare = StatusBuffer::default();
    record(
        frame,
        #[inline(always)]
        |thread, frame| {
            let (comm, peer, tag) = thread.envelope(frame, 3, 5);
            thread.emit(Event::Receive { comm, peer, tag });
            thread.want_status_if_blocking(frame, &mut spare);
        },
        #[inline(always)]
        |thread, frame| {
            if frame.int(3) != thread.mpi.abi.proc_null {
                // SAFETY: the call has accepted its buffer.
                unsafe { thread.note_gaps(frame, 1) };
            }
            thread.found(frame);
        },
    )
}

/// `(buffer, count, type, rank, tag, …, source, tag, comm, status or request)`
pub unsafe extern "C-unwind" fn send_receive<const SOURCE: usize>(frame: &mut Frame) -> c_int {
    let mut spare = StatusBuffer::default();
    record(
        frame,
        |thread, frame| {
            let (comm, peer, tag) = thread.envelope(frame, 3, SOURCE + 2);
            thread.emit(Event::Send { comm, peer, tag });
            let (comm, peer, tag) = thread.envelope(frame, SOURCE, SOURCE + 2);
            thread.emit(Event::Receive { comm, peer, tag });
            thread.want_status_if_blocking(frame, &mut spare);
        },
        |thread, frame| {
            thread.sent(frame);
            thread.found(frame);
        },
    )
}

/// `(buffer, count, type, message, status or request)`
pub unsafe extern "C-unwind" fn receive_matched(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| {
            let message = thread.handle_behind(frame, 3);
            thread.emit(Event::ReceiveMatched { message });
        },
        |_, _| {},
    )
}

/// `(rank, tag, comm, [message,] status)`
pub unsafe extern "C-unwind" fn probe<const MATCHING: bool>(frame: &mut Frame) -> c_int {
    let mut spare = StatusBuffer::default();
    record(
        frame,
        |thread, frame| {
            let (comm, peer, tag) = thread.envelope(frame, 0, 2);
            thread.emit(Event::Probe { comm, peer, tag });
            thread.want_status(frame, &mut spare);
        },
        Thread::probed::<MATCHING>,
    )
}

/// `(rank, tag, comm, flag, [message,] status)`
pub unsafe extern "C-unwind" fn poll_probe<const MATCHING: bool>(frame: &mut Frame) -> c_int {
    let mut spare = StatusBuffer::default();
    poll(
        frame,
        3,
        |thread, frame| thread.want_status(frame, &mut spare),
        |thread, frame, ()| {
            let (comm, peer, tag) = thread.envelope(frame, 0, 2);
            thread.emit(Event::Probe { comm, peer, tag });
            thread.probed::<MATCHING>(frame);
        },
    )
}

/// `(buffer, partitions, count, type, rank, tag, comm, info, request)`
pub unsafe extern "C-unwind" fn partitioned<const SENDS: bool>(frame: &mut Frame) -> c_int {
    around::<false, _>(
        frame,
        |_, _| {},
        |_, _, code| if code == 0 { Outcome::Done } else { Outcome::Failed },
        |thread, frame, (), _| {
            let (comm, peer, tag) = thread.envelope(frame, 4, 6);
            if !SENDS {
                thread.emit(Event::Receive { comm, peer, tag });
            } else {
                thread.emit(Event::Send { comm, peer, tag });
            }
            if SENDS && peer >= 0 {
                let each = match thread.mpi.has_small_partitions {
                    true => frame.count(2),
                    false => frame.word(2) as i64,
                };
                let count = i64::from(frame.int(1)).saturating_mul(each);
                // SAFETY: the call succeeded.
                let bytes = unsafe { thread.mpi.bytes(count, thread.object(frame, 3)) };
                thread.emit(Event::Sent { bytes });
            }
            // SAFETY: the call succeeded, so its last argument points to the new request.
            let request = unsafe { thread.handle_at(frame.last(), 0) };
            thread.persistent(request, true);
        },
    )
}

/// `(…, request)`
pub unsafe extern "C-unwind" fn ready(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| {
            let request = thread.handle(frame, frame.function.arity - 1);
            thread.emit(Event::Ready { request });
        },
        |_, _| {},
    )
}

/// `(request, partition, flag)`
pub unsafe extern "C-unwind" fn arrived(frame: &mut Frame) -> c_int {
    poll(
        frame,
        2,
        |_, _| {},
        |thread, frame, ()| {
            thread.emit(Event::Ready { request: thread.handle(frame, 0) });
        },
    )
}
