//! Room for long columns.

use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};

const HUGE_PAGE: usize = 2 << 20;

/// Under `ulimit -v` or `-d`, room counts even if it is never filled.
pub(crate) static ARE_ADDRESSES_LIMITED: LazyLock<bool> = LazyLock::new(|| {
    [Resource::As, Resource::Data].iter().any(|&r| getrlimit(r).current.is_some())
});

/// Reserves room for `additional` more elements, in huge pages where the system offers them.
///
/// Filling a column of many megabytes otherwise spends a third of its time on page faults. If there
/// is no such room, nothing happens and the column grows as usual.
pub fn reserve_huge<T>(column: &mut Vec<T>, additional: usize) {
    if *ARE_ADDRESSES_LIMITED {
        return;
    }
    if size_of_val(&column[..]) > HUGE_PAGE {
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

fn advise_huge<T>(column: &mut Vec<T>) {
    let bytes = column.capacity() * size_of::<T>();
    #[cfg(target_os = "linux")]
    if bytes >= 2 * HUGE_PAGE {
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
