//! The category of the probe's variables.

use std::ffi::c_int;

use laggard_format::offered::{CATEGORY, VARIABLES};

use super::{Index, answer, asks_for, forward_search, forward_with, put, put_text};
use crate::entry::Frame;

const DESCRIPTION: &str = "The MPI library's memory, as Laggard accounts for it";

/// What a category lists, as a parameter of [`members`].
pub const VARIABLE: u8 = 0;
pub const SUBCATEGORY: u8 = 1;
pub const OTHER: u8 = 2;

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
        let indices: Vec<c_int> = match interface.categories.resolve(frame.int(0)) {
            Index::Own(_) if KIND == VARIABLE => {
                (numbering.first()..).take(VARIABLES.len()).collect()
            }
            Index::Own(_) => Vec::new(),
            Index::Invalid => return interface.constants.err_invalid_index,
            Index::Library(index) if KIND == OTHER || array == 0 => {
                return forward_with(frame, 0, index);
            }
            Index::Library(index) => {
                // The library does not say how many it writes, and the rest must stay as they are.
                let mut indices = vec![-1; room];
                // SAFETY: the library checks an index.
                unsafe { frame.set(2, indices.as_mut_ptr().expose_provenance()) };
                match forward_with(frame, 0, index) {
                    0 => indices.retain(|&index| index >= 0),
                    code => return code,
                }
                // SAFETY: the list has that many.
                unsafe {
                    numbering.translate(indices.as_mut_ptr().expose_provenance(), indices.len())
                };
                indices
            }
        };
        for (nth, index) in indices.into_iter().take(room).enumerate().filter(|_| array != 0) {
            // SAFETY: the array has `room` ints.
            unsafe { put(array + nth * size_of::<c_int>(), index) };
        }
        0
    })
}
