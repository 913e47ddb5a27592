//! How to get from a frame to its caller's, and the cache of those rules that all threads share.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// What kind of frame the code at an address has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// The tables do not say.
    Unknown,
    /// There is no caller.
    Root,
    /// This is the return from a signal handler.
    Signal,
    /// The return address is on the stack, at [`Rule::return_offset`] from the frame's top.
    ReturnOnStack,
    /// The return address is still in the link register.
    ReturnInLink,
}

/// The register that a frame's top is found from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Base {
    StackPointer,
    FramePointer,
}

/// Where the caller's frame pointer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Saved {
    Unchanged,
    /// At [`Rule::saved_offset`] from the frame's top.
    FromTop,
    /// At [`Rule::saved_offset`] from the present frame pointer.
    FromFramePointer,
    Unknown,
}

/// A frame's *top* is its caller's stack pointer, which DWARF calls the canonical frame address. It
/// is `base + top_offset`, or with `is_indirect` the word there.
///
/// The fields fill two words with no padding, so that the cache can hold them in atomics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Rule {
    pub kind: Kind,
    pub base: Base,
    pub is_indirect: bool,
    pub saved: Saved,
    pub top_offset: i32,
    pub return_offset: i32,
    pub saved_offset: i32,
}

impl Rule {
    /// A rule whose kind says all.
    pub const fn only(kind: Kind) -> Rule {
        Rule {
            kind,
            base: Base::StackPointer,
            is_indirect: false,
            saved: Saved::Unknown,
            top_offset: 0,
            return_offset: 0,
            saved_offset: 0,
        }
    }
}

/// Enough for the return addresses of a large program's hot paths, in 128 KiB.
const CACHED_RULES: usize = 4096;

/// A rule under a sequence lock. Nobody ever waits for it: a reader that meets a writer has a miss,
/// and a writer that meets another leaves its rule out.
#[repr(align(32))]
struct Entry {
    /// The number of unloads that the rule is from, above a count that is odd during a write.
    stamp: AtomicU64,
    address: AtomicU64,
    rule: [AtomicU64; 2],
}

static CACHE: [Entry; CACHED_RULES] = [const {
    Entry {
        stamp: AtomicU64::new(0),
        address: AtomicU64::new(0),
        rule: [const { AtomicU64::new(0) }; 2],
    }
}; CACHED_RULES];

#[inline(always)]
fn entry(address: u64) -> &'static Entry {
    &CACHE[(address ^ address >> 12) as usize % CACHED_RULES]
}

/// The rule for an address, if it was read since a library was last unloaded. `unloads` counts those.
#[inline(always)]
pub fn cached(address: u64, unloads: u32) -> Option<Rule> {
    let entry = entry(address);
    let stamp = entry.stamp.load(Acquire);
    let found = entry.address.load(Relaxed);
    let words = [entry.rule[0].load(Relaxed), entry.rule[1].load(Relaxed)];
    fence(Acquire);
    let is_whole = stamp & 1 == 0 && entry.stamp.load(Relaxed) == stamp;
    // SAFETY: the words are those of one rule, or zeroes, which are a rule too.
    (is_whole && found == address && (stamp >> 32) as u32 == unloads)
        .then(|| unsafe { std::mem::transmute::<[u64; 2], Rule>(words) })
}

/// Keeps a rule that was read when libraries had been unloaded `unloads` times.
pub fn remember(address: u64, unloads: u32, rule: Rule) {
    let entry = entry(address);
    let stamp = entry.stamp.load(Relaxed) & !1;
    if entry.stamp.compare_exchange(stamp, stamp | 1, Acquire, Relaxed).is_ok() {
        fence(Release);
        // SAFETY: a rule has no padding.
        let words = unsafe { std::mem::transmute::<Rule, [u64; 2]>(rule) };
        entry.address.store(address, Relaxed);
        entry.rule[0].store(words[0], Relaxed);
        entry.rule[1].store(words[1], Relaxed);
        let count = (stamp as u32).wrapping_add(2);
        entry.stamp.store(u64::from(unloads) << 32 | u64::from(count), Release);
    }
}

#[test]
fn a_reader_never_gets_parts_of_two_rules() {
    // These are in no module, and share an entry.
    let addresses = [1 << 40, 2 << 40];
    let rule_for = |address: u64| {
        let offset = (address >> 40) as i32;
        Rule { top_offset: offset, saved_offset: offset, ..Rule::only(Kind::Root) }
    };
    std::thread::scope(|scope| {
        for address in addresses {
            scope.spawn(move || {
                for _ in 0..200_000 {
                    remember(address, 0, rule_for(address));
                    assert!(cached(address, 0).is_none_or(|rule| rule == rule_for(address)));
                    assert_eq!(cached(address, 1), None);
                }
            });
        }
    });
}
