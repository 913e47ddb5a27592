//! One-sided transfers and their synchronisation.

use std::ffi::c_int;

use laggard_format::event::{Definition, Event, Pattern};
use laggard_format::memory::Stock;
use laggard_probe_core::guard::guarded;

use super::communicator::{is_foreign, pack};
use super::{local, poll, record};
use crate::entry::Frame;
use crate::thread::Thread;

/// Records what `bytes` finds, unless argument `target` is `MPI_PROC_NULL`.
fn transfer(frame: &mut Frame, target: usize, bytes: impl Fn(&Thread, &Frame) -> u64) -> c_int {
    record(
        frame,
        |_, _| {},
        |thread, frame| {
            if frame.int(target) != thread.mpi.abi.proc_null {
                thread.emit(Event::Sent { bytes: bytes(thread, frame) });
            }
        },
    )
}

/// `(buffer, count, type, target, …)`
pub unsafe extern "C-unwind" fn put(frame: &mut Frame) -> c_int {
    // SAFETY: the call succeeded.
    transfer(frame, 3, |thread, frame| unsafe { thread.payload(frame, 1) })
}

/// `(buffer, count, type, result, count, type, target, displacement, count, type, op, …)`
pub unsafe extern "C-unwind" fn get_accumulate(frame: &mut Frame) -> c_int {
    transfer(frame, 6, |thread, frame| match thread.object(frame, 10) == thread.mpi.abi.no_op {
        true => 0,
        // SAFETY: the call succeeded, and only MPI_NO_OP makes it ignore its first buffer.
        false => unsafe { thread.payload(frame, 1) },
    })
}

/// One element, whose type is argument `TYPE` and whose target follows.
pub unsafe extern "C-unwind" fn atomic<const TYPE: usize>(frame: &mut Frame) -> c_int {
    transfer(frame, TYPE + 1, |thread, frame| {
        let only_fetches = TYPE == 2 && thread.object(frame, 5) == thread.mpi.abi.no_op;
        // SAFETY: the call succeeded.
        unsafe { thread.mpi.bytes(i64::from(!only_fetches), thread.object(frame, TYPE)) }
    })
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
        |_, _| {},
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
