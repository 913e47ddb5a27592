//! Runs the probe's code on an application's thread so that the application cannot tell.
//!
//! There are three kinds of code, by what they may do:
//!
//! | Runs in | May | Costs |
//! |---|---|---|
//! | no guard: the hot path | neither lock, allocate, panic nor own anything with a destructor | nothing |
//! | [`guarded`] | lock, allocate and panic, with a little stack | a few nanoseconds |
//! | [`shielded`] | anything: files, deep calls, floating point | two system calls |
//!
//! The probe catches no unwinding. So exceptions and thread cancellation pass through it as they do
//! through C. When its own work fails, by a panic or for want of memory, that work is [abandoned](abandon)
//! as by `longjmp`: the guard around it returns `None`, and what it owned is leaked. That is good
//! enough, since the probe then stops for good.

mod failure;
mod stacks;

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::time::Duration;

pub use self::failure::{Failure, fail, failure, on_failure};
pub use self::stacks::Stack;
use crate::arch::{self, FloatState};
use crate::sys::{self, Signals};

struct Guards {
    /// Where the innermost guard keeps its landing, or null.
    landing: Cell<*const usize>,
    is_uninterrupted: Cell<bool>,
    is_on_work_stack: Cell<bool>,
}

crate::per_thread!(unsafe fn guards() -> &Guards = "laggard_guards");

/// What is blocked while the probe must not be interrupted. A fault must still reach the
/// application's handler, and glibc may be waiting, with a lock, for every thread to take `SIGSETXID`.
const INTERRUPTIONS: Signals = Signals::ALL
    .without(libc::SIGSEGV)
    .without(libc::SIGBUS)
    .without(libc::SIGSYS)
    .without(libc::SIGTRAP)
    .without(sys::SIGSETXID);

/// Runs work that may fail, and keeps `errno`. `None` if it was abandoned.
///
/// A signal handler can interrupt the work and never return, so it should be brief.
#[inline(always)]
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: this stays on the present stack.
    unsafe { attempt(0, work) }
}

/// Like [`guarded`], but no handler of the application runs meanwhile, the thread cannot be
/// cancelled, and its floating-point traps and flags are set aside.
#[inline]
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> Option<T> {
    let before = Interruptions::hold_off();
    let result = guarded(work);
    if let Some(before) = before {
        before.restore();
    }
    result
}

/// Like [`uninterrupted`], and on a stack of the probe's own: the application's may be nearly full.
#[inline]
pub fn shielded<T>(work: impl FnOnce() -> T) -> Option<T> {
    let before = Interruptions::hold_off();
    let result = on_work_stack(work);
    if let Some(before) = before {
        before.restore();
    }
    result
}

/// Like [`shielded`], in a signal handler for which the kernel has blocked all signals already.
#[inline]
pub fn shielded_in_handler<T>(work: impl FnOnce() -> T) -> Option<T> {
    let was_uninterrupted = guards().is_uninterrupted.replace(true);
    let result = on_work_stack(work);
    guards().is_uninterrupted.set(was_uninterrupted);
    result
}

/// Whether the calling thread runs the probe's code, where the application cannot interrupt it.
#[inline(always)]
pub fn is_uninterrupted() -> bool {
    guards().is_uninterrupted.get()
}

/// Declares a failure, and leaves the innermost guard's work at once.
#[cold]
pub fn abandon(why: Failure) -> ! {
    fail(why);
    // SAFETY: the guard that stored the pointer is still open on this thread.
    if let Some(&landing) = unsafe { guards().landing.get().as_ref() } {
        // SAFETY: as above. Guarded work is written so that skipping its destructors only leaks.
        unsafe { arch::land(landing) }
    }
    // Only a thread that a library has started for the probe has no guard, and nothing waits for it.
    loop {
        sys::nap(Duration::MAX);
    }
}

#[inline]
fn on_work_stack<T>(work: impl FnOnce() -> T) -> Option<T> {
    if guards().is_on_work_stack.get() {
        return guarded(work);
    }
    let work = ManuallyDrop::new(work);
    let Some(stack) = stacks::borrow() else {
        fail(Failure::NoMemory);
        return None;
    };
    guards().is_on_work_stack.set(true);
    // SAFETY: the stack is this thread's until it is given back.
    let result = unsafe { attempt(stack.top(), ManuallyDrop::into_inner(work)) };
    guards().is_on_work_stack.set(false);
    stacks::give_back(stack);
    result
}

/// # Safety
/// As for [`arch::call_on_stack`].
#[inline(always)]
unsafe fn attempt<T>(top: usize, work: impl FnOnce() -> T) -> Option<T> {
    // Nothing here has a destructor, so that no frame has a part in unwinding.
    let mut work = ManuallyDrop::new(work);
    let mut result = ManuallyDrop::new(None);
    let mut landing = 0;
    let landing = &raw mut landing;
    let outer = guards().landing.replace(landing);
    // SAFETY: the caller's promise, and the closure runs once.
    sys::keeping_errno(|| unsafe {
        arch::call_on_stack(top, landing, &mut || {
            result = ManuallyDrop::new(Some(ManuallyDrop::take(&mut work)()));
        });
    });
    guards().landing.set(outer);
    ManuallyDrop::into_inner(result)
}

/// What a thread had before its interruptions were held off.
#[derive(Clone, Copy)]
struct Interruptions {
    mask: Signals,
    cancellation: c_int,
    floats: FloatState,
}

unsafe extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

impl Interruptions {
    /// `None` if they are held off already.
    fn hold_off() -> Option<Interruptions> {
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        if is_uninterrupted() {
            return None;
        }
        let mask = INTERRUPTIONS.block();
        guards().is_uninterrupted.set(true);
        let mut cancellation = 0;
        // SAFETY: the old state has room.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancellation) };
        Some(Interruptions { mask, cancellation, floats: FloatState::DEFAULT.install() })
    }

    fn restore(self) {
        self.floats.install();
        guards().is_uninterrupted.set(false);
        // A thread that may be cancelled at any time can end here, with all signals still blocked.
        // SAFETY: it is the state that the thread had.
        unsafe { pthread_setcancelstate(self.cancellation, &mut 0) };
        self.mask.set_mask();
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;
    use crate::testing::is_alone;

    #[test]
    fn abandoned_work_returns_none_from_the_innermost_guard_only() {
        if is_alone() {
            let kept = black_box([1u64, 2, 3, 4, 5, 6]);
            let outer = shielded(|| {
                let inner: Option<()> = guarded(|| abandon(Failure::NoMemory));
                (inner, is_uninterrupted())
            });
            assert_eq!(outer, Some((None, true)));
            assert_eq!(shielded(|| abandon(Failure::Fault)), None::<()>);
            assert_eq!(failure(), Some(Failure::NoMemory));
            assert_eq!(kept, [1, 2, 3, 4, 5, 6]);
            assert!(!is_uninterrupted());
        }
    }

    #[test]
    fn shielded_work_leaves_errno_and_the_mask_as_they_were() {
        let mask = Signals::of(libc::SIGUSR1).block().with(libc::SIGUSR1);
        // SAFETY: closing no descriptor only sets `errno`.
        unsafe { libc::close(-1) };
        let inside = shielded(|| {
            assert!(std::fs::metadata("/no/such/file").is_err());
            Signals::default().block()
        });
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EBADF));
        assert!(inside.unwrap().has(libc::SIGALRM));
        assert_eq!(Signals::default().block(), mask);
    }

    #[test]
    fn shielded_work_needs_none_of_the_threads_stack() {
        let work =
            || shielded(|| black_box([7u8; 64 << 10]).iter().map(|&byte| u64::from(byte)).sum());
        let thread = std::thread::Builder::new().stack_size(32 << 10).spawn(work).unwrap();
        assert_eq!(thread.join().unwrap(), Some(7u64 << 16));
    }
}
