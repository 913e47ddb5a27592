//! Keeps the application from forking while the probe holds the loader's lock.
//!
//! glibc does not release that lock in the child, whose next `dlopen` would then hang.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use crate::sys;

const POLL_INTERVAL: Duration = Duration::from_micros(100);
/// Either side waits for the other for a second or so. Longer could be a deadlock: the thread that
/// waits may hold the loader's lock itself.
const MAX_POLLS: u32 = 10_000;

/// The threads that hold the loader's lock for the probe, or are about to.
static READERS: AtomicU32 = AtomicU32::new(0);
/// The threads that are in `fork`.
static FORKERS: AtomicU32 = AtomicU32::new(0);

crate::per_thread! {
    /// Whether the calling thread is counted as a reader or a forker already.
    unsafe fn is_counted() -> &Cell<bool> = "laggard_forks"
}

/// Runs `work`, which must return, while no other thread forks.
pub(super) fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    if is_counted().replace(true) {
        return work();
    }
    for naps in 0.. {
        READERS.fetch_add(1, SeqCst);
        if FORKERS.load(SeqCst) == 0 || naps == MAX_POLLS {
            break;
        }
        READERS.fetch_sub(1, SeqCst);
        sys::nap(POLL_INTERVAL);
    }
    let result = work();
    READERS.fetch_sub(1, SeqCst);
    is_counted().set(false);
    result
}

/// For `pthread_atfork`, before the fork.
pub fn before_fork() {
    is_counted().set(true);
    FORKERS.fetch_add(1, SeqCst);
    for _ in (0..MAX_POLLS).take_while(|_| READERS.load(SeqCst) != 0) {
        sys::nap(POLL_INTERVAL);
    }
}

/// For `pthread_atfork`, after the fork. A child has none of its parent's other threads.
pub fn after_fork(is_child: bool) {
    is_counted().set(false);
    if is_child {
        READERS.store(0, SeqCst);
        FORKERS.store(0, SeqCst);
    } else {
        FORKERS.fetch_sub(1, SeqCst);
    }
}
