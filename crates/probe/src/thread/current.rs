//! The calling thread's state.

use super::Thread;
use crate::arch::{thread_address, thread_bytes, thread_word};

thread_bytes!("laggard_current", size_of::<usize>());

/// Null until the thread has called MPI.
#[inline(always)]
pub fn get() -> *mut Thread {
    std::ptr::with_exposed_provenance_mut(thread_word!("laggard_current"))
}

pub fn set(thread: *mut Thread) {
    let word = std::ptr::with_exposed_provenance_mut::<usize>(thread_address!("laggard_current"));
    // SAFETY: this writes the calling thread's own copy.
    unsafe { word.write(thread.expose_provenance()) };
}
