//! The probe's own heap.
//!
//! It shares nothing with the application's allocator, whose lock a thread may hold when a signal
//! handler calls MPI. And where Rust would abort for want of memory, it abandons the present work.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::{NonNull, null_mut};

use dlmalloc::Dlmalloc;

use crate::guard::{self, Failure};
use crate::lock::Lock;
use crate::{arch, sys};

/// An allocator that never returns null. It may be used only within a [guard](crate::guard).
pub struct Heap(Lock<Dlmalloc<Kernel>>);

impl Heap {
    /// A heap that has no memory yet.
    #[allow(clippy::new_without_default, reason = "it is made for a static")]
    pub const fn new() -> Heap {
        Heap(Lock::new(Dlmalloc::new_with_allocator(Kernel)))
    }

    /// The lock is free again before the work is abandoned.
    #[inline]
    fn get(&self, block: impl FnOnce(&mut Dlmalloc<Kernel>) -> *mut u8) -> *mut u8 {
        let block = block(&mut self.0.lock());
        if block.is_null() { guard::abandon(Failure::NoMemory) } else { block }
    }
}

// SAFETY: each method passes its caller's promises on to `Dlmalloc`, which asks for the same.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        self.get(|heap| unsafe { heap.malloc(layout.size(), layout.align()) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        self.get(|heap| unsafe { heap.realloc(block, layout.size(), layout.align(), size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if let Some(mut heap) = self.0.lock_unless_lost() {
            // SAFETY: as above.
            unsafe { heap.free(block, layout.size(), layout.align()) };
        }
    }
}

/// Where the heap gets its pages.
struct Kernel;

// SAFETY: the regions are new mappings, which stay until they are given back here.
unsafe impl dlmalloc::Allocator for Kernel {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        (sys::map(size).map_or(null_mut(), NonNull::as_ptr), size, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, region: *mut u8, size: usize, kept: usize) -> bool {
        // SAFETY: the heap no longer uses the end of the region.
        unsafe { sys::unmap(region.addr() + kept, size - kept) }
    }

    fn free(&self, region: *mut u8, size: usize) -> bool {
        self.free_part(region, size, 0)
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        arch::page()
    }
}

#[test]
fn want_of_memory_abandons_the_work_and_leaves_the_heap_usable() {
    if crate::testing::is_alone() {
        let heap = Heap::new();
        // SAFETY: the sizes are not zero.
        let allocate =
            |size| guard::guarded(|| unsafe { heap.alloc(Layout::array::<u8>(size).unwrap()) });
        assert_eq!(allocate(1 << 60), None);
        assert_eq!(guard::failure(), Some(Failure::NoMemory));
        assert!(allocate(100).is_some_and(|block| !block.is_null()));
    }
}
