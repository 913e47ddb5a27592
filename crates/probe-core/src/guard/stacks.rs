//! The probe's own stacks, and the pool of those that shielded work runs on.
//!
//! Few threads do such work at once, so a pool costs far less memory than a stack for each thread.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::arch::page;
use crate::sys;

/// The MPI library's own code runs on a work stack too, as when its variables are read.
const WORK_STACK_BYTES: usize = 512 << 10;
/// More threads than this are rarely in the probe at once. Further stacks are unmapped after use.
const POOL_SIZE: usize = 8;

/// The lowest address of each idle work stack, or 0.
static POOL: [AtomicUsize; POOL_SIZE] = [const { AtomicUsize::new(0) }; POOL_SIZE];

/// A stack with a guard page under it. It stays mapped until it is [freed](Stack::free).
#[derive(Clone, Copy)]
pub struct Stack {
    low: usize,
    bytes: usize,
}

impl Stack {
    /// `bytes` is a multiple of the page size.
    pub fn map(bytes: usize) -> Option<Stack> {
        let guard = sys::map(page() + bytes)?.as_ptr().expose_provenance();
        let stack = Stack { low: guard + page(), bytes };
        // SAFETY: the memory is new, and nothing else knows of it.
        unsafe {
            if !sys::protect(guard, page(), libc::PROT_NONE) {
                stack.free();
                return None;
            }
        }
        Some(stack)
    }

    /// The addresses that may be used.
    pub fn addresses(self) -> Range<usize> {
        self.low..self.top()
    }

    /// The end of those addresses, where the stack pointer starts.
    pub fn top(self) -> usize {
        self.low + self.bytes
    }

    /// # Safety
    /// No thread runs on it, or will.
    pub unsafe fn free(self) {
        // SAFETY: the caller's promise.
        unsafe { sys::unmap(self.low - page(), page() + self.bytes) };
    }
}

/// A work stack for the calling thread alone. It is safe in a signal handler.
pub(super) fn borrow() -> Option<Stack> {
    let idle = POOL.iter().map(|slot| slot.swap(0, Acquire)).find(|&low| low != 0);
    idle.map(|low| Stack { low, bytes: WORK_STACK_BYTES }).or_else(|| Stack::map(WORK_STACK_BYTES))
}

pub(super) fn give_back(stack: Stack) {
    if !POOL.iter().any(|slot| slot.compare_exchange(0, stack.low, Release, Relaxed).is_ok()) {
        // SAFETY: its borrower has left it.
        unsafe { stack.free() };
    }
}

#[test]
fn a_stack_has_a_guard_page() {
    let low = borrow().unwrap().addresses().start as u64;
    assert!(sys::is_readable(low) && !sys::is_readable(low - 8));
}
