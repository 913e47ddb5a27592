//! The signal of samples.
//!
//! It is glibc's `SIGSETXID`, which `sigfillset`, `sigprocmask` and `sigaction` all leave out. glibc
//! sends it, by `tgkill`, only when a process with threads changes its user id. The probe passes
//! those on to glibc's handler.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use laggard_probe_core::sys::{self, Signals};

use super::Handler;

pub const SIGNAL: c_int = sys::SIGSETXID;

static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// An action as the kernel has it.
#[derive(Default)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: Signals,
}

/// Installs the probe's handler, which runs with all signals blocked, and says whether it could.
///
/// glibc installs its own as the first thread is started, so there must have been one.
pub fn hold(handler: Handler) -> bool {
    const FLAGS: c_int = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
    let exchange = |new: *const Action, old: *mut Action| {
        // SAFETY: each is null or outlives the call.
        unsafe {
            sys::call(
                libc::SYS_rt_sigaction,
                [SIGNAL as usize, sys::pointer(new), sys::pointer(old), 8],
            )
        }
    };
    let mut glibc = Action::default();
    let is_read = exchange(std::ptr::null(), &mut glibc).is_ok();
    if !is_read || [libc::SIG_DFL, libc::SIG_IGN].contains(&glibc.handler) {
        return false;
    }
    GLIBC_HANDLER.store(glibc.handler, Relaxed);
    let own = Action {
        handler: handler as usize,
        flags: glibc.flags | FLAGS as u64,
        mask: Signals::ALL,
        ..glibc
    };
    exchange(&own, std::ptr::null_mut()).is_ok()
}

/// Whether the signal may be sent. Without a handler it would end the process.
pub fn is_held() -> bool {
    GLIBC_HANDLER.load(Relaxed) != 0
}

/// Passes on a signal that is no sample.
///
/// # Safety
/// The arguments are those that the kernel gave the probe's handler.
pub unsafe fn pass_to_glibc(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: it is glibc's handler, which was stored before the probe's was installed.
    unsafe {
        std::mem::transmute::<usize, Handler>(GLIBC_HANDLER.load(Relaxed))(signal, info, context)
    };
}
