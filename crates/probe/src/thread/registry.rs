//! The threads that the probe follows, and what of each is seen by the writer and signal handlers.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use laggard_format::Ticks;
use laggard_format::chunk::{self, Kind};
use laggard_format::meta::{self, SampledRole, ThreadLife};
use laggard_format::team::Moment;
use laggard_probe_core::lock::Lock;
use laggard_probe_core::team::Status;
use laggard_probe_core::{clock, sys};

use super::caller::Caller;
use super::stream::Buffer;
use crate::position::Position;
use crate::recorder::Recorder;
use crate::sampling::Sampler;
use crate::{inside_call, state};

/// A thread must have been blocked for this long to be worth watching for more.
const NOTABLY_BLOCKED_NANOSECONDS: u64 = 2_000_000;

/// One thread, as others see it.
pub struct Followed {
    pub position: Position,
    pub tid: u32,
    /// What it was as it was first followed. Any thread may go on to initialise MPI.
    first_role: SampledRole,
    pub(super) is_main: AtomicBool,
    /// When it started, if the rank was recorded by then.
    started: Option<Ticks>,
    /// What it does in OpenMP's teams, once it has been in one.
    pub team_status: OnceLock<&'static Status>,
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
            first_role: role,
            is_main: AtomicBool::new(false),
            started: state::mode().map(|_| clock::now()),
            team_status: OnceLock::new(),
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

    pub fn role(&self) -> SampledRole {
        if self.is_main.load(Relaxed) { SampledRole::Main } else { self.first_role }
    }

    /// What it and its team are doing. It is safe in a signal handler.
    pub fn moment(&self) -> Option<Moment> {
        // The lowest bits of the clock may not be counted.
        self.team_status.get()?.moment((clock::now().0 >> 8) as usize)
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
            let role = self.role();
            let sampler = Sampler::new(recorder, self.tid, role, calls_mpi);
            let description =
                meta::Thread { tid: self.tid, role, is_unsampled: !sampler.has_source() };
            recorder.post(Kind::Thread, self.position.id, &chunk::to_json(&description));
            self.sampler.get_or_init(|| sampler).start();
        }
    }

    /// The caller is the thread itself, as it ends.
    fn post_life(&self, recorder: &Recorder) {
        if let Some(Ticks(start)) = self.started.filter(|_| !self.calls_mpi()) {
            let cpu = clock::read(libc::CLOCK_THREAD_CPUTIME_ID) as u64;
            let life = ThreadLife { start, end: clock::now().0, cpu };
            recorder.post(Kind::ThreadLife, self.position.id, &chunk::to_json(&life));
        }
    }

    fn collect(&self, recorder: &Recorder, is_last: bool) {
        if let Some(calls) = self.calls.get() {
            self.is_quiet.store(!calls.pass_on(recorder, is_last), Relaxed);
            inside_call::post(recorder, &self.position);
        }
        self.collect_samples(recorder);
    }

    fn collect_samples(&self, recorder: &Recorder) {
        if let Some(sampler) = self.sampler() {
            recorder.post_with(|outbox| sampler.pass_on(self.position.id, outbox));
            sampler.adapt_rate();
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
    if let Some(recorder) = active_recorder() {
        followed.collect(recorder, true);
        followed.post_life(recorder);
    }
}

/// Visits the threads. None of them can end meanwhile.
pub fn each(visit: impl FnMut(&Followed)) {
    THREADS.lock().iter().map(Arc::as_ref).for_each(visit);
}

pub fn count() -> usize {
    THREADS.lock().len()
}

/// How many threads have run since this was last asked, and at least one.
pub fn count_running() -> usize {
    let mut running = 0;
    each(|followed| running += usize::from(followed.sampler().is_some_and(Sampler::has_fired)));
    running.max(1)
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
pub fn collect(recorder: &Recorder, is_last: bool) {
    each(|followed| followed.collect(recorder, is_last));
}

/// Queues every thread's samples.
pub fn collect_samples(recorder: &Recorder) {
    each(|followed| followed.collect_samples(recorder));
}

/// Ends all sampling.
pub fn stop_sampling() {
    each(|followed| followed.sampler().map_or((), Sampler::stop));
}
