//! Starting, completing and freeing requests.

use std::ffi::c_int;

use laggard_format::Handle;
use laggard_format::event::Event;
use laggard_mpi::StatusBuffer;

use super::{Outcome, around, failure, int_at, poll, record, tag};
use crate::entry::Frame;
use crate::thread::Thread;

impl Thread {
    /// Records a request that the call completed, whose status is at `index` of the last argument.
    #[inline(always)]
    fn completed(&mut self, frame: &Frame, request: Handle, index: usize, may_be_pending: bool) {
        if request.0 == self.mpi.abi.request_null.0 as u64 {
            return;
        }
        // SAFETY: the call has filled this status.
        let status = unsafe { self.mpi.status(frame.last(), index) };
        if may_be_pending && status.error == self.mpi.abi.err_pending {
            return;
        }
        if status.cancelled {
            self.emit(Event::Cancelled { request });
        } else {
            let (peer, tag) = (self.peer(status.source), tag(status.tag));
            self.emit(Event::Complete { request, peer, tag, bytes: status.bytes });
        }
    }
}

/// `(request, status)`
pub unsafe extern "C-unwind" fn wait(frame: &mut Frame) -> c_int {
    let mut spare = StatusBuffer::default();
    around::<false, _>(
        frame,
        #[inline(always)]
        |thread, frame| {
            thread.want_status(frame, &mut spare);
            thread.handle_behind(frame, 0)
        },
        #[inline(always)]
        |thread, _, code| if code == 0 { Outcome::Done } else { failure(thread, code, true) },
        #[inline(always)]
        |thread, frame, request, _| thread.completed(frame, request, 0, false),
    )
}

/// `(request, flag, status)`
pub unsafe extern "C-unwind" fn test<const BY_VALUE: bool>(frame: &mut Frame) -> c_int {
    let mut spare = StatusBuffer::default();
    poll(
        frame,
        1,
        |thread, frame| {
            thread.want_status(frame, &mut spare);
            if BY_VALUE { thread.handle(frame, 0) } else { thread.handle_behind(frame, 0) }
        },
        |thread, frame, request| thread.completed(frame, request, 0, false),
    )
}

/// Which requests of an array a function completes. It is asked only after the call succeeded.
pub trait Selection {
    /// The call has one status, not one a request.
    const ONE_STATUS: bool = false;

    /// How many requests were completed.
    fn count(frame: &Frame, is_poll: bool) -> c_int;

    /// The index of the `nth` of them.
    fn index(frame: &Frame, nth: usize) -> c_int;
}

/// `(count, requests, [flag,] statuses)`
pub struct All;
/// `(count, requests, index, [flag,] status)`
pub struct Any;
/// `(count, requests, completed, indices, statuses)`
pub struct Several;

impl Selection for All {
    fn count(frame: &Frame, is_poll: bool) -> c_int {
        // SAFETY: the call has written its flag.
        if is_poll && unsafe { int_at(frame.word(2), 0) } == 0 { 0 } else { frame.int(0) }
    }

    fn index(_: &Frame, nth: usize) -> c_int {
        nth as c_int
    }
}

impl Selection for Any {
    const ONE_STATUS: bool = true;

    fn count(frame: &Frame, _: bool) -> c_int {
        // The index is MPI_UNDEFINED, which is negative, if nothing was completed.
        c_int::from(Self::index(frame, 0) >= 0)
    }

    fn index(frame: &Frame, _: usize) -> c_int {
        // SAFETY: the call has written the index.
        unsafe { int_at(frame.word(2), 0) }
    }
}

impl Selection for Several {
    fn count(frame: &Frame, _: bool) -> c_int {
        // SAFETY: the call has written the number.
        unsafe { int_at(frame.word(2), 0) }
    }

    fn index(frame: &Frame, nth: usize) -> c_int {
        // SAFETY: the call has written that many indices.
        unsafe { int_at(frame.word(3), nth) }
    }
}

/// The Wait and Test functions on arrays.
pub unsafe extern "C-unwind" fn many<S: Selection, const POLL: bool>(frame: &mut Frame) -> c_int {
    around::<POLL, _>(
        frame,
        |thread, frame| {
            let abi = &thread.mpi.abi;
            let count = if frame.word(1) == 0 { 0 } else { frame.int(0).max(0) as usize };
            let statuses = match frame.last() == abi.status_ignore {
                false => 0,
                true if S::ONE_STATUS => 1,
                true => count.max(1),
            };
            // Without room the recording has stopped, and the call's results are not looked at.
            let Some(scratch) = thread.scratch(count, statuses) else { return 0 };
            for (index, request) in scratch.requests.iter_mut().take(count).enumerate() {
                // SAFETY: the library is about to read as many.
                *request = Handle(unsafe { abi.handle_at(frame.word(1), index) }.0 as u64);
            }
            if statuses > 0 {
                // SAFETY: there are enough, and they stay for as long as the call may be open.
                unsafe {
                    frame.set(
                        frame.function.arity - 1,
                        scratch.statuses.as_mut_ptr().expose_provenance(),
                    )
                };
            }
            count
        },
        |thread, frame, code| {
            // SAFETY: the library returned this code.
            let class = if code == 0 { 0 } else { unsafe { thread.mpi.error_class(code) } };
            if ![0, thread.mpi.abi.err_in_status, thread.mpi.abi.err_truncate].contains(&class) {
                Outcome::Failed
            } else if POLL && S::count(frame, POLL) <= 0 {
                Outcome::Nothing
            } else {
                Outcome::Done
            }
        },
        |thread, frame, count, code| {
            for nth in 0..S::count(frame, POLL).max(0) as usize {
                let index = S::index(frame, nth) as usize;
                if let Some(&request) = thread
                    .scratch(0, 0)
                    .and_then(|scratch| scratch.requests.get(..count)?.get(index))
                {
                    thread.completed(frame, request, nth, code != 0 && !S::ONE_STATUS);
                }
            }
        },
    )
}

/// `([count,] requests)`
pub unsafe extern "C-unwind" fn start(frame: &mut Frame) -> c_int {
    record(
        frame,
        |_, _| {},
        |thread, frame| {
            let count = if frame.function.arity == 1 { 1 } else { frame.int(0) };
            for index in 0..count as usize {
                // SAFETY: the call has accepted as many requests.
                let request = unsafe { thread.handle_at(frame.last(), index) };
                thread.emit(Event::Start { request });
            }
        },
    )
}

/// `(request)`
pub unsafe extern "C-unwind" fn free(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| thread.emit(Event::Release { request: thread.handle_behind(frame, 0) }),
        |_, _| {},
    )
}
