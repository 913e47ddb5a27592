//! Notes the calls whose datatype has gaps, which the library must pack piece by piece.
//!
//! Most programs have no such type. So the library is asked about a call's type only once one with
//! gaps has been committed.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use laggard_format::event::Event;

use crate::entry::Frame;
use crate::library;
use crate::memory::UnrecordedCall;
use crate::thread::Thread;

/// A smaller payload is packed in less time than the call takes anyway.
pub const MIN_PACKED_BYTES: u64 = 512;

static IS_ANY_COMMITTED: AtomicBool = AtomicBool::new(false);

/// Whether any datatype with gaps may be in use.
#[inline(always)]
pub fn may_have_gaps() -> bool {
    IS_ANY_COMMITTED.load(Relaxed)
}

/// `(type)`, by pointer.
pub unsafe extern "C-unwind" fn commit(frame: &mut Frame) -> c_int {
    // SAFETY: the arguments are the application's.
    let (code, _) = unsafe { UnrecordedCall::forward(frame) };
    if code == 0
        && !may_have_gaps()
        && let Some(mpi) = library::mpi()
        // SAFETY: the call has accepted the handle, and the type behind it.
        && unsafe { mpi.has_gaps(2, mpi.abi.handle_at(frame.word(0), 0)) }
    {
        IS_ANY_COMMITTED.store(true, Relaxed);
    }
    code
}

impl Thread {
    /// Records it if the buffer whose count is argument `count`, and whose type follows, has gaps.
    ///
    /// # Safety
    /// The call succeeded, and the arguments are not ones that it ignores.
    #[inline(always)]
    pub(super) unsafe fn note_gaps(&mut self, frame: &Frame, count: usize) {
        if may_have_gaps() {
            // SAFETY: the caller's promise.
            unsafe { self.ask_for_gaps(frame, count) }
        }
    }

    /// # Safety
    /// As for [`note_gaps`](Self::note_gaps).
    #[cold]
    #[inline(never)]
    unsafe fn ask_for_gaps(&mut self, frame: &Frame, count: usize) {
        // SAFETY: the library has accepted the type, which is looked at only if there are elements.
        let has_gaps = unsafe {
            self.payload(frame, count) >= MIN_PACKED_BYTES
                && self.mpi.has_gaps(frame.count(count), self.object(frame, count + 1))
        };
        if has_gaps {
            self.emit(Event::Gaps {});
        }
    }
}
