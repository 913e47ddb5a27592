//! MPI-IO. A file's handle is a pointer in every library.
//!
//! Each call is recorded like any other, and also [counted](mpi_io) for its file.

use std::ffi::{c_char, c_int};

use laggard_format::Handle;
use laggard_format::event::{Event, Pattern};
use laggard_format::files::Operation;

use super::record;
use crate::entry::Frame;
use crate::files::mpi_io::{self, Call};
use crate::thread::Thread;

/// Which way a call moves data.
pub const READS: bool = false;
pub const WRITES: bool = true;
/// Which argument is the count: without an offset before it, and with one.
pub const HERE: usize = 2;
pub const AT: usize = 3;

fn file(frame: &Frame) -> Handle {
    Handle(frame.word(0) as u64)
}

fn file_behind(pointer: usize) -> Handle {
    // SAFETY: the library reads or has written the same word, and can check for no more than null.
    Handle(unsafe { (pointer as *const u64).as_ref() }.copied().unwrap_or_default())
}

fn synchronise(thread: &mut Thread, frame: &mut Frame) {
    thread.synchronises(file(frame), Pattern::FileIo);
}

/// Counts a call that has succeeded, and whose count is the argument at `count`.
#[inline(always)]
fn count_data(call: Call, thread: &Thread, frame: &Frame, operation: Operation, count: usize) {
    // SAFETY: the call succeeded, and no function of files ignores its count and type.
    let bytes = unsafe { thread.payload(frame, count) };
    call.count(mpi_io::file_of(file(frame)), operation, bytes);
}

fn count_other(call: Call, frame: &Frame) {
    call.count(mpi_io::file_of(file(frame)), Operation::OtherMpi, 0);
}

const fn collective_operation(writes: bool) -> Operation {
    if writes { Operation::CollectiveWrite } else { Operation::CollectiveRead }
}

/// `(comm, name, mode, info, file)`
pub unsafe extern "C-unwind" fn open(frame: &mut Frame) -> c_int {
    Call::around(|call| {
        record(
            frame,
            |thread, frame| thread.synchronises(thread.handle(frame, 0), Pattern::FileIo),
            |thread, frame| {
                let comm = file_behind(frame.last());
                let parent = thread.handle(frame, 0);
                thread.emit(Event::Duplicate { comm, parent });
                // SAFETY: the library has accepted the name.
                let opened = unsafe { mpi_io::named(frame.word(1) as *const c_char) };
                // SAFETY: and the communicator.
                let is_shared = unsafe { thread.mpi.size(thread.object(frame, 0)) } > 1;
                let operation = if is_shared { Operation::SharedOpen } else { Operation::OtherMpi };
                mpi_io::remember(comm, opened);
                call.count(opened, operation, 0);
            },
        )
    })
}

/// `(file)`, by pointer.
pub unsafe extern "C-unwind" fn close(frame: &mut Frame) -> c_int {
    let handle = file_behind(frame.word(0));
    let closed = mpi_io::forget(handle);
    Call::around(|call| {
        record(
            frame,
            |thread, _| thread.synchronises(handle, Pattern::FileIo),
            |_, _| call.count(closed, Operation::OtherMpi, 0),
        )
    })
}

/// `(file, [offset,] buffer, count, type, …)`, made by one rank.
pub unsafe extern "C-unwind" fn independent<const IS_WRITE: bool, const COUNT: usize>(
    frame: &mut Frame,
) -> c_int {
    let operation = if IS_WRITE { Operation::IndependentWrite } else { Operation::IndependentRead };
    Call::around(|call| {
        record(frame, |_, _| {}, |thread, frame| count_data(call, thread, frame, operation, COUNT))
    })
}

/// The same, made by all ranks of the file.
pub unsafe extern "C-unwind" fn collective<const IS_WRITE: bool, const COUNT: usize>(
    frame: &mut Frame,
) -> c_int {
    Call::around(|call| {
        record(frame, synchronise, |thread, frame| {
            count_data(call, thread, frame, collective_operation(IS_WRITE), COUNT);
        })
    })
}

/// The same as the first half of a split collective.
pub unsafe extern "C-unwind" fn begin<const IS_WRITE: bool, const COUNT: usize>(
    frame: &mut Frame,
) -> c_int {
    Call::around(|call| {
        record(frame, synchronise, |thread, frame| {
            thread.emit(Event::SplitBegin { file: file(frame) });
            count_data(call, thread, frame, collective_operation(IS_WRITE), COUNT);
        })
    })
}

/// `(file, …)`, the second half of a split collective.
pub unsafe extern "C-unwind" fn end(frame: &mut Frame) -> c_int {
    Call::around(|call| {
        record(
            frame,
            |_, _| {},
            |thread, frame| {
                thread.emit(Event::SplitEnd { file: file(frame) });
                count_other(call, frame);
            },
        )
    })
}

/// `(file, …)`, a collective call that moves no data.
pub unsafe extern "C-unwind" fn manage(frame: &mut Frame) -> c_int {
    Call::around(|call| record(frame, synchronise, |_, frame| count_other(call, frame)))
}
