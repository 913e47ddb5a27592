//! Where each version of CPython keeps what is read of it, as offsets in bytes on 64-bit Linux.
//!
//! The numbers are `offsetof` in CPython's own headers, and are the same in the first and the latest
//! release of each version. From 3.13 on they are not, and the interpreter lists them itself in
//! `_Py_DebugOffsets`, at the start of `_PyRuntime`. Then only the places in that list are fixed.

use super::memory::Memory;

/// `PyThreadState.prev` and `.next`, by which an interpreter lists its threads.
pub const THREAD_NEIGHBOURS: [u64; 2] = [0, 8];
/// `PyThreadState.interp`.
pub const THREAD_INTERPRETER: u64 = 16;

/// How frames are tied to the native calls of the evaluation function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// 3.9 and 3.10: each frame has a call of its own.
    OneCallEach,
    /// 3.11: each call has a `_PyCFrame` on the native stack, and marks its first frame `is_entry`.
    Marked,
    /// From 3.12 on: each call begins with a frame that is on the native stack and runs no code.
    EntryFrames,
}

/// A thread of free-threaded 3.14 may run a copy of the bytecode.
#[derive(Clone, Copy, Debug)]
pub struct BytecodeCopies {
    /// `_PyInterpreterFrame.tlbc_index`.
    pub frame_index: u64,
    /// `PyCodeObject.co_tlbc`.
    pub code_copies: u64,
}

/// The offsets of one interpreter.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The 11 of Python 3.11.
    pub minor: u8,
    pub linkage: Linkage,

    /// `_PyRuntimeState._finalizing`.
    pub runtime_finalizing: u64,
    /// `PyInterpreterState.gc.collecting`.
    pub interpreter_collecting: u64,
    /// `PyInterpreterState.sysdict`.
    pub interpreter_sys: u64,

    /// `PyThreadState.thread_id`.
    pub thread_id: u64,
    /// `PyThreadState.frame`, `.cframe` or `.current_frame`.
    pub thread_top: u64,
    /// `_PyCFrame.current_frame`, if the thread's top is such a structure. `.previous` follows it.
    pub top_frame: Option<u64>,

    /// `f_back` or `previous`.
    pub frame_previous: u64,
    /// `f_code` or `f_executable`.
    pub frame_code: u64,
    /// `f_lasti`, `prev_instr` or `instr_ptr`.
    pub frame_position: u64,
    /// `is_entry` or `owner`, as the linkage needs.
    pub frame_mark: u64,

    /// `co_qualname`, or before 3.11 `co_name`.
    pub code_name: u64,
    /// `co_filename`.
    pub code_file: u64,
    /// `co_firstlineno`.
    pub code_first_line: u64,
    /// `co_linetable`, or in 3.9 `co_lnotab`.
    pub code_lines: u64,
    /// `co_code_adaptive`, from 3.11 on.
    pub code_instructions: u64,
    pub bytecode_copies: Option<BytecodeCopies>,

    /// `sizeof(PyObject)`. The type is its last word, and every object's own fields follow it.
    pub object_head: u64,
    /// `sizeof(PyASCIIObject)`.
    pub ascii_head: u64,
    /// `sizeof(PyCompactUnicodeObject)`.
    pub unicode_head: u64,
    /// The bit of `PyASCIIObject.state` at which `kind` begins. `compact` and `ascii` follow it.
    pub text_kind_bit: u32,
    /// `PyTupleObject.ob_item`.
    pub tuple_items: u64,
}

const PYTHON_3_9: Layout = Layout {
    minor: 9,
    linkage: Linkage::OneCallEach,
    runtime_finalizing: 16,
    interpreter_collecting: 816,
    interpreter_sys: 872,
    thread_id: 176,
    thread_top: 24,
    top_frame: None,
    frame_previous: 24,
    frame_code: 32,
    frame_position: 104,
    frame_mark: 0,
    code_name: 112,
    code_file: 104,
    code_first_line: 40,
    code_lines: 120,
    code_instructions: 0,
    bytecode_copies: None,
    object_head: 16,
    ascii_head: 48,
    unicode_head: 72,
    text_kind_bit: 2,
    tuple_items: 24,
};

const PYTHON_3_10: Layout = Layout { minor: 10, frame_position: 96, ..PYTHON_3_9 };

const PYTHON_3_11: Layout = Layout {
    minor: 11,
    linkage: Linkage::Marked,
    runtime_finalizing: 24,
    interpreter_collecting: 848,
    interpreter_sys: 904,
    thread_id: 152,
    thread_top: 56,
    top_frame: Some(8),
    frame_previous: 48,
    frame_code: 32,
    frame_position: 56,
    frame_mark: 68,
    code_name: 128,
    code_file: 112,
    code_first_line: 72,
    code_lines: 136,
    code_instructions: 184,
    ..PYTHON_3_10
};

const PYTHON_3_12: Layout = Layout {
    minor: 12,
    linkage: Linkage::EntryFrames,
    interpreter_collecting: 312,
    interpreter_sys: 352,
    thread_id: 136,
    top_frame: Some(0),
    frame_previous: 8,
    frame_code: 0,
    frame_mark: 70,
    code_first_line: 68,
    code_instructions: 192,
    ascii_head: 40,
    unicode_head: 56,
    ..PYTHON_3_11
};

/// The first word of `_Py_DebugOffsets`.
const COOKIE: u64 = u64::from_le_bytes(*b"xdebugpy");

impl Layout {
    /// `None` for a version that is not known. `runtime` is the address of `_PyRuntime`.
    pub fn of(minor: u8, runtime: u64, memory: &mut impl Memory) -> Option<Layout> {
        match minor {
            9 => Some(PYTHON_3_9),
            10 => Some(PYTHON_3_10),
            11 => Some(PYTHON_3_11),
            12 => Some(PYTHON_3_12),
            13 | 14 => Layout::as_listed(minor, runtime, memory),
            _ => None,
        }
    }

    fn as_listed(minor: u8, runtime: u64, memory: &mut impl Memory) -> Option<Layout> {
        // Takes a field's place in the list of 3.13 and in that of 3.14, counted in words.
        let mut listed = |in_3_13: u64, in_3_14: u64| {
            memory.word(runtime + 8 * if minor == 13 { in_3_13 } else { in_3_14 })
        };
        listed(0, 0).filter(|&first| first == COOKIE)?;
        let is_free_threaded_3_14 = minor == 14 && listed(2, 2)? != 0;
        let copies = BytecodeCopies { frame_index: listed(0, 38)?, code_copies: listed(0, 49)? };
        let ascii_head = listed(70, 80)?;
        Some(Layout {
            minor,
            linkage: Linkage::EntryFrames,
            runtime_finalizing: listed(4, 4)?,
            interpreter_collecting: listed(10, 11)?.checked_add(listed(72, 82)?)?,
            interpreter_sys: listed(12, 13)?,
            thread_id: listed(24, 27)?,
            thread_top: listed(23, 26)?,
            top_frame: None,
            frame_previous: listed(29, 32)?,
            frame_code: listed(30, 33)?,
            frame_position: listed(31, 34)?,
            frame_mark: listed(33, 36)?,
            code_name: listed(37, 42)?,
            code_file: listed(35, 40)?,
            code_first_line: listed(39, 44)?,
            code_lines: listed(38, 43)?,
            code_instructions: listed(43, 48)?,
            bytecode_copies: is_free_threaded_3_14.then_some(copies),
            object_head: listed(44, 50)?,
            ascii_head,
            unicode_head: ascii_head.checked_add(16)?,
            // There the flag before it takes a whole byte, so that it can be changed atomically.
            text_kind_bit: if is_free_threaded_3_14 { 8 } else { 2 },
            tuple_items: listed(51, 57)?,
        })
    }
}
