//! The path cache: finds the exact call path of an MPI call without walking the stack again.
//!
//! A *site* is an MPI function together with the path that calls it. A walk is a pure function
//!
//! ```text
//! site = walk(ip, sp, fp, m[a₁], …, m[aₙ])
//! ```
//!
//! of its first registers and of the words `m[aᵢ]` that it read from the stack, where each address
//! `aᵢ` follows from the registers and the words before it. So the cache keeps each walk under
//! `(ip, sp)`, with its MPI function, its pairs `(aᵢ, m[aᵢ])`, and `fp` if the walk used it. If a later
//! call has the same function and registers, and all those words still hold, it has the same site.
//! That costs one load a frame, and is exact: no hash is trusted.
//!
//! The words are return addresses, and saved frame pointers where a frame's size varies. They are
//! compared in the order of the walk, up to the first that differs. So a comparison reads only what
//! a new walk would read too, in frames that are live.

use laggard_format::sample::MAX_FRAMES;
use rustc_hash::FxHashMap;

use crate::arch::Registers;
use crate::unwind::{Dependency, StackMemory, Walk, Walked};

const BUCKET_BITS: u32 = 10;
/// How many stacks of one bucket are tried before the stack is walked.
const MAX_TRIED: usize = 16;
/// These keep memory flat, at a few MiB for a thread with very many paths. Past them, all is forgotten.
const MAX_STACKS: usize = 1 << 14;
const MAX_WORDS: usize = 1 << 16;
const MAX_SITE_FRAMES: usize = 1 << 18;
/// The end of a bucket's list.
const NONE: u16 = u16::MAX;

/// An MPI call as it is entered.
#[derive(Clone, Copy)]
pub struct Entered {
    /// Tells the MPI function from all others.
    pub function: usize,
    /// The application's registers as they will be when the call has returned.
    pub caller: Registers,
}

/// What a walk has found out about a call.
pub struct Learnt {
    /// The number of its site.
    pub site: u32,
    /// The site's path, if the number has just been given out.
    pub new_path: Option<NewPath>,
}

/// The path of a site that is new.
pub struct NewPath {
    /// Its frames, innermost first.
    pub frames: Vec<u64>,
    /// Whether they reach the thread's first.
    pub is_whole: bool,
}

/// One stack under which a site has been seen.
struct KnownStack {
    instruction: u64,
    stack: u64,
    function: usize,
    /// The first frame pointer, if the walk depended on it.
    frame_pointer: Option<u64>,
    /// Where its part of [`Paths::words`] begins. That ends with [`Word::last`].
    first_word: u32,
    site: u32,
    /// The next in the bucket.
    next: u16,
}

/// A word that must be on the stack.
struct Word {
    address: u64,
    value: u64,
}

impl Word {
    /// Ends a stack's words. It never holds, so comparing them takes one branch a word and not two.
    #[inline(always)]
    fn last() -> Word {
        static ZERO: u64 = 0;
        Word { address: (&raw const ZERO).expose_provenance() as u64, value: 1 }
    }
}

/// One thread's call sites.
pub struct Paths {
    buckets: [u16; 1 << BUCKET_BITS],
    stacks: Vec<KnownStack>,
    words: Vec<Word>,
    /// By the function followed by the frames.
    sites: FxHashMap<Box<[u64]>, u32>,
    site_frames: usize,
    generation: u32,
}

impl Default for Paths {
    fn default() -> Self {
        Paths {
            buckets: [NONE; 1 << BUCKET_BITS],
            stacks: Vec::new(),
            words: Vec::new(),
            sites: FxHashMap::default(),
            site_frames: 0,
            generation: 0,
        }
    }
}

#[inline(always)]
fn bucket(caller: &Registers) -> usize {
    let key = caller.instruction ^ caller.stack.rotate_left(20);
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS)) as usize
}

/// # Safety
/// The words end with [`Word::last`]. While the earlier ones hold, each is in a live frame.
#[inline(always)]
unsafe fn all_hold(mut word: *const Word) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        while ((*word).address as *const u64).read_volatile() == (*word).value {
            word = word.add(1);
        }
        (*word).address == Word::last().address
    }
}

impl Paths {
    /// The site of a call, if its stack is known. It neither locks, allocates nor panics.
    ///
    /// # Safety
    /// The call is open on the calling thread, and so were all that this cache has learnt.
    #[inline(always)]
    pub unsafe fn find(&self, call: &Entered) -> Option<u32> {
        let mut index = self.buckets[bucket(&call.caller)];
        for _ in 0..MAX_TRIED {
            let known = self.stacks.get(usize::from(index))?;
            if known.instruction == call.caller.instruction
                && known.stack == call.caller.stack
                && known.function == call.function
                && (known.frame_pointer.is_none() || known.frame_pointer == call.caller.frame)
            {
                // SAFETY: `learn` put the stack's words there, and the caller's promise covers them.
                if unsafe { all_hold(self.words.as_ptr().add(known.first_word as usize)) } {
                    return Some(known.site);
                }
            }
            index = known.next;
        }
        None
    }

    /// Walks the stack of a call. After a walk, `has_new_modules` says whether another could get further.
    pub fn learn(
        &mut self,
        call: &Entered,
        stack: &mut impl StackMemory,
        has_new_modules: impl FnOnce() -> bool,
    ) -> Learnt {
        if self.words.len() > MAX_WORDS || self.stacks.len() >= MAX_STACKS {
            self.forget_stacks();
        }
        let first_word = self.words.len();
        let mut key = [0; 1 + MAX_FRAMES];
        key[0] = call.function as u64;
        let (mut walked, mut frame_pointer) = self.walk(call, stack, &mut key[1..]);
        if !walked.is_whole() && has_new_modules() {
            self.words.truncate(first_word);
            (walked, frame_pointer) = self.walk(call, stack, &mut key[1..]);
        }
        self.words.push(Word::last());
        let learnt = self.number(&key[..1 + walked.depth], walked.is_whole());
        let first = &mut self.buckets[bucket(&call.caller)];
        self.stacks.push(KnownStack {
            instruction: call.caller.instruction,
            stack: call.caller.stack,
            function: call.function,
            frame_pointer,
            first_word: first_word as u32,
            site: learnt.site,
            next: std::mem::replace(first, self.stacks.len() as u16),
        });
        learnt
    }

    /// Notes the words that a walk depends on, and gives the first frame pointer if it depends on that.
    fn walk(
        &mut self,
        call: &Entered,
        stack: &mut impl StackMemory,
        frames: &mut [u64],
    ) -> (Walked, Option<u64>) {
        let mut frame_pointer = None;
        let walked =
            Walk::from_return(call.caller).collect(
                stack,
                frames,
                &mut |dependency| match dependency {
                    Dependency::Word { address, value } => self.words.push(Word { address, value }),
                    Dependency::FramePointer => frame_pointer = call.caller.frame,
                },
            );
        (walked, frame_pointer)
    }

    /// The site of a key, which is the function followed by the frames.
    pub(crate) fn number(&mut self, key: &[u64], is_whole: bool) -> Learnt {
        if let Some(&site) = self.sites.get(key) {
            return Learnt { site, new_path: None };
        }
        let site = self.sites.len() as u32;
        self.sites.insert(key.into(), site);
        self.site_frames += key.len();
        Learnt { site, new_path: Some(NewPath { frames: key[1..].to_vec(), is_whole }) }
    }

    /// How often the sites have been forgotten.
    #[inline(always)]
    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// Whether it is time to [`forget`](Self::forget).
    pub fn is_full(&self) -> bool {
        self.site_frames > MAX_SITE_FRAMES
    }

    /// Forgets all sites. Their numbers will be given out anew.
    pub fn forget(&mut self) {
        self.forget_stacks();
        self.sites.clear();
        self.site_frames = 0;
        self.generation += 1;
    }

    fn forget_stacks(&mut self) {
        self.buckets.fill(NONE);
        self.stacks.clear();
        self.words.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::hint::black_box;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;
    use crate::unwind::{OwnStack, own_bounds};
    use crate::{arch, modules};

    /// What a call at the end of a route finds.
    #[derive(Default)]
    struct Caller {
        paths: Paths,
        site: u32,
        was_cached: bool,
    }

    /// Two functions with equal frames, so that routes of one length differ only in the words.
    #[inline(never)]
    fn turn<const RIGHT: bool>(route: &[bool], caller: &mut Caller) -> bool {
        match route.split_first() {
            Some((true, rest)) => turn::<true>(rest, caller),
            Some((false, rest)) => turn::<false>(rest, caller),
            None => call(caller),
        };
        black_box(RIGHT)
    }

    #[inline(never)]
    fn call(caller: &mut Caller) -> bool {
        let here = arch::registers_here();
        let entered = Entered {
            function: 1,
            caller: Registers { instruction: here.instruction + 1, link: None, ..here },
        };
        // SAFETY: every call is open on this thread.
        let cached = unsafe { caller.paths.find(&entered) };
        let mut stack = OwnStack::interrupted_at(here.stack, &own_bounds());
        caller.site =
            cached.unwrap_or_else(|| caller.paths.learn(&entered, &mut stack, || false).site);
        caller.was_cached = cached.is_some();
        true
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn calls_have_one_site_exactly_if_they_have_one_path(
            routes in prop::collection::vec(prop::collection::vec(any::<bool>(), 0..4), 1..60),
        ) {
            modules::refresh();
            let mut caller = Caller::default();
            let mut sites = HashMap::new();
            for route in &routes {
                turn::<false>(route, &mut caller);
                prop_assert_eq!(caller.was_cached, sites.contains_key(route));
                let next = sites.len() as u32;
                prop_assert_eq!(caller.site, *sites.entry(route).or_insert(next));
            }
        }
    }
}
