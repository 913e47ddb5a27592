//! Keeps a function that the MPI library lacks from seeming to be there.
//!
//! The probe exports functions of MPI 4 and 5 whatever the library. A program that tests for them,
//! by a weak reference as mpi4py does or by `dlsym`, must find what it would have found without.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

use libc::{Elf64_Rela, Elf64_Sym, PROT_EXEC, PROT_READ, PROT_WRITE};

use super::next;
use crate::arch::{ADDRESS_RELOCATIONS, page};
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
                let access = if read_only { PROT_READ } else { PROT_READ | PROT_WRITE };
                overwrite(slot, access, || (slot as *mut u64).write_unaligned(0));
            }
        }
    }
    // With no library loaded yet, one that has them all may still come.
    if scope.is_some() {
        let names = Function::all().iter().flat_map(Function::symbols);
        let mut access = None;
        names.filter(|name| is_absent(name)).for_each(|name| hide(name, &own, &mut access));
    }
}

/// Makes later lookups pass over one of the probe's symbols. `access` is that to their table, once known.
fn hide(name: &CStr, own: &Range<u64>, access: &mut Option<c_int>) {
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
            let access = *access.get_or_insert_with(|| access_to_symbol(value as u64));
            overwrite(value as u64, access, || value.write(0));
        }
    }
}

/// Writes to a page that has this access, and keeps that.
///
/// # Safety
/// The word at `address` is data that may be changed.
unsafe fn overwrite(address: u64, access: c_int, write: impl FnOnce()) {
    let (start, is_writable) = (address as usize / page() * page(), access & PROT_WRITE != 0);
    // SAFETY: the page loses no access that it had.
    let protect = |new| is_writable || unsafe { libc::mprotect(start as _, page(), new) } == 0;
    if protect(access | PROT_WRITE) {
        write();
        protect(access);
    }
}

/// The access to the probe's own symbols. Some linkers put them on the pages of its code.
fn access_to_symbol(address: u64) -> c_int {
    let mut is_code = false;
    modules::each(|module| {
        let mut segments = module.segments(libc::PT_LOAD);
        is_code |=
            segments.any(|(range, flags)| range.contains(&address) && flags & libc::PF_X != 0);
    });
    if is_code { PROT_READ | PROT_EXEC } else { PROT_READ }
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
                    .any(|(r, _)| (r.start..r.end & !(page() as u64 - 1)).contains(&slot));
                found.push((names.as_ptr().add(symbol.st_name as usize).cast(), slot, read_only));
            }
        }
    }
}
