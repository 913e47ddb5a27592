//! Collective MPI-IO. A file's handle is a pointer in every library.

use std::ffi::c_int;

use laggard_format::Handle;
use laggard_format::event::{Event, Pattern};

use super::record;
use crate::entry::Frame;

fn file(frame: &Frame) -> Handle {
    Handle(frame.word(0) as u64)
}

fn file_behind(pointer: usize) -> Handle {
    // SAFETY: the library reads or has written the same word, and can check for no more than null.
    Handle(unsafe { (pointer as *const u64).as_ref() }.copied().unwrap_or_default())
}

/// `(comm, name, mode, info, file)`
pub unsafe extern "C-unwind" fn open(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| thread.synchronises(thread.handle(frame, 0), Pattern::FileIo),
        |thread, frame| {
            let (comm, parent) = (file_behind(frame.last()), thread.handle(frame, 0));
            thread.emit(Event::Duplicate { comm, parent });
        },
    )
}

/// `(file)`, by pointer.
pub unsafe extern "C-unwind" fn close(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| thread.synchronises(file_behind(frame.word(0)), Pattern::FileIo),
        |_, _| {},
    )
}

/// `(file, …)`
pub unsafe extern "C-unwind" fn collective(frame: &mut Frame) -> c_int {
    record(frame, |thread, frame| thread.synchronises(file(frame), Pattern::FileIo), |_, _| {})
}

/// `(file, …)`, the first half of a split collective.
pub unsafe extern "C-unwind" fn begin(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| thread.synchronises(file(frame), Pattern::FileIo),
        |thread, frame| thread.emit(Event::SplitBegin { file: file(frame) }),
    )
}

/// `(file, …)`, the second half of a split collective.
pub unsafe extern "C-unwind" fn end(frame: &mut Frame) -> c_int {
    record(frame, |_, _| {}, |thread, frame| thread.emit(Event::SplitEnd { file: file(frame) }))
}
