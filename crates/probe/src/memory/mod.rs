//! Accounts for the MPI library's memory.
//!
//! The probe stands in for the allocator ([`heap`]) and for `mmap` ([`mappings`]), and passes every
//! call on unchanged. A call from a thread that is in MPI ([`context`]) and from the library's code
//! ([`owners`]) is booked in the [`ledger`], which the [`journal`] writes out.
//!
//! These functions run inside allocators, the loader and signal handlers. So nothing that they do
//! allocates, and nothing waits for another lock while it holds the ledger's.

mod bitmap;
mod context;
mod heap;
pub mod journal;
mod ledger;
pub mod mappings;
mod next;
pub mod objects;
mod owners;
mod pages;
mod paths;
mod survey;
pub mod variables;

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, Once, OnceLock, TryLockError};

use laggard_format::memory::{Blind, Moment};
use laggard_format::settings::Settings;

pub use self::context::{Scope, adopt_thread};
pub use self::ledger::Figures;
use self::ledger::Ledger;
use self::owners::Owners;
pub use self::owners::forget_modules;
use self::paths::Paths;
use crate::entry::Frame;
use crate::recorder::{Recorder, guarded, keeping_errno};

static IS_ON: AtomicBool = AtomicBool::new(false);
static PID: AtomicU32 = AtomicU32::new(0);
static BOOKS: OnceLock<Mutex<Books>> = OnceLock::new();

/// All that the ledger's lock guards.
struct Books {
    ledger: Ledger,
    owners: Owners,
    paths: Paths,
}

/// Whether allocations are being booked.
#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Acquire)
}

/// Runs as the probe is loaded.
pub fn prepare() {
    next::resolve();
}

/// Begins accounting, if that is asked for. It comes before the first call to the library.
pub fn start() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if Settings::from_environment().is_some_and(|settings| !settings.no_mpi_memory) {
            let (ledger, owners, paths) = (Ledger::default(), Owners::new(), Paths::new());
            BOOKS.get_or_init(|| Mutex::new(Books { ledger, owners, paths }));
            PID.store(std::process::id(), Relaxed);
            IS_ON.store(true, Release);
        }
    });
}

/// Whether this is a child of the process that keeps the books. It may have any lock as it was held
/// by a thread that it lacks.
fn is_child() -> bool {
    std::process::id() != PID.load(Relaxed)
}

/// Does `work` on the books, unless the calling thread is at that already. `errno` is kept.
fn with_books<T>(work: impl FnOnce(&mut Books) -> T) -> Option<T> {
    let (books, local) = (BOOKS.get()?, context::local());
    if local.is_booking.replace(true) {
        return None;
    }
    std::sync::atomic::compiler_fence(Acquire);
    let result = keeping_errno(|| {
        guarded(|| match books.try_lock() {
            Ok(mut books) => Some(work(&mut books)),
            Err(TryLockError::WouldBlock) if !is_child() => Some(work(&mut *books.lock().ok()?)),
            Err(_) => None,
        })
    });
    std::sync::atomic::compiler_fence(Release);
    local.is_booking.set(false);
    result.flatten()
}

/// The levels and counts of this moment.
pub fn figures() -> Option<Figures> {
    with_books(|books| books.ledger.figures)
}

/// Whether the library is the one that calls the function at whose entry the thread is.
pub fn is_called_by_library() -> bool {
    context::is_in_library() && owners::book(None, |_, _| {}).is_some()
}

/// Makes the call of `MPI_Init`, and finds out what of it could not be seen.
///
/// # Safety
/// As for [`Frame::forward`].
pub unsafe fn forward_init(frame: &Frame) -> c_int {
    let before = guarded(|| {
        start();
        is_on().then(survey::shared_mappings)
    });
    // SAFETY: the caller's promise.
    let code = unsafe { Scope::forward(frame) }.0;
    if let Some(Some(before)) = before {
        guarded(|| {
            survey::adopt_unseen(&before, frame);
            if !heap::is_seen() || figures().is_some_and(|figures| figures.peaks.heap == 0) {
                with_books(|books| books.ledger.go_blind(Blind::Heap));
            } else if heap::misses_new() {
                with_books(|books| books.ledger.go_blind(Blind::New));
            }
        });
    }
    code
}

/// Takes the first reading, once recording has begun.
pub fn after_init(recorder: &Recorder) {
    if is_on() {
        with_books(|books| books.ledger.set_base());
        journal::write(recorder, Moment::Started);
        variables::start(recorder);
    }
}

/// Takes a reading while the library still has everything.
pub fn before_finalize() {
    if let Some(recorder) = Recorder::get().filter(|_| is_on())
        && variables::stop(recorder)
    {
        journal::write(recorder, Moment::Finalizing);
    }
}
