//! The allocator and the mapping functions that come after the probe's.

use std::ffi::CStr;

use crate::next::Next;

/// A function that every C library has.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Routine {
    Malloc,
    Calloc,
    Realloc,
    Free,
    Memalign,
    AlignedAlloc,
    PosixMemalign,
    Valloc,
    Pvalloc,
    Mmap,
    Mmap64,
    Munmap,
    Mremap,
    Shmat,
    Shmdt,
}

/// Any of the functions. A function ignores the arguments past its own. An allocator that is written
/// in C++ may throw.
pub type Signature = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;

const fn next(name: &'static CStr) -> Next<Signature> {
    // SAFETY: the C library has each of those below, and all their arguments are words.
    unsafe { Next::new(name) }
}

/// By [`Routine`].
static NEXT: [Next<Signature>; 15] = [
    next(c"malloc"),
    next(c"calloc"),
    next(c"realloc"),
    next(c"free"),
    next(c"memalign"),
    next(c"aligned_alloc"),
    next(c"posix_memalign"),
    next(c"valloc"),
    next(c"pvalloc"),
    next(c"mmap"),
    next(c"mmap64"),
    next(c"munmap"),
    next(c"mremap"),
    next(c"shmat"),
    next(c"shmdt"),
];

impl Routine {
    #[inline(always)]
    pub fn next(self) -> &'static Next<Signature> {
        &NEXT[self as usize]
    }

    /// Those that map and unmap.
    pub fn of_mappings() -> &'static [Next<Signature>] {
        &NEXT[Routine::Mmap as usize..]
    }
}
