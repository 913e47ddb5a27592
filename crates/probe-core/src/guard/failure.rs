//! The probe's first failure, after which it stops for good.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Why the probe cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// It got no more memory.
    NoMemory = 1,
    /// The application needs the probe's thread for itself.
    NoThread,
    /// A signal handler interrupted it and never returned.
    Interrupted,
    /// It panicked.
    Fault,
}

static FAILURE: AtomicU8 = AtomicU8::new(0);
static REACTION: OnceLock<fn(Failure)> = OnceLock::new();

/// Sets what is done at the first failure. That must neither lock nor allocate.
pub fn on_failure(reaction: fn(Failure)) {
    let _ = REACTION.set(reaction);
}

/// Declares a failure. Only the first counts. It is safe anywhere.
#[cold]
pub fn fail(why: Failure) {
    if FAILURE.compare_exchange(0, why as u8, Relaxed, Relaxed).is_ok()
        && let Some(react) = REACTION.get()
    {
        react(why);
    }
}

/// The first failure, if there has been one.
pub fn failure() -> Option<Failure> {
    use Failure::*;
    let first = FAILURE.load(Relaxed);
    [NoMemory, NoThread, Interrupted, Fault].into_iter().find(|&why| why as u8 == first)
}
