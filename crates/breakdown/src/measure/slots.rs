//! The words through which loaded libraries call one another.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
/// The relocations `GLOB_DAT` and `JUMP_SLOT`.
const SLOT_KINDS: [u64; 2] = if cfg!(target_arch = "aarch64") { [1025, 1026] } else { [6, 7] };

/// A word that holds a function's address.
#[derive(Clone, Copy)]
pub struct Slot(pub usize);

impl Slot {
    /// Puts another function there, and returns the one that was.
    ///
    /// # Safety
    /// The word is writable and still in use as such, and `function` can stand in for the other.
    pub unsafe fn swap(self, function: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe { AtomicUsize::from_ptr(self.0 as *mut usize) }.swap(function, SeqCst)
    }
}

/// A library's call of a function that it does not define.
pub struct Import {
    /// The function's place among the names that were asked for.
    pub index: usize,
    pub slot: Slot,
    pub function: usize,
}

struct Library {
    path: CString,
    base: usize,
    dynamic: *const [u64; 2],
}

unsafe extern "C" fn list(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
    // SAFETY: the loader describes one object, and `imports` gave the vector.
    unsafe {
        let (info, all) = (&*info, &mut *all.cast::<Vec<Library>>());
        let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        if let Some(header) = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC) {
            all.push(Library {
                path: CStr::from_ptr(info.dlpi_name).to_owned(),
                base: info.dlpi_addr as usize,
                dynamic: (info.dlpi_addr + header.p_vaddr) as *const _,
            });
        }
    }
    0
}

impl Library {
    /// The slots of its undefined symbols that have one of these names.
    ///
    /// # Safety
    /// It is still loaded.
    unsafe fn slots(&self, names: &[&CStr]) -> Vec<(usize, Slot)> {
        // SAFETY: the dynamic section ends with a zero tag.
        let entries = (0..).map(|index| unsafe { self.dynamic.add(index).read() });
        let entries: Vec<_> = entries.take_while(|entry| entry[0] != 0).collect();
        let value =
            |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| entry[1] as usize);
        // The loader makes these absolute only where it can write to the section.
        let address = |tag| value(tag).map(|at| if at < self.base { self.base + at } else { at });
        let (Some(symbols), Some(strings)) = (address(DT_SYMTAB), address(DT_STRTAB)) else {
            return Vec::new();
        };
        let mut slots = Vec::new();
        for (table, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let (Some(table), Some(size)) = (address(table), value(size)) else { continue };
            // SAFETY: the loader has used these tables as they are read here.
            unsafe {
                for [offset, info, _] in
                    std::slice::from_raw_parts(table as *const [u64; 3], size / 24)
                {
                    if !SLOT_KINDS.contains(&(info & 0xffff_ffff)) {
                        continue;
                    }
                    let symbol = &*(symbols as *const libc::Elf64_Sym).add((info >> 32) as usize);
                    let name = CStr::from_ptr((strings + symbol.st_name as usize) as *const _);
                    let index = names.iter().position(|wanted| *wanted == name);
                    let slot = Slot(self.base + *offset as usize);
                    slots.extend(index.filter(|_| symbol.st_shndx == 0).map(|index| (index, slot)));
                }
            }
        }
        slots
    }
}

/// Where the shared libraries whose paths have `part` in them call these functions. The slots are
/// made writable.
pub fn imports(part: &str, names: &[&CStr]) -> Vec<Import> {
    let mut libraries: Vec<Library> = Vec::new();
    // SAFETY: `list` takes this vector.
    unsafe { libc::dl_iterate_phdr(Some(list), (&raw mut libraries).cast()) };
    libraries.retain(|library| {
        !library.path.is_empty() && library.path.to_string_lossy().contains(part)
    });
    let mut found = Vec::new();
    for library in libraries {
        // SAFETY: the names are C strings, and the handle keeps the library loaded meanwhile.
        unsafe {
            let handle = libc::dlopen(library.path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if handle.is_null() {
                continue;
            }
            for (index, slot) in library.slots(names) {
                // The slot may not be bound yet, so the function is looked up as the loader would.
                let scopes = [libc::RTLD_DEFAULT, handle].into_iter();
                let mut functions = scopes.map(|scope| libc::dlsym(scope, names[index].as_ptr()));
                let Some(function) = functions.find(|function| !function.is_null()) else {
                    continue;
                };
                let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
                let page = (slot.0 / size * size) as *mut c_void;
                if libc::mprotect(page, size, libc::PROT_READ | libc::PROT_WRITE) == 0 {
                    found.push(Import { index, slot, function: function as usize });
                }
            }
            libc::dlclose(handle);
        }
    }
    found
}
