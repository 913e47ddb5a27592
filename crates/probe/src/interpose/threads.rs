//! `pthread_create`: to sample the application's threads though they never call MPI, to know
//! the threads of the MPI library, and to make way where the probe's thread is one too many.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use laggard_format::libraries::{LibraryKind, family};
use laggard_format::meta::{Note, SampledRole};
use laggard_format::settings::Sampling;
use laggard_probe_core::guard::shielded;
use laggard_probe_core::{clock, loader, sys};

use crate::next::{PTHREAD_CREATE, ThreadRoutine};
use crate::recorder::Recorder;
use crate::sampling::phase;
use crate::signals::sample;
use crate::thread::registry::{self, Followed};
use crate::{handlers, memory, session, state, thread};

/// The writer usually ends within a few milliseconds, and the kernel frees its place soon after.
const RETRIES: u32 = 200;
const RETRY_PAUSE: Duration = Duration::from_millis(5);
/// Following a thread costs tens of microseconds and 150 bytes of the file. So of those that are not
/// OpenMP's, only one in this time is followed in the long run…
const NANOSECONDS_PER_THREAD: u64 = 10_000_000;
/// …and this many ahead of that rate…
const MAX_BURST: u64 = 2048;
/// …and none beside this many that live, since each takes a timer and a stack.
const MAX_THREADS: usize = 1024;
/// Less CPU time than this, in all threads that are passed over, changes no report.
const NOTABLE_WORK_NANOSECONDS: i64 = 100_000_000;

/// What a new thread was asked to run.
#[derive(Clone, Copy)]
struct Start {
    routine: ThreadRoutine,
    argument: *mut c_void,
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: ThreadRoutine,
    argument: *mut c_void,
) -> c_int {
    let asked = Start { routine, argument };
    let wrapped = wrap(asked);
    let Start { routine, argument } = wrapped.unwrap_or(asked);
    // SAFETY: the arguments are the application's, or lead to them.
    let create = || unsafe { PTHREAD_CREATE.get()(thread, attributes, routine, argument) };
    let mut code = create();
    // glibc gives the same code for a stack that could not be mapped, and leaves the cause in `errno`.
    // SAFETY: every thread has one.
    let lacks_memory = unsafe { *libc::__errno_location() } == libc::ENOMEM;
    if code == libc::EAGAIN && !lacks_memory && session::give_up_thread() {
        for _ in 0..RETRIES {
            sys::nap(RETRY_PAUSE);
            code = create();
            if code != libc::EAGAIN {
                break;
            }
        }
    }
    // With a process's first thread, glibc has taken the signal of samples.
    if phase::is_sampled() && sample::is_held() {
        handlers::take_samples();
    }
    if code != 0 && wrapped.is_some() {
        // SAFETY: there is no thread to take the box.
        shielded(|| drop(unsafe { Box::from_raw(argument.cast::<Start>()) }));
    }
    code
}

/// What to run instead, if the probe has something to do on the new thread first.
fn wrap(start: Start) -> Option<Start> {
    if session::is_aside() {
        return None;
    }
    let routine: ThreadRoutine =
        match loader::with_name_at(start.routine as usize as u64, family).flatten() {
            Some(LibraryKind::OpenMp) => run_worker,
            _ if memory::is_called_by_library() => run_for_library,
            Some(LibraryKind::Mpi | LibraryKind::Support(_)) => return None,
            _ => shielded(routine_for_application)??,
        };
    Some(Start { routine, argument: shielded(|| Box::into_raw(Box::new(start)).cast())? })
}

/// What one of the application's own threads is to run, if threads are sampled.
fn routine_for_application() -> Option<ThreadRoutine> {
    /// When the next thread would be due, had all come at the steady rate.
    static DUE: AtomicU64 = AtomicU64::new(0);
    let recorder = state::mode().and_then(|_| Recorder::get());
    let is_sampled =
        recorder.map_or(phase::is_sampled(), |own| own.settings.sampling != Sampling::Off);
    if !is_sampled {
        return None;
    }
    if registry::count() >= MAX_THREADS {
        recorder?.note(Note::ManyThreads);
        return None;
    }
    let now = clock::steady();
    let due = DUE.load(Relaxed).max(now);
    if due - now >= MAX_BURST * NANOSECONDS_PER_THREAD {
        return Some(run_unfollowed);
    }
    DUE.store(due + NANOSECONDS_PER_THREAD, Relaxed);
    Some(run_for_application)
}

/// Leaves a note once the threads that were passed over have done notable work.
unsafe extern "C-unwind" fn run_unfollowed(start: *mut c_void) -> *mut c_void {
    static MISSED_NANOSECONDS: AtomicI64 = AtomicI64::new(0);
    // SAFETY: `wrap` made the box for this thread.
    let result = unsafe { run(start, || ()) };
    // A thread that has called MPI has been followed after all.
    if Followed::current().is_none() {
        let used = clock::read(libc::CLOCK_THREAD_CPUTIME_ID);
        let before = MISSED_NANOSECONDS.fetch_add(used, Relaxed);
        if (before..before + used).contains(&NOTABLE_WORK_NANOSECONDS) {
            shielded(|| {
                state::mode().and_then(|_| Recorder::get()).map(|own| own.note(Note::ManyThreads))
            });
        }
    }
    result
}

unsafe extern "C-unwind" fn run_worker(start: *mut c_void) -> *mut c_void {
    // SAFETY: `wrap` made the box for this thread.
    unsafe { run(start, || drop(thread::follow(SampledRole::OpenMp, false))) }
}

unsafe extern "C-unwind" fn run_for_application(start: *mut c_void) -> *mut c_void {
    // SAFETY: `wrap` made the box for this thread.
    unsafe { run(start, || drop(thread::follow(SampledRole::Other, false))) }
}

unsafe extern "C-unwind" fn run_for_library(start: *mut c_void) -> *mut c_void {
    // SAFETY: `wrap` made the box for this thread.
    unsafe { run(start, memory::adopt_thread) }
}

/// # Safety
/// `start` is a box of a [`Start`], which nothing else has.
#[inline(always)]
unsafe fn run(start: *mut c_void, prepare: fn()) -> *mut c_void {
    // SAFETY: the caller's promise.
    let Start { routine, argument } = unsafe { start.cast::<Start>().read() };
    shielded(|| {
        // SAFETY: as above.
        drop(unsafe { Box::from_raw(start.cast::<Start>()) });
        prepare();
    });
    // SAFETY: this is the call that was asked for.
    unsafe { routine(argument) }
}
