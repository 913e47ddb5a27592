//! One wrapper for each family of MPI functions.
//!
//! A wrapper reads pointers and asks the library about handles only after the call has succeeded,
//! so that an argument which is wrong, or which MPI says is ignored, fails as it would have. The
//! exception is what the call overwrites, such as requests: those are read before, unless null.
//!
//! Wrappers are the hot path. What locks or allocates goes in a [guard](laggard_probe_core::guard).

pub mod collective;
pub mod communicator;
pub mod completion;
pub mod datatype;
pub mod file;
pub mod lifecycle;
pub mod local;
pub mod one_sided;
pub mod point_to_point;
pub mod tools;

use std::ffi::c_int;

use laggard_format::Handle;
use laggard_format::event::{self, Event};
use laggard_mpi::StatusBuffer;

use crate::entry::{Form, Frame};
use crate::thread::{Claim, Thread};

/// What a wrapper makes of a call that has returned.
enum Outcome {
    Done,
    Failed,
    /// A poll that found nothing.
    Nothing,
}

/// The course of every recorded call: `before`, the library, `outcome`, and then `after` if the
/// call did something. A poll enters the stream only then, so its `before` must write nothing.
///
/// No claim on the thread's state lives across the library's call, where a callback may call MPI
/// again. And nothing needs dropping, as the thread may leave by `longjmp` or be cancelled anywhere.
#[inline(always)]
fn around<const POLL: bool, B: Copy>(
    frame: &mut Frame,
    before: impl FnOnce(&mut Thread, &mut Frame) -> B,
    outcome: impl FnOnce(&mut Thread, &Frame, c_int) -> Outcome,
    after: impl FnOnce(&mut Thread, &Frame, B, c_int),
) -> c_int {
    let mut entered = None;
    if let Some((mut claim, call)) = Claim::enter::<POLL>(frame) {
        entered = Some((call, before(&mut claim, frame)));
        claim.hand_over(&call);
    }
    // SAFETY: the arguments are the application's, but for statuses that `before` supplied.
    let code = unsafe { frame.forward() };
    let Some((call, kept)) = entered else { return code };
    let Some((mut claim, time)) = Claim::resume(&call) else { return code };
    match outcome(&mut claim, frame, code) {
        Outcome::Done => {
            if POLL {
                claim.poll_succeeded(&call);
            }
            after(&mut claim, frame, kept, code);
        }
        Outcome::Failed if !POLL => claim.emit(Event::Failed {}),
        Outcome::Failed | Outcome::Nothing => {
            claim.leave_poll(&call, time);
            return code;
        }
    }
    claim.leave(&call, time);
    code
}

/// Records a call that is no poll. `after` runs only if it succeeded, and the request of an
/// immediate or persistent function is recorded after that.
#[inline(always)]
fn record(
    frame: &mut Frame,
    before: impl FnOnce(&mut Thread, &mut Frame),
    after: impl FnOnce(&mut Thread, &Frame),
) -> c_int {
    around::<false, _>(
        frame,
        before,
        #[inline(always)]
        |thread, frame, code| match code {
            0 => Outcome::Done,
            _ => failure(thread, code, frame.function.form == Form::Blocking),
        },
        #[inline(always)]
        |thread, frame, (), _| {
            after(thread, frame);
            if frame.function.form != Form::Blocking {
                // SAFETY: the call succeeded, so its last argument points to the new request.
                let request = unsafe { thread.handle_at(frame.last(), 0) };
                match frame.function.form {
                    Form::Persistent => thread.persistent(request, false),
                    _ => thread.emit(Event::Request { request }),
                }
            }
        },
    )
}

/// Records a poll that reports in the `int` that argument `flag` points to.
#[inline(always)]
fn poll<B: Copy>(
    frame: &mut Frame,
    flag: usize,
    before: impl FnOnce(&mut Thread, &mut Frame) -> B,
    after: impl FnOnce(&mut Thread, &Frame, B),
) -> c_int {
    around::<true, _>(
        frame,
        before,
        #[inline(always)]
        |thread, frame, code| match code {
            // SAFETY: the call succeeded, so it has written the flag.
            0 if unsafe { int_at(frame.word(flag), 0) } == 0 => Outcome::Nothing,
            0 => Outcome::Done,
            _ => failure(thread, code, true),
        },
        #[inline(always)]
        |thread, frame, kept, _| after(thread, frame, kept),
    )
}

/// A message that was too long for its buffer has still been matched and taken.
#[cold]
fn failure(thread: &Thread, code: c_int, may_receive: bool) -> Outcome {
    // SAFETY: the library returned this code.
    let truncated = unsafe { thread.mpi.error_class(code) } == thread.mpi.abi.err_truncate;
    if truncated && may_receive { Outcome::Done } else { Outcome::Failed }
}

/// A call of which only the time matters.
pub unsafe extern "C-unwind" fn plain(frame: &mut Frame) -> c_int {
    record(frame, |_, _| {}, |_, _| {})
}

/// # Safety
/// `array` holds more than `index` ints.
#[inline(always)]
unsafe fn int_at(array: usize, index: usize) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { (array as *const c_int).add(index).read() }
}

/// Arguments and results in the recording's terms.
impl Thread {
    #[inline(always)]
    fn object(&self, frame: &Frame, index: usize) -> laggard_mpi::Handle {
        self.mpi.abi.handle(frame.word(index))
    }

    #[inline(always)]
    fn handle(&self, frame: &Frame, index: usize) -> Handle {
        Handle(self.object(frame, index).0 as u64)
    }

    /// # Safety
    /// `array` holds more than `index` handles.
    #[inline(always)]
    unsafe fn handle_at(&self, array: usize, index: usize) -> Handle {
        // SAFETY: the caller's promise.
        Handle(unsafe { self.mpi.abi.handle_at(array, index) }.0 as u64)
    }

    /// The handle that an argument points to, before the call has checked the pointer.
    #[inline(always)]
    fn handle_behind(&self, frame: &Frame, index: usize) -> Handle {
        match frame.word(index) {
            0 => Handle(0),
            // SAFETY: the library is about to read it too, and can check for no more than null.
            pointer => unsafe { self.handle_at(pointer, 0) },
        }
    }

    #[inline(always)]
    fn peer(&self, rank: c_int) -> i32 {
        match rank {
            0.. => rank,
            _ if rank == self.mpi.abi.proc_null => event::NO_RANK,
            _ if rank == self.mpi.abi.root => event::THIS_RANK,
            _ => event::ANY,
        }
    }

    /// Gives the call `spare` as its last argument, if the application ignores the status. Every
    /// wrapper keeps its `spare` until the call has returned.
    #[inline(always)]
    fn want_status(&self, frame: &mut Frame, spare: &mut StatusBuffer) {
        if frame.last() == self.mpi.abi.status_ignore {
            // SAFETY: it has room for a status of any library that was confirmed.
            unsafe { frame.set(frame.function.arity - 1, spare.as_mut_ptr().expose_provenance()) };
        }
    }

    /// The size of the buffer whose count is argument `count` and whose type follows it.
    ///
    /// # Safety
    /// The call succeeded, and the arguments are not ones that it ignores.
    #[inline(always)]
    unsafe fn payload(&self, frame: &Frame, count: usize) -> u64 {
        // SAFETY: the library has accepted the type.
        unsafe { self.mpi.bytes(frame.count(count), self.object(frame, count + 1)) }
    }
}

#[inline(always)]
fn tag(tag: c_int) -> i32 {
    tag.max(event::ANY)
}
