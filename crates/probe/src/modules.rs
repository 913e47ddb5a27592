//! The executable and shared libraries of the process, in a table that a signal handler can read.

use std::ffi::{CStr, c_int, c_void};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use laggard_format::chunk::{self, Kind};
use laggard_format::libraries::{Family, family};
use laggard_format::meta::Module;
use libc::Elf64_Phdr;
use rustc_hash::FxBuildHasher;

use crate::clock;
use crate::recorder::{EPOCH, Recorder, locked};

/// The most modules that are loaded at once. Stacks end at any further ones.
const MOST_MODULES: usize = 4096;

/// A module as the dynamic loader lists it.
pub struct Loaded<'a> {
    /// Empty for the executable.
    pub path: &'a CStr,
    pub bias: u64,
    headers: &'a [Elf64_Phdr],
}

/// Visits every loaded module. `visit` must not load or unload any, nor panic.
pub fn each(mut visit: impl FnMut(&Loaded)) {
    type Visit<'a> = &'a mut dyn FnMut(&Loaded);
    unsafe extern "C" fn callback(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and `visit` is the closure below.
        unsafe {
            let info = &*info;
            let path = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (*visit.cast::<Visit>())(&Loaded { path, bias: info.dlpi_addr, headers });
        }
        0
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut visit).cast()) };
}

/// The file name of the module that holds an address.
pub fn name_at(address: u64) -> Option<String> {
    let mut name = None;
    each(|module| {
        if module.span().contains(&address) {
            name = Some(String::from_utf8_lossy(module.file_name()).into());
        }
    });
    name
}

impl Loaded<'_> {
    /// The addresses of the segments of one type, with their flags.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<u64>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr);
            (start..start + header.p_memsz, header.p_flags)
        })
    }

    /// From the module's lowest address to its highest.
    pub fn span(&self) -> Range<u64> {
        let loaded = self.segments(libc::PT_LOAD).map(|segment| segment.0);
        loaded.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    pub fn file_name(&self) -> &[u8] {
        self.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    fn build_id(&self) -> Option<&[u8]> {
        const NT_GNU_BUILD_ID: usize = 3;
        self.segments(libc::PT_NOTE).find_map(|(range, _)| {
            // SAFETY: notes lie in a loaded segment.
            let mut notes = unsafe { bytes(range) };
            while let Some(header) = notes.split_off(..12) {
                let word = |i: usize| u32::from_ne_bytes(header.as_chunks().0[i]) as usize;
                let name = notes.split_off(..word(0).next_multiple_of(4))?;
                let value = notes.split_off(..word(1).next_multiple_of(4))?;
                if word(2) == NT_GNU_BUILD_ID && name == b"GNU\0" {
                    return Some(&value[..word(1)]);
                }
            }
            None
        })
    }

    /// Tells the module from all others that are or were loaded. It is never 0.
    fn key(&self) -> u64 {
        FxBuildHasher.hash_one((self.path, self.bias, self.span(), self.build_id())).max(1)
    }

    /// A value of the dynamic section.
    pub fn dynamic(&self, tag: u64) -> Option<u64> {
        let (section, _) = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the section lies in a loaded segment.
        let (words, _) = unsafe { bytes(section) }.as_chunks();
        let entries = words.as_chunks().0.iter().map(|entry| entry.map(u64::from_ne_bytes));
        entries
            .take_while(|&[tag, _]| tag != 0)
            .find(|entry| entry[0] == tag)
            .map(|[_, value]| value)
    }

    /// An address of the dynamic section. The loader has added the bias to those, except where the
    /// section is read-only, as the vDSO's is; then there is none.
    pub fn table(&self, tag: u64) -> Option<u64> {
        self.dynamic(tag).filter(|address| self.span().contains(address))
    }

    /// The names of its dynamic symbols and of the libraries that it needs, each ending in a NUL.
    pub fn strings(&self) -> Option<&[u8]> {
        const STRTAB: u64 = 5;
        const STRSZ: u64 = 10;
        let start = self.table(STRTAB)?;
        // SAFETY: the loader has used this table.
        Some(unsafe { bytes(start..start + self.dynamic(STRSZ)?) })
    }

    fn describe(&self) -> Module {
        let Range { start, end } = self.span();
        let path = self.path.to_string_lossy().into();
        let build_id = self.build_id().unwrap_or_default().iter();
        let build_id = build_id.map(|byte| format!("{byte:02x}")).collect();
        Module { path, build_id, bias: self.bias, start, end, ..Module::default() }
    }

    /// The address of `.eh_frame_hdr`, or 0.
    pub fn unwind_index(&self) -> u64 {
        self.segments(libc::PT_GNU_EH_FRAME).next().map_or(0, |segment| segment.0.start)
    }

    pub fn code(&self) -> Code {
        let code = self.segments(libc::PT_LOAD).filter(|segment| segment.1 & libc::PF_X != 0);
        let code = code.map(|segment| segment.0).reduce(|a, b| a.start..b.end).unwrap_or_default();
        let is_mpi = family(self.file_name()) == Some(Family::Mpi);
        Code { addresses: code, unwind_index: self.unwind_index(), end: self.span().end, is_mpi }
    }
}

/// # Safety
/// The addresses that are read from the slice are mapped, and stay so.
pub unsafe fn bytes<'a>(range: Range<u64>) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(range.start as _, (range.end - range.start) as usize) }
}

/// The bytes at an address, if they lie in a module's code.
pub fn code_bytes<const N: usize>(code: &Code, address: u64) -> Option<[u8; N]> {
    let is_inside = code.addresses.contains(&address) && address + N as u64 <= code.addresses.end;
    // SAFETY: a module is not unloaded while its code is on a stack.
    is_inside.then(|| unsafe { (address as *const [u8; N]).read() })
}

/// What unwinding needs to know of a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    pub addresses: Range<u64>,
    /// The address of `.eh_frame_hdr`, or 0.
    pub unwind_index: u64,
    /// The end of the whole module.
    pub end: u64,
    /// It is a part of an MPI library.
    pub is_mpi: bool,
}

/// A [`Code`] that is published by the store to `code_end`, and free while that is 0.
struct Slot {
    /// The module's [key](Loaded::key), or 0.
    key: AtomicU64,
    code_start: AtomicU64,
    code_end: AtomicU64,
    unwind_index: AtomicU64,
    end: AtomicU64,
    is_mpi: AtomicBool,
}

static SLOTS: [Slot; MOST_MODULES] = [const {
    let [key, code_start, code_end, unwind_index, end] = [const { AtomicU64::new(0) }; 5];
    Slot { key, code_start, code_end, unwind_index, end, is_mpi: AtomicBool::new(false) }
}; MOST_MODULES];
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
static STALE: AtomicBool = AtomicBool::new(false);

/// Changes whenever a module is unloaded, after which its addresses may mean something else.
pub static UNLOADS: AtomicU32 = AtomicU32::new(0);

/// The ticks at which the slots were last compared with the loader's list. Whoever changes them
/// holds this.
static COMPARED: Mutex<u64> = Mutex::new(0);

fn slots() -> &'static [Slot] {
    &SLOTS[..SLOTS_USED.load(Acquire)]
}

fn has_slot(key: u64) -> bool {
    slots().iter().any(|slot| slot.key.load(Relaxed) == key)
}

/// The module whose code holds an address. It is safe in a signal handler.
pub fn find(address: u64) -> Option<Code> {
    slots().iter().find_map(|slot| {
        let code_end = slot.code_end.load(Acquire);
        let addresses = slot.code_start.load(Relaxed)..code_end;
        addresses.contains(&address).then(|| Code {
            addresses,
            unwind_index: slot.unwind_index.load(Relaxed),
            end: slot.end.load(Relaxed),
            is_mpi: slot.is_mpi.load(Relaxed),
        })
    })
}

/// Asks for a [`refresh`] from where none can be done.
pub fn mark_stale() {
    STALE.store(true, Relaxed);
}

/// Whether a stack has led to code that is not in the table.
pub fn is_stale() -> bool {
    STALE.load(Relaxed)
}

/// Brings the table up to date, and records the modules that are new.
pub fn refresh() {
    let Some(recorder) = Recorder::get() else { return };
    STALE.store(false, Relaxed);
    // The loader's lock is taken first: a thread that holds it may be on its way here.
    let (now, mut loaded, mut new) = (clock::now().0, Vec::new(), Vec::new());
    each(|module| {
        let key = module.key();
        loaded.push(key);
        if !has_slot(key) {
            new.push((key, module.describe(), module.code()));
        }
    });
    loaded.sort_unstable();

    let mut compared = locked(&COMPARED);
    if now < *compared {
        return;
    }
    for slot in slots() {
        let key = slot.key.load(Relaxed);
        if key != 0 && loaded.binary_search(&key).is_err() {
            slot.code_end.store(0, Release);
            slot.key.store(0, Relaxed);
            UNLOADS.fetch_add(1, Release);
            EPOCH.fetch_add(1, Release);
        }
    }
    for (key, module, code) in new.into_iter().filter(|new| !has_slot(new.0)) {
        let Some(index) = SLOTS.iter().position(|slot| slot.key.load(Relaxed) == 0) else { break };
        let slot = &SLOTS[index];
        slot.key.store(key, Relaxed);
        slot.code_start.store(code.addresses.start, Relaxed);
        slot.unwind_index.store(code.unwind_index, Relaxed);
        slot.end.store(code.end, Relaxed);
        slot.is_mpi.store(code.is_mpi, Relaxed);
        slot.code_end.store(code.addresses.end, Release);
        SLOTS_USED.fetch_max(index + 1, Release);
        recorder.post(Kind::Module, 0, &chunk::to_json(&located(module, *compared)));
    }
    *compared = now;
}

/// The module with a path that holds from any working directory.
fn located(module: Module, since: u64) -> Module {
    let mut module = Module { since, ..module };
    if !module.path.starts_with('/') {
        let file = laggard_host::Machine::local().mapped_file(module.start);
        module.path = file.filter(|file| file.starts_with('/')).unwrap_or(module.path);
    }
    if module.build_id.is_empty() {
        module.stamp =
            std::fs::metadata(&module.path).map_or(String::new(), |f| Module::stamp_of(&f));
    }
    module
}
