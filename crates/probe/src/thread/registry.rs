//! The threads that the probe follows, and what of each is seen by the writer and signal handlers.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use laggard_format::chunk::{self, Kind};
use laggard_format::meta::{self, Role};

use super::Thread;
use super::stream::Buffer;
use crate::recorder::{self, Recorder, guarded, locked};
use crate::sampling::{Sampler, SignalStack};
use crate::stack;

/// The place of a thread that runs the application.
pub const OUTSIDE: usize = 0;
/// The place of a thread that runs the probe. Any other place is an open call's.
pub const IN_PROBE: usize = 1;

/// A thread must have been blocked for this many nanoseconds to be worth watching for more.
const NOTABLY_BLOCKED: u64 = 2_000_000;

/// One thread, as others see it.
pub struct Shared {
    /// Its number in the recording.
    pub id: u32,
    pub tid: u32,
    pub stack: Range<u64>,
    pub sampler: OnceLock<Sampler>,
    pub(super) calls: OnceLock<Arc<Buffer>>,
    pub role: Role,
    place: AtomicUsize,
    /// Nanoseconds blocked between calls since the writer last asked.
    blocked: AtomicU64,
    /// It wrote no call in the writer's last period.
    quiet: AtomicBool,
    /// Its state, if it has called MPI.
    caller: AtomicPtr<Thread>,
    pub signal_stack: SignalStack,
}

static THREADS: Mutex<Vec<Arc<Shared>>> = Mutex::new(Vec::new());
static CALLERS: AtomicU32 = AtomicU32::new(0);
/// Holds each thread's [`Shared`]. Unlike a thread-local variable, a signal handler may read it.
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

impl Shared {
    #[inline(always)]
    pub fn place(&self) -> usize {
        self.place.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn set_place(&self, place: usize) {
        self.place.store(place, Release);
    }

    pub(super) fn adopt(&self, thread: *mut Thread) {
        self.caller.store(thread, Release);
        CALLERS.fetch_add(1, Relaxed);
    }

    /// Adds to the time blocked, and says whether that has just become notable.
    pub fn note_blocked(&self, nanoseconds: u64) -> bool {
        let before = self.blocked.fetch_add(nanoseconds, Relaxed);
        before < NOTABLY_BLOCKED && before + nanoseconds >= NOTABLY_BLOCKED
    }

    /// Whether the thread has lately been blocked between calls. With `reset`, lately begins anew.
    pub fn blocks(&self, reset: bool) -> bool {
        NOTABLY_BLOCKED
            <= if reset { self.blocked.swap(0, Relaxed) } else { self.blocked.load(Relaxed) }
    }

    pub fn calls_mpi(&self) -> bool {
        self.calls.get().is_some()
    }

    /// Whether the thread calls MPI, but has not for a while.
    pub fn is_quiet(&self) -> bool {
        self.quiet.load(Relaxed)
    }

    /// Names the thread in the recording and starts sampling it. The registry is held.
    fn announce(&self, recorder: &Recorder, calls_mpi: bool) {
        self.sampler.get_or_init(|| {
            let description = meta::Thread { tid: self.tid, role: self.role };
            recorder.post(Kind::Thread, self.id, &chunk::to_json(&description));
            Sampler::new(recorder, self.tid, calls_mpi)
        });
    }

    fn collect(&self, recorder: &Recorder) {
        recorder.post_with(|outbox| {
            if let Some(calls) = self.calls.get() {
                self.quiet.store(!calls.pass_on(self.id, outbox), Relaxed);
            }
            self.sampler.get().inspect(|sampler| sampler.pass_on(self.id, outbox));
        });
        self.sampler.get().inspect(|sampler| sampler.age());
    }
}

/// The calling thread, if it is followed. It is safe in a signal handler.
pub fn current<'a>() -> Option<&'a Shared> {
    // SAFETY: the key holds a reference that lasts until the thread's end.
    unsafe { libc::pthread_getspecific((*KEY.get()?)?).cast::<Shared>().as_ref() }
}

/// Follows the calling thread from now until it ends.
pub fn join(role: Role, calls_mpi: bool) -> Option<Arc<Shared>> {
    static NEXT_ID: AtomicU32 = AtomicU32::new(0);
    let key = (*KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is valid for writing.
        (unsafe { libc::pthread_key_create(&mut key, Some(at_thread_end)) } == 0).then_some(key)
    }))?;
    if let Some(own) = current() {
        return locked(&THREADS).iter().find(|shared| shared.id == own.id).cloned();
    }
    let shared = Arc::new(Shared {
        id: NEXT_ID.fetch_add(1, Relaxed),
        // SAFETY: the call has no arguments.
        tid: unsafe { libc::syscall(libc::SYS_gettid) } as u32,
        stack: stack::own_bounds(),
        sampler: OnceLock::new(),
        calls: OnceLock::new(),
        role,
        place: AtomicUsize::new(OUTSIDE),
        blocked: AtomicU64::new(0),
        quiet: AtomicBool::new(false),
        caller: AtomicPtr::default(),
        signal_stack: SignalStack::install()?,
    });
    // SAFETY: the key's destructor takes the reference back.
    unsafe { libc::pthread_setspecific(key, Arc::into_raw(shared.clone()).cast()) };
    let mut threads = locked(&THREADS);
    threads.push(shared.clone());
    if let Some(recorder) = Recorder::get().filter(|_| recorder::mode().is_some()) {
        shared.announce(recorder, calls_mpi);
    }
    Some(shared)
}

unsafe extern "C" fn at_thread_end(shared: *mut c_void) {
    // A forked child may have the locks as they were held by threads that it lacks.
    if recorder::is_forked() {
        return;
    }
    // SAFETY: `join` stored this reference, and the key no longer holds it.
    let shared = unsafe { Arc::from_raw(shared.cast::<Shared>()) };
    guarded(|| {
        let mut threads = locked(&THREADS);
        threads.retain(|other| other.id != shared.id);
        shared.sampler.get().inspect(|sampler| sampler.stop());
        shared.signal_stack.remove();
        Thread::detach();
        if let Some(recorder) = Recorder::get().filter(|_| recorder::mode().is_some()) {
            shared.collect(recorder);
        }
    });
}

/// Visits the threads. None of them can end meanwhile.
pub fn each(visit: impl FnMut(&Shared)) {
    locked(&THREADS).iter().map(Arc::as_ref).for_each(visit);
}

/// Visits the state of each thread that has called MPI and is not in a call.
pub(super) fn each_caller(mut visit: impl FnMut(*mut Thread)) {
    each(|shared| {
        let thread = shared.caller.load(Acquire);
        if !thread.is_null() && shared.place.load(Acquire) == OUTSIDE {
            visit(thread);
        }
    });
}

/// Whether more than one thread has ever called MPI.
pub(super) fn has_several_callers() -> bool {
    CALLERS.load(Relaxed) > 1
}

/// Takes in the threads that were started before recording was.
pub fn announce_all(recorder: &Recorder) {
    each(|shared| shared.announce(recorder, false));
}

/// Queues what every thread has recorded.
pub fn collect(recorder: &Recorder) {
    each(|shared| shared.collect(recorder));
}

/// Ends all sampling.
pub fn stop_sampling() {
    each(|shared| shared.sampler.get().map_or((), Sampler::stop));
}
