//! The threads that the probe follows, and what of each is seen by the writer and signal handlers.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use laggard_format::chunk::{self, Kind};
use laggard_format::meta::{self, SampledRole};
use laggard_probe_core::lock::Lock;
use laggard_probe_core::sys;

use super::caller::Caller;
use super::stream::Buffer;
use crate::position::Position;
use crate::recorder::Recorder;
use crate::sampling::Sampler;
use crate::state;

/// A thread must have been blocked for this long to be worth watching for more.
const NOTABLY_BLOCKED_NANOSECONDS: u64 = 2_000_000;

/// One thread, as others see it.
pub struct Followed {
    pub position: Position,
    pub tid: u32,
    pub role: SampledRole,
    sampler: OnceLock<Sampler>,
    pub(super) calls: OnceLock<Arc<Buffer>>,
    /// Its state, if it has called MPI.
    pub(super) caller: AtomicPtr<Caller>,
    /// Nanoseconds blocked between calls since the writer last asked.
    blocked: AtomicU64,
    /// It wrote no call in the writer's last period.
    is_quiet: AtomicBool,
}

static THREADS: Lock<Vec<Arc<Followed>>> = Lock::new(Vec::new());

laggard_probe_core::per_thread!(unsafe fn own() -> &Cell<*const Followed> = "laggard_followed");

impl Followed {
    /// Describes the calling thread.
    pub(super) fn new(role: SampledRole) -> Followed {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        Followed {
            position: Position::new(NEXT_ID.fetch_add(1, Relaxed), crate::memory::own_stack()),
            tid: sys::thread_id(),
            role,
            sampler: OnceLock::new(),
            calls: OnceLock::new(),
            caller: AtomicPtr::default(),
            blocked: AtomicU64::new(0),
            is_quiet: AtomicBool::new(false),
        }
    }

    /// The calling thread, if it is followed. It is safe in a signal handler, and must not be kept.
    pub fn current() -> Option<&'static Followed> {
        // SAFETY: the promise of `set_current`.
        unsafe { own().get().as_ref() }
    }

    /// # Safety
    /// It stays valid until this is next called.
    pub(super) unsafe fn set_current(followed: Option<&Followed>) {
        own().set(followed.map_or(std::ptr::null(), |followed| followed));
        // SAFETY: the caller's promise.
        unsafe {
            Position::set_current(followed.map_or(std::ptr::null(), |followed| &followed.position))
        };
    }

    pub fn sampler(&self) -> Option<&Sampler> {
        self.sampler.get()
    }

    /// Adds to the time blocked, and says whether that has just become notable.
    pub fn note_blocked(&self, nanoseconds: u64) -> bool {
        let before = self.blocked.fetch_add(nanoseconds, Relaxed);
        before < NOTABLY_BLOCKED_NANOSECONDS && before + nanoseconds >= NOTABLY_BLOCKED_NANOSECONDS
    }

    /// Whether the thread has lately been blocked between calls. With `reset`, lately begins anew.
    pub fn blocks(&self, reset: bool) -> bool {
        let blocked =
            if reset { self.blocked.swap(0, Relaxed) } else { self.blocked.load(Relaxed) };
        blocked >= NOTABLY_BLOCKED_NANOSECONDS
    }

    pub fn calls_mpi(&self) -> bool {
        self.calls.get().is_some()
    }

    /// Whether the thread calls MPI, but has not for a while.
    pub fn is_quiet(&self) -> bool {
        self.is_quiet.load(Relaxed)
    }

    /// Names the thread in the recording and starts sampling it. The registry is held.
    fn announce(&self, recorder: &'static Recorder, calls_mpi: bool) {
        if self.sampler.get().is_none() {
            let description = meta::Thread { tid: self.tid, role: self.role };
            recorder.post(Kind::Thread, self.position.id, &chunk::to_json(&description));
            let sampler = Sampler::new(recorder, self.tid, self.role, calls_mpi);
            self.sampler.get_or_init(|| sampler).start();
        }
    }

    fn collect(&self, recorder: &Recorder) {
        if let Some(calls) = self.calls.get() {
            recorder.post_with(|outbox| {
                self.is_quiet.store(!calls.pass_on(self.position.id, outbox), Relaxed)
            });
        }
        self.collect_samples(recorder);
    }

    fn collect_samples(&self, recorder: &Recorder) {
        if let Some(sampler) = self.sampler() {
            recorder.post_with(|outbox| sampler.pass_on(self.position.id, outbox));
            sampler.slow_down_if_warm();
        }
    }
}

fn active_recorder() -> Option<&'static Recorder> {
    state::mode().and_then(|_| Recorder::get())
}

pub(super) fn add(followed: Arc<Followed>, calls_mpi: bool) {
    let mut threads = THREADS.lock();
    threads.push(followed.clone());
    if let Some(recorder) = active_recorder().filter(|_| IS_ANNOUNCING.load(Relaxed)) {
        followed.announce(recorder, calls_mpi);
    }
}

pub(super) fn find(id: u32) -> Option<Arc<Followed>> {
    THREADS.lock().iter().find(|followed| followed.position.id == id).cloned()
}

/// Takes a thread out, lets it `finish`, and queues what it has left.
pub(super) fn remove(followed: &Followed, finish: fn()) {
    let mut threads = THREADS.lock();
    threads.retain(|other| other.position.id != followed.position.id);
    // It may have been given a sampler while it waited for the registry.
    followed.sampler().inspect(|sampler| sampler.stop());
    finish();
    active_recorder().inspect(|recorder| followed.collect(recorder));
}

/// Visits the threads. None of them can end meanwhile.
pub fn each(visit: impl FnMut(&Followed)) {
    THREADS.lock().iter().map(Arc::as_ref).for_each(visit);
}

pub fn is_empty() -> bool {
    THREADS.lock().is_empty()
}

static IS_ANNOUNCING: AtomicBool = AtomicBool::new(false);

/// Takes in the threads that were started before recording was, and from now on each new one. It
/// comes once the handler of samples is installed.
pub fn announce_all(recorder: &'static Recorder) {
    IS_ANNOUNCING.store(true, Relaxed);
    each(|followed| followed.announce(recorder, false));
}

/// Queues what every thread has recorded.
pub fn collect(recorder: &Recorder) {
    each(|followed| followed.collect(recorder));
}

/// Queues every thread's samples.
pub fn collect_samples(recorder: &Recorder) {
    each(|followed| followed.collect_samples(recorder));
}

/// Ends all sampling.
pub fn stop_sampling() {
    each(|followed| followed.sampler().map_or((), Sampler::stop));
}
