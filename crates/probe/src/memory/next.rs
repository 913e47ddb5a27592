//! The allocator and the mapping functions that come after the probe's.
//!
//! They are needed before any constructor has run, so the first call of any looks them all up.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::context;
use crate::interpose::next::lookup;

/// A function that every C library has.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Next {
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

pub const NAMES: [&CStr; 15] = [
    c"malloc",
    c"calloc",
    c"realloc",
    c"free",
    c"memalign",
    c"aligned_alloc",
    c"posix_memalign",
    c"valloc",
    c"pvalloc",
    c"mmap",
    c"mmap64",
    c"munmap",
    c"mremap",
    c"shmat",
    c"shmdt",
];

static ADDRESSES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

/// Any of the functions. A function ignores the arguments past its own.
pub type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// Looks them all up. Before glibc 2.34 `dlsym` calls `calloc`, but does without if that fails. So
/// calls during the lookup fail, and every block that exists comes from the real allocator.
#[cold]
pub fn resolve() {
    let local = context::local();
    if !local.is_resolving.replace(true) {
        for (name, address) in NAMES.iter().zip(&ADDRESSES) {
            if address.load(Relaxed) == 0 {
                address.store(lookup(libc::RTLD_NEXT, name).unwrap_or(0), Relaxed);
            }
        }
        local.is_resolving.set(false);
    }
}

impl Next {
    /// The function, if it has been looked up.
    #[inline(always)]
    pub fn known(self) -> Option<Function> {
        // SAFETY: the word is 0 or a function's address.
        unsafe { std::mem::transmute(ADDRESSES[self as usize].load(Relaxed)) }
    }

    /// The function. `None` only in a call from the lookup itself.
    pub fn get(self) -> Option<Function> {
        self.known().or_else(|| {
            super::keeping_errno(resolve);
            self.known()
        })
    }
}
