//! Reads what the dynamic loader has loaded.
//!
//! The probe looks symbols up by itself. Every call of `dlsym` or `dlopen` would clear the error that
//! the application may be about to ask `dlerror` for, and free the text that it has got.

mod dynamic;
mod forks;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::hash::BuildHasher;
use std::ops::Range;

use laggard_format::meta::Module;
use libc::{Elf64_Phdr, PROT_EXEC, PROT_READ, PROT_WRITE};
use rustc_hash::FxBuildHasher;

pub use self::dynamic::{Dynamic, Reference, ReferenceKind};
pub use self::forks::{after_fork, before_fork};
use crate::arch::page;
use crate::guard::{guarded, uninterrupted};
use crate::sys;

/// The public part of the loader's description of a module.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
    dynamic: *const [u64; 2],
    next: *const LinkMap,
}

/// What the loader shows to debuggers.
#[repr(C)]
struct Rendezvous {
    version: c_int,
    first: *const LinkMap,
    breakpoint: usize,
    state: c_int,
    loader_bias: u64,
}

unsafe extern "C" {
    static _r_debug: Rendezvous;
    /// The dynamic section of the module that this code is in.
    static _DYNAMIC: [u64; 2];
}

/// The first definition of a symbol in the modules after this one.
///
/// It takes no lock and calls nothing, so it works in a signal handler, and before allocators and
/// sanitizers do.
///
/// # Safety
/// One of the modules that the process started with has the symbol, as the C library has its own.
/// Only those are never unloaded.
pub unsafe fn next_definition(name: &CStr) -> Option<usize> {
    // SAFETY: the caller's promise keeps the search to entries that never change.
    unsafe {
        let mut modules = std::iter::successors(_r_debug.first.as_ref(), |map| map.next.as_ref());
        modules.find(|map| map.dynamic == &raw const _DYNAMIC)?;
        modules.find_map(|map| Dynamic::at(map.bias, map.dynamic).definition(name))
    }
}

/// As [`next_definition`], for a symbol that the C library may lack. The search ends with that library.
pub fn next_definition_up_to_glibc(name: &CStr) -> Option<usize> {
    // SAFETY: the process started with the C library, so the entries up to its own never change.
    unsafe {
        let mut modules = std::iter::successors(_r_debug.first.as_ref(), |map| map.next.as_ref());
        modules.find(|map| map.dynamic == &raw const _DYNAMIC)?;
        modules.find_map(|map| {
            let module = Dynamic::at(map.bias, map.dynamic);
            module.definition(name).map(Some).or_else(|| module.is_glibc().then_some(None))
        })?
    }
}

/// A module as the dynamic loader lists it.
pub struct Loaded<'a> {
    /// Its file. That of the executable is empty.
    pub path: &'a CStr,
    /// What was added to the addresses in the file.
    pub bias: u64,
    /// It is sure never to be unloaded: it is listed no later than the loader itself, and whatever
    /// `dlopen` brings comes after that.
    pub is_permanent: bool,
    headers: &'a [Elf64_Phdr],
}

/// Visits every module in the order of loading. None can be unloaded meanwhile.
///
/// `None` if the visit was abandoned. The loader's lock is released even then.
pub fn each(mut visit: impl FnMut(&Loaded)) -> Option<()> {
    find(|module| {
        visit(module);
        None::<()>
    })
    .map(drop)
}

/// Like [`each`], but it ends at the first module for which `visit` has a result.
pub fn find<T>(mut visit: impl FnMut(&Loaded) -> Option<T>) -> Option<Option<T>> {
    let mut outcome = Some(None);
    let mut is_permanent = true;
    iterate(&mut |info| {
        // SAFETY: the loader passes a valid description.
        let module = unsafe { Loaded::new(info, is_permanent) };
        // SAFETY: the loader has set this before any other code ran.
        is_permanent &= module.bias != unsafe { _r_debug.loader_bias };
        outcome = guarded(|| visit(&module));
        !matches!(outcome, Some(None))
    })?;
    outcome
}

/// Runs `work` while no module can be loaded or unloaded, with the dynamic sections of all.
pub fn with_all<T>(work: impl FnOnce(&[(Loaded, Dynamic)]) -> T) -> Option<T> {
    let mut work = Some(work);
    // The loader's lock is recursive, and is held for the whole visit of the first module.
    find(|_| {
        let mut all = Vec::new();
        each(|module| {
            // SAFETY: the list does not outlive the outer visit.
            let module =
                unsafe { std::mem::transmute::<Loaded<'_>, Loaded<'static>>(Loaded { ..*module }) };
            all.extend(module.dynamic().map(|dynamic| (module, dynamic)));
        })?;
        Some(work.take()?(&all))
    })?
}

/// How many modules have ever been loaded. New ones are listed last.
pub fn count_loads() -> Option<u64> {
    let mut loads = None;
    iterate(&mut |info| loads.replace(info.dlpi_adds).is_none())?;
    loads
}

/// Calls `visit` for each module until it returns true.
fn iterate(mut visit: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) -> Option<()> {
    unsafe extern "C" fn callback(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and `visit` is the closure below.
        unsafe { (*visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info) -> bool>())(&*info).into() }
    }
    uninterrupted(|| {
        // SAFETY: the closure outlives the call.
        forks::without_fork(|| unsafe {
            libc::dl_iterate_phdr(Some(callback), (&raw mut visit).cast())
        });
    })
}

/// Lets `read` look at the file name of the module that holds an address.
pub fn with_name_at<T>(address: u64, read: impl Fn(&[u8]) -> T) -> Option<T> {
    find(|module| module.span().contains(&address).then(|| read(module.file_name())))?
}

/// One of a module's segments.
pub struct Segment {
    /// Where it is in memory.
    pub addresses: Range<u64>,
    /// `PF_R`, `PF_W` and `PF_X`.
    pub flags: u32,
}

impl<'a> Loaded<'a> {
    /// # Safety
    /// The description is the loader's, and the module stays loaded for `'a`.
    unsafe fn new(info: &'a libc::dl_phdr_info, is_permanent: bool) -> Loaded<'a> {
        // SAFETY: the caller's promise.
        unsafe {
            let path = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            Loaded { path, bias: info.dlpi_addr, is_permanent, headers }
        }
    }

    /// The segments of one type, such as `PT_LOAD`.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Segment> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr);
            Segment { addresses: start..start + header.p_memsz, flags: header.p_flags }
        })
    }

    /// The loaded segment that holds an address.
    pub fn segment_at(&self, address: u64) -> Option<Segment> {
        self.segments(libc::PT_LOAD).find(|segment| segment.addresses.contains(&address))
    }

    /// From the module's lowest address to its highest.
    pub fn span(&self) -> Range<u64> {
        let loaded = self.segments(libc::PT_LOAD).map(|segment| segment.addresses);
        loaded.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    /// Whether this very code is in the module.
    pub fn is_own(&self) -> bool {
        self.span().contains(&((&raw const _DYNAMIC).addr() as u64))
    }

    /// The last part of its path.
    pub fn file_name(&self) -> &'a [u8] {
        self.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Its symbols and relocations.
    pub fn dynamic(&self) -> Option<Dynamic<'a>> {
        let section = self.segments(libc::PT_DYNAMIC).next()?.addresses.start;
        // SAFETY: the module stays loaded for `'a`.
        Some(unsafe { Dynamic::at(self.bias, section as *const _) })
    }

    /// Writes a word of the module, and leaves the access to its page as it was.
    ///
    /// # Safety
    /// The word is data that may be changed.
    pub unsafe fn write_word(&self, address: u64, value: u64) {
        let Some(segment) = self.segment_at(address) else { return };
        let page_of = |address: u64| address as usize & !(page() - 1);
        // The loader protects only the pages that this range covers to their end.
        let mut relocated = self.segments(libc::PT_GNU_RELRO).map(|segment| segment.addresses);
        let is_sealed =
            relocated.any(|range| (range.start..page_of(range.end) as u64).contains(&address));
        let is_writable = segment.flags & libc::PF_W != 0 && !is_sealed;
        // Some linkers put the symbols on the pages of the code.
        let access =
            if segment.flags & libc::PF_X != 0 { PROT_READ | PROT_EXEC } else { PROT_READ };
        // SAFETY: the caller's promise, and the page loses no access that it had.
        unsafe {
            if is_writable {
                (address as *mut u64).write_unaligned(value);
            } else if sys::protect(page_of(address), page(), access | PROT_WRITE) {
                (address as *mut u64).write_unaligned(value);
                sys::protect(page_of(address), page(), access);
            }
        }
    }

    fn build_id(&self) -> Option<&'a [u8]> {
        const NT_GNU_BUILD_ID: usize = 3;
        self.segments(libc::PT_NOTE).find_map(|Segment { addresses, .. }| {
            // A tool that has patched the file may have left its notes outside the loaded segments.
            self.segment_at(addresses.start)
                .filter(|loaded| addresses.end <= loaded.addresses.end)?;
            let length = (addresses.end - addresses.start) as usize;
            // SAFETY: they lie in a loaded segment.
            let mut notes =
                unsafe { std::slice::from_raw_parts(addresses.start as *const u8, length) };
            while let Some(header) = notes.split_off(..12) {
                let [name_length, value_length, kind] =
                    [0, 1, 2].map(|field| u32::from_ne_bytes(header.as_chunks().0[field]) as usize);
                let name = notes.split_off(..name_length.next_multiple_of(4))?;
                let value = notes.split_off(..value_length.next_multiple_of(4))?;
                if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
                    return value.get(..value_length);
                }
            }
            None
        })
    }

    /// Tells the module from all others that are or were loaded. It is never 0.
    pub(crate) fn key(&self) -> u64 {
        FxBuildHasher.hash_one((self.path, self.bias, self.span(), self.build_id())).max(1)
    }

    /// The module as a recording has it.
    pub(crate) fn describe(&self) -> Module {
        let Range { start, end } = self.span();
        let path = self.path.to_string_lossy().into();
        let build_id = self.build_id().unwrap_or_default().iter();
        let build_id = build_id.map(|byte| format!("{byte:02x}")).collect();
        Module { path, build_id, bias: self.bias, start, end, ..Module::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Library;

    #[test]
    fn the_c_librarys_functions_are_those_that_dlsym_finds() {
        // `memcpy` and `strlen` are chosen at run time, and `pthread_create` has several versions.
        for name in
            [c"malloc", c"mmap", c"memcpy", c"strlen", c"pthread_create", c"dlsym", c"realpath"]
        {
            // SAFETY: the C library has them all.
            unsafe {
                assert_eq!(
                    next_definition(name),
                    Some(libc::dlsym(libc::RTLD_NEXT, name.as_ptr()).addr())
                )
            };
        }
    }

    #[test]
    fn symbols_and_references_are_found_with_either_kind_of_hash_table() {
        let source = "int getpid(void); int absent(void) __attribute__((weak)); int variable = 1;
                      int function(void) { return absent ? absent() : getpid(); }";
        for style in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
            let library = Library::load(source, &[style]);
            let function = library.symbol(c"function");
            let seen = find(|module| {
                let dynamic =
                    module.dynamic().filter(|_| module.span().contains(&(function as u64)))?;
                let found = [c"function", c"variable", c"getpid", c"other"]
                    .map(|name| dynamic.definition(name));
                let is_weak = |name| {
                    Some(dynamic.references().find(|reference| reference.name() == name)?.is_weak)
                };
                Some((found, [is_weak(c"absent"), is_weak(c"getpid")], module.is_permanent))
            });
            let expected = [Some(function), Some(library.symbol(c"variable")), None, None];
            assert_eq!(seen, Some(Some((expected, [Some(true), Some(false)], false))));
        }
    }

    #[test]
    fn a_lookup_leaves_the_applications_error_pending() {
        // SAFETY: the names are C strings, and `dlerror` gives one or null.
        unsafe {
            assert!(libc::dlopen(c"libnothere.so".as_ptr(), libc::RTLD_NOW).is_null());
            assert!(next_definition(c"malloc").is_some());
            assert_eq!(find(|module| module.dynamic()?.definition(c"no such symbol")), Some(None));
            assert!(CStr::from_ptr(libc::dlerror()).to_string_lossy().contains("libnothere.so"));
        }
    }
}
