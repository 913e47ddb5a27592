//! Long lists, allocated so that filling them is not dominated by page faults.

use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};

/// On x86-64, and on AArch64 with pages of 4 KiB.
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Under `ulimit -v` or `-d`, room counts even if it is never filled.
pub static ARE_ADDRESSES_LIMITED: LazyLock<bool> = LazyLock::new(|| {
    [Resource::As, Resource::Data].iter().any(|&r| getrlimit(r).current.is_some())
});

/// The size from which a list gets huge pages.
const HUGE_FROM_BYTES: usize = 512 << 10;
/// The least room that it then gets. glibc gives a block of this size a mapping of its own, and
/// grows that without a copy.
const MIN_HUGE_CAPACITY_BYTES: usize = 33 << 20;

/// An empty list with room for `count` items.
pub fn with_capacity<T>(count: usize) -> Vec<T> {
    let mut column = Vec::new();
    grow(&mut column, count);
    column
}

/// A column of these items.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut column = with_capacity(items.len());
    column.extend(items);
    column
}

/// A column of `count` copies of a value.
pub fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    collect(std::iter::repeat_n(value, count))
}

/// Makes sure of room for `more` items, in a list whose final length is not known.
#[inline]
pub fn reserve<T>(column: &mut Vec<T>, more: usize) {
    if column.capacity() - column.len() < more {
        grow(column, more.max(3 * column.len()));
    }
}

/// Appends an item, and grows the column in large steps.
#[inline]
pub fn push<T>(column: &mut Vec<T>, item: T) {
    reserve(column, 1);
    column.push(item);
}

/// Room that is never filled costs no memory, so a list of some size gets enough for huge pages.
#[cold]
fn grow<T>(column: &mut Vec<T>, more: usize) {
    let is_long = (column.len() + more) * size_of::<T>() >= HUGE_FROM_BYTES;
    let least = if is_long { MIN_HUGE_CAPACITY_BYTES / size_of::<T>() } else { 0 };
    reserve_huge(column, more.max(least));
}

/// Reserves room for `additional` more elements, in huge pages where the system offers them.
///
/// Filling a column of many megabytes otherwise spends a third of its time on page faults. If there
/// is no such room, nothing happens and the column grows as usual.
pub fn reserve_huge<T>(column: &mut Vec<T>, additional: usize) {
    if *ARE_ADDRESSES_LIMITED {
        return;
    }
    if size_of_val(&column[..]) > HUGE_PAGE_BYTES {
        if column.try_reserve_exact(additional).is_ok() {
            advise_huge(column);
        }
        return;
    }
    // What it has so far moves in after the advice, or it would keep the first pages small.
    let mut roomy = Vec::new();
    let wanted = column.len().saturating_add(additional);
    if wanted > column.capacity() && roomy.try_reserve_exact(wanted).is_ok() {
        advise_huge(&mut roomy);
        roomy.append(column);
        *column = roomy;
    }
}

/// Has the processor fetch a column's element into its cache, if it can. The index may be past the end.
#[inline(always)]
pub fn prefetch<T>(column: &[T], index: usize) {
    let _address = column.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction reads nothing, and faults on no address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}

/// Returns to the system what many small blocks have left free, which long columns cannot use.
pub fn give_back_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Has the allocator keep what is freed, for work that soon takes as much again. Pages that went back to
/// the system would each cost a fault.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: they only change settings of the allocator.
    unsafe {
        /// The most that glibc takes. Larger blocks always get a mapping of their own.
        const MAX_BLOCK_BYTES: libc::c_int = 32 << 20;
        libc::mallopt(libc::M_MMAP_THRESHOLD, MAX_BLOCK_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MAX_BLOCK_BYTES);
    }
}

fn advise_huge<T>(column: &mut Vec<T>) {
    let bytes = column.capacity() * size_of::<T>();
    #[cfg(target_os = "linux")]
    if bytes >= 2 * HUGE_PAGE_BYTES {
        // Whole pages around the allocation, so that its mapping is not split and can still grow
        // in place.
        let start = column.as_mut_ptr().cast::<libc::c_void>();
        // SAFETY: `sysconf` only reads a setting. The advice changes how pages are backed and never
        // what they hold, so it is harmless also to whatever shares the first and the last page.
        unsafe {
            let before = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(start.wrapping_byte_sub(before), before + bytes, libc::MADV_HUGEPAGE);
        }
    }
}
