//! `dlsym`, so that a program which looks MPI up by hand is recorded too and one that
//! patches `munmap` finds the right one, and `dlclose`, after
//! which addresses may mean something else.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::next::{self, Next};
use crate::entry::Function;
use crate::recorder::{self, guarded};
use crate::{memory, modules};

/// The C library's `dlclose`.
pub static DLCLOSE: Next<unsafe extern "C" fn(*mut c_void) -> c_int> = Next::new(c"dlclose");

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    let refresh = || recorder::mode().and_then(|_| guarded(modules::refresh));
    // Before, so that a module which only samples have met is recorded while it is still there.
    refresh();
    // SAFETY: the argument is the application's.
    let result = unsafe { DLCLOSE.get()(handle) };
    guarded(memory::forget_modules);
    refresh();
    result
}

/// What [`dlsym`] does next, returned in two registers.
#[repr(C)]
struct Decision {
    /// The result, or 0 to go on to `real`.
    wrapper: usize,
    real: usize,
}

/// The real function is jumped to, not called, since it answers by who its caller is.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(scope: *mut c_void, name: *const c_char) -> *mut c_void {
    crate::arch::stub!(ask decide)
}

/// Allocators and sanitizers call `dlsym` before they work, so other names are passed on untouched.
unsafe extern "C" fn decide(scope: *mut c_void, name: *const c_char, caller: usize) -> Decision {
    let starts = |prefix: &[u8]| {
        // SAFETY: the name is a C string, which is read no further than its first difference.
        (0..).zip(prefix).all(|(i, &byte)| unsafe { *name.cast::<u8>().add(i) } == byte)
    };
    let is_library = scope != libc::RTLD_DEFAULT && scope != libc::RTLD_NEXT;
    let mut wrapper = None;
    if is_library && !name.is_null() && (starts(b"MPI_") || starts(b"PMPI_")) {
        // SAFETY: as above.
        wrapper = guarded(|| wrapper_for(scope, unsafe { CStr::from_ptr(name) })).flatten();
    } else if !name.is_null() {
        // SAFETY: as above.
        wrapper = unsafe { memory::mappings::behind(scope, name, caller) };
    }
    Decision { wrapper: wrapper.unwrap_or(0), real: next::real_dlsym() as usize }
}

/// The probe's `PMPI_` symbol, if it leads to the very function that the lookup would give. The
/// `MPI_` symbol could lead through other tools, one of which may be the one that is asking.
fn wrapper_for(scope: *mut c_void, name: &CStr) -> Option<usize> {
    let function = Function::all().iter().find(|function| function.symbols().contains(&name))?;
    let [profiling, _] = function.symbols();
    let is_ours = next::lookup(scope, name)? == next::mpi_function(profiling)?;
    let wrapper = next::lookup(libc::RTLD_DEFAULT, profiling)?;
    (is_ours && next::own_addresses().contains(&(wrapper as u64))).then_some(wrapper)
}
