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
//!
//! Many paths can lead to one call, as in a recursion. Since each address follows from the words
//! before it, their walks form a tree: where a word differs, its value says which stack to go on
//! comparing with. So a call costs one look-up for each such *fork* that it takes, however many paths
//! there are. Paths that end alike, in the frames from `main` inwards, share those words.

use laggard_format::sample::MAX_FRAMES;
use rustc_hash::FxHashMap;

use crate::arch::Registers;
use crate::unwind::{Dependency, StackMemory, Walk, Walked};

const BUCKET_BITS: u32 = 10;
/// How many roots of one bucket are tried before the stack is walked.
const MAX_TRIED: usize = 16;
/// These keep memory flat, at some 20 MiB for a thread with very many paths. Past them, all is forgotten.
const MAX_STACKS: usize = 1 << 15;
const MAX_WORDS: usize = 1 << 18;
const MAX_SITE_FRAMES: usize = 1 << 20;
/// Fewer words are copied rather than shared.
const MIN_SHARED_WORDS: usize = 8;
/// Most walks read no more words.
const USUAL_WORDS: usize = 64;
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

/// The first stack that was seen under one function and set of registers.
struct Root {
    instruction: u64,
    stack: u64,
    function: usize,
    /// The first frame pointer, if the walk depended on it.
    frame_pointer: Option<u64>,
    known: KnownStack,
    /// The next in the bucket.
    next: u16,
}

/// One stack under which a site has been seen.
#[derive(Clone, Copy)]
struct KnownStack {
    /// Where its words begin, or those after its fork. No two stacks have the same.
    first_word: u32,
    site: u32,
}

/// Where a stack differs from a known one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Fork {
    /// The known stack's first word, and the one that does not hold.
    from: u32,
    word: u32,
    /// What is there instead.
    value: u64,
}

/// A word that must be on the stack, or a mark. A mark never holds, so comparing words takes one
/// branch for each and not two.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Word {
    address: u64,
    value: u64,
}

impl Word {
    /// The value of the mark that ends a stack's words.
    const END: u64 = u64::MAX;

    /// A mark. Unless it is the end, the words go on at its value less one.
    #[inline(always)]
    fn mark(value: u64) -> Word {
        static ZERO: u64 = 0;
        Word { address: (&raw const ZERO).expose_provenance() as u64, value }
    }

    #[inline(always)]
    fn is_mark(self) -> bool {
        self.address == Word::mark(0).address
    }
}

/// One thread's call sites.
pub struct Paths {
    buckets: [u16; 1 << BUCKET_BITS],
    roots: Vec<Root>,
    words: Vec<Word>,
    forks: FxHashMap<Fork, KnownStack>,
    /// Where each of the words is that were stored last.
    last_words: Vec<u32>,
    /// By the function followed by the frames.
    sites: FxHashMap<Box<[u64]>, u32>,
    site_frames: usize,
    generation: u32,
}

impl Default for Paths {
    fn default() -> Self {
        Paths {
            buckets: [NONE; 1 << BUCKET_BITS],
            roots: Vec::new(),
            words: Vec::new(),
            forks: FxHashMap::default(),
            last_words: Vec::new(),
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

impl Root {
    #[inline(always)]
    fn is_for(&self, call: &Entered) -> bool {
        self.instruction == call.caller.instruction
            && self.stack == call.caller.stack
            && self.function == call.function
    }
}

/// The first word from this one on that does not hold, and what is there instead.
///
/// # Safety
/// The words end with a mark. While the earlier ones hold, each is in a live frame.
#[inline(always)]
unsafe fn first_difference(mut word: *const Word) -> (*const Word, u64) {
    // SAFETY: the caller's promise.
    unsafe {
        loop {
            // The compiler unrolls this, which saves most of the loop's own work.
            for _ in 0..4 {
                let found = ((*word).address as *const u64).read_volatile();
                if found != (*word).value {
                    return (word, found);
                }
                word = word.add(1);
            }
        }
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
            let root = self.roots.get(usize::from(index))?;
            if root.is_for(call)
                && (root.frame_pointer.is_none() || root.frame_pointer == call.caller.frame)
            {
                // SAFETY: `learn` put the stack's words there, and the caller's promise covers them.
                unsafe {
                    let first = self.words.as_ptr().add(root.known.first_word as usize);
                    let (word, found) = first_difference(first);
                    if *word == Word::mark(Word::END) {
                        return Some(root.known.site);
                    }
                    if let Some(site) = self.find_further(root.known, word, found) {
                        return Some(site);
                    }
                }
            }
            index = root.next;
        }
        None
    }

    /// Goes on comparing, through marks and forks, from a `word` of `known` that does not hold.
    ///
    /// # Safety
    /// As for [`find`](Self::find), and all earlier words hold.
    #[inline(never)]
    unsafe fn find_further(
        &self,
        mut known: KnownStack,
        mut word: *const Word,
        mut found: u64,
    ) -> Option<u32> {
        // SAFETY: marks and forks lead to words that a walk read after those that have held.
        unsafe {
            loop {
                let next = if !(*word).is_mark() {
                    let index = word.offset_from_unsigned(self.words.as_ptr()) as u32;
                    known = *self.forks.get(&Fork {
                        from: known.first_word,
                        word: index,
                        value: found,
                    })?;
                    known.first_word as usize
                } else if (*word).value == Word::END {
                    return Some(known.site);
                } else {
                    (*word).value as usize - 1
                };
                (word, found) = first_difference(self.words.as_ptr().add(next));
            }
        }
    }

    /// Walks the stack of a call. After a walk, `has_new_modules` says whether another could get further.
    pub fn learn(
        &mut self,
        call: &Entered,
        stack: &mut impl StackMemory,
        has_new_modules: impl FnOnce() -> bool,
    ) -> Learnt {
        if self.words.len() > MAX_WORDS || self.roots.len() + self.forks.len() >= MAX_STACKS {
            self.forget_stacks();
        }
        let mut key = [0; 1 + MAX_FRAMES];
        key[0] = call.function as u64;
        let mut found = Found::by_walking(call, stack, &mut key[1..]);
        if !found.walked.is_whole() && has_new_modules() {
            found = Found::by_walking(call, stack, &mut key[1..]);
        }
        let Found { walked, words, frame_pointer } = found;
        let learnt = self.number(&key[..1 + walked.depth], walked.is_whole());
        let mut in_bucket = std::iter::successors(
            self.roots.get(usize::from(self.buckets[bucket(&call.caller)])),
            |root| self.roots.get(usize::from(root.next)),
        )
        .take(MAX_TRIED);
        let root = in_bucket.find(|root| root.is_for(call) && root.frame_pointer == frame_pointer);
        if let Some((fork, rest)) = root.and_then(|root| self.new_fork(root.known, &words)) {
            let known = KnownStack { first_word: self.store(rest), site: learnt.site };
            self.forks.insert(fork, known);
        } else {
            self.last_words.clear();
            let known = KnownStack { first_word: self.store(&words), site: learnt.site };
            let first = &mut self.buckets[bucket(&call.caller)];
            self.roots.push(Root {
                instruction: call.caller.instruction,
                stack: call.caller.stack,
                function: call.function,
                frame_pointer,
                known,
                next: std::mem::replace(first, self.roots.len() as u16),
            });
        }
        learnt
    }

    /// Where the `words` of a walk leave the tree, and the words after that. `None` if they do not
    /// fit the tree, because the tables of its modules have changed.
    fn new_fork<'a>(
        &self,
        mut known: KnownStack,
        mut words: &'a [Word],
    ) -> Option<(Fork, &'a [Word])> {
        let mut index = known.first_word;
        loop {
            let word = self.words[index as usize];
            if word.is_mark() {
                index = (word.value != Word::END).then(|| word.value as u32 - 1)?;
                continue;
            }
            let found = words.split_off_first().filter(|found| found.address == word.address)?;
            if found.value == word.value {
                index += 1;
                continue;
            }
            let fork = Fork { from: known.first_word, word: index, value: found.value };
            let Some(&other) = self.forks.get(&fork) else { return Some((fork, words)) };
            known = other;
            index = known.first_word;
        }
    }

    /// Stores a stack's words, and gives the place of the first.
    fn store(&mut self, words: &[Word]) -> u32 {
        let first = self.words.len() as u32;
        let pairs = words.iter().rev().zip(self.last_words.iter().rev());
        let alike = pairs.take_while(|&(word, &last)| *word == self.words[last as usize]).count();
        let shared = if alike < MIN_SHARED_WORDS { 0 } else { alike };
        let own = &words[..words.len() - shared];
        self.last_words.drain(..self.last_words.len() - shared);
        self.words.extend_from_slice(own);
        self.words.push(Word::mark(
            self.last_words.first().map_or(Word::END, |&next| u64::from(next) + 1),
        ));
        self.last_words.splice(..0, first..first + own.len() as u32);
        first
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
        self.roots.clear();
        self.forks.clear();
        self.last_words.clear();
        self.words.clear();
    }
}

/// What a walk gives besides its frames.
struct Found {
    walked: Walked,
    /// The words that it depends on, and the first frame pointer if it depends on that.
    words: Vec<Word>,
    frame_pointer: Option<u64>,
}

impl Found {
    fn by_walking(call: &Entered, stack: &mut impl StackMemory, frames: &mut [u64]) -> Found {
        let mut words = Vec::with_capacity(USUAL_WORDS);
        let mut frame_pointer = None;
        let mut depends = |dependency| match dependency {
            Dependency::Word { address, value } => words.push(Word { address, value }),
            Dependency::FramePointer => frame_pointer = call.caller.frame,
        };
        let walked = Walk::from_return(call.caller).collect(stack, frames, &mut depends);
        Found { walked, words, frame_pointer }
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
            routes in prop::collection::vec(prop::collection::vec(any::<bool>(), 5..8), 1..300),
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
