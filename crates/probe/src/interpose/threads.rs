//! `pthread_create`: to sample the application's threads though they never call MPI, to know
//! the threads of the MPI library, and to make way where the probe's thread is one too many.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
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
use crate::thread::registry;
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
            _ if shielded(has_room_for_thread)? => run_for_application,
            _ => return None,
        };
    Some(Start { routine, argument: shielded(|| Box::into_raw(Box::new(start)).cast())? })
}

/// Whether one more of the application's own threads is to be sampled.
fn has_room_for_thread() -> bool {
    /// When the next thread would be due, had all come at the steady rate.
    static DUE: AtomicU64 = AtomicU64::new(0);
    let recorder = state::mode().and_then(|_| Recorder::get());
    let may_be_sampled = match recorder {
        Some(recorder) => recorder.settings.sampling != Sampling::Off,
        None => phase::is_sampled(),
    };
    if !may_be_sampled {
        return false;
    }
    let now = clock::steady();
    let due = DUE.load(Relaxed).max(now);
    let has_room =
        due - now < MAX_BURST * NANOSECONDS_PER_THREAD && registry::count() < MAX_THREADS;
    if has_room {
        DUE.store(due + NANOSECONDS_PER_THREAD, Relaxed);
    } else if let Some(recorder) = recorder {
        recorder.note(Note::ManyThreads);
    }
    has_room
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
