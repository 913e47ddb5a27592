//! Where a thread is: in the application, in the probe or in an MPI call.
//!
//! Signal handlers, `malloc` and the background thread can come at any moment, and this is all that
//! they may know of a thread's calls. So it is atomics, apart from the state that only the thread has.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use laggard_probe_core::python::PythonThread;

/// The address of a call's [`Frame`](crate::entry::Frame), with flags in its lowest bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CallPosition(usize);

impl CallPosition {
    const IN_PROBE: usize = 1;
    const POLL: usize = 2;

    /// The thread runs the application.
    pub const OUTSIDE: CallPosition = CallPosition(0);

    /// The probe is at work on the thread's state, for the call at `frame`, or with 0 for none.
    #[inline(always)]
    pub fn in_probe(frame: usize) -> CallPosition {
        CallPosition(frame | CallPosition::IN_PROBE)
    }

    /// The library runs the call at `frame`.
    #[inline(always)]
    pub fn in_call(frame: usize, is_poll: bool) -> CallPosition {
        CallPosition(frame | if is_poll { CallPosition::POLL } else { 0 })
    }

    #[inline(always)]
    pub fn is_in_probe(self) -> bool {
        self.0 & CallPosition::IN_PROBE != 0
    }

    #[inline(always)]
    pub fn is_in_call(self) -> bool {
        self != CallPosition::OUTSIDE && !self.is_in_probe()
    }

    /// A poll's enter is not written until it has found something.
    pub fn is_poll(self) -> bool {
        self.0 & CallPosition::POLL != 0
    }

    #[inline(always)]
    pub fn frame(self) -> usize {
        self.0 & !(CallPosition::IN_PROBE | CallPosition::POLL)
    }
}

const UNKNOWN_SITE: u64 = u64::MAX;

/// One followed thread's position.
pub struct Position {
    /// The thread's number in the recording.
    pub id: u32,
    /// The addresses that its stack may take.
    pub stack: Range<u64>,
    /// Leads to its Python frames, if it has any.
    pub python: PythonThread,
    place: AtomicUsize,
    /// The site of its latest call, under the generation of that number.
    site: AtomicU64,
    /// What the probe has taken [inside](crate::inside_call) its calls, for each kind of work.
    pub own_ticks: [AtomicU64; 2],
}

laggard_probe_core::per_thread!(unsafe fn own() -> &Cell<*const Position> = "laggard_position");

impl Position {
    /// For the calling thread.
    pub fn new(id: u32, stack: Range<u64>) -> Position {
        Position {
            id,
            stack,
            python: PythonThread::own(),
            place: AtomicUsize::new(CallPosition::OUTSIDE.0),
            site: AtomicU64::new(UNKNOWN_SITE),
            own_ticks: Default::default(),
        }
    }

    /// The calling thread's, if it is followed. It must not be kept past the present call or handler.
    #[inline(always)]
    pub fn current() -> Option<&'static Position> {
        // SAFETY: the promise of `set_current`.
        unsafe { own().get().as_ref() }
    }

    /// # Safety
    /// The position is null, or stays valid until this is next called.
    pub unsafe fn set_current(position: *const Position) {
        own().set(position);
    }

    #[inline(always)]
    pub fn place(&self) -> CallPosition {
        CallPosition(self.place.load(Acquire))
    }

    #[inline(always)]
    pub fn set_place(&self, place: CallPosition) {
        self.place.store(place.0, Release);
    }

    /// What tells the path of the thread's present call from all others of the process, if it is known.
    pub fn site(&self) -> Option<(u32, u64)> {
        let site = self.site.load(Relaxed);
        (site != UNKNOWN_SITE).then_some((self.id, site))
    }

    #[inline(always)]
    pub fn set_site(&self, generation: u32, site: u32) {
        self.site.store(u64::from(generation) << 32 | u64::from(site), Relaxed);
    }

    pub fn forget_site(&self) {
        self.site.store(UNKNOWN_SITE, Relaxed);
    }
}
