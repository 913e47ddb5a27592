//! The application's signal actions, where the kernel has one of the probe's in their place.
//!
//! There are two such stand-ins: the [`relay`] for a handler with `SA_ONSTACK`, and a *watcher* for
//! a fatal signal that the application does not handle. Asked for an action, the probe gives the
//! application's. Nothing here locks or allocates, since handlers may set actions too.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

use laggard_probe_core::sys::{self, Signals};
use libc::{
    SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sighandler_t,
};

use super::{Handler, alternate};
use crate::next::Next;

type Sigaction =
    unsafe extern "C-unwind" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

// SAFETY: the C library has it, with this type.
static SIGACTION: Next<Sigaction> = unsafe { Next::new(c"sigaction") };

const LAST_SIGNAL: c_int = 64;

/// The process whose actions these are, or 0 while there are no stand-ins. A child of `vfork` shares
/// this memory, but has actions of its own.
static OWNER: AtomicU32 = AtomicU32::new(0);
static WATCHER: AtomicUsize = AtomicUsize::new(usize::MAX);
static DISPLACED: [Displaced; LAST_SIGNAL as usize + 1] =
    [const { Displaced::new() }; LAST_SIGNAL as usize + 1];

/// The application's last action for a signal that got a stand-in.
struct Displaced {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

/// The parts of an action that the kernel keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Action {
    handler: sighandler_t,
    flags: c_int,
    mask: Signals,
}

impl Displaced {
    const fn new() -> Displaced {
        Displaced {
            handler: AtomicUsize::new(SIG_DFL),
            flags: AtomicI32::new(0),
            mask: AtomicU64::new(0),
        }
    }

    fn of(signal: c_int) -> Option<&'static Displaced> {
        DISPLACED.get(signal as usize)
    }

    fn get(&self) -> Action {
        let handler = self.handler.load(Acquire);
        Action { handler, flags: self.flags.load(Relaxed), mask: Signals(self.mask.load(Relaxed)) }
    }

    fn set(&self, action: Action) {
        self.flags.store(action.flags, Relaxed);
        self.mask.store(action.mask.without(libc::SIGKILL).without(libc::SIGSTOP).0, Relaxed);
        self.handler.store(action.handler, Release);
    }
}

/// The kernel's part of a set is its first word.
fn first_word(set: &libc::sigset_t) -> Signals {
    // SAFETY: a set is an array of words.
    unsafe { std::ptr::from_ref(set).cast::<Signals>().read() }
}

impl Action {
    fn of(action: &libc::sigaction) -> Action {
        Action {
            handler: action.sa_sigaction,
            flags: action.sa_flags,
            mask: first_word(&action.sa_mask),
        }
    }

    fn write_to(self, action: &mut libc::sigaction) {
        action.sa_sigaction = self.handler;
        action.sa_flags = self.flags;
        // SAFETY: a set is an array of words.
        unsafe { (&raw mut action.sa_mask).cast::<Signals>().write(self.mask) };
    }

    fn to_c(self) -> libc::sigaction {
        // SAFETY: zeroes are an action.
        let mut action = unsafe { std::mem::zeroed() };
        self.write_to(&mut action);
        action
    }

    fn has_handler(self) -> bool {
        ![SIG_DFL, SIG_IGN].contains(&self.handler)
    }

    fn needs_relay(self) -> bool {
        self.has_handler() && self.flags & SA_ONSTACK != 0 && !is_stand_in(self.handler)
    }

    /// The relay keeps the flags, so that system calls are restarted or not as they would have been.
    fn relayed(self) -> Action {
        Action {
            handler: relay as Handler as usize,
            flags: self.flags | SA_SIGINFO,
            mask: Signals::ALL,
        }
    }

    /// What the application is told where the kernel has this action, in place of `displaced`.
    fn disguised(self, displaced: Action) -> Action {
        if self.handler == relay as Handler as usize {
            // The C library has added a flag of its own, and `siginterrupt` may have changed one.
            Action { flags: self.flags & !SA_SIGINFO | displaced.flags & SA_SIGINFO, ..displaced }
        } else if is_stand_in(self.handler) {
            displaced
        } else {
            self
        }
    }
}

fn is_stand_in(handler: sighandler_t) -> bool {
    handler == relay as Handler as usize || handler == WATCHER.load(Relaxed)
}

/// Sets an action in the kernel if there is a new one, and gives the one that was there.
fn exchange(signal: c_int, new: Option<Action>) -> Option<Action> {
    let new = new.map(Action::to_c);
    // SAFETY: zeroes are an action, and a new one is the application's or a stand-in.
    sys::keeping_errno(|| unsafe {
        let mut old = std::mem::zeroed();
        let code = SIGACTION.get()(signal, new.as_ref().map_or(null(), |new| new), &mut old);
        (code == 0).then(|| Action::of(&old))
    })
}

/// Puts a stand-in in the place of an action that has just been read.
fn displace(signal: c_int, action: Action, stand_in: Action) {
    let Some(displaced) = Displaced::of(signal) else { return };
    let before = displaced.get();
    displaced.set(action.disguised(before));
    // Another thread may have set an action meanwhile, which must not be lost.
    if let Some(newer) = exchange(signal, Some(stand_in)).filter(|&found| found != action) {
        restore(signal, newer.disguised(displaced.get()));
    }
}

fn restore(signal: c_int, action: Action) {
    // SAFETY: the action is the application's.
    sys::keeping_errno(|| unsafe { answer(signal, &action.to_c(), null_mut()) });
}

/// From now on, handlers with `SA_ONSTACK` are relayed. It comes before any thread gets the probe's
/// alternate stack.
pub fn begin_relaying() {
    if OWNER.swap(std::process::id(), Relaxed) == 0 {
        for signal in 1..=LAST_SIGNAL {
            if let Some(action) = exchange(signal, None).filter(|action| action.needs_relay()) {
                displace(signal, action, action.relayed());
            }
        }
    }
}

/// Runs in a forked child, which has a copy of the actions and of the alternate stack.
pub fn adopt_in_child() {
    if OWNER.load(Relaxed) != 0 {
        OWNER.store(std::process::id(), Relaxed);
    }
}

/// Has `watcher` take a fatal signal, with all signals blocked, if the application's handler for it
/// `is_dispensable`. That lasts until the application sets an action.
pub fn watch(signal: c_int, watcher: Handler, is_dispensable: impl Fn(sighandler_t) -> bool) {
    WATCHER.store(watcher as usize, Relaxed);
    let stand_in = Action {
        handler: watcher as usize,
        flags: SA_SIGINFO | SA_RESTART | SA_ONSTACK,
        mask: Signals::ALL,
    };
    if let Some(action) = exchange(signal, None)
        .filter(|action| is_dispensable(handler_behind(signal, action.handler)))
    {
        displace(signal, action, stand_in);
    }
}

/// Gives a signal that was watched its earlier action back.
pub fn stop_watching(signal: c_int) {
    if let Some(displaced) = Displaced::of(signal) {
        restore(signal, displaced.get());
    }
}

/// The application's handler, given the one that the kernel has or has just had.
pub fn handler_behind(signal: c_int, handler: sighandler_t) -> sighandler_t {
    Displaced::of(signal)
        .filter(|_| is_stand_in(handler))
        .map_or(handler, |displaced| displaced.get().handler)
}

/// The application's `sigaction`.
///
/// # Safety
/// The arguments are the application's.
pub unsafe fn answer(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the pointers are null or valid, as for the C library's function.
    unsafe {
        let Some(displaced) = Displaced::of(signal).filter(|_| OWNER.load(Relaxed) != 0) else {
            return SIGACTION.get()(signal, new, old);
        };
        let before = displaced.get();
        let wanted = new.as_ref().map(Action::of);
        let code = match wanted
            .filter(|wanted| wanted.needs_relay() && OWNER.load(Relaxed) == std::process::id())
        {
            Some(wanted) => {
                displaced.set(wanted);
                SIGACTION.get()(signal, &wanted.relayed().to_c(), old)
            }
            None => SIGACTION.get()(signal, new, old),
        };
        if let Some(old) = old.as_mut().filter(|old| code == 0 && is_stand_in(old.sa_sigaction)) {
            let told = Action::of(old).disguised(before);
            told.write_to(old);
            // An action that was never set has no flags, and no function to return through either.
            old.sa_restorer = old.sa_restorer.filter(|_| told.flags != 0);
        }
        code
    }
}

/// Stands in for a handler with `SA_ONSTACK`, and does for it what the kernel would have.
unsafe extern "C-unwind" fn relay(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(action) =
        Displaced::of(signal).map(Displaced::get).filter(|action| action.has_handler())
    else {
        return;
    };
    if action.flags & SA_RESETHAND != 0 {
        exchange(signal, Some(Action { handler: SIG_DFL, ..action }));
    }
    // SAFETY: the arguments are the kernel's. A handler with a single argument ignores the others.
    unsafe {
        let handler = std::mem::transmute::<sighandler_t, Handler>(action.handler);
        let interrupted = context.cast::<libc::ucontext_t>();
        let mask = Signals(first_word(&(*interrupted).uc_sigmask).0 | action.mask.0);
        let mask = if action.flags & SA_NODEFER == 0 { mask.with(signal) } else { mask };
        alternate::run_handler(interrupted, mask, &mut || handler(signal, info, context));
    }
}
