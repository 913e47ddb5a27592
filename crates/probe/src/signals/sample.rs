//! The signal of samples.
//!
//! It is glibc's `SIGSETXID`, which `sigfillset`, `sigprocmask` and `sigaction` all leave out. glibc
//! sends it, by `tgkill`, only when a process with threads changes its user id. The probe passes
//! those on to glibc's handler.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use laggard_probe_core::arch;
use laggard_probe_core::sys::{self, Signals};

use super::Handler;

pub const SIGNAL: c_int = sys::SIGSETXID;

/// 0 until the process has started a thread.
static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);
static IS_HELD: AtomicBool = AtomicBool::new(false);

/// An action as the kernel has it.
#[derive(Default)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: Signals,
}

impl Action {
    /// What the C library would add to any action: the way back from its handler.
    fn without_handler() -> Action {
        const SA_RESTORER: u64 = 0x0400_0000;
        match arch::SIGNAL_RETURN {
            Some(code) => {
                Action { flags: SA_RESTORER, restorer: code as usize, ..Action::default() }
            }
            None => Action::default(),
        }
    }
}

/// Installs the probe's handler, which runs with all signals blocked, and says whether it could.
///
/// glibc installs its own as the first thread is started. That one ignores samples, which are then
/// lost until this is called again.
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
    let mut present = Action::default();
    if exchange(std::ptr::null(), &mut present).is_err() {
        return false;
    }
    if [libc::SIG_DFL, libc::SIG_IGN].contains(&present.handler) {
        present = Action::without_handler();
    } else if present.handler != handler as usize {
        GLIBC_HANDLER.store(present.handler, Relaxed);
    }
    let own = Action {
        handler: handler as usize,
        flags: present.flags | FLAGS as u64,
        mask: Signals::ALL,
        ..present
    };
    let is_held = exchange(&own, std::ptr::null_mut()).is_ok();
    IS_HELD.fetch_or(is_held, Relaxed);
    is_held
}

/// Whether the signal may be sent. Without a handler it would end the process.
pub fn is_held() -> bool {
    IS_HELD.load(Relaxed)
}

/// Passes on a signal that is no sample.
///
/// # Safety
/// The arguments are those that the kernel gave the probe's handler.
pub unsafe fn pass_to_glibc(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let handler = GLIBC_HANDLER.load(Relaxed);
    if handler != 0 {
        // SAFETY: it is glibc's handler, which was stored before the probe's was installed.
        unsafe { std::mem::transmute::<usize, Handler>(handler)(signal, info, context) };
    }
}
