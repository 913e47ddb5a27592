//! `malloc` and its relatives. Each goes on to the next definition of its own name, and no block
//! is changed or marked, so whichever allocator the program has works as it would have.

use std::ffi::CStr;
use std::hint::black_box;

use laggard_format::libraries::{Family, family};

use super::context::{self, local};
use super::ledger::{Block, Calls};
use super::next::Next;
use super::{bitmap, owners, with_books};
use crate::arch::stub;
use crate::interpose::next::lookup;
use crate::modules;

/// Exports a function that allocates. Its stub adds the caller's address as a fourth argument.
macro_rules! allocating {
    ($($name:ident => $next:ident, $slow:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            unsafe extern "C" fn choose(a: usize, b: usize, c: usize, caller: usize) -> usize {
                let is_booked = context::is_in_library()
                    || matches!(Next::$next, Next::Realloc) && bitmap::has(a);
                // SAFETY: the arguments are the caller's.
                unsafe {
                    match Next::$next.known() {
                        Some(next) if !is_booked => next(a, b, c, 0, 0, 0),
                        _ => $slow(a, b, c, caller, Next::$next),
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
unsafe fn call(next: Next, [a, b, c]: [usize; 3]) -> Option<(usize, bool)> {
    let (next, local) = (next.get()?, local());
    local.was_seen.set(true);
    let is_nested = local.is_in_allocator.replace(true);
    // SAFETY: the caller's promise.
    let result = unsafe { next(a, b, c, 0, 0, 0) };
    local.is_in_allocator.set(is_nested);
    Some((result, !is_nested))
}

#[inline(never)]
unsafe extern "C" fn allocate(a: usize, b: usize, c: usize, caller: usize, next: Next) -> usize {
    let (size, calls) = match next {
        Next::Malloc => (a, Calls::Malloc),
        Next::Calloc => (a.saturating_mul(b), Calls::Calloc),
        Next::Valloc | Next::Pvalloc => (a, Calls::Aligned),
        Next::PosixMemalign => (c, Calls::Aligned),
        _ => (b, Calls::Aligned),
    };
    let is_posix = matches!(next, Next::PosixMemalign);
    // SAFETY: the arguments are the caller's.
    let Some((result, is_outermost)) = (unsafe { call(next, [a, b, c]) }) else {
        return if is_posix { libc::ENOMEM as usize } else { 0 };
    };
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
    owners::book(Some(caller as u64), |ledger, source| {
        ledger.count(calls);
        if let Some(origin) = ledger.origin(source, source.stock_of_block(size as u64)) {
            ledger.add_block(address, Block { origin, size: size as u64 });
        }
    })
}

/// The new block is the library's if the library asks for it, or if the old one was.
#[inline(never)]
unsafe extern "C" fn reallocate(
    old: usize,
    size: usize,
    _: usize,
    caller: usize,
    _: Next,
) -> usize {
    // Once the allocator has the old address back, another thread may get it.
    let taken = bitmap::has(old).then(|| with_books(|books| books.ledger.take_block(old)));
    // SAFETY: the arguments are the caller's.
    let (new, is_outermost) = unsafe { call(Next::Realloc, [old, size, 0]) }.unwrap_or_default();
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
    unsafe extern "C" fn choose(address: usize) -> usize {
        // SAFETY: the argument is the caller's.
        unsafe {
            match Next::Free.known() {
                Some(next) if !bitmap::has(address) => next(address, 0, 0, 0, 0, 0),
                _ => release(address),
            }
        }
    }
    // As a stub it is hidden from the compiler, so the probe's own calls go to whichever `free`
    // comes first, like everyone's.
    stub!(jump choose)
}

#[inline(never)]
unsafe extern "C" fn release(address: usize) -> usize {
    if bitmap::has(address) {
        with_books(|books| {
            books.ledger.take_block(address).inspect(|_| books.ledger.count(Calls::Free))
        });
    }
    // SAFETY: the argument is the caller's.
    unsafe { call(Next::Free, [address, 0, 0]) };
    0
}

/// Whether the C library's allocations pass through the probe, and so everyone else's.
pub fn is_seen() -> bool {
    unsafe extern "C" {
        fn asprintf(text: *mut *mut libc::c_char, format: *const libc::c_char, ...) -> libc::c_int;
    }
    context::as_library(|| {
        let (local, mut text) = (local(), std::ptr::null_mut());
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
    let definer = lookup(libc::RTLD_DEFAULT, NEW[0]).and_then(|new| modules::name_at(new as u64));
    if definer.is_none_or(|name| family(name.as_bytes()) == Some(Family::Runtime)) {
        return false;
    }
    let mut is_used = false;
    modules::each(|module| {
        let name = module.file_name();
        // Compiler wrappers link the old C++ bindings into programs that never call them.
        let is_binding = name.windows(3).any(|part| part == b"cxx" || part == b"i++");
        let mut names = module.strings().unwrap_or_default().split(|&byte| byte == 0);
        is_used |= matches!(family(name), Some(Family::Mpi | Family::Support(_)))
            && !is_binding
            && names.any(|name| NEW.iter().any(|new| new.to_bytes() == name));
    });
    is_used
}
