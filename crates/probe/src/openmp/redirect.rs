//! Leads the application's calls of libgomp to the probe's wrappers.
//!
//! The probe does not export those symbols. A process may have several copies of the runtime, as
//! Python's wheels bring them, and a region must go to the very copy that its body is bound to. So the
//! loader binds each module as it always would, and the probe then changes only the words that lead
//! to the first copy.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use laggard_format::settings::Settings;
use laggard_probe_core::guard::shielded;
use laggard_probe_core::loader::{self, Dynamic, Loaded, ReferenceKind};

use super::gomp::HOOKS;
use crate::next::DLSYM;
use crate::session;

type Modules<'a> = [(Loaded<'a>, Dynamic<'a>)];

/// How many modules had been loaded when calls were last redirected. It is 0 if none are to be.
static LOADS: AtomicU64 = AtomicU64::new(0);

/// For the modules that the process starts with, as the probe is loaded. The caller is shielded.
pub fn at_load() {
    let is_wanted = Settings::from_environment().is_some_and(|settings| !settings.summary);
    loader::count_loads().filter(|_| is_wanted).inspect(|&loads| redirect_new(loads));
}

/// For those that have come since. The caller is the application's `dlsym` in a `library`, which is how
/// Python and plug-in hosts reach a module that they have loaded.
///
/// # Safety
/// `library` is a handle that the loader gave out.
pub unsafe fn before_lookup_in(library: *mut c_void) {
    let known = LOADS.load(Relaxed);
    if known == 0 || session::is_aside() {
        return;
    }
    let Some(loads) = loader::count_loads().filter(|&loads| loads != known) else { return };
    // Another thread may be in `dlopen`, whose modules are listed before they are bound. A lookup waits
    // for that to end.
    // SAFETY: the caller's promise.
    unsafe { DLSYM.get()(library, c"GOMP_barrier".as_ptr()) };
    shielded(|| redirect_new(loads));
}

/// The first `loads` modules to be loaded are all bound.
fn redirect_new(loads: u64) {
    loader::with_all(|all| {
        if loader::count_loads() == Some(loads) {
            let count = loads.saturating_sub(LOADS.swap(loads, Relaxed));
            redirect(all, &all[all.len().saturating_sub(count as usize)..]);
        }
    });
}

fn redirect(all: &Modules, new: &Modules) -> Option<()> {
    let (_, runtime) = all.iter().find(|(_, own)| own.entry(c"GOMP_barrier").is_some())?;
    // LLVM's and Intel's runtimes have GCC's entry points too, and tell of them through OMPT.
    if runtime.entry(c"__kmpc_fork_call").is_some() {
        return None;
    }
    for (module, dynamic) in new {
        for reference in dynamic.references().filter(|own| own.kind != ReferenceKind::Data) {
            let name = reference.name();
            let Some(hook) = HOOKS.iter().find(|hook| hook.name == name) else { continue };
            let Some(next) = all.iter().find_map(|(_, own)| own.definition(name)) else { continue };
            // SAFETY: the loader has written the slot.
            let bound = unsafe { (reference.slot as *const u64).read_unaligned() };
            // A lazy call is not bound until it is made. In a module that the process started with, it
            // is sure to find the first definition.
            let is_lazy = module.is_permanent && module.span().contains(&bound);
            if bound == next as u64 || is_lazy {
                hook.next.store(next, Relaxed);
                // SAFETY: the wrapper does all that the function does.
                unsafe {
                    module.write_word(reference.slot, hook.wrapper.expose_provenance() as u64)
                };
            }
        }
    }
    Some(())
}
