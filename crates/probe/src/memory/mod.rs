//! Accounts for the MPI library's memory.
//!
//! The probe stands in for the allocator ([`heap`]) and for `mmap` ([`mappings`]), and passes every
//! call on unchanged. A call from a thread that is in MPI ([`context`]) and from the library's code
//! ([`owners`]) is booked in the [`Ledger`], which the [`journal`] writes out.
//!
//! These functions run inside allocators, the loader and signal handlers. So nothing that they do
//! allocates, and nothing waits for another lock while it holds the ledger's.

mod context;
mod heap;
pub mod journal;
pub mod mappings;
pub mod objects;
mod owners;
mod paths;
mod routines;
mod survey;
pub mod variables;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

use laggard_format::memory::{Blind, Moment};
use laggard_format::settings::Settings;
use laggard_probe_core::guard::{self, Failure, guarded};
use laggard_probe_core::ledger::{Figures, Ledger, Mapping};
use laggard_probe_core::lock::{self, Lock};

pub use self::context::{UnrecordedCall, adopt_thread, own_stack};
use self::owners::Owners;
pub use self::owners::forget_modules;
use self::paths::Paths;
use crate::entry::Frame;
use crate::inside_call::{self, Work};
use crate::recorder::Recorder;

static IS_ON: AtomicBool = AtomicBool::new(false);
static BOOKS: OnceLock<Lock<Books>> = OnceLock::new();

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

/// Begins accounting, if that is asked for. It comes before the first call to the library, and the
/// caller is shielded.
pub fn start() {
    if BOOKS.get().is_none()
        && Settings::from_environment().is_some_and(|settings| !settings.no_mpi_memory)
    {
        let books = Books { ledger: Ledger::default(), owners: Owners::new(), paths: Paths::new() };
        if BOOKS.set(Lock::new(books)).is_ok() {
            IS_ON.store(true, Release);
        }
    }
}

/// Ends accounting for good. It is safe anywhere.
pub fn stop() {
    IS_ON.store(false, Release);
}

/// Does `work` on the books, unless accounting is off or the calling thread is at that already.
///
/// Blocking signals would cost more than the work. So a handler can take the thread away with the
/// lock held, and then the others give it up.
fn with_books<T>(work: impl FnOnce(&mut Books) -> T) -> Option<T> {
    let books = BOOKS.get().filter(|_| is_on())?;
    let local = context::local();
    if local.is_booking.replace(true) {
        return None;
    }
    compiler_fence(SeqCst);
    let locked = || {
        let Some(mut books) = books.lock_unless_lost() else { return give_up() };
        let result = work(&mut books);
        if std::mem::take(&mut books.ledger.has_notable_peak) {
            variables::ask_at_peak();
        }
        Some(result)
    };
    let result = inside_call::timed(Work::Memory, || guarded(locked));
    compiler_fence(SeqCst);
    local.is_booking.set(false);
    result.flatten()
}

#[cold]
fn give_up<T>() -> Option<T> {
    stop();
    // A process that is ending anyway still gets its end recorded.
    if !lock::is_impatient() {
        guard::fail(Failure::Interrupted);
    }
    None
}

/// The levels and counts of this moment.
pub fn figures() -> Option<Figures> {
    with_books(|books| books.ledger.figures)
}

/// Whether the library is the one that calls the function at whose entry the thread is.
pub fn is_called_by_library() -> bool {
    context::is_in_library() && owners::book(None, |_, _| {}).is_some()
}

/// The shared mappings from before `MPI_Init`.
pub struct EarlyMappings(Vec<Mapping>);

impl EarlyMappings {
    pub fn read() -> EarlyMappings {
        EarlyMappings(if is_on() { survey::shared_mappings() } else { Vec::new() })
    }
}

/// Finds out what of `MPI_Init`, which has just returned, could not be seen.
pub fn find_what_was_missed(before: EarlyMappings, init: &Frame) {
    if is_on() {
        survey::adopt_unseen(&before.0, init);
        if !heap::is_seen() || figures().is_some_and(|figures| figures.peaks.heap == 0) {
            with_books(|books| books.ledger.go_blind(Blind::Heap));
        } else if heap::misses_new() {
            with_books(|books| books.ledger.go_blind(Blind::New));
        }
    }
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
