//! `malloc` and its relatives. Each goes on to the next definition of its own name, and no block
//! is changed or marked, so whichever allocator the program has works as it would have.

use std::ffi::CStr;
use std::hint::black_box;

use laggard_format::libraries::{LibraryKind, family};
use laggard_probe_core::ledger::{Block, Calls, may_have_block};
use laggard_probe_core::loader;

use super::context::{self, local};
use super::routines::Routine;
use super::{owners, with_books};
use crate::entry::stub;

/// Exports a function that allocates. Its stub adds the caller's address as a fourth argument.
macro_rules! allocating {
    ($($name:ident => $next:ident, $slow:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            unsafe extern "C-unwind" fn choose(a: usize, b: usize, c: usize, caller: usize) -> usize {
                let is_booked = context::is_in_library()
                    || matches!(Routine::$next, Routine::Realloc)
                        && (may_have_block(a) || local().refuses_realloc.get());
                // SAFETY: the arguments are the caller's.
                unsafe {
                    match Routine::$next.next().known() {
                        Some(next) if !is_booked => next(a, b, c, 0, 0, 0),
                        _ => $slow(a, b, c, caller, Routine::$next),
                    }
                }
            }
            stub!(jump choose, with the caller as argument 4)
        }
    )*};
}

allocating! {
    malloc => Malloc, allocate;
    calloc => Calloc, allocate;
    memalign => Memalign, allocate;
    aligned_alloc => AlignedAlloc, allocate;
    posix_memalign => PosixMemalign, allocate;
    valloc => Valloc, allocate;
    pvalloc => Pvalloc, allocate;
    realloc => Realloc, reallocate;
}

/// Calls the allocator, and says whether this is a call from outside it.
///
/// # Safety
/// The arguments are good for the function.
unsafe fn call(routine: Routine, [a, b, c]: [usize; 3]) -> (usize, bool) {
    let local = local();
    local.was_seen.set(true);
    let is_nested = local.is_in_allocator.replace(true);
    // SAFETY: the caller's promise.
    let result = unsafe { routine.next().get()(a, b, c, 0, 0, 0) };
    local.is_in_allocator.set(is_nested);
    (result, !is_nested)
}

#[inline(never)]
unsafe extern "C-unwind" fn allocate(
    a: usize,
    b: usize,
    c: usize,
    caller: usize,
    next: Routine,
) -> usize {
    let (size, calls) = match next {
        Routine::Malloc => (a, Calls::Malloc),
        Routine::Calloc => (a.saturating_mul(b), Calls::Calloc),
        Routine::Valloc | Routine::Pvalloc => (a, Calls::Aligned),
        Routine::PosixMemalign => (c, Calls::Aligned),
        _ => (b, Calls::Aligned),
    };
    let is_posix = matches!(next, Routine::PosixMemalign);
    // SAFETY: the arguments are the caller's.
    let (result, is_outermost) = unsafe { call(next, [a, b, c]) };
    let address = match is_posix {
        // SAFETY: the call has succeeded, and stored the address there.
        true if result as u32 == 0 => unsafe { *(a as *const usize) },
        true => 0,
        false => result,
    };
    if address != 0 && is_outermost && context::is_in_library() {
        book(address, size, caller, calls);
    }
    result
}

fn book(address: usize, size: usize, caller: usize, calls: Calls) -> Option<()> {
    owners::book(Some(caller as u64), |ledger, requester| {
        ledger.count(calls);
        if let Some(origin) = ledger.origin(requester, requester.stock_of_block(size as u64)) {
            ledger.add_block(address, Block { origin, size: size as u64 });
        }
    })
}

/// The new block is the library's if the library asks for it, or if the old one was.
#[inline(never)]
unsafe extern "C-unwind" fn reallocate(
    old: usize,
    size: usize,
    _: usize,
    caller: usize,
    _: Routine,
) -> usize {
    if local().refuses_realloc.get() {
        return 0;
    }
    // Once the allocator has the old address back, another thread may get it.
    let taken = may_have_block(old).then(|| with_books(|books| books.ledger.take_block(old)));
    // SAFETY: the arguments are the caller's.
    let (new, is_outermost) = unsafe { call(Routine::Realloc, [old, size, 0]) };
    let is_booked = new != 0
        && is_outermost
        && context::is_in_library()
        && book(new, size, caller, Calls::Realloc).is_some();
    if let Some(block) = taken.flatten().flatten().filter(|_| !is_booked) {
        with_books(|books| match (new, size) {
            (0, 0) => {}
            (0, _) => books.ledger.add_block(old, block),
            _ => books.ledger.add_block(new, Block { size: size as u64, ..block }),
        });
    }
    new
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn free() {
    unsafe extern "C-unwind" fn choose(address: usize) -> usize {
        // SAFETY: the argument is the caller's.
        unsafe {
            match Routine::Free.next().known() {
                Some(next) if !may_have_block(address) => next(address, 0, 0, 0, 0, 0),
                _ => release(address),
            }
        }
    }
    // As a stub it is hidden from the compiler, so the probe's own calls go to whichever `free`
    // comes first, like everyone's.
    stub!(jump choose)
}

#[inline(never)]
unsafe extern "C-unwind" fn release(address: usize) -> usize {
    if may_have_block(address) {
        with_books(|books| {
            books.ledger.take_block(address).inspect(|_| books.ledger.count(Calls::Free))
        });
    }
    // SAFETY: the argument is the caller's.
    unsafe { call(Routine::Free, [address, 0, 0]) };
    0
}

/// Whether the C library's allocations pass through the probe, and so everyone else's.
pub fn is_seen() -> bool {
    unsafe extern "C" {
        fn asprintf(text: *mut *mut libc::c_char, format: *const libc::c_char, ...) -> libc::c_int;
    }
    context::as_library(|| {
        let local = local();
        let mut text = std::ptr::null_mut();
        local.was_seen.set(false);
        // SAFETY: the format takes no argument, and the text is freed only if it was made.
        unsafe {
            let length = asprintf(&mut text, black_box(c"?").as_ptr());
            let is_seen = local.was_seen.get();
            if length >= 0 {
                libc::free(text.cast());
            }
            is_seen
        }
    })
}

/// Whether a part of the library uses C++'s `new`, and that is not the runtime's, which would call
/// `malloc` on its behalf.
pub fn misses_new() -> bool {
    const NEW: [&CStr; 2] = [c"_Znwm", c"_Znam"];
    let definer =
        loader::find(|module| module.dynamic()?.entry(NEW[0]).map(|_| family(module.file_name())));
    if definer.flatten().is_none_or(|family| family == Some(LibraryKind::Runtime)) {
        return false;
    }
    let user = loader::find(|module| {
        let name = module.file_name();
        // Compiler wrappers link the old C++ bindings into programs that never call them.
        let is_binding = name.windows(3).any(|part| part == b"cxx" || part == b"i++");
        let is_library =
            matches!(family(name), Some(LibraryKind::Mpi | LibraryKind::Support(_))) && !is_binding;
        module
            .dynamic()
            .filter(|_| is_library)?
            .references()
            .any(|reference| NEW.contains(&reference.name()))
            .then_some(())
    });
    user.flatten().is_some()
}
