//! `dlsym`, so that a program which looks MPI up by hand is recorded too and one that patches
//! `munmap` finds the right one; and `dlclose`, after which addresses may mean something else.
//!
//! Each of these sets the application's `dlerror` anyway, so here the probe may call the loader too.

use std::ffi::{CStr, c_char, c_int, c_void};

use laggard_probe_core::guard::{guarded, shielded};
use laggard_probe_core::loader;

use crate::entry::{self, Function};
use crate::next::{DLSYM, Next};
use crate::recorder::Recorder;
use crate::{library, memory, openmp, phases, state};

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the C library has it, with this type.
    static NEXT: Next<unsafe extern "C-unwind" fn(*mut c_void) -> c_int> =
        unsafe { Next::new(c"dlclose") };
    if entry::take_new_bindings() {
        shielded(keep_bound_modules);
    }
    // Before, so that a module which only samples have met is recorded while it is still there.
    refresh_modules();
    // SAFETY: the argument is the application's.
    let result = unsafe { NEXT.get()(handle) };
    memory::forget_modules();
    refresh_modules();
    result
}

fn refresh_modules() {
    match state::mode().and_then(|_| Recorder::get()) {
        Some(recorder) => recorder.refresh_modules(),
        None => phases::around_unload(),
    }
}

/// Keeps loaded for good each module that the probe passes MPI calls on to.
fn keep_bound_modules() {
    let mut paths = Vec::new();
    loader::each(|module| {
        let span = module.span();
        let mut bound = Function::all().iter().flat_map(Function::bindings);
        if !module.is_permanent && bound.any(|address| span.contains(&(address as u64))) {
            paths.push(module.path.to_owned());
        }
    });
    for path in paths {
        // SAFETY: nothing new is loaded.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    }
}

/// What a stub such as [`dlsym`] does next, returned in two registers.
#[repr(C)]
pub(super) struct Decision {
    /// The result, or 0 to go on to `real`.
    pub wrapper: usize,
    pub real: usize,
}

/// The real function is jumped to, not called, since it answers by who its caller is.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(scope: *mut c_void, name: *const c_char) -> *mut c_void {
    entry::stub!(ask decide)
}

/// Allocators and sanitizers call `dlsym` before they work, so other names are passed on untouched.
unsafe extern "C-unwind" fn decide(
    scope: *mut c_void,
    name: *const c_char,
    caller: usize,
) -> Decision {
    let starts = |prefix: &[u8]| {
        // SAFETY: the name is a C string, which is read no further than its first difference.
        (0..).zip(prefix).all(|(i, &byte)| unsafe { *name.cast::<u8>().add(i) } == byte)
    };
    let is_library = scope != libc::RTLD_DEFAULT && scope != libc::RTLD_NEXT;
    if is_library {
        phases::before_lookup_in(scope);
        // SAFETY: the argument is the application's.
        unsafe { openmp::redirect::before_lookup_in(scope) };
    }
    let mut wrapper = None;
    if is_library && !name.is_null() && (starts(b"MPI_") || starts(b"PMPI_")) {
        // SAFETY: the arguments are the application's.
        wrapper = guarded(|| unsafe { wrapper_for(scope, CStr::from_ptr(name)) }).flatten();
    } else if !name.is_null() {
        // SAFETY: as above.
        wrapper = unsafe { memory::mappings::behind(scope, name, caller) };
    }
    Decision { wrapper: wrapper.unwrap_or(0), real: DLSYM.get() as usize }
}

/// The probe's `PMPI_` symbol, if it leads to the very function that the lookup would give. The
/// `MPI_` symbol could lead through other tools, one of which may be the one that is asking.
///
/// # Safety
/// `scope` is a handle that the loader gave out.
unsafe fn wrapper_for(scope: *mut c_void, name: &CStr) -> Option<usize> {
    let function = Function::all().iter().find(|function| function.symbols().contains(&name))?;
    let [profiling, _] = function.symbols();
    // SAFETY: the caller's promise.
    let asked = unsafe { DLSYM.get()(scope, name.as_ptr()) }.addr();
    let own =
        loader::find(|module| module.is_own().then(|| module.dynamic()?.definition(profiling)))??;
    own.filter(|_| library::next_function(profiling) == Some(asked))
}
