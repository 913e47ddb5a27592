//! The two ways to read a stack. Neither can fault, whatever address a walk has come up with.

use std::ops::Range;

use crate::{arch, sys};

/// No page is smaller, so memory is readable in whole blocks of this size.
const BLOCK_BYTES: u64 = 4096;

/// The memory of a stack.
pub trait StackMemory {
    /// The word at an aligned address, if it can be read.
    fn word(&mut self, address: u64) -> Option<u64>;
}

/// The addresses that the calling thread's stack may take, or none if they cannot be had. It may
/// allocate and read files.
pub fn own_bounds() -> Range<u64> {
    /// Where the size is unlimited, the bounds that glibc gives reach down to the heap.
    const MAX_BYTES: u64 = 1 << 38;
    let mut low = std::ptr::null_mut();
    let mut size = 0;
    // SAFETY: zeroed attributes hold no stack. Those that were filled in are destroyed once.
    unsafe {
        let mut attributes = std::mem::zeroed();
        // glibc fills in the stack first. It stays there if the set of CPUs then gets no memory.
        let code = libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
        libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
        if code == 0 {
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    let top = low as u64 + size as u64;
    top - (size as u64).min(MAX_BYTES)..top
}

/// The calling thread's own stack, which stands still and is read in place.
///
/// Even that can have holes, such as the guard pages of coroutines that live in a local array. So
/// the kernel is asked about each page that a walk comes to.
pub struct OwnStack {
    allowed: Range<u64>,
    /// The number of the block that was last found readable.
    readable: u64,
}

impl OwnStack {
    /// The stack above the pointer of code that a signal has interrupted.
    #[inline]
    pub fn interrupted_at(pointer: u64, bounds: &Range<u64>) -> OwnStack {
        // Another stack, such as a coroutine's, could be unmapped by another thread at any time.
        let allowed = match bounds.contains(&pointer) {
            true => pointer.saturating_sub(arch::RED_ZONE)..bounds.end,
            false => 0..0,
        };
        OwnStack { allowed, readable: u64::MAX }
    }

    /// The stack above a value that lies on it.
    #[inline]
    pub fn above<T>(value: &T, bounds: &Range<u64>) -> OwnStack {
        OwnStack::in_use_at(std::ptr::from_ref(value).addr() as u64, bounds)
    }

    /// The stack above the calling function's pointer.
    #[inline(always)]
    pub fn here(bounds: &Range<u64>) -> OwnStack {
        OwnStack::in_use_at(arch::registers_here().stack, bounds)
    }

    /// A page that is in use needs no asking about.
    #[inline]
    fn in_use_at(address: u64, bounds: &Range<u64>) -> OwnStack {
        OwnStack { readable: address / BLOCK_BYTES, ..OwnStack::interrupted_at(address, bounds) }
    }
}

impl StackMemory for OwnStack {
    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        if !self.allowed.contains(&address) {
            return None;
        }
        if address / BLOCK_BYTES != self.readable {
            self.readable = sys::is_readable(address).then_some(address / BLOCK_BYTES)?;
        }
        // SAFETY: the page is readable, and belongs to this very thread's stack.
        Some(unsafe { (address as *const u64).read_volatile() })
    }
}

/// Any memory, copied by the kernel a block at a time: the stack of another thread, which may move
/// on or end, or stacks whose bounds are not known.
pub struct AnyStack {
    /// The number of the block in `copy`.
    block: Option<u64>,
    copy: [[u8; 8]; BLOCK_BYTES as usize / 8],
}

impl Default for AnyStack {
    fn default() -> Self {
        AnyStack { block: None, copy: [[0; 8]; BLOCK_BYTES as usize / 8] }
    }
}

impl StackMemory for AnyStack {
    fn word(&mut self, address: u64) -> Option<u64> {
        let block = address / BLOCK_BYTES;
        if self.block != Some(block) {
            self.block = None;
            sys::read_memory(block * BLOCK_BYTES, self.copy.as_flattened_mut())?;
            self.block = Some(block);
        }
        Some(u64::from_ne_bytes(self.copy[(address % BLOCK_BYTES / 8) as usize]))
    }
}
