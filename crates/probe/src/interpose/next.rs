//! Finds the definitions that the probe's own hide.

use std::ffi::{CStr, CString, c_char, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use crate::{arch, modules};

/// The C library's `dlsym`. It is found by version, which the probe's own has not.
pub fn real_dlsym() -> unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: every glibc has the function at this version, with this signature.
    unsafe {
        if REAL.load(Relaxed).is_null() {
            REAL.store(
                libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), arch::FIRST_GLIBC.as_ptr()),
                Relaxed,
            );
        }
        std::mem::transmute::<*mut c_void, _>(REAL.load(Relaxed))
    }
}

/// Looks a symbol up, and leaves no error behind for the application's `dlerror`.
pub fn lookup(scope: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the scope is a pseudo-handle or one that the loader gave out.
    let address = unsafe { real_dlsym()(scope, name.as_ptr()) };
    if address.is_null() {
        // SAFETY: it has no precondition.
        unsafe { libc::dlerror() };
    }
    (!address.is_null()).then_some(address.addr())
}

/// A function of the C library that the probe exports too. `F` is its type.
pub struct Next<F>(&'static CStr, AtomicUsize, PhantomData<F>);

impl<F: Copy> Next<F> {
    pub const fn new(name: &'static CStr) -> Self {
        Next(name, AtomicUsize::new(0), PhantomData)
    }

    pub fn get(&self) -> F {
        if self.1.load(Relaxed) == 0 {
            self.1.store(lookup(libc::RTLD_NEXT, self.0).expect("the C library has it"), Relaxed);
        }
        // SAFETY: `F` is a function pointer of the type that this function has.
        unsafe { std::mem::transmute_copy(&self.1.load(Relaxed)) }
    }
}

/// The addresses of the probe itself.
pub fn own_addresses() -> std::ops::Range<u64> {
    let (own, mut addresses) = (own_addresses as fn() -> _ as usize as u64, 0..0);
    modules::each(|module| {
        if module.span().contains(&own) {
            addresses = module.span();
        }
    });
    addresses
}

/// A handle whose scope has `name`, for a library that was loaded with local scope, as by Python.
/// It is never closed, so the addresses found through it stay good.
fn local_scope(name: &CStr) -> Option<*mut c_void> {
    let (mut paths, own) = (Vec::<CString>::new(), own_addresses());
    modules::each(|module| paths.extend((!module.path.is_empty()).then(|| module.path.to_owned())));
    paths.iter().find_map(|path| {
        // SAFETY: nothing new is loaded, and a handle that is not kept is given back.
        unsafe {
            let scope = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if scope.is_null() {
                libc::dlerror();
            } else if lookup(scope, name).is_some_and(|address| !own.contains(&(address as u64))) {
                return Some(scope);
            } else {
                super::loader::DLCLOSE.get()(scope);
            }
            None
        }
    })
}

/// The scope in which the MPI library comes after the probe, once one is loaded.
pub fn mpi_scope() -> Option<*mut c_void> {
    static SCOPE: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    if SCOPE.load(Relaxed).is_null() {
        let global = lookup(libc::RTLD_NEXT, c"PMPI_Init").map(|_| libc::RTLD_NEXT);
        SCOPE.store(global.or_else(|| local_scope(c"PMPI_Init"))?, Relaxed);
    }
    Some(SCOPE.load(Relaxed))
}

/// The next definition of a wrapped function. A serial stand-in for MPI has no `PMPI_` names.
pub fn mpi_function(name: &CStr) -> Option<usize> {
    lookup(libc::RTLD_NEXT, name)
        .or_else(|| lookup(mpi_scope()?, name))
        .or_else(|| lookup(local_scope(name)?, name))
}

/// Any other symbol of the library, as the application sees it: a variable may have been copied
/// into the executable.
pub fn mpi_symbol(name: &CStr) -> Option<usize> {
    lookup(libc::RTLD_DEFAULT, name).or_else(|| lookup(mpi_scope()?, name))
}

/// A symbol for the probe's own use of the library: a function that is not the probe's, or a variable.
pub fn library_symbol(name: &CStr) -> Option<usize> {
    if name.to_bytes().starts_with(b"PMPI_") { mpi_function(name) } else { mpi_symbol(name) }
}
