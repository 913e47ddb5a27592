//! The C library's functions that the probe's own hide.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use laggard_probe_core::{loader, sys};

use crate::message::say;

/// The next definition of a function after the probe's: another tool's, or the C library's.
pub struct Next<F> {
    name: &'static CStr,
    /// 0 until it is first needed.
    address: AtomicUsize,
    is_absent: AtomicBool,
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    /// # Safety
    /// The C library has a function of this name, or it is not called unless it [exists](Self::exists).
    /// `F` is a pointer to one of its type.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        assert!(size_of::<F>() == size_of::<usize>());
        Next {
            name,
            address: AtomicUsize::new(0),
            is_absent: AtomicBool::new(false),
            signature: PhantomData,
        }
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// The function, if it has been looked up.
    #[inline(always)]
    pub fn known(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: the maker's promise.
        (address != 0).then(|| unsafe { std::mem::transmute_copy(&address) })
    }

    /// Whether there is such a function, which only some versions of the C library have.
    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.known().is_some() || !self.is_absent.load(Relaxed) && self.search()
    }

    #[cold]
    fn search(&self) -> bool {
        let found = loader::next_definition_up_to_glibc(self.name);
        self.address.store(found.unwrap_or(0), Relaxed);
        self.is_absent.store(found.is_none(), Relaxed);
        found.is_some()
    }

    /// The function. It is safe anywhere: in a signal handler, and before any constructor has run.
    #[inline(always)]
    pub fn get(&self) -> F {
        // SAFETY: the maker's promise.
        self.known().unwrap_or_else(|| unsafe {
            std::mem::transmute_copy(&look_up(self.name, &self.address))
        })
    }
}

/// # Safety
/// The C library has the function.
#[cold]
unsafe fn look_up(name: &CStr, cache: &AtomicUsize) -> usize {
    // SAFETY: the caller's promise.
    let address = unsafe { loader::next_definition(name) }.unwrap_or_else(|| undefined(name));
    cache.store(address, Relaxed);
    address
}

/// Ends the process as the dynamic loader would have, had the probe not defined the symbol.
#[cold]
pub fn undefined(name: &CStr) -> ! {
    say(format_args!("undefined symbol {name:?}: no library of the program has it"));
    loop {
        // SAFETY: ending the process has no precondition.
        let _ = unsafe { sys::call(libc::SYS_exit_group, [127]) };
    }
}

/// What a thread runs. It may end by `pthread_exit`, which unwinds.
pub type ThreadRoutine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

type PthreadCreate = unsafe extern "C-unwind" fn(
    *mut libc::pthread_t,
    *const libc::pthread_attr_t,
    ThreadRoutine,
    *mut c_void,
) -> c_int;
type Dlsym = unsafe extern "C-unwind" fn(*mut c_void, *const c_char) -> *mut c_void;

// SAFETY: the C library has it, with this type.
pub static PTHREAD_CREATE: Next<PthreadCreate> = unsafe { Next::new(c"pthread_create") };
/// It clears the calling thread's `dlerror`, so it is only for within the application's own `dlsym`.
// SAFETY: the C library has it, with this type.
pub static DLSYM: Next<Dlsym> = unsafe { Next::new(c"dlsym") };
