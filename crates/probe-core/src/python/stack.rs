//! Walks a stack with its Python frames in their places among the native ones.
//!
//! The interpreter runs a *group* of one or more frames in each native call of its evaluation
//! function, and the group's [`Anchor`] says which call that is. The group takes that call's place.
//! The native frames between two groups are a *stretch*. One that is all the interpreter's own says
//! nothing and is left out, as it would take most of the room. The loader hides the rest of those.
//!
//! Where the native walk is lost, as in generated code, the remaining Python frames still follow.
//!
//! Nothing here locks or allocates. It needs a work stack.

use laggard_format::python::PythonFrame;
use laggard_format::sample::MAX_FRAMES;

use super::chain::{Anchor, Chain, OwnState, PythonThread};
use super::layout::{THREAD_INTERPRETER, THREAD_NEIGHBOURS};
use super::memory::{Copies, Memory};
use super::{Interpreter, interpreter};
use crate::modules;
use crate::unwind::{AnyStack, StackMemory, Stop, Walk, Walked};

/// The most native frames that are walked. Python 3.9 takes about seven for one of its own.
const MAX_STEPS: usize = 8 * MAX_FRAMES;
/// A stretch keeps this many frames at its inner end, so that native recursion leaves room for Python…
const INNER_END: usize = 96;
/// …and this many at its outer end.
const OUTER_END: usize = 32;

/// Like [`Walk::collect`] on the calling thread, if that runs Python.
#[inline(always)]
pub fn collect(walk: Walk, stack: &mut impl StackMemory, frames: &mut [u64]) -> Option<Walked> {
    collect_for(interpreter()?, Subject::Own(None), walk, stack, frames)
}

/// The calling thread's stack, whose bounds need not be known, with Python frames if it has any.
#[inline(always)]
pub fn collect_any(mut walk: Walk, frames: &mut [u64]) -> Walked {
    let mut stack = AnyStack::default();
    collect(walk, &mut stack, frames)
        .unwrap_or_else(|| walk.collect(&mut stack, frames, &mut |_| {}))
}

/// Like [`collect`] for a sample, which also keeps `thread` up to date.
#[inline(always)]
pub fn collect_running(
    thread: &PythonThread,
    walk: Walk,
    stack: &mut impl StackMemory,
    frames: &mut [u64],
) -> Option<Walked> {
    collect_for(interpreter()?, Subject::Own(Some(thread)), walk, stack, frames)
}

/// The same for another thread, which is blocked.
pub fn collect_blocked(
    thread: &PythonThread,
    walk: Walk,
    stack: &mut impl StackMemory,
    frames: &mut [u64],
) -> Option<Walked> {
    collect_for(interpreter()?, Subject::Other(thread), walk, stack, frames)
}

/// Whose stack is walked.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Own(Option<&'a PythonThread>),
    Other(&'a PythonThread),
}

#[inline(never)]
fn collect_for(
    interpreter: &Interpreter,
    subject: Subject,
    mut walk: Walk,
    stack: &mut impl StackMemory,
    frames: &mut [u64],
) -> Option<Walked> {
    let mut memory = Copies::new();
    let (state, is_collecting) = match subject {
        Subject::Own(thread) => {
            let state = match thread {
                Some(thread) => thread.find_state(&interpreter.layout, &mut memory),
                None => OwnState::find(&interpreter.layout, &mut memory),
            };
            let state = state?.address;
            (state, interpreter.is_collecting(&mut memory, state, walk.address()) == Some(true))
        }
        Subject::Other(thread) => (thread.state(&interpreter.layout, &mut memory)?, false),
    };
    let mut python = NamedChain::empty();
    let is_read = python.read(interpreter, &mut memory, state).is_some();

    let marks = usize::from(is_collecting);
    frames.get_mut(..marks)?.fill(PythonFrame::Collecting.word());
    let walked = python.merge(interpreter, &mut walk, stack, &mut frames[marks..]);
    let stop = if is_read { walked.stop } else { Stop::Lost };
    Some(Walked { depth: marks + walked.depth, stop })
}

impl Interpreter {
    /// Whether the thread with this state, which is at `instruction`, collects garbage.
    ///
    /// The interpreter notes only that some thread does. That one holds the GIL, without which no other
    /// runs the interpreter's code.
    fn is_collecting(&self, memory: &mut Copies, state: u64, instruction: u64) -> Option<bool> {
        let shared = memory.field(state, THREAD_INTERPRETER)?;
        let is_any = memory.narrow_field(shared, self.layout.interpreter_collecting)? as u32 == 1;
        let is_alone = THREAD_NEIGHBOURS.iter().all(|&own| memory.field(state, own) == Some(0));
        Some(is_any && (is_alone || self.module.contains(&instruction)))
    }
}

/// A thread's frames, each with its word for a stack.
pub(super) struct NamedChain {
    pub chain: Chain,
    words: [u64; MAX_FRAMES],
}

impl NamedChain {
    #[inline(always)]
    pub fn empty() -> NamedChain {
        NamedChain { chain: Chain::empty(), words: [0; MAX_FRAMES] }
    }

    /// `None`, and no frames, if they make no sense.
    pub fn read(
        &mut self,
        interpreter: &Interpreter,
        memory: &mut Copies,
        state: u64,
    ) -> Option<()> {
        let named = (self.chain.read(interpreter, memory, state))
            .and_then(|()| interpreter.name_frames(memory, self.chain.links(), &mut self.words));
        if named.is_none() {
            self.chain = Chain::empty();
        }
        named
    }

    /// Fills `frames` with these and the walk's, from the innermost outwards.
    pub fn merge(
        &self,
        interpreter: &Interpreter,
        walk: &mut Walk,
        stack: &mut impl StackMemory,
        frames: &mut [u64],
    ) -> Walked {
        let mut merged = Merged { frames, depth: 0, stretch: 0, is_worth_keeping: true };
        let mut groups = self.groups().peekable();
        let mut stop = Stop::Lost;
        for steps in 0..MAX_STEPS {
            let address = walk.address();
            let step = walk.step(stack, &mut |_| {});
            let is_interpreters = interpreter.module.contains(&address);
            let mut is_replaced = false;
            while let Some(group) = groups.next_if(|group| match group.anchor {
                Anchor::Holding(held) => is_interpreters && held < walk.registers.stack,
                Anchor::NextEvaluation => !is_replaced && interpreter.evaluation.contains(&address),
            }) {
                merged.add_group(group.words);
                is_replaced = true;
            }
            // Code without tables may have led to a word that is no address at all.
            let is_address = step.is_ok() || steps == 0 || modules::find(address).is_some();
            if is_address && !is_replaced {
                merged.add_native(address, is_interpreters);
            }
            if let Err(reason) = step {
                stop = reason;
                break;
            }
            if merged.is_full() || !self.chain.is_whole && is_replaced && groups.peek().is_none() {
                break;
            }
        }
        groups.for_each(|group| merged.add_group(group.words));
        if !self.chain.links().is_empty() {
            stop = if self.chain.is_whole { Stop::Root } else { Stop::Lost };
        }
        Walked { depth: merged.depth, stop: if merged.is_full() { Stop::Lost } else { stop } }
    }

    fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        let mut words = &self.words[..];
        let groups = self.chain.links().split_inclusive(|link| link.anchor.is_some());
        groups.filter_map(move |links| {
            Some(Group { words: words.split_off(..links.len())?, anchor: links.last()?.anchor? })
        })
    }
}

struct Group<'a> {
    words: &'a [u64],
    anchor: Anchor,
}

/// A stack in the making.
struct Merged<'a> {
    frames: &'a mut [u64],
    depth: usize,
    /// Where the present stretch begins.
    stretch: usize,
    /// Whether that is the innermost, or has more than the interpreter's frames.
    is_worth_keeping: bool,
}

impl Merged<'_> {
    fn is_full(&self) -> bool {
        self.depth == self.frames.len()
    }

    fn push(&mut self, word: u64) {
        if let Some(frame) = self.frames.get_mut(self.depth) {
            *frame = word;
            self.depth += 1;
        }
    }

    fn add_native(&mut self, address: u64, is_interpreters: bool) {
        self.is_worth_keeping |= !is_interpreters;
        if self.depth - self.stretch == INNER_END + OUTER_END {
            let middle = self.stretch + INNER_END;
            self.frames.copy_within(middle + 1..self.depth, middle);
            self.depth -= 1;
        }
        self.push(address);
    }

    fn add_group(&mut self, words: &[u64]) {
        if !self.is_worth_keeping {
            self.depth = self.stretch;
        }
        words.iter().filter(|&&word| word != 0).for_each(|&word| self.push(word));
        self.stretch = self.depth;
        self.is_worth_keeping = false;
    }
}
