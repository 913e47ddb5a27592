//! Finds the exact call path of an MPI call without walking the stack again.
//!
//! A walk is a function of its first registers and of the words that it read. So each path is kept
//! under its return address and stack pointer together with those words, and a later call only
//! compares them. Saved frame pointers are among them where a frame's size varies.

use std::ops::Range;

use laggard_format::event::Definition;
use laggard_format::sample::MOST_FRAMES;
use rustc_hash::FxHashMap;

use super::{Dependency, Registers, Stop, Unwinder, Walk};
use crate::entry::{Frame, Function};
use crate::modules;

const BUCKETS: usize = 1024;
/// How many stacks of one bucket are tried before the stack is walked.
const MOST_TRIED: usize = 16;
/// Memory stays flat: past this many compared words, or frames of sites, they are forgotten.
const MOST_WORDS: usize = 1 << 16;
const MOST_SITE_FRAMES: usize = 1 << 18;
const NONE: u32 = u32::MAX;

/// One stack under which a site has been seen.
struct Known {
    instruction: u64,
    stack: u64,
    function: *const Function,
    frame_pointer: Option<u64>,
    words: Range<u32>,
    site: u32,
    /// The next in the bucket.
    next: u32,
}

/// One thread's call sites.
pub struct Paths {
    buckets: Box<[u32; BUCKETS]>,
    known: Vec<Known>,
    /// Addresses on the stack, each with the word that must be there.
    words: Vec<(u64, u64)>,
    sites: FxHashMap<(*const Function, Vec<u64>), u32>,
    site_frames: usize,
    pub unwinder: Unwinder,
    /// How often the sites have been forgotten.
    pub generation: u32,
}

impl Default for Paths {
    fn default() -> Self {
        Paths {
            buckets: Box::new([NONE; BUCKETS]),
            known: Vec::new(),
            words: Vec::new(),
            sites: FxHashMap::default(),
            site_frames: 0,
            generation: 0,
            unwinder: Unwinder::default(),
        }
    }
}

#[inline(always)]
fn bucket(caller: &Registers) -> usize {
    let key = caller.instruction ^ caller.stack.rotate_left(20);
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize % BUCKETS
}

impl Paths {
    /// The site of a call, if its stack is known.
    #[inline(always)]
    pub fn find(&self, frame: &Frame) -> Option<u32> {
        let caller = frame.caller();
        let mut index = self.buckets[bucket(&caller)];
        for _ in 0..MOST_TRIED {
            let known = self.known.get(index as usize)?;
            if known.instruction == caller.instruction
                && known.stack == caller.stack
                && std::ptr::eq(known.function, frame.function)
                && (known.frame_pointer.is_none() || known.frame_pointer == caller.frame)
                && self.words_hold(known)
            {
                return Some(known.site);
            }
            index = known.next;
        }
        None
    }

    #[inline(always)]
    fn words_hold(&self, known: &Known) -> bool {
        let words = &self.words[known.words.start as usize..known.words.end as usize];
        let differences = words.iter().fold(0, |differences, &(address, word)| {
            // SAFETY: a walk from this same stack pointer found the address within the stack.
            differences | (word ^ unsafe { std::ptr::read_volatile(address as *const u64) })
        });
        differences == 0
    }

    /// Walks the stack of a call. A site that is new comes with its definition.
    pub fn learn(&mut self, frame: &Frame, bounds: &Range<u64>) -> (u32, Option<Definition>) {
        if self.words.len() > MOST_WORDS || self.known.len() > MOST_WORDS / 4 {
            self.forget_stacks();
        }
        let (caller, first_word) = (frame.caller(), self.words.len());
        let mut frames = vec![0; MOST_FRAMES];
        let mut walk = |paths: &mut Paths| {
            paths.words.truncate(first_word);
            let mut frame_pointer = None;
            let mut walk = Walk::new(caller, false, bounds);
            let (depth, stop) =
                paths.unwinder.collect(&mut walk, &mut frames, &mut |on| match on {
                    Dependency::Word(address, word) => paths.words.push((address, word)),
                    Dependency::FramePointer => frame_pointer = caller.frame,
                });
            (depth, stop, frame_pointer)
        };
        let mut walked = walk(self);
        if modules::is_stale() {
            modules::refresh();
            walked = walk(self);
        }
        let (depth, stop, frame_pointer) = walked;
        frames.truncate(depth);
        frames.shrink_to_fit();

        let key = (frame.function as *const Function, frames);
        let mut definition = None;
        let site = self.sites.get(&key).copied().unwrap_or_else(|| {
            let (site, frames) = (self.sites.len() as u32, key.1.clone());
            let function = frame.function.name().to_owned();
            definition =
                Some(Definition::Site { site, function, frames, whole: stop == Stop::Root });
            self.site_frames += depth;
            self.sites.insert(key, site);
            site
        });
        let first = &mut self.buckets[bucket(&caller)];
        self.known.push(Known {
            instruction: caller.instruction,
            stack: caller.stack,
            function: frame.function,
            frame_pointer,
            words: first_word as u32..self.words.len() as u32,
            site,
            next: std::mem::replace(first, self.known.len() as u32),
        });
        (site, definition)
    }

    /// Whether it is time to [`forget`](Self::forget).
    pub fn is_full(&self) -> bool {
        self.site_frames > MOST_SITE_FRAMES
    }

    /// Forgets all sites. Their numbers will be defined anew.
    pub fn forget(&mut self) {
        self.forget_stacks();
        self.sites.clear();
        self.site_frames = 0;
        self.generation += 1;
    }

    fn forget_stacks(&mut self) {
        self.buckets.fill(NONE);
        self.known.clear();
        self.words.clear();
    }
}
