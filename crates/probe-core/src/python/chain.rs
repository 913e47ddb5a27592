//! Finds a thread's state in the interpreter, and follows its chain of frames from the innermost out.

use std::hash::Hasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use laggard_format::sample::MAX_FRAMES;
use rustc_hash::FxHasher;

use super::layout::{Layout, Linkage};
use super::memory::{Memory, WordByWord};
use super::{Interpreter, interpreter};

/// CPython's key for a thread's state is usually the first. A program that embeds it may have made
/// some before.
const MAX_KEYS: libc::pthread_key_t = 128;
/// A frame with an `owner` from this on is an entry frame.
const FIRST_ENTRY_OWNER: u8 = 3;
/// From 3.14 on, these bits of a frame's reference to its code say how it is counted.
const REFERENCE_TAG: u64 = 0b11;

/// The calling thread's `PyThreadState`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OwnState {
    /// The key of thread-specific data that it is under.
    pub key: libc::pthread_key_t,
    pub address: u64,
}

impl OwnState {
    /// `None` if the thread runs no Python. It is safe in a signal handler.
    ///
    /// Where the interpreter keeps its key differs even between releases. So all keys are tried, and
    /// the state is known by holding the thread's own id.
    pub fn find(layout: &Layout, memory: &mut impl Memory) -> Option<OwnState> {
        let id = own_id();
        let values = (0..MAX_KEYS).map(|key| OwnState { key, address: value_of(key) });
        values
            .filter(|state| state.address != 0)
            .find(|state| memory.field(state.address, layout.thread_id) == Some(id))
    }

    /// Whether the thread still has it.
    #[inline(always)]
    pub fn is_current(self) -> bool {
        value_of(self.key) == self.address
    }
}

#[inline(always)]
fn value_of(key: libc::pthread_key_t) -> u64 {
    // SAFETY: glibc answers a key that is not in use with null, and neither locks nor allocates.
    unsafe { libc::pthread_getspecific(key) }.expose_provenance() as u64
}

fn own_id() -> u64 {
    // SAFETY: it only reads the thread's register.
    unsafe { libc::pthread_self() }
}

/// What other threads need to read one thread's frames.
pub struct PythonThread {
    id: u64,
    /// The address of its state when it last looked, or 0.
    state: AtomicU64,
    /// A hash of its thread-specific data when it last found no state there.
    data_without_state: AtomicU64,
}

impl PythonThread {
    /// For the calling thread.
    pub fn own() -> PythonThread {
        let thread = PythonThread {
            id: own_id(),
            state: AtomicU64::new(0),
            data_without_state: AtomicU64::new(0),
        };
        thread.update();
        thread
    }

    /// Has the thread itself look for its state again, and says whether it has one. It is safe in a
    /// signal handler.
    pub fn update(&self) -> bool {
        interpreter().and_then(|own| self.find_state(&own.layout, &mut WordByWord)).is_some()
    }

    /// A search takes system calls, and some programs link Python but seldom start it. So one that found
    /// nothing is repeated only when the thread's data have changed.
    pub(super) fn find_state(&self, layout: &Layout, memory: &mut impl Memory) -> Option<OwnState> {
        let mut hasher = FxHasher::default();
        (0..MAX_KEYS).for_each(|key| hasher.write_u64(value_of(key)));
        let data = hasher.finish();
        let is_worth_searching = data != self.data_without_state.load(Relaxed);
        let state = is_worth_searching.then(|| OwnState::find(layout, memory)).flatten();
        self.state.store(state.map_or(0, |state| state.address), Relaxed);
        if state.is_none() {
            self.data_without_state.store(data, Relaxed);
        }
        state
    }

    /// The address of its state, unless that has gone to another.
    pub(super) fn state(&self, layout: &Layout, memory: &mut impl Memory) -> Option<u64> {
        let state = Some(self.state.load(Relaxed)).filter(|&state| state != 0)?;
        (memory.field(state, layout.thread_id)? == self.id).then_some(state)
    }
}

/// What a frame runs, and how far it has got, in the interpreter's own terms.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Activation {
    code: u64,
    /// An index or an address.
    pub position: u64,
}

impl Activation {
    #[inline(always)]
    pub fn of(layout: &Layout, memory: &mut impl Memory, frame: u64) -> Option<Activation> {
        let is_index = layout.linkage == Linkage::OneCallEach;
        let bits = if is_index { u64::from(u32::MAX) } else { u64::MAX };
        Some(Activation {
            code: memory.field(frame, layout.frame_code)?,
            position: memory.field(frame, layout.frame_position)? & bits,
        })
    }

    /// The address of its code object.
    #[inline(always)]
    pub fn code(self) -> u64 {
        self.code & !REFERENCE_TAG
    }
}

/// The address of a thread's innermost frame, or 0. `top` is the field of its state that leads there.
#[inline(always)]
pub fn innermost(layout: &Layout, memory: &mut impl Memory, top: u64) -> Option<u64> {
    layout.top_frame.map_or(Some(top), |offset| memory.field(top, offset))
}

/// How the native call is known in which the interpreter runs some frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    /// Its native frame holds this address.
    Holding(u64),
    /// It is the next call of the evaluation function.
    NextEvaluation,
}

/// One frame of a chain.
#[derive(Clone, Copy, Default)]
pub struct Link {
    pub address: u64,
    pub activation: Activation,
    /// It is an entry frame, which runs no code.
    pub is_entry: bool,
    /// If it is the outermost frame of a native call, which that is.
    pub anchor: Option<Anchor>,
}

/// A copy of a thread's frames, innermost first.
pub struct Chain {
    links: [Link; MAX_FRAMES],
    length: usize,
    /// Whether it reaches the thread's first frame.
    pub is_whole: bool,
}

impl Chain {
    pub fn empty() -> Chain {
        Chain { links: [Link::default(); MAX_FRAMES], length: 0, is_whole: false }
    }

    pub fn links(&self) -> &[Link] {
        &self.links[..self.length]
    }

    /// Copies the frames of the thread with this state. `None` if they lead to a bad address.
    pub(super) fn read(
        &mut self,
        interpreter: &Interpreter,
        memory: &mut impl Memory,
        state: u64,
    ) -> Option<()> {
        let layout = &interpreter.layout;
        let mut top = memory.field(state, layout.thread_top)?;
        let mut address = innermost(layout, memory, top)?;
        self.length = 0;
        while address != 0 && self.length < MAX_FRAMES {
            let activation = Activation::of(layout, memory, address)?;
            let mark = memory.narrow_field(address, layout.frame_mark)? as u8;
            let mut link = Link { address, activation, is_entry: false, anchor: None };
            match layout.linkage {
                Linkage::OneCallEach => link.anchor = Some(Anchor::NextEvaluation),
                Linkage::Marked if mark != 0 => {
                    link.anchor = Some(Anchor::Holding(top));
                    top = memory.field(top, layout.top_frame? + 8)?;
                }
                Linkage::EntryFrames if mark >= FIRST_ENTRY_OWNER => {
                    link.is_entry = true;
                    link.anchor = Some(Anchor::Holding(address));
                }
                Linkage::Marked | Linkage::EntryFrames => {}
            }
            self.links[self.length] = link;
            self.length += 1;
            address = memory.field(address, layout.frame_previous)?;
        }
        self.is_whole = address == 0;
        if let Some(last) = self.links[..self.length].last_mut() {
            last.anchor.get_or_insert(Anchor::NextEvaluation);
        }
        Some(())
    }
}
