//! A list and a hash table whose memory comes straight from the kernel.
//!
//! So they can be used inside an allocator, and do not show in its statistics.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::arch::page;

/// The size of all lists and tables.
pub static OWN_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Zeroed memory, of which only the pages that are written count.
pub fn map(bytes: usize) -> Option<NonNull<u8>> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the memory is new.
    let address =
        unsafe { libc::syscall(libc::SYS_mmap, 0usize, bytes, access, flags, -1, 0usize) };
    NonNull::new(std::ptr::with_exposed_provenance_mut(usize::try_from(address).ok()?))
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
    /// Makes room for so many elements in all.
    fn reserve(&mut self, length: usize) -> Option<()> {
        if length * size_of::<T>() > self.bytes {
            let bytes = (length * size_of::<T>()).next_power_of_two().max(page());
            let start = map(bytes)?.cast();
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

    pub fn push(&mut self, element: T) -> Option<usize> {
        self.extend(&[element])
    }

    pub fn insert(&mut self, index: usize, element: T) -> Option<()> {
        let last = self.push(element)?;
        self.copy_within(index..last, index + 1);
        self[index] = element;
        Some(())
    }

    pub fn remove(&mut self, index: usize) {
        self.copy_within(index + 1.., index);
        self.length -= 1;
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }
}

impl<T: Copy> Deref for Pages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: so many elements have been written.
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
            unsafe { libc::syscall(libc::SYS_munmap, self.start.as_ptr(), self.bytes) };
        }
    }
}

/// Words by keys that are not 0, with linear probing.
#[derive(Default)]
pub struct Table {
    slots: Pages<(u64, u64)>,
    used: usize,
}

impl Table {
    pub fn len(&self) -> usize {
        self.used
    }

    fn home(&self, key: u64) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - self.slots.len().ilog2())) as usize
    }

    /// The slot that has the key, or the free one where it belongs.
    fn slot(&self, key: u64) -> Option<usize> {
        let mask = self.slots.len().checked_sub(1)?;
        let mut slots = (self.home(key)..).map(|slot| slot & mask);
        slots.find(|&slot| [key, 0].contains(&self.slots[slot].0))
    }

    /// Keys and values, in no order.
    pub fn entries(&self) -> impl Iterator<Item = (u64, u64)> {
        self.slots.iter().copied().filter(|entry| entry.0 != 0)
    }

    pub fn get(&self, key: u64) -> Option<u64> {
        let (found, value) = self.slots[self.slot(key)?];
        (found != 0).then_some(value)
    }

    /// Sets a key's value and gives the old one. `None` if there is no memory for it.
    pub fn insert(&mut self, key: u64, value: u64) -> Option<Option<u64>> {
        if 4 * (self.used + 1) > 3 * self.slots.len() {
            self.grow()?;
        }
        let slot = self.slot(key)?;
        let (old_key, old) = std::mem::replace(&mut self.slots[slot], (key, value));
        self.used += usize::from(old_key == 0);
        Some((old_key != 0).then_some(old))
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let (length, mut slots) = ((2 * self.slots.len()).max(256), Pages::default());
        slots.reserve(length)?;
        // New pages are zeroes, which are free slots.
        slots.length = length;
        let old = std::mem::replace(&mut self.slots, slots);
        for &entry in old.iter().filter(|entry| entry.0 != 0) {
            let slot = self.slot(entry.0)?;
            self.slots[slot] = entry;
        }
        Some(())
    }

    pub fn remove(&mut self, key: u64) -> Option<u64> {
        let mut hole = self.slot(key).filter(|&slot| self.slots[slot].0 != 0)?;
        let (value, mask, mut slot) = (self.slots[hole].1, self.slots.len() - 1, hole);
        // Later entries move up, so that no search ends at the hole too early.
        loop {
            slot = (slot + 1) & mask;
            let entry = self.slots[slot];
            if entry.0 == 0 {
                break;
            }
            if slot.wrapping_sub(self.home(entry.0)) & mask >= slot.wrapping_sub(hole) & mask {
                (self.slots[hole], hole) = (entry, slot);
            }
        }
        self.slots[hole] = (0, 0);
        self.used -= 1;
        Some(value)
    }
}
