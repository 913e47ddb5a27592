//! The path cache for MPI calls that Python makes.
//!
//! Since 3.11 a Python function calls another without a native call, so all of a program's calls of
//! `MPI_Send` can have one native stack. A path is therefore known again in three steps, all exact:
//!
//! 1. The native stack is one that the [cache of those](Paths) knows.
//! 2. Each Python frame has the same code object, and is at the same instruction.
//! 3. Each of those code objects still has the same name and file. It may have been freed, and
//!    another put in its place.
//!
//! These read in place, at a few loads a frame. Step 1 is what makes that safe. A known native stack
//! has no signal handler in it, so the thread is in an ordinary call from the interpreter. Its frames
//! are then complete, only it can change them, and they keep their code objects alive. In step 3 each
//! word is compared before what it points to is read.
//!
//! The exception is a daemon thread, whose state is freed by the thread that ends the interpreter.
//! Its frames are never freed. So threads other than the first read their state through the kernel,
//! and believe it only if the end had not begun by then.

use std::cell::Cell;

use laggard_format::sample::MAX_FRAMES;
use rustc_hash::{FxHashMap, FxHashSet};

use super::chain::{Activation, Link, OwnState, innermost};
use super::codes::MAX_FILE_BYTES;
use super::layout::Layout;
use super::memory::{Copies, InPlace, Memory, WordByWord};
use super::objects::{TEXT_HASH, TEXT_STATE};
use super::stack::NamedChain;
use super::{Interpreter, interpreter};
use crate::paths::{Entered, Learnt, Paths};
use crate::sys;
use crate::unwind::{StackMemory, Walk};

/// This keeps memory flat, at a few MiB for a thread with very many paths. Past it, all is forgotten.
const MAX_WORDS: usize = 1 << 18;
/// A loop rarely has more calls than there are hints.
const HINT_BITS: u32 = 7;
/// Multiplying by it moves a difference in any bit to the top ones.
const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
/// What a string has for its hash until something needs that.
const NO_HASH: u64 = u64::MAX;

/// A word of a code object or a string.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Word {
    address: u64,
    value: u64,
}

/// One path that has been seen.
struct KnownPath {
    /// The number of its native stack.
    native: u32,
    frames: Box<[Activation]>,
    is_whole: bool,
    /// What its code objects must hold.
    words: Box<[Word]>,
    site: u32,
}

/// What is found of the Python frames of a call that is not known.
pub enum PythonPath {
    /// There are none, or the call is in a signal handler, where they may be half built.
    Absent,
    /// They make no sense, so the interpreter was built in a way that is not known.
    Unreadable,
    /// They are in its site.
    Learnt(Learnt),
}

/// One thread's call sites in Python.
pub struct PythonPaths {
    interpreter: &'static Interpreter,
    state: OwnState,
    is_first_thread: bool,
    /// The [generation](Paths::generation) of the sites.
    generation: u32,
    /// Numbers the native stacks.
    native: Paths,
    known: Vec<KnownPath>,
    /// Indices of those, by a hash of the native stack's number and all frames…
    indices: FxHashMap<u64, u32>,
    /// …and by one of only the innermost.
    hints: [Cell<u32>; 1 << HINT_BITS],
    words: usize,
}

impl PythonPaths {
    /// The site of a call among those of `sites`, if it is known. It neither locks, allocates nor panics.
    ///
    /// # Safety
    /// The call is open on the calling thread, and so were all that this cache has learnt.
    #[inline(never)]
    pub unsafe fn find(&self, call: &Entered, sites: &Paths) -> Option<u32> {
        if self.generation != sites.generation() || !self.state.is_current() {
            return None;
        }
        // SAFETY: the caller's promise.
        let native = unsafe { self.native.find(call) }?;
        // SAFETY: the native stack is known, which is enough by the reasons above.
        let mut memory = unsafe { InPlace::new() };
        let layout = &self.interpreter.layout;
        let top = match self.is_first_thread {
            true => memory.field(self.state.address, layout.thread_top)?,
            false => self.top_unless_ending()?,
        };
        let first = innermost(layout, &mut memory, top)?;
        let is_this = |index: u32| {
            let known = self.known.get(index as usize).filter(|known| known.native == native)?;
            // SAFETY: as above.
            unsafe { known.holds(layout, first) }
        };
        // Most calls come by the same path as the last one from their frame, which saves a walk.
        let hint = self.hints.get(hint_index(layout, &mut memory, native, first)?)?;
        is_this(hint.get()).or_else(|| {
            hint.set(*self.indices.get(&hash_in_place(layout, &mut memory, native, first)?)?);
            is_this(hint.get())
        })
    }

    #[cold]
    fn top_unless_ending(&self) -> Option<u64> {
        let Interpreter { layout, runtime, .. } = self.interpreter;
        let top = WordByWord.field(self.state.address, layout.thread_top)?;
        (WordByWord.field(*runtime, layout.runtime_finalizing)? == 0).then_some(top)
    }

    /// Walks the stack of a call, and gives it a number among `sites` if it has Python frames. The
    /// thread's `cache` is made when it is first needed. The caller is shielded.
    #[inline(always)]
    pub fn learn(
        cache: &mut Option<Box<PythonPaths>>,
        call: &Entered,
        sites: &mut Paths,
        stack: &mut impl StackMemory,
        has_new_modules: impl FnOnce() -> bool,
    ) -> PythonPath {
        interpreter().map_or(PythonPath::Absent, |interpreter| {
            Self::learn_in(interpreter, cache, call, sites, stack, has_new_modules)
        })
    }

    #[inline(never)]
    fn learn_in(
        interpreter: &'static Interpreter,
        cache: &mut Option<Box<PythonPaths>>,
        call: &Entered,
        sites: &mut Paths,
        stack: &mut impl StackMemory,
        has_new_modules: impl FnOnce() -> bool,
    ) -> PythonPath {
        let mut memory = Copies::new();
        let Some(state) = OwnState::find(&interpreter.layout, &mut memory) else {
            return PythonPath::Absent;
        };
        let mut python = NamedChain::empty();
        let is_read = python.read(interpreter, &mut memory, state.address).is_some();

        let mut key = [call.function as u64; 1 + MAX_FRAMES];
        let mut walk = Walk::from_return(call.caller);
        let mut walked = python.merge(interpreter, &mut walk, stack, &mut key[1..]);
        if has_new_modules() {
            walk = Walk::from_return(call.caller);
            walked = python.merge(interpreter, &mut walk, stack, &mut key[1..]);
        }
        let links = python.chain.links();
        if walk.has_left_handler || is_read && links.is_empty() {
            return PythonPath::Absent;
        }
        let Some(words) = interpreter.words_of_code(&mut memory, links).filter(|_| is_read) else {
            return PythonPath::Unreadable;
        };
        let learnt = sites.number(&key[..1 + walked.depth], walked.is_whole());

        cache.take_if(|own| own.generation != sites.generation() || own.is_full());
        let own = cache.get_or_insert_with(|| Self::new(interpreter, state, sites.generation()));
        own.state = state;
        // SAFETY: the call is open on this thread, whose cache this is.
        let native = unsafe { own.native.find(call) };
        let native = native.unwrap_or_else(|| own.native.learn(call, stack, || false).site);
        let frames = links.iter().map(|link| link.activation).collect();
        let is_whole = python.chain.is_whole;
        own.remember(KnownPath { native, frames, is_whole, words, site: learnt.site });
        PythonPath::Learnt(learnt)
    }

    fn new(interpreter: &'static Interpreter, state: OwnState, generation: u32) -> Box<Self> {
        Box::new(PythonPaths {
            interpreter,
            state,
            is_first_thread: sys::thread_id() == std::process::id(),
            generation,
            native: Paths::default(),
            known: Vec::new(),
            indices: FxHashMap::default(),
            hints: [const { Cell::new(0) }; 1 << HINT_BITS],
            words: 0,
        })
    }

    fn is_full(&self) -> bool {
        self.words > MAX_WORDS || self.native.is_full()
    }

    fn remember(&mut self, path: KnownPath) {
        let hash = path.frames.iter().fold(path.native.into(), |hash, &frame| mix(hash, frame));
        self.words += path.frames.len() + path.words.len();
        self.indices.insert(hash, self.known.len() as u32);
        self.known.push(path);
    }
}

impl KnownPath {
    /// Its site, if it is the path of the frames from this one outwards.
    ///
    /// # Safety
    /// They are the calling thread's, and complete.
    #[inline(always)]
    unsafe fn holds(&self, layout: &Layout, mut frame: u64) -> Option<u32> {
        // SAFETY: the caller's promise, and the order of the words.
        let mut memory = unsafe { InPlace::new() };
        for &activation in &self.frames {
            if frame == 0 || Activation::of(layout, &mut memory, frame)? != activation {
                return None;
            }
            frame = memory.field(frame, layout.frame_previous)?;
        }
        let mut is_same = |word: &Word| memory.word(word.address) == Some(word.value);
        // In fours, the loop itself takes less of the time.
        let (fours, rest) = self.words.as_chunks::<4>();
        let are_same =
            fours.iter().all(|four| four.iter().all(&mut is_same)) && rest.iter().all(is_same);
        (are_same && self.is_whole == (frame == 0)).then_some(self.site)
    }
}

#[inline(always)]
fn hint_index(layout: &Layout, memory: &mut InPlace, native: u32, first: u64) -> Option<usize> {
    let innermost = Activation::of(layout, memory, Some(first).filter(|&frame| frame != 0)?)?;
    let hash = (mix(native.into(), innermost) ^ first).wrapping_mul(ODD);
    Some((hash >> (64 - HINT_BITS)) as usize)
}

#[inline(always)]
fn hash_in_place(layout: &Layout, memory: &mut InPlace, native: u32, first: u64) -> Option<u64> {
    let mut hash = native.into();
    let mut frame = first;
    for _ in 0..MAX_FRAMES {
        if frame == 0 {
            break;
        }
        hash = mix(hash, Activation::of(layout, memory, frame)?);
        frame = memory.field(frame, layout.frame_previous)?;
    }
    Some(hash)
}

#[inline(always)]
fn mix(hash: u64, frame: Activation) -> u64 {
    let own = (frame.code() ^ frame.position.rotate_left(40)).wrapping_mul(ODD);
    hash.rotate_left(23).wrapping_add(own)
}

impl Interpreter {
    /// The words that tell these frames' code objects from any that may take their places. Each comes
    /// once, and after the one that points to it.
    fn words_of_code(&self, memory: &mut Copies, links: &[Link]) -> Option<Box<[Word]>> {
        let layout = &self.layout;
        let mut addresses = Vec::new();
        for code in links.iter().filter(|link| !link.is_entry).map(|link| link.activation.code()) {
            for field in [layout.code_name, layout.code_file] {
                addresses.push(code + field);
                let text = memory.field(code, field)?;
                self.add_words_of_text(memory, text, &mut addresses)?;
            }
        }
        let mut seen = FxHashSet::default();
        addresses.retain(|&address| seen.insert(address));
        let word = |address| Some(Word { address, value: memory.word(address)? });
        addresses.into_iter().map(word).collect()
    }

    /// A string's hash stands for it, if it has one yet.
    fn add_words_of_text(
        &self,
        memory: &mut Copies,
        text: u64,
        words: &mut Vec<u64>,
    ) -> Option<()> {
        let fields = text + self.layout.object_head;
        if memory.field(fields, TEXT_HASH)? != NO_HASH {
            words.push(fields + TEXT_HASH);
            return Some(());
        }
        let characters = self.characters(memory, text);
        // ASCII ends in a zero, at which any shorter string differs from it.
        if !characters.as_ref().is_some_and(|own| own.is_ascii) {
            words.extend([fields, fields + TEXT_STATE]);
        }
        if let Some(characters) = characters {
            let bytes = (characters.count.min(MAX_FILE_BYTES as u64) + 1) * characters.width;
            words.extend((characters.address..characters.address + bytes).step_by(8));
        }
        Some(())
    }
}
