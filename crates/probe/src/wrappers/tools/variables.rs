//! The probe's performance variables, and the handles to them.

use std::ffi::c_int;

use laggard_format::offered::{VARIABLES, VariableKind};
use laggard_mpi::Class;
use laggard_probe_core::guard::guarded;
use laggard_probe_core::ledger::Figures;
use laggard_probe_core::lock::Lock;

use super::{
    Index, Interface, answer, asks_for, forward, forward_search, forward_with, put, put_text,
};
use crate::entry::Frame;
use crate::memory;

/// A handle is the address of one of these, so it is none of the library's.
struct OpenVariable {
    session: usize,
    variable: usize,
    /// A counter starts at 0 for each handle.
    start: u64,
}

#[allow(clippy::vec_box, reason = "the addresses are given out")]
static HANDLES: Lock<Vec<Box<OpenVariable>>> = Lock::new(Vec::new());

fn address(open: &OpenVariable) -> usize {
    std::ptr::from_ref(open).addr()
}

pub(super) fn close_all() {
    guarded(|| HANDLES.lock().clear());
}

fn value(variable: usize) -> u64 {
    let Figures { levels, peaks, calls } = memory::figures().unwrap_or_default();
    let sizes = [levels.total(), peaks.total, levels.heap, levels.mapped()];
    sizes.into_iter().chain(calls).nth(variable).unwrap_or(0)
}

fn class(interface: &Interface, measure: VariableKind) -> c_int {
    interface.constants.class_code(match measure {
        VariableKind::Level => Class::Level,
        VariableKind::Peak => Class::HighWatermark,
        VariableKind::Counter => Class::Counter,
    })
}

/// `(number)`
pub unsafe extern "C-unwind" fn count(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| super::count(&interface.variables, frame))
}

/// `(index, name, length, verbosity, class, type, enumeration, description, length, binding,
/// read-only, continuous, atomic)`
pub unsafe extern "C-unwind" fn info(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| {
        let variable = match interface.variables.resolve(frame.int(0)) {
            Index::Library(index) => return forward_with(frame, 0, index),
            Index::Own(variable) => variable,
            Index::Invalid => return interface.constants.err_invalid_index,
        };
        let constants = &interface.constants;
        let Some(&(name, measure, description)) = VARIABLES.get(variable) else {
            return constants.err_invalid_index;
        };
        let datatype = constants.unsigned_long_long().0;
        let class = class(interface, measure);
        let ints = [constants.user_basic, class, constants.no_object, 1, 1, 0];
        // SAFETY: the standard gives the arguments these types.
        unsafe {
            put_text(frame, 1, name);
            put_text(frame, 7, description);
            [3, 4, 9, 10, 11, 12]
                .into_iter()
                .zip(ints)
                .for_each(|(at, int)| put(frame.word(at), int));
            match interface.abi.handle_size {
                4 => put(frame.word(5), datatype as u32),
                _ => put(frame.word(5), datatype),
            }
            put(frame.word(6), 0usize);
        }
        0
    })
}

/// `(name, class, index)`
pub unsafe extern "C-unwind" fn index(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| {
        let is_asked = |&(name, measure, _): &(&str, VariableKind, &str)| {
            // SAFETY: the first argument is a name.
            class(interface, measure) == frame.int(1) && unsafe { asks_for(frame, name) }
        };
        match VARIABLES.iter().position(is_asked) {
            None => forward_search(&interface.variables, frame),
            Some(_) if frame.last() == 0 => interface.constants.err_invalid,
            Some(variable) => {
                // SAFETY: the last argument is for the index.
                unsafe { put(frame.last(), interface.variables.first() + variable as c_int) };
                0
            }
        }
    })
}

/// `(session, index, object, handle, count)`
pub unsafe extern "C-unwind" fn open(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| match interface.variables.resolve(frame.int(1)) {
        Index::Library(index) => forward_with(frame, 1, index),
        Index::Invalid => interface.constants.err_invalid_index,
        Index::Own(_) if frame.word(0) == 0 => interface.constants.err_invalid_session,
        Index::Own(_) if frame.word(3) == 0 => interface.constants.err_invalid,
        Index::Own(variable) => {
            let is_counter = matches!(VARIABLES.get(variable), Some((_, VariableKind::Counter, _)));
            let start = if is_counter { value(variable) } else { 0 };
            let handle = guarded(|| {
                let open = Box::new(OpenVariable { session: frame.word(0), variable, start });
                let handle = address(&open);
                HANDLES.lock().push(open);
                handle
            });
            let Some(handle) = handle else { return interface.constants.err_invalid };
            // SAFETY: the standard gives the arguments these types.
            unsafe {
                put(frame.word(3), handle);
                put::<c_int>(frame.word(4), 1);
            }
            0
        }
    })
}

/// Lets `own` answer if the handle is the probe's. It gets the list and the handle's place in it.
fn with_handle(
    interface: &Interface,
    frame: &Frame,
    handle: usize,
    own: impl FnOnce(&mut Vec<Box<OpenVariable>>, usize) -> c_int,
) -> c_int {
    let answered = guarded(|| {
        let mut handles = HANDLES.lock();
        let place = handles.iter().position(|open| address(open) == handle)?;
        Some(match frame.word(0) {
            session if session == handles[place].session => own(&mut handles, place),
            0 => interface.constants.err_invalid_session,
            _ => interface.constants.err_invalid_handle,
        })
    });
    match answered {
        Some(Some(code)) => code,
        Some(None) => forward(frame),
        // The handle may be the probe's, which the library must not get.
        None => interface.constants.err_invalid_handle,
    }
}

/// The word behind a pointer that the library is about to read too, or 0.
fn behind(pointer: usize) -> usize {
    // SAFETY: the library can check for no more than null.
    unsafe { (pointer as *const usize).as_ref() }.copied().unwrap_or(0)
}

/// `(session, handle)`, the handle by pointer.
pub unsafe extern "C-unwind" fn close(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| {
        with_handle(interface, frame, behind(frame.word(1)), |handles, place| {
            handles.swap_remove(place);
            // SAFETY: the handle was read from there.
            unsafe { put(frame.word(1), 0usize) };
            0
        })
    })
}

/// `(session)`, by pointer.
pub unsafe extern "C-unwind" fn close_session(frame: &mut Frame) -> c_int {
    answer(frame, |_, frame| {
        let session = behind(frame.word(0));
        guarded(|| HANDLES.lock().retain(|open| open.session != session));
        forward(frame)
    })
}

/// `(session, handle, value)`
pub unsafe extern "C-unwind" fn read(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| {
        with_handle(interface, frame, frame.word(1), |handles, place| {
            let OpenVariable { variable, start, .. } = *handles[place];
            // SAFETY: the buffer has room for the one value that the handle has.
            unsafe { put(frame.word(2), value(variable).saturating_sub(start)) };
            if frame.word(2) == 0 { interface.constants.err_invalid } else { 0 }
        })
    })
}

/// `(session, handle, …)`: the variables are continuous and read-only. So for all of a session's
/// handles at once, which passes over such ones, the library's answer is the whole answer.
pub unsafe extern "C-unwind" fn refuse<const WRITES: bool>(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| {
        let constants = &interface.constants;
        let code = if WRITES { constants.err_no_write } else { constants.err_no_startstop };
        with_handle(interface, frame, frame.word(1), |_, _| code)
    })
}
