//! Records the stack of a crash, and then lets the crash take its course.

use std::ffi::{c_int, c_void};

use laggard_format::meta::Cause;
use laggard_format::sample::MOST_FRAMES;

use super::signals;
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
    if recorder::mode().is_some() {
        guarded(|| {
            let registers = Registers::interrupted(context);
            let (mut frames, mut depth) = ([registers.instruction; MOST_FRAMES], 1);
            if let Some(thread) = registry::current()
                && let Some(sampler) = thread.sampler.get()
            {
                let mut walk = Walk::new(registers, true, &thread.stack);
                // SAFETY: this is a handler on that thread.
                depth = unsafe { sampler.taker() }
                    .unwinder
                    .collect(&mut walk, &mut frames, &mut |_| {})
                    .0;
            }
            writer::finish(Cause::Signal(signal), &frames[..depth]);
        });
    }
    // A fault happens again on return. A signal that was sent must be sent again.
    if info.si_code <= 0 {
        // SAFETY: it stays pending until this handler returns.
        unsafe { libc::raise(signal) };
    }
}
