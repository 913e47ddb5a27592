//! Finds the exception that has ended a script.
//!
//! By the time that mpi4py calls `MPI_Finalize`, the interpreter has freed everything. But from just
//! before it reports an uncaught exception until it clears its modules, it has that in
//! `sys.last_value` and `sys.last_traceback`. The probe looks there at moments in between.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use laggard_format::python::{Exception, PythonFrame};
use laggard_format::sample::MAX_FRAMES;

use super::chain::{Activation, OwnState};
use super::layout::{Linkage, THREAD_INTERPRETER};
use super::memory::{Copies, Memory};
use super::objects::Text;
use super::{Interpreter, interpreter};
use crate::lock::Lock;

// Offsets from the end of an object's head.
/// `PyDictObject.ma_keys`.
const DICTIONARY_KEYS: u64 = 16;
/// `PyTypeObject.tp_name`.
const TYPE_NAME: u64 = 8;
/// `PyBaseExceptionObject.args`.
const EXCEPTION_ARGUMENTS: u64 = 8;
/// `PyTracebackObject.tb_next`, `.tb_frame` and `.tb_lasti`.
const TRACEBACK_NEXT: u64 = 0;
const TRACEBACK_FRAME: u64 = 8;
const TRACEBACK_OFFSET: u64 = 16;
/// `PyFrameObject.f_back` and `.f_frame`, from 3.11 on.
const FRAME_CALLER: u64 = 0;
const FRAME_DATA: u64 = 8;

/// The names are added to `sys` as the exception is reported, so they are among this many latest.
const LATEST_ENTRIES: u64 = 8;
/// An `OSError` has its text after a number.
const MAX_ARGUMENTS: u64 = 2;
/// A traceback is no longer than the limit of recursion, which is rarely raised this far.
const MAX_TRACEBACK: usize = 1 << 14;
const MAX_CLASS_BYTES: usize = 100;
const MAX_MESSAGE_BYTES: usize = 200;

struct Uncaught {
    class: Text<MAX_CLASS_BYTES>,
    message: Text<MAX_MESSAGE_BYTES>,
    /// Outermost first. Of a longer traceback, the last is still the innermost.
    frames: [u64; MAX_FRAMES],
    depth: usize,
}

static LATEST: Lock<Option<Uncaught>> = Lock::new(None);
static IS_FOUND: AtomicBool = AtomicBool::new(false);
static IS_NEW: AtomicBool = AtomicBool::new(false);

/// Keeps the exception that the calling thread's interpreter reports, if there is one. It neither
/// locks nor allocates, and needs a work stack.
#[inline(never)]
pub fn look_for_exception() {
    if !IS_FOUND.load(Relaxed)
        && let Some(uncaught) = interpreter().and_then(Interpreter::uncaught)
        && let Some(mut latest) = LATEST.try_lock()
    {
        *latest = Some(uncaught);
        IS_FOUND.store(true, Relaxed);
        IS_NEW.store(true, Relaxed);
    }
}

pub(super) fn is_new() -> bool {
    IS_NEW.load(Relaxed)
}

/// The exception, once.
pub(super) fn take() -> Option<Exception> {
    let uncaught = IS_NEW.swap(false, Relaxed).then(|| LATEST.lock().take())??;
    Some(Exception {
        class: String::from_utf8_lossy(uncaught.class.bytes()).into(),
        message: String::from_utf8_lossy(uncaught.message.bytes()).into(),
        frames: uncaught.frames[..uncaught.depth].iter().rev().copied().collect(),
    })
}

/// The entries of a dictionary, in the order of their insertion. Each ends in a key and its value.
struct Entries {
    first: u64,
    count: u64,
    bytes_each: u64,
}

impl Interpreter {
    fn uncaught(&self) -> Option<Uncaught> {
        let memory = &mut Copies::new();
        let state = OwnState::find(&self.layout, memory)?;
        let shared = memory.field(state.address, THREAD_INTERPRETER)?;
        let sys = memory.field(shared, self.layout.interpreter_sys)?;
        let traceback = self.recent_entry(memory, sys, b"last_traceback")?;
        let value = self.recent_entry(memory, sys, b"last_value")?;
        let class = self.type_of(memory, value)?;
        let class_name = self.own_field(memory, class, TYPE_NAME)?;
        let mut uncaught = Uncaught {
            class: Text::of_c_string(memory, class_name)?,
            message: self.message(memory, value).unwrap_or(Text::EMPTY),
            frames: [0; MAX_FRAMES],
            depth: 0,
        };
        self.read_traceback(memory, traceback, &mut uncaught)?;
        Some(uncaught)
    }

    /// `None` unless it begins at a thread's first frame. Test runners and consoles leave exceptions
    /// that they have caught in the same place.
    fn read_traceback(&self, memory: &mut Copies, first: u64, into: &mut Uncaught) -> Option<()> {
        let layout = &self.layout;
        let mut entry = first;
        for _ in 0..MAX_TRACEBACK {
            let object = self.own_field(memory, entry, TRACEBACK_FRAME)?;
            let frame = match layout.linkage {
                Linkage::OneCallEach => object,
                _ => self.own_field(memory, object, FRAME_DATA)?,
            };
            if entry == first && self.has_caller(memory, object, frame)? {
                return None;
            }
            let code = Activation::of(layout, memory, frame)?.code();
            let code = self.code_number(memory, code)?;
            let offset = self.own_field(memory, entry, TRACEBACK_OFFSET)? as u32;
            into.depth = (into.depth + 1).min(MAX_FRAMES);
            into.frames[into.depth - 1] = PythonFrame::Running { code, offset }.word();
            entry = self.own_field(memory, entry, TRACEBACK_NEXT)?;
            if entry == 0 {
                break;
            }
        }
        Some(())
    }

    /// From 3.11 on, the link to the caller moves from a frame to its object as the frame ends.
    fn has_caller(&self, memory: &mut Copies, object: u64, frame: u64) -> Option<bool> {
        let is_apart = self.layout.linkage != Linkage::OneCallEach;
        let of_object = if is_apart { self.own_field(memory, object, FRAME_CALLER)? } else { 0 };
        Some(of_object != 0 || memory.field(frame, self.layout.frame_previous)? != 0)
    }

    fn message(&self, memory: &mut Copies, exception: u64) -> Option<Text<MAX_MESSAGE_BYTES>> {
        let arguments = self.own_field(memory, exception, EXCEPTION_ARGUMENTS)?;
        let count = self.own_field(memory, arguments, 0)?;
        (0..count.min(MAX_ARGUMENTS)).find_map(|index| {
            let argument = memory.field(arguments, self.layout.tuple_items + 8 * index)?;
            self.text(memory, argument)
        })
    }

    /// The value of a name that is among the latest in a dictionary.
    fn recent_entry(&self, memory: &mut Copies, dictionary: u64, name: &[u8]) -> Option<u64> {
        let Entries { first, count, bytes_each } = self.entries(memory, dictionary)?;
        (count.saturating_sub(LATEST_ENTRIES)..count).find_map(|index| {
            let end = first.wrapping_add((index + 1).wrapping_mul(bytes_each));
            let key = memory.word(end.wrapping_sub(16)).filter(|&key| key != 0)?;
            self.text::<MAX_CLASS_BYTES>(memory, key).filter(|key| key.bytes() == name)?;
            memory.word(end.wrapping_sub(8))
        })
    }

    /// The entries follow the fields of `PyDictKeysObject` and a table of indices.
    fn entries(&self, memory: &mut Copies, dictionary: u64) -> Option<Entries> {
        let keys = self.own_field(memory, dictionary, DICTIONARY_KEYS)?;
        let sizes = memory.field(keys, 8)?;
        if self.layout.minor < 11 {
            // `dk_size` indices of as few bytes as can count them. `sys` has under 65,536.
            let index_bytes = sizes.wrapping_mul(if sizes <= 0xff { 1 } else { 2 });
            let first = keys.wrapping_add(40).wrapping_add(index_bytes);
            return Some(Entries { first, count: memory.field(keys, 32)?, bytes_each: 24 });
        }
        let [_, log2_index_bytes, kind, ..] = sizes.to_le_bytes();
        let first = keys.wrapping_add(32).wrapping_add(1u64.checked_shl(log2_index_bytes.into())?);
        // Where all keys are strings, entries have no hash.
        let bytes_each = if kind == 0 { 24 } else { 16 };
        Some(Entries { first, count: memory.field(keys, 24)?, bytes_each })
    }
}
