//! The wrappers of libgomp's entry points. They run without a guard, and own nothing with a destructor.
//!
//! GCC makes a function of each region's and each task's body, and hands it to the runtime. A wrapper
//! hands over a *stub* instead, which times the body. Each body has a stub of its own, so the body's
//! data passes untouched, and a worker reads nothing that the master has just written.
//!
//! All arguments and results are integers or pointers, and are passed on as words.

use std::ffi::CStr;
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use laggard_format::team::MAX_REGIONS;
use laggard_probe_core::team::{self, Body, BodyKind, Member};

use crate::thread::team::{enrolled, fork, member};

type Word = usize;
type Stub = unsafe extern "C-unwind" fn(Word);

/// One of the runtime's functions, and what stands in for it.
pub(super) struct Hook {
    pub name: &'static CStr,
    pub wrapper: *const (),
    /// The runtime's function. It is set before any call is led to the wrapper.
    pub next: &'static AtomicUsize,
}

// SAFETY: the pointer is a function's address.
unsafe impl Sync for Hook {}

/// Each line has a function below, the arguments after the first, and the symbols that it wraps.
/// Arguments in registers may be more than a symbol has.
macro_rules! hooks {
    ($($around:ident $arguments:tt: $($name:literal)*;)*) => {
        &[$($(hooks!(@one $around $arguments $name),)*)*]
    };
    (@one $around:ident ($($argument:ident)*) $name:literal) => {{
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        unsafe extern "C-unwind" fn wrapper(first: Word, $($argument: Word),*) -> Word {
            type Next = unsafe extern "C-unwind" fn(Word, $(hooks!(@word $argument)),*) -> Word;
            // SAFETY: it is the function that the application was bound to, with its arguments. A stub
            // in place of the first does what that would.
            $around(first, |first| unsafe {
                transmute::<usize, Next>(NEXT.load(Relaxed))(first, $($argument),*)
            })
        }
        Hook { name: $name, wrapper: wrapper as *const (), next: &NEXT }
    }};
    (@word $argument:ident) => { Word };
}

pub(super) static HOOKS: &[Hook] = hooks! {
    region(b c d e): c"GOMP_parallel" c"GOMP_parallel_reductions" c"GOMP_parallel_sections";
    region(b c d e f g): c"GOMP_parallel_loop_runtime" c"GOMP_parallel_loop_nonmonotonic_runtime"
        c"GOMP_parallel_loop_maybe_nonmonotonic_runtime";
    region(b c d e f g h): c"GOMP_parallel_loop_static" c"GOMP_parallel_loop_dynamic"
        c"GOMP_parallel_loop_guided" c"GOMP_parallel_loop_nonmonotonic_dynamic"
        c"GOMP_parallel_loop_nonmonotonic_guided";
    start_region(b c d e f): c"GOMP_parallel_start" c"GOMP_parallel_sections_start"
        c"GOMP_parallel_loop_runtime_start";
    start_region(b c d e f g): c"GOMP_parallel_loop_static_start" c"GOMP_parallel_loop_dynamic_start"
        c"GOMP_parallel_loop_guided_start";
    end_region(): c"GOMP_parallel_end";
    task(b c d e f g h i j): c"GOMP_task";
    task_loop(b c d e f g h i j k): c"GOMP_taskloop" c"GOMP_taskloop_ull";
    wait(): c"GOMP_barrier" c"GOMP_barrier_cancel" c"GOMP_loop_end" c"GOMP_loop_end_cancel"
        c"GOMP_sections_end" c"GOMP_sections_end_cancel" c"GOMP_single_copy_start"
        c"GOMP_single_copy_end" c"GOMP_taskwait" c"GOMP_taskwait_depend" c"GOMP_taskgroup_end";
    lock(): c"GOMP_critical_start" c"GOMP_critical_name_start" c"GOMP_atomic_start"
        c"GOMP_ordered_start" c"omp_set_lock" c"omp_set_lock_" c"omp_set_nest_lock" c"omp_set_nest_lock_";
    unlock(): c"GOMP_critical_end" c"GOMP_critical_name_end" c"GOMP_atomic_end" c"GOMP_ordered_end"
        c"omp_unset_lock" c"omp_unset_lock_" c"omp_unset_nest_lock" c"omp_unset_nest_lock_";
};

#[inline(always)]
fn region(body: Word, next: impl FnOnce(Word) -> Word + Copy) -> Word {
    let Some((member, id)) = fork(body) else { return next(body) };
    let result = next(stub_of(id));
    member.join();
    result
}

/// Before GCC 4.9, the master calls the body itself, between this and [`end_region`].
#[inline(always)]
fn start_region(body: Word, next: impl FnOnce(Word) -> Word + Copy) -> Word {
    let Some((member, id)) = fork(body) else { return next(body) };
    let result = next(stub_of(id));
    member.begin_work(id);
    result
}

#[inline(always)]
fn end_region(argument: Word, next: impl FnOnce(Word) -> Word + Copy) -> Word {
    let Some(member) = member().filter(|own| own.has_forked()) else { return next(argument) };
    member.wait();
    let result = next(argument);
    member.join();
    result
}

#[inline(always)]
fn task(body: Word, next: impl FnOnce(Word) -> Word + Copy) -> Word {
    let task = member().and_then(|_| team::register(Body { address: body, kind: BodyKind::Task }));
    next(task.map_or(body, |task| stub_of(task.id)))
}

/// It makes its tasks and waits for them in one call.
#[inline(always)]
fn task_loop(body: Word, next: impl FnOnce(Word) -> Word + Copy) -> Word {
    wait(body, move |body| task(body, next))
}

#[inline(always)]
fn wait(argument: Word, next: impl FnOnce(Word) -> Word + Copy) -> Word {
    let Some(member) = member().filter(|own| own.wait()) else { return next(argument) };
    let result = next(argument);
    member.resume();
    result
}

#[inline(always)]
fn lock(argument: Word, next: impl FnOnce(Word) -> Word + Copy) -> Word {
    let Some(member) = member() else { return next(argument) };
    member.ask_for_lock();
    let result = next(argument);
    member.take_lock();
    result
}

#[inline(always)]
fn unlock(argument: Word, next: impl FnOnce(Word) -> Word + Copy) -> Word {
    let result = next(argument);
    member().into_iter().for_each(Member::release_lock);
    result
}

/// # Safety
/// The body with this number is a function that may be called with `data`.
#[inline(never)]
unsafe extern "C-unwind" fn run_body(data: Word, id: u16) {
    let Body { address, kind } = team::body(id);
    let timed = match kind {
        BodyKind::Region | BodyKind::ThinnedRegion => {
            enrolled().inspect(|member| member.begin_work(id))
        }
        BodyKind::Task => member().filter(|member| member.resume()),
    };
    // SAFETY: the caller's promise.
    unsafe { transmute::<usize, Stub>(address)(data) };
    timed.map(Member::wait);
}

/// The stubs are a table of rows, since a macro can count only by repeating.
const ROW_LENGTH: usize = 32;

unsafe extern "C-unwind" fn stub<const ROW: usize, const COLUMN: usize>(data: Word) {
    // SAFETY: the runtime was given this stub in place of that body, with this data.
    unsafe { run_body(data, (ROW * ROW_LENGTH + COLUMN) as u16) }
}

macro_rules! stubs {
    ($($row:literal)*) => {
        [$(stubs!(@row $row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27
            28 29 30 31)),*]
    };
    (@row $row:literal: $($column:literal)*) => { [$(stub::<$row, $column>),*] };
}

static STUBS: [[Stub; ROW_LENGTH]; MAX_REGIONS / ROW_LENGTH] = stubs!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37
    38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
);

#[inline(always)]
fn stub_of(id: u16) -> Word {
    let id = usize::from(id) % MAX_REGIONS;
    STUBS[id / ROW_LENGTH][id % ROW_LENGTH] as Word
}
