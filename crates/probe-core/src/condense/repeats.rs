//! Finds the calls that are like an earlier one but for their times.
//!
//! A call's *pattern* is its [raw](super::raw) bytes between its two times. Programs loop, so the
//! pattern that followed the last one before is tried first, and then nothing has to be parsed or hashed.

use std::hash::BuildHasher;
use std::ops::Range;

use laggard_format::event::{Event, MAX_REMEMBERED_CALLS};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::raw;

/// With this the patterns of a thread stay within the processor's second cache.
const MAX_PATTERN_BYTES: usize = 512 << 10;

struct Slot {
    /// In [`Repeats::patterns`].
    pattern: Range<u32>,
    /// The slot of the call that came next the last time, and its pattern.
    successor: u32,
    successors_pattern: Range<u32>,
}

/// The calls that the reader has been told to remember.
#[derive(Default)]
pub(super) struct Repeats {
    slots: Vec<Slot>,
    patterns: Vec<u8>,
    /// By the hash of the pattern, which is then compared.
    by_hash: FxHashMap<u64, u32>,
    /// The slot of the last call.
    pub last: usize,
}

/// Follows the calls while each is the one that is expected. It lives in registers.
pub(super) struct Expected<'a> {
    slots: &'a [Slot],
    patterns: &'a [u8],
    pub last: usize,
}

impl Expected<'_> {
    /// The slot and the length of the pattern at the front of `input`, if it is the expected one.
    #[inline(always)]
    pub fn take(&mut self, input: &[u8]) -> Option<(usize, usize)> {
        let Slot { successor, successors_pattern: Range { start, end }, .. } =
            *self.slots.get(self.last)?;
        let pattern = self.patterns.get(start as usize..end as usize)?;
        starts_with(input, pattern).then(|| self.last = successor as usize)?;
        Some((self.last, pattern.len()))
    }
}

/// The pattern at the front of `input`, if the call is whole there and may be remembered.
pub(super) fn pattern_of(input: &[u8]) -> Option<&[u8]> {
    let mut rest = input.get(raw::SITE_BYTES..)?;
    loop {
        match Event::load(&mut rest)? {
            Event::Leave { .. } => return input.get(..input.len() - rest.len() - raw::TIME_BYTES),
            // The condenser must see these, or they hardly ever repeat.
            Event::Persistent { .. }
            | Event::Polls { .. }
            | Event::ProbeTime { .. }
            | Event::CallCost { .. }
            | Event::Switch { .. } => return None,
            _ => {}
        }
    }
}

/// It is quicker than the C library's for the few words of a pattern.
#[inline(always)]
fn starts_with(input: &[u8], pattern: &[u8]) -> bool {
    let Some(input) = input.get(..pattern.len()) else { return false };
    match pattern.len() {
        0..16 => input == pattern,
        16..=32 => {
            input.first_chunk::<16>() == pattern.first_chunk()
                && input.last_chunk::<16>() == pattern.last_chunk()
        }
        33..=64 => {
            input.first_chunk::<32>() == pattern.first_chunk()
                && input.last_chunk::<32>() == pattern.last_chunk()
        }
        _ => input == pattern,
    }
}

impl Repeats {
    #[inline(always)]
    fn pattern(&self, slot: usize) -> Option<&[u8]> {
        let Range { start, end } = self.slots.get(slot)?.pattern;
        self.patterns.get(start as usize..end as usize)
    }

    /// The slot and the length of the pattern at the front of `input`, if it is the expected one.
    #[inline(always)]
    pub fn take_expected(&mut self, input: &[u8]) -> Option<(usize, usize)> {
        let mut expected = self.expected();
        let found = expected.take(input);
        self.last = expected.last;
        found
    }

    #[inline(always)]
    pub fn expected(&self) -> Expected<'_> {
        Expected { slots: &self.slots, patterns: &self.patterns, last: self.last }
    }

    /// The slot of a pattern, if it has one.
    pub fn take_known(&mut self, pattern: &[u8]) -> Option<usize> {
        let slot = *self.by_hash.get(&FxBuildHasher.hash_one(pattern))? as usize;
        (self.pattern(slot)? == pattern).then(|| self.go_on_with(slot))?;
        Some(slot)
    }

    /// Gives a pattern the next slot.
    pub fn add(&mut self, pattern: &[u8]) {
        let start = self.patterns.len() as u32;
        self.patterns.extend_from_slice(pattern);
        let slot = self.slots.len();
        self.by_hash.insert(FxBuildHasher.hash_one(pattern), slot as u32);
        let pattern = start..self.patterns.len() as u32;
        self.slots.push(Slot {
            successor: slot as u32,
            successors_pattern: pattern.clone(),
            pattern,
        });
        self.go_on_with(slot);
    }

    fn go_on_with(&mut self, slot: usize) {
        let pattern = self.slots[slot].pattern.clone();
        if let Some(last) = self.slots.get_mut(self.last) {
            last.successors_pattern = pattern;
            last.successor = slot as u32;
        }
        self.last = slot;
    }

    pub fn is_full(&self) -> bool {
        self.slots.len() >= MAX_REMEMBERED_CALLS || self.patterns.len() >= MAX_PATTERN_BYTES
    }

    pub fn clear(&mut self) {
        self.slots.clear();
        self.patterns.clear();
        self.by_hash.clear();
    }
}
