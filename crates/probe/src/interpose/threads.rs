//! `pthread_create`: to sample the threads of an OpenMP runtime though they never call MPI, to know
//! the threads of the MPI library, and to make way where the probe's thread is one too many.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use laggard_format::libraries::{LibraryKind, family};
use laggard_format::meta::SampledRole;
use laggard_probe_core::guard::shielded;
use laggard_probe_core::{loader, sys};

use crate::next::{PTHREAD_CREATE, ThreadRoutine};
use crate::sampling::phase;
use crate::signals::sample;
use crate::{handlers, memory, session, thread};

/// The writer usually ends within a few milliseconds, and the kernel frees its place soon after.
const RETRIES: u32 = 200;
const RETRY_PAUSE: Duration = Duration::from_millis(5);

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
    let is_runtime = |name: &[u8]| family(name) == Some(LibraryKind::OpenMp);
    let routine: ThreadRoutine =
        if loader::with_name_at(start.routine as usize as u64, is_runtime) == Some(true) {
            run::<true>
        } else if memory::is_called_by_library() {
            run::<false>
        } else {
            return None;
        };
    Some(Start { routine, argument: shielded(|| Box::into_raw(Box::new(start)).cast())? })
}

unsafe extern "C-unwind" fn run<const IS_WORKER: bool>(start: *mut c_void) -> *mut c_void {
    // SAFETY: `wrap` made the box for this thread.
    let Start { routine, argument } = unsafe { start.cast::<Start>().read() };
    shielded(|| {
        // SAFETY: as above.
        drop(unsafe { Box::from_raw(start.cast::<Start>()) });
        match IS_WORKER {
            true => drop(thread::follow(SampledRole::OpenMp, false)),
            false => memory::adopt_thread(),
        }
    });
    // SAFETY: this is the call that was asked for.
    unsafe { routine(argument) }
}
