//! The executable and shared libraries of the process, in a table that a signal handler can read.
//!
//! The table can be out of date at any moment. So what it says of a module that can be unloaded is
//! only ever a hint, and that module's memory is read through the kernel.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use laggard_format::libraries::{LibraryKind, family};
use laggard_format::meta::Module;

use crate::loader::{self, Loaded};
use crate::lock::Lock;
use crate::{clock, sys};

/// The most modules that are loaded at once. Stacks end at any further ones.
const MAX_MODULES: usize = 4096;

/// What unwinding needs to know of a module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Code {
    /// The first address of its code.
    pub start: u64,
    /// The end of its code.
    pub end: u64,
    /// The address of `.eh_frame_hdr`, or 0.
    pub unwind_index: u64,
    /// It is a part of an MPI library.
    pub is_mpi: bool,
    /// The segment with its unwind tables if that stays mapped for good, and otherwise nothing.
    permanent_start: u64,
    permanent_end: u64,
}

impl Code {
    /// The code of a module.
    pub fn of(module: &Loaded) -> Code {
        let segments =
            module.segments(libc::PT_LOAD).filter(|segment| segment.flags & libc::PF_X != 0);
        let code = segments.map(|segment| segment.addresses).reduce(|a, b| a.start..b.end);
        let code = code.unwrap_or_default();
        let index = module.segments(libc::PT_GNU_EH_FRAME).next();
        let unwind_index = index.map_or(0, |segment| segment.addresses.start);
        let tables = module.segment_at(unwind_index).filter(|_| module.is_permanent);
        let permanent = tables.map(|segment| segment.addresses).unwrap_or_default();
        Code {
            start: code.start,
            end: code.end,
            unwind_index,
            is_mpi: family(module.file_name()) == Some(LibraryKind::Mpi),
            permanent_start: permanent.start,
            permanent_end: permanent.end,
        }
    }

    /// Code that belongs to no module, and so has no unwind tables.
    pub fn without_module(addresses: Range<u64>) -> Code {
        Code { start: addresses.start, end: addresses.end, ..Code::default() }
    }

    /// Whether an address is in this code.
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// Copies a part of the module's unwind tables. It cannot fault, whatever the address is and
    /// whatever has become of the module.
    pub(crate) fn read_tables(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let end = address.checked_add(buffer.len() as u64)?;
        if address < self.permanent_start || self.permanent_end < end {
            return sys::read_memory(address, buffer);
        }
        // SAFETY: the addresses are in a segment that is never unmapped.
        unsafe { buffer.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, buffer.len()) };
        Some(())
    }
}

/// A [`Code`] that is published by the store to `end`, and free while that is 0.
///
/// A reader can see parts of two modules while a slot is used again. That cannot make it fault: the
/// permanent modules all get their slots in the first refresh, and keep them.
struct ModuleSlot {
    /// The module's [key](Loaded::key), or 0.
    key: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
    unwind_index: AtomicU64,
    is_mpi: AtomicBool,
    permanent_start: AtomicU64,
    permanent_end: AtomicU64,
}

impl ModuleSlot {
    const fn free() -> ModuleSlot {
        ModuleSlot {
            key: AtomicU64::new(0),
            start: AtomicU64::new(0),
            end: AtomicU64::new(0),
            unwind_index: AtomicU64::new(0),
            is_mpi: AtomicBool::new(false),
            permanent_start: AtomicU64::new(0),
            permanent_end: AtomicU64::new(0),
        }
    }

    fn fill(&self, key: u64, code: Code) {
        self.key.store(key, Relaxed);
        self.start.store(code.start, Relaxed);
        self.unwind_index.store(code.unwind_index, Relaxed);
        self.is_mpi.store(code.is_mpi, Relaxed);
        self.permanent_start.store(code.permanent_start, Relaxed);
        self.permanent_end.store(code.permanent_end, Relaxed);
        self.end.store(code.end, Release);
    }

    fn code_at(&self, address: u64) -> Option<Code> {
        let end = self.end.load(Acquire);
        let start = self.start.load(Relaxed);
        (start..end).contains(&address).then(|| Code {
            start,
            end,
            unwind_index: self.unwind_index.load(Relaxed),
            is_mpi: self.is_mpi.load(Relaxed),
            permanent_start: self.permanent_start.load(Relaxed),
            permanent_end: self.permanent_end.load(Relaxed),
        })
    }
}

static SLOTS: [ModuleSlot; MAX_MODULES] = [const { ModuleSlot::free() }; MAX_MODULES];
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
static IS_STALE: AtomicBool = AtomicBool::new(false);
static UNLOADS: AtomicU32 = AtomicU32::new(0);

/// The ticks at which the slots were last compared with the loader's list. Whoever changes them
/// holds this.
static COMPARED_AT: Lock<u64> = Lock::new(0);

fn slots() -> impl Iterator<Item = &'static ModuleSlot> {
    SLOTS.iter().take(SLOTS_USED.load(Acquire))
}

fn has_slot(key: u64) -> bool {
    slots().any(|slot| slot.key.load(Relaxed) == key)
}

/// The module whose code holds an address. It is safe in a signal handler.
pub fn find(address: u64) -> Option<Code> {
    slots().find_map(|slot| slot.code_at(address))
}

/// A number that changes whenever a module is unloaded, after which its addresses may mean
/// something else.
#[inline]
pub fn unloads() -> u32 {
    UNLOADS.load(Acquire)
}

/// Changes the number of [`unloads`].
pub fn note_unload() {
    UNLOADS.fetch_add(1, Release);
}

/// Asks for a [`refresh`] from where none can be done.
pub fn mark_stale() {
    IS_STALE.store(true, Relaxed);
}

/// Whether a stack has led to code that is not in the table.
pub fn is_stale() -> bool {
    IS_STALE.load(Relaxed)
}

/// Brings the table up to date, and gives the modules that are new to it.
pub fn refresh() -> Vec<Module> {
    IS_STALE.store(false, Relaxed);
    // The loader's lock is taken first: a thread that holds it may be on its way here.
    let now = clock::now().0;
    let mut loaded = Vec::new();
    let mut new = Vec::new();
    let listed = loader::each(|module| {
        let key = module.key();
        loaded.push(key);
        if !has_slot(key) {
            new.push((key, module.describe(), Code::of(module)));
        }
    });
    loaded.sort_unstable();

    let mut compared_at = COMPARED_AT.lock();
    if listed.is_none() || now < *compared_at {
        return Vec::new();
    }
    for slot in slots() {
        let key = slot.key.load(Relaxed);
        if key != 0 && loaded.binary_search(&key).is_err() {
            slot.end.store(0, Release);
            slot.key.store(0, Relaxed);
            note_unload();
        }
    }
    let mut added = Vec::new();
    for (key, module, code) in new.into_iter().filter(|(key, ..)| !has_slot(*key)) {
        let Some(index) = SLOTS.iter().position(|slot| slot.key.load(Relaxed) == 0) else { break };
        SLOTS[index].fill(key, code);
        SLOTS_USED.fetch_max(index + 1, Release);
        added.push(Module { since: *compared_at, ..module });
    }
    *compared_at = now;
    added
}
