//! Binds the wrapped functions, and keeps those that the MPI library lacks from seeming to be there.
//!
//! The probe exports functions of MPI 4 and 5 whatever the library. A program that tests for them,
//! by a weak reference as mpi4py does or by `dlsym`, must find what it would have found without.

use std::ffi::CStr;

use laggard_probe_core::loader::{self, Dynamic, Loaded, ReferenceKind};

use crate::entry::Function;
use crate::library::Search;

type Modules<'a> = [(Loaded<'a>, Dynamic<'a>)];

/// Takes back the exports that nothing stands behind, as far as that is known now. The others are
/// bound at once, since the first call of one may be from a signal handler.
pub fn withdraw() {
    loader::with_all(|all| {
        let Some((probe, exports)) = all.iter().find(|(module, _)| module.is_own()) else { return };
        let is_library = |(module, dynamic): &(Loaded, Dynamic)| {
            !module.is_own() && dynamic.entry(c"PMPI_Init").is_some()
        };
        let library = all.iter().position(is_library);
        // What is loaded after the library, such as another that it wraps, is not the application's to call.
        let permanent = all.partition_point(|(module, _)| module.is_permanent);
        let scope = &all[..library.map_or(all.len(), |library| permanent.max(library + 1))];

        for (module, dynamic) in all {
            clear_weak_references(module, dynamic, probe, scope);
        }
        // With no library loaded yet, one that has them all may still come.
        for function in Function::all().iter().filter(|_| library.is_some()) {
            for (symbol, name) in function.symbols().into_iter().enumerate() {
                match definition(scope, name) {
                    Some(address) => function.bind(symbol, address),
                    None => hide(probe, exports, name),
                }
            }
        }
    });
}

fn definition(scope: &Modules, name: &CStr) -> Option<usize> {
    let mut search = Search::default();
    let found = scope.iter().find_map(|(module, dynamic)| search.visit(module, dynamic, name));
    found.or(search.last_resort())
}

/// Makes later lookups pass over one of the probe's symbols.
fn hide(probe: &Loaded, exports: &Dynamic, name: &CStr) {
    if let Some(entry) = exports.entry(name) {
        // SAFETY: the loader takes an entry without a value as undefined.
        unsafe { probe.write_word((&raw mut (*entry).st_value).expose_provenance() as u64, 0) };
    }
}

/// Clears a module's weak references that were bound to a function which only the probe has.
fn clear_weak_references(module: &Loaded, dynamic: &Dynamic, probe: &Loaded, scope: &Modules) {
    let own = probe.span();
    for reference in dynamic
        .references()
        .filter(|reference| reference.is_weak && reference.kind != ReferenceKind::Call)
    {
        // SAFETY: the loader has written the slot.
        let target = unsafe { (reference.slot as *const u64).read_unaligned() };
        let is_mpi = || reference.name().to_bytes().windows(4).any(|part| part == b"MPI_");
        if own.contains(&target) && is_mpi() && definition(scope, reference.name()).is_none() {
            // SAFETY: a weak reference may be null.
            unsafe { module.write_word(reference.slot, 0) };
        }
    }
}
