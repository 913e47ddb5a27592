//! The probe's two signal handlers: for samples, and for crashes. Neither locks nor allocates.

use std::ffi::{c_int, c_void};

use laggard_format::libraries::reports_crashes;
use laggard_format::meta::Cause;
use laggard_format::settings::Sampling;
use laggard_probe_core::arch::Registers;
use laggard_probe_core::guard::shielded_in_handler;
use laggard_probe_core::{loader, sys};

use crate::background::ending;
use crate::recorder::Recorder;
use crate::sampling::{Fired, phase};
use crate::signals::{actions, sample};
use crate::state;
use crate::thread::registry::Followed;

const FATAL_SIGNALS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];

/// Installs both, once the writer's thread has been started. Crashes are watched only where the
/// application has no handler of its own.
pub fn install(recorder: &Recorder) {
    if recorder.settings.sampling != Sampling::Off {
        take_samples();
    }
    actions::begin_relaying();
    for signal in FATAL_SIGNALS {
        actions::watch(signal, on_crash, |handler| {
            handler == libc::SIG_DFL
                || loader::with_name_at(handler as u64, reports_crashes) == Some(true)
        });
    }
}

/// Installs the handler of samples, and says whether it could. It neither locks nor allocates.
pub fn take_samples() -> bool {
    sample::hold(on_sample)
}

unsafe extern "C-unwind" fn on_sample(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the kernel passes both to a handler that was installed with SA_SIGINFO.
    unsafe {
        let Some(fired) = Fired::by(&*info) else {
            return sample::pass_to_glibc(signal, info, context);
        };
        if phase::is_sampled() {
            phase::on_signal(fired, &*context.cast());
        } else if let Some(thread) = Followed::current()
            && let Some(sampler) = thread.sampler()
        {
            sampler.on_signal(fired, &thread.position, thread.moment(), &*context.cast());
        }
    }
}

/// Records the stack of a crash, and then lets the crash take its course.
unsafe extern "C-unwind" fn on_crash(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    actions::stop_watching(signal);
    // SAFETY: the kernel passes both to a handler that was installed with SA_SIGINFO.
    let (info, context) = unsafe { (&*info, &*context.cast::<libc::ucontext_t>()) };
    if let Some(recorder) = Recorder::get().filter(|_| state::mode().is_some()) {
        shielded_in_handler(|| {
            let stack = ending::LastStack::from(recorder, Registers::interrupted(context));
            ending::announce(recorder, Cause::Signal(signal), stack.frames());
        });
        ending::wait(Cause::Signal(signal));
    }
    // A fault happens again on return. A signal that was sent is sent again, with its sender.
    if info.si_code <= 0 {
        let arguments = [
            std::process::id() as usize,
            sys::thread_id() as usize,
            signal as usize,
            sys::pointer(info),
        ];
        // SAFETY: it stays pending until this handler returns.
        let _ = unsafe { sys::call(libc::SYS_rt_tgsigqueueinfo, arguments) };
    }
}
