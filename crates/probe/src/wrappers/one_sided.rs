//! One-sided transfers and their synchronisation.

use std::ffi::c_int;

use laggard_format::event::{self, Definition, Event, Pattern, WindowAction};
use laggard_format::memory::Stock;
use laggard_probe_core::guard::guarded;

use super::communicator::{is_foreign, pack};
use super::datatype::MIN_PACKED_BYTES;
use super::{local, poll, record};
use crate::entry::{Form, Frame};
use crate::thread::Thread;

impl Thread {
    /// Records that the call acts on a rank of the window, which is its last argument before any
    /// request. `target` is the argument that has the rank, unless it acts on all.
    #[inline(always)]
    fn accesses(&mut self, frame: &Frame, target: Option<usize>, action: WindowAction) {
        let from_end = if frame.function.form == Form::Blocking { 1 } else { 2 };
        let window = self.handle(frame, frame.function.arity - from_end);
        let target = target.map_or(event::ANY, |target| self.peer(frame.int(target)));
        self.emit(Event::Access { window, target, action });
    }
}

/// Records a transfer. `payload` runs if it succeeded, unless argument `target` is `MPI_PROC_NULL`.
#[inline(always)]
fn transfer(frame: &mut Frame, target: usize, payload: impl Fn(&mut Thread, &Frame)) -> c_int {
    record(
        frame,
        |thread, frame| thread.accesses(frame, Some(target), WindowAction::Transfer),
        |thread, frame| {
            if frame.int(target) != thread.mpi.abi.proc_null {
                payload(thread, frame);
            }
        },
    )
}

/// `(buffer, count, type, target, displacement, count, type, …)`
pub unsafe extern "C-unwind" fn put_or_get<const PUTS: bool>(frame: &mut Frame) -> c_int {
    // SAFETY: the call succeeded, and ignores neither of its types.
    transfer(frame, 3, |thread, frame| unsafe {
        let bytes = thread.payload(frame, 1);
        thread.emit(if PUTS { Event::Sent { bytes } } else { Event::Received { bytes } });
        if bytes >= MIN_PACKED_BYTES {
            thread.note_gaps(frame, 1);
            thread.note_gaps(frame, 5);
        }
    })
}

/// `(buffer, count, type, result, count, type, target, displacement, count, type, op, …)`
pub unsafe extern "C-unwind" fn get_accumulate(frame: &mut Frame) -> c_int {
    // SAFETY: the call succeeded, and only MPI_NO_OP makes it ignore its first buffer.
    transfer(frame, 6, |thread, frame| unsafe {
        if thread.object(frame, 10) == thread.mpi.abi.no_op {
            thread.emit(Event::Received { bytes: thread.payload(frame, 4) });
        } else {
            thread.emit(Event::Sent { bytes: thread.payload(frame, 1) });
        }
        thread.note_gaps(frame, 8);
    })
}

/// One element, whose type is argument `TYPE` and whose target follows.
pub unsafe extern "C-unwind" fn atomic<const TYPE: usize>(frame: &mut Frame) -> c_int {
    transfer(frame, TYPE + 1, |thread, frame| {
        let only_fetches = TYPE == 2 && thread.object(frame, 5) == thread.mpi.abi.no_op;
        // SAFETY: the call succeeded.
        let bytes = unsafe { thread.mpi.bytes(1, thread.object(frame, TYPE)) };
        thread.emit(if only_fetches { Event::Received { bytes } } else { Event::Sent { bytes } });
    })
}

/// `(lock type, target, assert, window)`, or with `ALL` `(assert, window)`.
pub unsafe extern "C-unwind" fn lock<const ALL: bool>(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| {
            let action = match !ALL && frame.int(0) == thread.mpi.abi.lock_exclusive {
                true => WindowAction::ExclusiveLock,
                false => WindowAction::SharedLock,
            };
            thread.accesses(frame, (!ALL).then_some(1), action);
        },
        |_, _| {},
    )
}

/// `(target, window)`, or with `ALL` `(window)`.
pub unsafe extern "C-unwind" fn unlock<const ALL: bool>(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| thread.accesses(frame, (!ALL).then_some(0), WindowAction::Unlock),
        |_, _| {},
    )
}

/// `(target, window)`, or with `ALL` `(window)`.
pub unsafe extern "C-unwind" fn flush<const ALL: bool>(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| thread.accesses(frame, (!ALL).then_some(0), WindowAction::Flush),
        |_, _| {},
    )
}

/// `(assert, window)`
pub unsafe extern "C-unwind" fn fence(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| thread.synchronises(thread.handle(frame, 1), Pattern::Fence),
        |_, _| {},
    )
}

/// `(window)`, by pointer.
pub unsafe extern "C-unwind" fn free(frame: &mut Frame) -> c_int {
    // SAFETY: the first argument points to the handle.
    unsafe { local::forget(frame, Stock::Window) };
    record(
        frame,
        |thread, frame| thread.synchronises(thread.handle_behind(frame, 0), Pattern::Management),
        |_, _| {},
    )
}

/// `(group, assert, window)`
pub unsafe extern "C-unwind" fn open<const ACCESS: bool>(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| {
            if ACCESS {
                thread.accesses(frame, None, WindowAction::Start);
            }
        },
        |thread, frame| {
            let window = thread.handle(frame, 2);
            guarded(|| {
                if !is_foreign(window) {
                    // SAFETY: the call has accepted the group.
                    let peers = pack(unsafe { thread.mpi.group_members(thread.object(frame, 0)) });
                    thread.define(Definition::OpenEpoch { window, access: ACCESS, peers });
                }
            });
        },
    )
}

/// `(window)`
pub unsafe extern "C-unwind" fn close<const ACCESS: bool>(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| {
            thread.emit(Event::CloseEpoch { window: thread.handle(frame, 0), access: ACCESS })
        },
        |_, _| {},
    )
}

/// `(window, flag)`
pub unsafe extern "C-unwind" fn test(frame: &mut Frame) -> c_int {
    poll(
        frame,
        1,
        |_, _| {},
        |thread, frame, ()| {
            thread.emit(Event::CloseEpoch { window: thread.handle(frame, 0), access: false });
        },
    )
}
