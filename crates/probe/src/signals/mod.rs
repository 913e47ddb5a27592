//! Keeps the probe's use of signals out of the application's sight.
//!
//! - **Samples** come by a [signal that glibc keeps to itself](sample). The application cannot block
//!   it, wait for it or handle it, so none is ever pending, and all its own signals stay its own.
//! - The kernel needs a few KiB of stack for a signal, which a small thread or a coroutine may not
//!   have. So each followed thread gets an [alternate stack](alternate) of the probe's. The
//!   application sees the one that it has set itself, if any.
//! - The kernel would run the application's `SA_ONSTACK` handlers on that stack too. So a *relay*
//!   stands in for their [actions], and runs each on the stack that it would have had.

pub mod actions;
pub mod alternate;
pub mod sample;

use std::ffi::{c_int, c_void};

/// A handler with `SA_SIGINFO`. One of the application's may end its thread, which unwinds.
pub type Handler = unsafe extern "C-unwind" fn(c_int, *mut libc::siginfo_t, *mut c_void);
