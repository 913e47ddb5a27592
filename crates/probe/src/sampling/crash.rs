//! Records the stack of a crash, and then lets the crash take its course.

use std::ffi::{c_int, c_void};

use laggard_format::meta::Cause;

use super::{Taker, signals};
use crate::recorder::{self, guarded};
use crate::stack::{Registers, Walk};
use crate::thread::registry;
use crate::{modules, writer};

/// Libraries whose handlers only print a backtrace and end the process.
const REPORTERS: [&str; 6] =
    ["libopen-pal", "libmpi", "libucs", "libgfortran", "libpsm", "libinfinipath"];

/// Watches the fatal signals for which the application has no handler of its own.
pub fn watch() {
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT] {
        let handler = signals::installed(signal);
        let is_reporter = |name: String| REPORTERS.iter().any(|prefix| name.starts_with(prefix));
        if handler == libc::SIG_DFL || modules::name_at(handler as u64).is_some_and(is_reporter) {
            signals::hold(signal, on_crash);
        }
    }
}

extern "C" fn on_crash(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    signals::release(signal);
    // SAFETY: the kernel passes both to a handler that was installed with SA_SIGINFO.
    let (info, context) = unsafe { (&*info, &*context.cast::<libc::ucontext_t>()) };
    let (cause, registers) = (Cause::Signal(signal), Registers::interrupted(context));
    match registry::current().and_then(|thread| Some((thread, thread.sampler.get()?))) {
        _ if recorder::mode().is_none() => {}
        None => writer::finish(cause, &[registers.instruction]),
        Some((thread, sampler)) => {
            // SAFETY: this is a handler on that thread.
            let Taker { unwinder, frames, .. } = unsafe { sampler.taker() };
            let mut record = || {
                let mut walk = Walk::new(registers, true, &thread.stack);
                let (depth, _) = unwinder.collect(&mut walk, frames, &mut |_| {});
                writer::finish(cause, &frames[..depth]);
            };
            // SAFETY: as above.
            unsafe { thread.signal_stack.run(&mut || _ = guarded(&mut record)) };
        }
    }
    // A fault happens again on return. A signal that was sent must be sent again.
    if info.si_code <= 0 {
        // SAFETY: it stays pending until this handler returns.
        unsafe { libc::raise(signal) };
    }
}
