//! Keeps a function that the MPI library lacks from seeming to be there.
//!
//! The probe exports functions of MPI 4 and 5 whatever the library. A program that tests for them,
//! by a weak reference as mpi4py does or by `dlsym`, must find what it would have found without.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

use libc::{Elf64_Rela, Elf64_Sym};

use super::next;
use crate::entry::Function;
use crate::modules::{self, Loaded};

/// Takes back the exports that nothing stands behind, as far as that is known now.
pub fn withdraw(searches_local_scopes: bool) {
    let scope = match searches_local_scopes {
        true => next::mpi_scope(),
        false => next::lookup(libc::RTLD_NEXT, c"PMPI_Init").map(|_| libc::RTLD_NEXT),
    };
    let is_absent = |name: &CStr| {
        next::lookup(libc::RTLD_NEXT, name).or_else(|| next::lookup(scope?, name)).is_none()
    };
    let (own, mut references) = (next::own_addresses(), Vec::new());
    // SAFETY: the loader's tables are sound.
    modules::each(|module| unsafe { weak_references(module, &own, &mut references) });
    for (name, slot, read_only) in references {
        // SAFETY: the name is in a loaded module, and the slot holds a weak reference, which may be null.
        unsafe {
            let name = CStr::from_ptr(name);
            if name.to_bytes().windows(4).any(|part| part == b"MPI_") && is_absent(name) {
                overwrite(slot, read_only, || (slot as *mut u64).write_unaligned(0));
            }
        }
    }
    // With no library loaded yet, one that has them all may still come.
    if scope.is_some() {
        let names = Function::all().iter().flat_map(Function::symbols);
        names.filter(|name| is_absent(name)).for_each(|name| hide(name, &own));
    }
}

/// Makes later lookups pass over one of the probe's symbols.
fn hide(name: &CStr, own: &Range<u64>) {
    const RTLD_DL_SYMENT: c_int = 1;
    let Some(address) =
        next::lookup(libc::RTLD_DEFAULT, name).filter(|&a| own.contains(&(a as u64)))
    else {
        return;
    };
    let mut symbol: *mut Elf64_Sym = std::ptr::null_mut();
    // SAFETY: the loader gives the probe's own entry, and takes one without a value as undefined.
    unsafe {
        libc::dladdr1(
            address as *const c_void,
            &mut std::mem::zeroed(),
            (&raw mut symbol).cast(),
            RTLD_DL_SYMENT,
        );
        if !symbol.is_null() {
            let value = &raw mut (*symbol).st_value;
            overwrite(value as u64, true, || value.write(0));
        }
    }
}

/// # Safety
/// The word at `address` is data that may be changed, on a page that is never executed.
unsafe fn overwrite(address: u64, read_only: bool, write: impl FnOnce()) {
    let page = (address & !0xfff) as *mut c_void;
    // SAFETY: the caller's promise, and the protection is put back.
    let protect = |access| !read_only || unsafe { libc::mprotect(page, 0x1000, access) } == 0;
    if protect(libc::PROT_READ | libc::PROT_WRITE) {
        write();
        protect(libc::PROT_READ);
    }
}

/// Lists a module's weak references that were bound to the probe: name, slot, and whether that is
/// read-only by now.
///
/// # Safety
/// The module's dynamic section is sound.
unsafe fn weak_references(
    module: &Loaded,
    own: &Range<u64>,
    found: &mut Vec<(*const libc::c_char, u64, bool)>,
) {
    const SYMTAB: u64 = 6;
    const RELA: u64 = 7;
    const RELASZ: u64 = 8;
    const RELACOUNT: u64 = 0x6fff_fff9;
    const ADDRESS_RELOCATIONS: [u64; 2] = [1, 6];
    const WEAK: u8 = 2;
    let (Some(names), Some(symbols), Some(relocations)) =
        (module.strings(), module.table(SYMTAB), module.table(RELA))
    else {
        return;
    };
    let value = |tag| module.dynamic(tag);
    // SAFETY: the caller's promise covers all that the section points to.
    unsafe {
        let count = value(RELASZ).unwrap_or(0) as usize / size_of::<Elf64_Rela>();
        let relocations = std::slice::from_raw_parts(relocations as *const Elf64_Rela, count);
        for relocation in relocations.iter().skip(value(RELACOUNT).unwrap_or(0) as usize) {
            if !ADDRESS_RELOCATIONS.contains(&(relocation.r_info & 0xffff_ffff)) {
                continue;
            }
            let symbol = &*(symbols as *const Elf64_Sym).add((relocation.r_info >> 32) as usize);
            let slot = module.bias + relocation.r_offset;
            let is_data = || {
                module
                    .segments(libc::PT_LOAD)
                    .any(|(range, flags)| range.contains(&slot) && flags & libc::PF_W != 0)
            };
            if symbol.st_info >> 4 == WEAK
                && own.contains(&(slot as *const u64).read_unaligned())
                && is_data()
            {
                // The loader protects only the pages that the range covers to their end.
                let read_only = module
                    .segments(libc::PT_GNU_RELRO)
                    .any(|(r, _)| (r.start..r.end & !0xfff).contains(&slot));
                found.push((names.as_ptr().add(symbol.st_name as usize).cast(), slot, read_only));
            }
        }
    }
}
