//! One bit for each address at which a block of the library begins.
//!
//! It lets `free` pass the application's blocks on without a lock or a search. A set bit is only a
//! reason to look in the ledger. Bits change only while the ledger's lock is held.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use crate::sys;

/// jemalloc's and tcmalloc's smallest blocks are 8 bytes apart.
const GRANULE_BITS: usize = 3;
/// A leaf covers 1 GiB with 16 MiB of addresses, of which only the written pages are memory.
const LEAF_BITS: usize = 30;
const LEAF_WORDS: usize = 1 << (LEAF_BITS - GRANULE_BITS - 6);
const LEAVES: usize = 1 << (crate::arch::ADDRESS_BITS - LEAF_BITS);

static ROOT: [AtomicPtr<AtomicU64>; LEAVES] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; LEAVES];

#[inline(always)]
fn leaf(address: usize) -> &'static AtomicPtr<AtomicU64> {
    &ROOT[(address >> LEAF_BITS) % LEAVES]
}

/// The word and the bit of an address, if it has a leaf.
#[inline(always)]
fn place(address: usize) -> Option<(&'static AtomicU64, u64)> {
    let words = leaf(address).load(Acquire);
    let granule = address >> GRANULE_BITS;
    // SAFETY: a leaf has this many words, and stays for good.
    (!words.is_null())
        .then(|| (unsafe { &*words.add(granule / 64 % LEAF_WORDS) }, 1 << (granule % 64)))
}

/// Whether a block of the library may begin at an address. It takes no lock.
#[inline(always)]
pub fn may_have_block(address: usize) -> bool {
    place(address).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
}

/// `None` if there is no memory for it.
pub(super) fn set(address: usize) -> Option<()> {
    if leaf(address).load(Relaxed).is_null() {
        leaf(address).store(sys::map(8 * LEAF_WORDS)?.as_ptr().cast(), Release);
    }
    place(address).map(|(word, bit)| word.store(word.load(Relaxed) | bit, Relaxed))
}

pub(super) fn clear(address: usize) {
    place(address).inspect(|(word, bit)| word.store(word.load(Relaxed) & !bit, Relaxed));
}
