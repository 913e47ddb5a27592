//! The category of the probe's variables.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

use laggard_format::offered::{CATEGORY, VARIABLES};

use super::{Index, answer, asks_for, forward_search, forward_with, put, put_text};
use crate::entry::Frame;

const DESCRIPTION: &str = "The MPI library's memory, as Laggard accounts for it";

/// What a category lists, as a parameter of [`members`].
pub const VARIABLE: u8 = 0;
pub const SUBCATEGORY: u8 = 1;
pub const OTHER: u8 = 2;

/// The library's `MPI_T_category_get_info`, whose arguments are those of [`info`].
pub type Info = extern "C" fn(
    c_int,
    *mut c_char,
    &mut c_int,
    *mut c_char,
    &mut c_int,
    &mut c_int,
    &mut c_int,
    &mut c_int,
) -> c_int;

/// `(number)`
pub unsafe extern "C-unwind" fn count(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| super::count(&interface.categories, frame))
}

/// Passes a call on if its first argument is a category of the library, and else lets `own` answer.
fn about_own(frame: &mut Frame, own: impl FnOnce(&Frame)) -> c_int {
    answer(frame, |interface, frame| match interface.categories.resolve(frame.int(0)) {
        Index::Library(index) => forward_with(frame, 0, index),
        Index::Invalid => interface.constants.err_invalid_index,
        Index::Own(_) => {
            own(frame);
            0
        }
    })
}

/// `(index, name, length, description, length, control variables, performance variables, categories)`
pub unsafe extern "C-unwind" fn info(frame: &mut Frame) -> c_int {
    // SAFETY: the standard gives the arguments these types.
    about_own(frame, |frame| unsafe {
        put_text(frame, 1, CATEGORY);
        put_text(frame, 3, DESCRIPTION);
        (5..).zip([0, VARIABLES.len() as c_int, 0]).for_each(|(at, int)| put(frame.word(at), int));
    })
}

/// `(index, number)`
pub unsafe extern "C-unwind" fn count_events(frame: &mut Frame) -> c_int {
    // SAFETY: the second argument is for the number.
    about_own(frame, |frame| unsafe { put::<c_int>(frame.word(1), 0) })
}

/// `(name, index)`
pub unsafe extern "C-unwind" fn index(frame: &mut Frame) -> c_int {
    // SAFETY: the standard gives the arguments these types.
    answer(frame, |interface, frame| unsafe {
        if frame.last() == 0 || !asks_for(frame, CATEGORY) {
            return forward_search(&interface.categories, frame);
        }
        put(frame.last(), interface.categories.first());
        0
    })
}

/// `(index, length, indices)`
pub unsafe extern "C-unwind" fn members<const KIND: u8>(frame: &mut Frame) -> c_int {
    answer(frame, |interface, frame| {
        let numbering = if KIND == VARIABLE { &interface.variables } else { &interface.categories };
        let (array, room) = (frame.word(2), frame.int(1).max(0) as usize);
        match interface.categories.resolve(frame.int(0)) {
            Index::Invalid => interface.constants.err_invalid_index,
            Index::Own(_) => {
                let listed = if KIND == VARIABLE && array != 0 { VARIABLES.len() } else { 0 };
                for (nth, index) in (numbering.first()..).take(listed.min(room)).enumerate() {
                    // SAFETY: the array has `room` ints.
                    unsafe { put(array + nth * size_of::<c_int>(), index) };
                }
                0
            }
            Index::Library(index) => {
                let code = forward_with(frame, 0, index);
                if code == 0 && KIND != OTHER && array != 0 {
                    let listed = count_members(interface.category_info, index, KIND);
                    // SAFETY: the library has just written that many.
                    unsafe { numbering.translate(array, listed.min(room)) };
                }
                code
            }
        }
    })
}

/// How many performance variables or subcategories one of the library's categories has.
fn count_members(info: Info, index: c_int, kind: u8) -> usize {
    let mut variables = 0;
    let mut subcategories = 0;
    info(index, null_mut(), &mut 0, null_mut(), &mut 0, &mut 0, &mut variables, &mut subcategories);
    let members = if kind == VARIABLE { variables } else { subcategories };
    members.max(0) as usize
}
