//! The slots of the global offset tables, through which loaded libraries call one another.

use std::ffi::{CStr, CString, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use laggard_probe_core::loader::{self, Dynamic, Loaded, ReferenceKind};

/// A word that holds a function's address.
#[derive(Clone, Copy)]
pub struct FunctionSlot(pub usize);

impl FunctionSlot {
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
    /// The function's index among the names that were asked for.
    pub index: usize,
    pub slot: FunctionSlot,
    pub function: usize,
}

/// A library, and its slots for the functions that were asked for, each with its name's index.
struct Importer {
    path: CString,
    slots: Vec<(usize, FunctionSlot)>,
}

impl Importer {
    fn of(module: &Loaded, dynamic: &Dynamic, names: &[&CStr]) -> Importer {
        let mut slots = Vec::new();
        for reference in dynamic.references().filter(|found| found.kind != ReferenceKind::Data) {
            let index = names.iter().position(|&name| name == reference.name());
            slots.extend(index.map(|index| (index, FunctionSlot(reference.slot as usize))));
        }
        Importer { path: module.path.to_owned(), slots }
    }
}

/// Where the shared libraries whose paths have `part` in them call these functions. The slots are
/// made writable.
pub fn imports(part: &str, names: &[&CStr]) -> Vec<Import> {
    let mut libraries = Vec::new();
    loader::each(|module| {
        let is_wanted = !module.path.is_empty() && module.path.to_string_lossy().contains(part);
        if let Some(dynamic) = module.dynamic().filter(|_| is_wanted) {
            libraries.push(Importer::of(module, &dynamic, names));
        }
    });
    let mut found = Vec::new();
    for library in libraries {
        // SAFETY: the names are C strings, and the handle keeps the library loaded meanwhile.
        unsafe {
            let handle = libc::dlopen(library.path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if handle.is_null() {
                continue;
            }
            for (index, slot) in library.slots {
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
