//! `pthread_create`, to sample the threads of an OpenMP runtime though they never call MPI, and
//! to know the threads of the MPI library.

use std::ffi::{c_int, c_void};

use laggard_format::libraries::{Family, family};
use laggard_format::meta::Role;

use super::next::Next;
use crate::recorder::{self, guarded};
use crate::thread::registry;
use crate::{memory, modules};

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(
    *mut libc::pthread_t,
    *const libc::pthread_attr_t,
    Routine,
    *mut c_void,
) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    static NEXT: Next<Create> = Next::new(c"pthread_create");
    let is_runtime = |name: String| family(name.as_bytes()) == Some(Family::OpenMp);
    let is_worker = !recorder::is_forked()
        && guarded(|| modules::name_at(routine as usize as u64)).flatten().is_some_and(is_runtime);
    // SAFETY: the arguments are the application's, or lead to them. The box is the new thread's,
    // unless there is none.
    unsafe {
        if !is_worker && !memory::is_called_by_library() {
            return NEXT.get()(thread, attributes, routine, argument);
        }
        let start = Box::into_raw(Box::new((routine, argument)));
        let run: Routine = if is_worker { run::<true> } else { run::<false> };
        let result = NEXT.get()(thread, attributes, run, start.cast());
        if result != 0 {
            drop(Box::from_raw(start));
        }
        result
    }
}

unsafe extern "C-unwind" fn run<const IS_WORKER: bool>(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` above made the box for this thread.
    let (routine, argument) = *unsafe { Box::from_raw(start.cast::<(Routine, *mut c_void)>()) };
    guarded(|| match IS_WORKER {
        true => drop(registry::join(Role::OpenMp, false)),
        false => memory::adopt_thread(),
    });
    // SAFETY: this is the call that was asked for.
    unsafe { routine(argument) }
}
