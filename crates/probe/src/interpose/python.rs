//! The moments at which a Python interpreter may be ending its script with an exception.
//!
//! It writes the traceback to standard error, and as it begins to shut down it gives `SIGINT` back.
//! A script can prevent either, but hardly both.

use std::ffi::c_int;

use laggard_probe_core::guard::{is_uninterrupted, shielded};
use laggard_probe_core::python;

use crate::state;

/// It is safe in a signal handler.
#[inline(always)]
pub fn before_write(file: c_int) {
    if file == libc::STDERR_FILENO {
        look_for_exception();
    }
}

/// It is safe in a signal handler.
#[inline(always)]
pub fn before_action(signal: c_int) {
    if signal == libc::SIGINT {
        look_for_exception();
    }
}

#[inline(never)]
fn look_for_exception() {
    if python::is_present() && state::mode().is_some() && !is_uninterrupted() {
        shielded(python::look_for_exception);
    }
}
