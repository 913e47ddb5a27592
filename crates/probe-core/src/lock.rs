//! A lock that cannot hang the job, and a bell to wake a thread with.
//!
//! The holder of a lock may never release it: its work was abandoned, a signal handler jumped out of
//! it, or it is a thread that a forked child lacks. So every wait is bounded.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use crate::guard::{self, Failure};
use crate::{clock, sys};

const HELD: u32 = 1;
const HAS_WAITERS: u32 = 2;
/// A handler of the application can run on the holder's thread.
const INTERRUPTIBLE: u32 = 4;
/// A waiter has given up, so others need not try.
const LOST: u32 = 8;

/// A waiter looks up this often. A longer sleep, as of a stopped process, counts as no more.
const WAIT_SLICE: Duration = Duration::from_millis(10);
/// Far longer than a holder goes without a CPU, even with hundreds of threads on one.
const MAX_WAIT: Duration = Duration::from_secs(30);
/// For a holder that a handler may have taken away. Such locks are held for microseconds.
const MAX_WAIT_IF_INTERRUPTIBLE: Duration = Duration::from_secs(2);
/// Once the holder is likely to be gone.
const MAX_WAIT_IF_IMPATIENT: Duration = Duration::from_millis(50);

static IS_IMPATIENT: AtomicBool = AtomicBool::new(false);

/// Says whether holders are likely to be gone: the process is ending early, or is a forked child.
pub fn set_impatient(is_impatient: bool) {
    IS_IMPATIENT.store(is_impatient, Relaxed);
}

/// Whether [`set_impatient`] has said so.
pub fn is_impatient() -> bool {
    IS_IMPATIENT.load(Relaxed)
}

/// A mutex. It may be taken only within a [guard](crate::guard).
#[derive(Default)]
pub struct Lock<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

/// Access to a locked value.
pub struct Locked<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    /// A lock that is free.
    pub const fn new(value: T) -> Lock<T> {
        Lock { state: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    /// Takes the lock, or abandons the present work if its holder is gone.
    #[inline]
    pub fn lock(&self) -> Locked<'_, T> {
        self.lock_unless_lost().unwrap_or_else(|| guard::abandon(Failure::Interrupted))
    }

    /// Takes the lock, unless its holder is gone.
    #[inline]
    pub fn lock_unless_lost(&self) -> Option<Locked<'_, T>> {
        self.try_lock().or_else(|| wait_for(&self.state).then(|| Locked(self)))
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<Locked<'_, T>> {
        self.state
            .compare_exchange(0, held_by_caller(), Acquire, Relaxed)
            .ok()
            .map(|_| Locked(self))
    }
}

#[inline]
fn held_by_caller() -> u32 {
    if guard::is_uninterrupted() { HELD } else { HELD | INTERRUPTIBLE }
}

/// Waits for a lock and takes it. False if its holder is gone.
#[cold]
fn wait_for(lock: &AtomicU32) -> bool {
    /// Most holders are done sooner than a sleep would take.
    const SPINS: u32 = 100;
    for _ in 0..SPINS {
        if lock.load(Relaxed) == 0
            && lock.compare_exchange(0, held_by_caller(), Acquire, Relaxed).is_ok()
        {
            return true;
        }
        std::hint::spin_loop();
    }
    let mut waited = Duration::ZERO;
    loop {
        let state = lock.load(Relaxed);
        if state & LOST != 0 {
            return false;
        }
        let next = match state {
            0 => held_by_caller() | HAS_WAITERS,
            _ if waited >= max_wait(state) => state | LOST,
            _ => state | HAS_WAITERS,
        };
        if lock.compare_exchange(state, next, Acquire, Relaxed).is_err() || next & LOST != 0 {
            continue;
        }
        if state == 0 {
            return true;
        }
        let since = clock::steady();
        sys::futex_wait(lock, next, WAIT_SLICE);
        waited =
            waited.saturating_add(Duration::from_nanos(clock::steady() - since).min(WAIT_SLICE));
    }
}

fn max_wait(state: u32) -> Duration {
    if is_impatient() || guard::failure().is_some() {
        MAX_WAIT_IF_IMPATIENT
    } else if state & INTERRUPTIBLE != 0 {
        MAX_WAIT_IF_INTERRUPTIBLE
    } else {
        MAX_WAIT
    }
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Locked<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.state.swap(0, Release) & HAS_WAITERS != 0 {
            sys::futex_wake(&self.0.state);
        }
    }
}

/// Wakes one background thread.
#[derive(Default)]
pub struct Bell(AtomicU32);

impl Bell {
    /// A bell that has not rung.
    pub const fn new() -> Bell {
        Bell(AtomicU32::new(0))
    }

    /// Ends the present or the next [`wait`](Bell::wait). It is safe anywhere.
    pub fn ring(&self) {
        if self.0.swap(1, Release) == 0 {
            sys::futex_wake(&self.0);
        }
    }

    /// Sleeps until the bell rings, for at most `time`.
    pub fn wait(&self, time: Duration) {
        if self.0.swap(0, Acquire) == 0 {
            sys::futex_wait(&self.0, 0, time);
            self.0.swap(0, Acquire);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::{guarded, shielded};
    use crate::testing::is_alone;

    #[test]
    fn no_update_is_lost_among_threads() {
        let total = Lock::new(0u64);
        let add = || shielded(|| (0..20_000).for_each(|_| *total.lock() += 1));
        std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(add)));
        assert_eq!(*total.lock(), 160_000);
    }

    #[test]
    fn a_lock_that_abandoned_work_holds_hangs_nobody() {
        if is_alone() {
            let lock = Lock::new(());
            guarded(|| {
                let _held = lock.lock();
                guard::abandon(Failure::NoMemory)
            });
            assert!(lock.lock_unless_lost().is_none());
            assert_eq!(guarded(|| drop(lock.lock())), None);
        }
    }
}
