//! Python in a recording: its frames in stacks, and the chunks that give them names.
//!
//! A stack is a list of words. Most are addresses of machine code, and a [`PythonFrame`] is a word
//! that no address can be. Nothing here depends on the version of Python.

use serde::{Deserialize, Serialize};

/// The top byte of a word says what it is. That of an address is 0.
const TAG_SHIFT: u32 = 56;
const RUNNING_TAG: u64 = 0x80;
const COLLECTING_TAG: u64 = 0x81;
const CODE_SHIFT: u32 = 32;

/// The number of all code that the probe had no room to name.
pub const UNNAMED_CODE: u32 = (1 << (TAG_SHIFT - CODE_SHIFT)) - 1;

/// A word of a stack that is no address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PythonFrame {
    /// The interpreter runs a function, or the body of a module or class.
    Running {
        /// The number of its [`Code`].
        code: u32,
        /// The place of the present instruction, in bytes from the code's first.
        offset: u32,
    },
    /// The thread collects garbage. This is the innermost frame.
    Collecting,
}

impl PythonFrame {
    /// The frame as a word of a stack.
    #[inline]
    pub fn word(self) -> u64 {
        match self {
            PythonFrame::Running { code, offset } => {
                RUNNING_TAG << TAG_SHIFT | u64::from(code) << CODE_SHIFT | u64::from(offset)
            }
            PythonFrame::Collecting => COLLECTING_TAG << TAG_SHIFT,
        }
    }

    /// `None` for an address.
    pub fn of_word(word: u64) -> Option<PythonFrame> {
        let code = (word >> CODE_SHIFT) as u32 & UNNAMED_CODE;
        match word >> TAG_SHIFT {
            RUNNING_TAG => Some(PythonFrame::Running { code, offset: word as u32 }),
            COLLECTING_TAG => Some(PythonFrame::Collecting),
            _ => None,
        }
    }
}

/// A Python interpreter that the process has loaded. It need not use it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interpreter {
    /// An address in its executable or library.
    pub address: u64,
    /// Whether the probe knows how to read its frames.
    pub is_known: bool,
    /// Whether the name of a [`Code`] has the classes and functions around it, as from Python 3.11 on.
    pub qualifies_names: bool,
}

/// A code object: a function, or the body of a module or class.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Code {
    /// The number that frames know it by.
    pub number: u32,
    /// Such as `Grid.refine` or `<module>`.
    pub name: String,
    /// Its file, or a name in angle brackets if it has none.
    pub file: String,
    /// The line on which it begins.
    pub first_line: u32,
    /// The offsets at which its line changes, in ascending order, each with the new line.
    pub lines: Vec<(u32, u32)>,
}

impl Code {
    /// The line of the instruction at an offset.
    pub fn line_at(&self, offset: u32) -> u32 {
        let begun = self.lines.partition_point(|&(start, _)| start <= offset);
        self.lines[..begun].last().map_or(self.first_line, |&(_, line)| line)
    }
}

/// An exception that nothing caught, so that the interpreter reported it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exception {
    /// The name of its class.
    pub class: String,
    /// The start of its first argument that is text. It may be empty.
    pub message: String,
    /// Its traceback as words of a stack, innermost first.
    pub frames: Vec<u64>,
}

#[test]
fn a_frame_is_a_word_that_no_address_is() {
    let running = PythonFrame::Running { code: UNNAMED_CODE, offset: u32::MAX };
    for frame in [running, PythonFrame::Running { code: 0, offset: 0 }, PythonFrame::Collecting] {
        assert_eq!(PythonFrame::of_word(frame.word()), Some(frame));
    }
    assert_eq!(PythonFrame::of_word(0x7fff_ffff_f000), None);
    assert_eq!(PythonFrame::of_word(0xffff_ffff_ff60_0000), None);
}
