//! Calls that neither wait nor move data, but in which the library allocates. They are not recorded.

use std::ffi::c_int;

use laggard_format::memory::Stock;

use crate::entry::Frame;
use crate::library;
use crate::memory::{self, UnrecordedCall, objects};

/// The kinds of object, as parameters of the wrappers.
pub const DATATYPE: usize = 0;
pub const GROUP: usize = 1;
pub const INFO: usize = 2;
pub const OPERATION: usize = 3;
const STOCKS: [Stock; 4] = [Stock::Datatype, Stock::Group, Stock::Info, Stock::Operation];

/// The handle that a pointer leads to, while objects are followed.
///
/// # Safety
/// The pointer is null, or to a handle.
unsafe fn handle_behind(pointer: usize) -> Option<u64> {
    let mpi = library::mpi().filter(|_| pointer != 0 && memory::is_on())?;
    // SAFETY: the caller's promise.
    Some(unsafe { mpi.abi.handle_at(pointer, 0) }.0 as u64)
}

/// A call of which only the allocations matter.
pub unsafe extern "C-unwind" fn allocates(frame: &mut Frame) -> c_int {
    // SAFETY: the arguments are the application's.
    unsafe { UnrecordedCall::forward(frame) }.0
}

/// `(…, new object)`
pub unsafe extern "C-unwind" fn makes<const KIND: usize>(frame: &mut Frame) -> c_int {
    if KIND == OPERATION {
        objects::called_back(frame.word(0));
    }
    // SAFETY: the arguments are the application's.
    let (code, is_outermost) = unsafe { UnrecordedCall::forward(frame) };
    if code == 0 && is_outermost {
        // SAFETY: the call has written the handle.
        let handle = unsafe { handle_behind(frame.last()) };
        handle.inspect(|&handle| objects::made_in_scope(frame, STOCKS[KIND], handle));
    }
    code
}

/// Notes that the call is about to free an object.
///
/// # Safety
/// Its first argument is null, or points to the handle.
pub(super) unsafe fn forget(frame: &Frame, stock: Stock) {
    // SAFETY: the caller's promise.
    unsafe { handle_behind(frame.word(0)) }.inspect(|&handle| objects::freed(stock, handle));
}

/// `(object)`, by pointer.
pub unsafe extern "C-unwind" fn frees<const KIND: usize>(frame: &mut Frame) -> c_int {
    // SAFETY: the library is about to read the handle too, and can check for no more than null.
    unsafe {
        forget(frame, STOCKS[KIND]);
        allocates(frame)
    }
}

/// The first `COUNT` arguments are functions that the library will call back.
pub unsafe extern "C-unwind" fn registers<const COUNT: usize>(frame: &mut Frame) -> c_int {
    (0..COUNT).for_each(|index| objects::called_back(frame.word(index)));
    // SAFETY: the arguments are the application's.
    unsafe { allocates(frame) }
}
