//! MPI_T, in which the probe's performance variables and their category follow the library's own.
//!
//! Sessions are the library's. Whatever concerns an index or a handle of the probe is answered here.

pub mod categories;
pub mod variables;

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use laggard_mpi::{Abi, ToolConstants};
use laggard_probe_core::guard::shielded;

use crate::entry::Frame;
use crate::memory::{self, UnrecordedCall};
use crate::{library, session};

/// How often the application and its tools have initialised the interface and not ended it.
static USERS: AtomicI32 = AtomicI32::new(0);
static INTERFACE: OnceLock<Option<Interface>> = OnceLock::new();

laggard_probe_core::per_thread! {
    /// A tool after the probe passes each call on through it again.
    unsafe fn is_forwarding() -> &Cell<bool> = "laggard_tools"
}

/// What the probe needs to answer in the library's terms.
pub struct Interface {
    abi: Abi,
    constants: ToolConstants,
    variables: IndexMap,
    categories: IndexMap,
    category_info: categories::Info,
}

/// Puts the probe's entries among the library's. An index must keep its meaning, so what the library
/// registers after the first look comes after them.
struct IndexMap {
    count_library: extern "C" fn(*mut c_int) -> c_int,
    own: c_int,
    first: AtomicI32,
}

/// Whose an index is.
enum Index {
    Library(c_int),
    Own(usize),
    /// Out of range, which some libraries do not survive.
    Invalid,
}

impl IndexMap {
    fn new(counting: &CStr, own: usize) -> Option<IndexMap> {
        // SAFETY: the standard gives the function this type.
        let count_library = unsafe {
            std::mem::transmute::<usize, extern "C" fn(_) -> _>(library::next_function(counting)?)
        };
        Some(IndexMap { count_library, own: own as c_int, first: AtomicI32::new(c_int::MAX) })
    }

    /// How many entries the library has now.
    fn library(&self) -> c_int {
        let mut count = 0;
        (self.count_library)(&mut count);
        count
    }

    /// The probe's first index.
    fn first(&self) -> c_int {
        let count = self.library();
        self.first.fetch_min(count, Relaxed).min(count)
    }

    fn resolve(&self, index: c_int) -> Index {
        match index.saturating_sub(self.first()) {
            _ if index < 0 || index - self.own >= self.library() => Index::Invalid,
            ..0 => Index::Library(index),
            offset if offset < self.own => Index::Own(offset as usize),
            _ => Index::Library(index - self.own),
        }
    }

    /// Turns the library's indices at an address into those that the application knows.
    ///
    /// # Safety
    /// The address holds `count` ints.
    unsafe fn translate(&self, indices: usize, count: usize) {
        let first = self.first();
        for index in (0..count).map(|nth| (indices as *mut c_int).wrapping_add(nth)) {
            // SAFETY: the caller's promise.
            unsafe { *index += if *index >= first { self.own } else { 0 } };
        }
    }
}

impl Interface {
    fn detect() -> Option<Interface> {
        let abi = library::detect().ok()?.abi;
        let own = laggard_format::offered::VARIABLES.len();
        let category_info = library::next_function(c"PMPI_T_category_get_info")?;
        Some(Interface {
            // SAFETY: the standard gives the function this type.
            category_info: unsafe { std::mem::transmute::<usize, categories::Info>(category_info) },
            constants: ToolConstants::new(abi.family, library::symbol),
            variables: IndexMap::new(c"PMPI_T_pvar_get_num", own)?,
            categories: IndexMap::new(c"PMPI_T_category_get_num", 1)?,
            abi,
        })
    }
}

/// Passes a call on.
fn forward(frame: &Frame) -> c_int {
    let was_forwarding = is_forwarding().replace(true);
    // SAFETY: the arguments are the application's, but for indices in the library's numbering.
    let code = unsafe { UnrecordedCall::forward(frame) }.0;
    is_forwarding().set(was_forwarding);
    code
}

/// Lets `own` answer a call, if the probe's variables are on offer.
fn answer(frame: &mut Frame, own: impl FnOnce(&Interface, &mut Frame) -> c_int) -> c_int {
    let is_offered = memory::is_on() && !is_forwarding().get();
    if is_offered && INTERFACE.get().is_none() {
        shielded(|| _ = INTERFACE.set(Interface::detect()));
    }
    match INTERFACE.get().filter(|_| is_offered) {
        Some(Some(interface)) if USERS.load(Relaxed) > 0 => own(interface, frame),
        Some(Some(interface)) if memory::variables::holds_interface() => {
            interface.constants.err_not_initialized
        }
        _ => forward(frame),
    }
}

/// `(required, provided)`
pub unsafe extern "C-unwind" fn init(frame: &mut Frame) -> c_int {
    if !session::is_aside() {
        shielded(memory::start);
    }
    let code = forward(frame);
    if code == 0 && !is_forwarding().get() {
        USERS.fetch_add(1, Relaxed);
    }
    code
}

/// `MPI_T_finalize`.
pub unsafe extern "C-unwind" fn finalize(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| {
        let code = forward(frame);
        if code == 0 && USERS.fetch_sub(1, Relaxed) == 1 {
            interface.variables.first.store(c_int::MAX, Relaxed);
            interface.categories.first.store(c_int::MAX, Relaxed);
            variables::close_all();
        }
        code
    })
}

/// Adds the probe's entries to the number that the library gives.
fn count(numbering: &IndexMap, frame: &Frame) -> c_int {
    let code = forward(frame);
    if code == 0 && frame.word(0) != 0 {
        numbering.first();
        // SAFETY: the library has just written it.
        unsafe { *(frame.word(0) as *mut c_int) += numbering.own };
    }
    code
}

/// Writes a result, unless the caller does not want it.
///
/// # Safety
/// The address is null, or of a `T`.
unsafe fn put<T>(address: usize, value: T) {
    if address != 0 {
        // SAFETY: the caller's promise.
        unsafe { (address as *mut T).write(value) };
    }
}

/// Returns a text in arguments `buffer` and `buffer + 1`, by the standard's rules: with no room,
/// only the length that it needs.
///
/// # Safety
/// These are a buffer and a pointer to its length, or null.
unsafe fn put_text(frame: &Frame, buffer: usize, text: &str) {
    let (buffer, length) = (frame.word(buffer) as *mut u8, frame.word(buffer + 1) as *mut c_int);
    // SAFETY: the caller's promise.
    unsafe {
        let Some(length) = length.as_mut() else { return };
        let mut bytes = text.len();
        if !buffer.is_null() && *length > 0 {
            bytes = bytes.min(*length as usize - 1);
            buffer.copy_from_nonoverlapping(text.as_ptr(), bytes);
            buffer.add(bytes).write(0);
        }
        *length = bytes as c_int + 1;
    }
}

/// Whether the first argument is this name.
///
/// # Safety
/// It is a C string, or null.
unsafe fn asks_for(frame: &Frame, name: &str) -> bool {
    // SAFETY: the caller's promise.
    frame.word(0) != 0
        && unsafe { CStr::from_ptr(frame.word(0) as _) }.to_bytes() == name.as_bytes()
}

/// Passes on a search by name, whose last argument gets an index.
fn forward_search(numbering: &IndexMap, frame: &Frame) -> c_int {
    let code = forward(frame);
    if code == 0 {
        // SAFETY: the library has just written it.
        unsafe { numbering.translate(frame.last(), 1) };
    }
    code
}

/// Passes a call on with the library's index as argument `position`.
fn forward_with(frame: &mut Frame, position: usize, index: c_int) -> c_int {
    // SAFETY: the library checks an index.
    unsafe { frame.set(position, index as usize) };
    forward(frame)
}
