//! Reads the frames of a CPython interpreter in this process, and puts them into stacks.
//!
//! It only reads. It calls no function of the interpreter, changes none of its memory and never takes
//! the GIL. Nor does it need Python when it is built, or more than exported symbols when it runs.
//!
//! | Step | Module |
//! |---|---|
//! | Find the interpreter, and the offsets of its version | here, [`layout`] |
//! | Find a thread's state, and follow its chain of frames | [`chain`] |
//! | Give each code object a number, and keep its names for the recording | [`codes`], [`lines`] |
//! | Put the frames among the native ones | [`stack`] |
//! | Know an MPI call's path again without all that | [`paths`] |
//!
//! A signal can come while a frame is half built or freed, and another thread's frames change at any
//! time. So everything is [copied by the kernel](memory), which cannot fault, and is checked before
//! it is believed. Only [`paths`] reads in place, and says why it may.

mod chain;
mod codes;
mod exception;
mod layout;
mod lines;
mod memory;
mod objects;
mod paths;
mod script;
mod stack;

use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use laggard_format::chunk::{self, Kind};
use laggard_format::python;

pub use self::chain::PythonThread;
use self::codes::Codes;
pub use self::exception::look_for_exception;
use self::layout::Layout;
use self::memory::{Memory, WordByWord};
pub use self::paths::{PythonPath, PythonPaths};
pub use self::script::script_name;
pub use self::stack::{collect, collect_any, collect_blocked, collect_running};
use crate::loader::{self, Dynamic, Loaded};

/// The function in which CPython runs all bytecode.
const EVALUATION: &CStr = c"_PyEval_EvalFrameDefault";
/// A function of each interpreter whose frames cannot be read: old CPython, PyPy and GraalPy.
const SIGNS_OF_OTHERS: [&CStr; 3] =
    [c"PyEval_EvalFrameEx", c"pypy_setup_home", c"GraalPyObject_Free"];

static FOUND: OnceLock<Found> = OnceLock::new();
static IS_RECORDED: AtomicBool = AtomicBool::new(false);

/// The first interpreter that the process has loaded.
struct Found {
    /// An address in it.
    address: u64,
    /// `None` if its frames cannot be read.
    known: Option<Interpreter>,
}

/// A CPython whose frames can be read. It may have been unloaded, so its addresses are only compared,
/// or read through the kernel.
struct Interpreter {
    layout: Layout,
    /// The addresses of its executable or library.
    module: Range<u64>,
    /// Those of [`EVALUATION`].
    evaluation: Range<u64>,
    runtime: u64,
    code_type: u64,
    text_type: u64,
    codes: Codes,
}

#[inline(always)]
fn interpreter() -> Option<&'static Interpreter> {
    FOUND.get()?.known.as_ref()
}

/// Whether the process has an interpreter whose frames can be read. It is safe in a signal handler.
#[inline(always)]
pub fn is_present() -> bool {
    interpreter().is_some()
}

/// Looks for an interpreter among the loaded modules, unless there is one. The caller is shielded.
pub fn detect() {
    if FOUND.get().is_some() {
        return;
    }
    let mut executable = None;
    let found = loader::find(|module| {
        let dynamic = module.dynamic()?;
        let executable = executable.get_or_insert_with(|| Variables::defined_in(&dynamic));
        let mut signs = [EVALUATION].into_iter().chain(SIGNS_OF_OTHERS);
        let address = signs.find_map(|name| dynamic.definition(name))? as u64;
        Some(Found { address, known: Interpreter::in_module(module, &dynamic, executable) })
    });
    if let Some(found) = found.flatten() {
        let _ = FOUND.set(found);
    }
}

/// The addresses of CPython's variables in one module.
struct Variables {
    runtime: Option<usize>,
    code_type: Option<usize>,
    text_type: Option<usize>,
}

impl Variables {
    fn defined_in(dynamic: &Dynamic) -> Variables {
        Variables {
            runtime: dynamic.definition(c"_PyRuntime"),
            code_type: dynamic.definition(c"PyCode_Type"),
            text_type: dynamic.definition(c"PyUnicode_Type"),
        }
    }
}

impl Interpreter {
    /// A variable that the `executable` has a copy of is used there.
    fn in_module(
        module: &Loaded,
        dynamic: &Dynamic,
        executable: &Variables,
    ) -> Option<Interpreter> {
        let own = Variables::defined_in(dynamic);
        let runtime = executable.runtime.or(own.runtime)? as u64;
        let start = dynamic.definition(EVALUATION)? as u64;
        // SAFETY: the entry is in the table of a module that stays loaded during the visit.
        let length = unsafe { dynamic.entry(EVALUATION)?.read() }.st_size;
        Some(Interpreter {
            layout: Layout::of(minor_version(dynamic)?, runtime, &mut WordByWord)?,
            module: module.span(),
            evaluation: start..start + length,
            runtime,
            code_type: executable.code_type.or(own.code_type)? as u64,
            text_type: executable.text_type.or(own.text_type)? as u64,
            codes: Codes::new()?,
        })
    }
}

/// The 11 of Python 3.11. `None` before 3.9, and for alphas and betas, whose layouts still change.
fn minor_version(dynamic: &Dynamic) -> Option<u8> {
    const RELEASE_CANDIDATE: u8 = 0xc;
    let Some(variable) = dynamic.definition(c"Py_Version") else {
        // Before 3.11 only a function gives it, so it is told by what each version added.
        let additions = [(10, c"Py_NewRef"), (9, c"PyFrame_GetCode")];
        let latest = additions.into_iter().find(|(_, name)| dynamic.entry(name).is_some());
        return latest.map(|(minor, _)| minor);
    };
    let [major, minor, _, release] = (WordByWord.word(variable as u64)? as u32).to_be_bytes();
    (major == 3 && release >> 4 >= RELEASE_CANDIDATE).then_some(minor)
}

/// Whether [`put_news`] has anything to add.
pub fn has_news() -> bool {
    FOUND.get().is_some() && !IS_RECORDED.load(Relaxed)
        || interpreter().is_some_and(|own| own.codes.has_new() || exception::is_new())
}

/// Appends the chunks for all that has been found since the last time. One thread calls it at a time.
pub fn put_news(chunks: &mut Vec<u8>) {
    /// With the longest tables of lines, this many codes still fit in a chunk.
    const CODES_PER_CHUNK: usize = 64;
    let Some(found) = FOUND.get() else { return };
    if !IS_RECORDED.swap(true, Relaxed) {
        let description = python::Interpreter {
            address: found.address,
            is_known: found.known.is_some(),
            qualifies_names: found.known.as_ref().is_some_and(|own| own.layout.minor >= 11),
        };
        chunk::put(chunks, Kind::Interpreter, 0, &chunk::to_json(&description));
    }
    let Some(interpreter) = &found.known else { return };
    let exception = exception::take();
    for codes in interpreter.codes.take_new(interpreter.layout.minor).chunks(CODES_PER_CHUNK) {
        chunk::put(chunks, Kind::PythonCode, 0, &chunk::to_json(&codes));
    }
    if let Some(exception) = exception {
        chunk::put(chunks, Kind::PythonException, 0, &chunk::to_json(&exception));
    }
}
