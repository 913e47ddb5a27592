//! A list whose memory comes straight from the kernel.
//!
//! So it takes no lock, and where there is no memory it says so and stays as it was.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::arch::page;
use crate::sys;

static OWN_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The size of all lists and tables.
pub fn own_bytes() -> usize {
    OWN_BYTES.load(Relaxed)
}

/// A growing list.
pub struct Pages<T: Copy> {
    start: NonNull<T>,
    length: usize,
    bytes: usize,
}

// SAFETY: it owns its elements.
unsafe impl<T: Copy + Send> Send for Pages<T> {}

impl<T: Copy> Default for Pages<T> {
    fn default() -> Self {
        Pages { start: NonNull::dangling(), length: 0, bytes: 0 }
    }
}

impl<T: Copy> Pages<T> {
    /// Grows the capacity to `length` elements.
    fn reserve(&mut self, length: usize) -> Option<()> {
        if length * size_of::<T>() > self.bytes {
            let bytes = (length * size_of::<T>()).next_power_of_two().max(page());
            let start = sys::map(bytes)?.cast();
            OWN_BYTES.fetch_add(bytes, Relaxed);
            // SAFETY: the new memory is larger.
            unsafe { self.start.copy_to_nonoverlapping(start, self.length) };
            *self = Pages { start, length: self.length, bytes };
        }
        Some(())
    }

    /// Appends elements, and gives the index of the first.
    pub fn extend(&mut self, elements: &[T]) -> Option<usize> {
        let first = self.length;
        self.reserve(first + elements.len())?;
        // SAFETY: there is room.
        unsafe { self.start.add(first).as_ptr().copy_from(elements.as_ptr(), elements.len()) };
        self.length += elements.len();
        Some(first)
    }

    /// Appends an element, and gives its index.
    pub fn push(&mut self, element: T) -> Option<usize> {
        self.extend(&[element])
    }

    /// Puts an element before the one at `index`.
    pub fn insert(&mut self, index: usize, element: T) -> Option<()> {
        let last = self.push(element)?;
        self.copy_within(index..last, index + 1);
        self[index] = element;
        Some(())
    }

    /// Takes out the element at `index`.
    pub fn remove(&mut self, index: usize) {
        self.copy_within(index + 1.., index);
        self.length -= 1;
    }

    /// Takes out all elements, and keeps the memory.
    pub fn clear(&mut self) {
        self.length = 0;
    }
}

impl Pages<[u64; 2]> {
    /// `length` pairs of zeroes.
    pub(super) fn zeroes(length: usize) -> Option<Self> {
        let mut pages = Pages::default();
        pages.reserve(length)?;
        // New pages are zeroes already.
        pages.length = length;
        Some(pages)
    }
}

impl<T: Copy> Deref for Pages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `length` elements have been written.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl<T: Copy> DerefMut for Pages<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl<T: Copy> Drop for Pages<T> {
    fn drop(&mut self) {
        if self.bytes > 0 {
            OWN_BYTES.fetch_sub(self.bytes, Relaxed);
            // SAFETY: `reserve` mapped it.
            unsafe { sys::unmap(self.start.addr().get(), self.bytes) };
        }
    }
}
