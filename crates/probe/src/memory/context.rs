//! Whether the calling thread is working for the MPI library, and in which call.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Range;

use laggard_probe_core::guard::{is_uninterrupted, shielded};
use laggard_probe_core::{arch, unwind};

use crate::entry::{self, Frame};
use crate::position::Position;
use crate::thread;

/// The scope of a thread that the library started.
const LIBRARY_THREAD: usize = 1;

/// A thread's own state, which begins as zeroes.
pub struct Local {
    /// The frame of a call that is not recorded, [`LIBRARY_THREAD`], or 0.
    scope: Cell<usize>,
    stack: Cell<(u64, u64)>,
    /// The number of the scope's path plus 1, once it is known.
    pub path: Cell<u32>,
    /// The [key](super::paths::key) of the scope's call site, or 0 if that is not known.
    pub site: Cell<u64>,
    pub is_booking: Cell<bool>,
    /// What an allocator does within a call is part of that call.
    pub is_in_allocator: Cell<bool>,
    /// See [`own_stack`].
    pub refuses_realloc: Cell<bool>,
    /// Set whenever an allocation gets past the fast path.
    pub was_seen: Cell<bool>,
}

laggard_probe_core::per_thread!(pub unsafe fn local() -> &Local = "laggard_memory");

/// The calling thread's position, if the library is running a recorded call. That may have been abandoned.
#[inline(always)]
fn in_recorded_call() -> Option<&'static Position> {
    Position::current().filter(|position| position.place().is_in_call())
}

/// Whether an allocation could be the library's. This is all that the application's pay for.
#[inline(always)]
pub fn is_in_library() -> bool {
    (local().scope.get() != 0 || in_recorded_call().is_some()) && super::is_on()
}

/// What the thread is doing for the library.
pub enum LibraryWork<'a> {
    /// A call that is not recorded.
    Scope(&'a Frame),
    /// A recorded call.
    Call(&'a Frame, &'a Position),
    /// A call on a coroutine's stack, which cannot be looked at.
    Elsewhere,
    /// It is the library's own thread.
    Background,
}

/// Their first argument is the size of the memory that they give the application.
const ALLOCATING_CALLS: [&str; 5] = [
    "MPI_Alloc_mem",
    "MPI_Win_allocate",
    "MPI_Win_allocate_c",
    "MPI_Win_allocate_shared",
    "MPI_Win_allocate_shared_c",
];

impl LibraryWork<'_> {
    /// The size that the call is to allocate for the application, if it is such a call.
    pub fn requested(&self) -> Option<u64> {
        let (LibraryWork::Scope(frame) | LibraryWork::Call(frame, _)) = self else { return None };
        ALLOCATING_CALLS.contains(&frame.function.name()).then(|| frame.word(0) as u64)
    }
}

/// What the thread is doing for the library, if anything, and the bounds of its stack.
pub fn work<'a>() -> Option<(LibraryWork<'a>, Range<u64>)> {
    let local = local();
    let scope = local.scope.get();
    let (low, high) = local.stack.get();
    if scope > LIBRARY_THREAD {
        match frame_at(scope, &(low..high)) {
            Ok(frame) => {
                return Some((frame.map_or(LibraryWork::Elsewhere, LibraryWork::Scope), low..high));
            }
            Err(Abandoned) => local.scope.set(0),
        }
    }
    if let Some(position) = in_recorded_call()
        && let Ok(frame) = frame_at(position.place().frame(), &position.stack)
    {
        let work = frame.map_or(LibraryWork::Elsewhere, |frame| LibraryWork::Call(frame, position));
        return Some((work, position.stack.clone()));
    }
    (scope == LIBRARY_THREAD).then_some((LibraryWork::Background, low..high))
}

/// A callback has left the call by an exception or `longjmp`.
struct Abandoned;

/// The frame of a call that was entered at this address, if it lies on the thread's own stack.
fn frame_at<'a>(address: usize, stack: &Range<u64>) -> Result<Option<&'a Frame>, Abandoned> {
    let here = arch::registers_here().stack;
    if !stack.contains(&(address as u64)) {
        return Ok(None);
    }
    if stack.contains(&here) && here > address as u64 {
        return Err(Abandoned);
    }
    // SAFETY: a frame has been there, so the memory is mapped.
    unsafe { entry::frame_at(address) }.map(Some).ok_or(Abandoned)
}

/// The addresses that the calling thread's stack may take. The caller is shielded.
///
/// glibc tells them only together with the thread's set of CPUs, for which it calls `realloc`. That
/// would give a thread that never allocates an arena: 64 MiB of addresses, or a free one that a later
/// thread then lacks. So it is first asked with `realloc` refused.
pub fn own_stack() -> Range<u64> {
    let local = local();
    local.refuses_realloc.set(true);
    let bounds = unwind::own_bounds();
    local.refuses_realloc.set(false);
    if bounds.is_empty() { unwind::own_bounds() } else { bounds }
}

fn learn_stack(local: &Local) {
    if local.stack.get().1 == 0 {
        // Bounds that cannot be had are not asked for again.
        let stack = shielded(own_stack).unwrap_or_default();
        local.stack.set((stack.start, stack.end.max(1)));
    }
}

/// Makes all that the calling thread allocates the library's.
pub fn adopt_thread() {
    let local = local();
    learn_stack(local);
    local.scope.set(LIBRARY_THREAD);
}

/// An MPI call that is not recorded, but whose allocations are booked.
pub struct UnrecordedCall;

impl UnrecordedCall {
    /// Whether the thread is in such a call, or is the library's own.
    pub fn is_open() -> bool {
        local().scope.get() != 0
    }

    /// Makes a call, and says whether it is the application's own and accounting is on.
    ///
    /// # Safety
    /// As for [`Frame::forward`].
    #[inline]
    pub unsafe fn forward(frame: &Frame) -> (c_int, bool) {
        let local = local();
        let is_probes_own = is_uninterrupted()
            || Position::current().is_some_and(|position| position.place().is_in_probe());
        let is_outermost = super::is_on() && !is_probes_own && work().is_none();
        if is_outermost {
            learn_stack(local);
            local.path.set(0);
            local.site.set(thread::site_of(frame).map_or(0, super::paths::key));
            local.scope.set(frame.address());
        }
        // SAFETY: the caller's promise.
        let code = unsafe { frame.forward() };
        if is_outermost {
            local.scope.set(0);
        }
        (code, is_outermost)
    }
}

/// Sends what `work` allocates down the slow path, without booking it.
pub fn as_library<T>(work: impl FnOnce() -> T) -> T {
    let local = local();
    let scope = local.scope.replace(LIBRARY_THREAD);
    let was_in_allocator = local.is_in_allocator.replace(true);
    let result = work();
    local.scope.set(scope);
    local.is_in_allocator.set(was_in_allocator);
    result
}

/// The stack of a thread that has been in a call that is not recorded.
pub fn scope_stack() -> Range<u64> {
    let (low, high) = local().stack.get();
    low..high
}
