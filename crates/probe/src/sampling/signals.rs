//! Holds a signal's handler without the application noticing.
//!
//! The application sees the action that was there before. If it sets one for the sampling signal,
//! that gets every such signal which is not a sample. If it sets one for any other, the probe lets go.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use libc::{SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sighandler_t};

use super::SIGNAL;
use crate::interpose::next::Next;
use crate::recorder::Recorder;

/// A handler with `SA_SIGINFO`.
pub type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

/// The C library's `sigaction`.
pub static SIGACTION: Next<Sigaction> = Next::new(c"sigaction");

/// The application's action for a signal that the probe holds.
struct Shadow {
    held: AtomicBool,
    handler: AtomicUsize,
    flags: AtomicI32,
}

static SHADOWS: [Shadow; 32] = [const {
    Shadow { held: AtomicBool::new(false), handler: AtomicUsize::new(0), flags: AtomicI32::new(0) }
}; 32];

fn action(handler: sighandler_t, flags: c_int) -> libc::sigaction {
    // SAFETY: zeroes are an action with an empty mask.
    libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..unsafe { std::mem::zeroed() } }
}

impl Shadow {
    /// A child of `vfork` shares this memory but has actions of its own.
    fn of(signal: c_int) -> Option<&'static Shadow> {
        SHADOWS
            .get(signal as usize)
            .filter(|shadow| shadow.held.load(Acquire) && Recorder::get().is_some())
    }

    fn get(&self) -> libc::sigaction {
        action(self.handler.load(Relaxed), self.flags.load(Relaxed))
    }

    fn set(&self, action: &libc::sigaction) {
        self.handler.store(SIG_DFL, Relaxed);
        self.flags.store(action.sa_flags, Release);
        self.handler.store(action.sa_sigaction, Release);
    }
}

/// The handler that is really installed.
pub fn installed(signal: c_int) -> sighandler_t {
    let mut old = action(SIG_DFL, 0);
    // SAFETY: this only reads the action.
    unsafe { SIGACTION.get()(signal, std::ptr::null(), &mut old) };
    old.sa_sigaction
}

/// Installs a handler of the probe. It runs with all signals blocked.
pub fn hold(signal: c_int, handler: Handler) {
    let mut new = action(handler as sighandler_t, SA_SIGINFO | SA_RESTART | SA_ONSTACK);
    let (mut old, shadow) = (action(SIG_DFL, 0), &SHADOWS[signal as usize]);
    // SAFETY: the actions are valid, and so is the handler for the life of the process.
    unsafe {
        libc::sigfillset(&mut new.sa_mask);
        SIGACTION.get()(signal, &new, &mut old);
    }
    shadow.set(&old);
    shadow.held.store(true, Release);
}

/// Gives a signal back its earlier action.
pub fn release(signal: c_int) {
    let shadow = &SHADOWS[signal as usize];
    // SAFETY: it is the action that was there before.
    unsafe { SIGACTION.get()(signal, &shadow.get(), std::ptr::null_mut()) };
    if Recorder::get().is_some() {
        shadow.held.store(false, Release);
    }
}

/// Whether the calling thread blocks a signal.
pub fn is_blocked(signal: c_int) -> bool {
    // SAFETY: this only reads the mask, into plain data.
    unsafe {
        let mut mask = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
        libc::sigismember(&mask, signal) == 1
    }
}

/// Runs the application's handler, if it has one, for a signal that is ignored by default.
///
/// # Safety
/// The arguments are those that the kernel gave the probe's handler.
pub unsafe fn pass_to_application(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let shadow = &SHADOWS[signal as usize];
    let theirs = shadow.get();
    if ![SIG_DFL, SIG_IGN].contains(&theirs.sa_sigaction) {
        if theirs.sa_flags & SA_RESETHAND != 0 {
            shadow.set(&action(SIG_DFL, 0));
        }
        // SAFETY: it is a handler, and one with a single argument ignores the others.
        unsafe {
            std::mem::transmute::<usize, Handler>(theirs.sa_sigaction)(signal, info, context)
        };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the pointers are null or valid, as for the C library's function.
    unsafe {
        match Shadow::of(signal) {
            Some(shadow) if signal == SIGNAL || new.is_null() => {
                let before = shadow.get();
                new.as_ref().inspect(|new| shadow.set(new));
                if !old.is_null() {
                    old.write(before);
                }
                return 0;
            }
            Some(_) => release(signal),
            None => {}
        }
        SIGACTION.get()(signal, new, old)
    }
}

/// The older ways to set a handler, which do not go through the exported `sigaction`.
macro_rules! setters {
    ($($name:ident $symbol:literal $flags:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(number: c_int, handler: sighandler_t) -> sighandler_t {
            static NEXT: Next<unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t> = Next::new($symbol);
            match Shadow::of(number) {
                Some(shadow) if number == SIGNAL => {
                    let before = shadow.get().sa_sigaction;
                    shadow.set(&action(handler, $flags));
                    return before;
                }
                Some(_) => release(number),
                None => {}
            }
            // SAFETY: the arguments are the application's.
            unsafe { NEXT.get()(number, handler) }
        }
    )*};
}

setters! {
    signal c"signal" SA_RESTART;
    bsd_signal c"bsd_signal" SA_RESTART;
    sysv_signal c"sysv_signal" SA_RESETHAND;
    __sysv_signal c"__sysv_signal" SA_RESETHAND;
}
