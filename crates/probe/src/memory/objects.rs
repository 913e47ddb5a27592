//! The MPI objects that the application has made and not freed.

use laggard_format::memory::Stock;
use laggard_probe_core::arch::page;
use laggard_probe_core::ledger::Requester;

use super::owners::with_modules;
use super::{Books, context, is_on, with_books};
use crate::entry::Frame;
use crate::position::Position;

/// Notes an object that a call which is not recorded has just made.
pub fn made_in_scope(frame: &Frame, stock: Stock, handle: u64) {
    let stack = context::scope_stack();
    with_modules(|Books { ledger, owners, paths }| {
        let path = paths.of(&context::LibraryWork::Scope(frame), &stack, owners)?;
        Ok(ledger.add_object(handle, Requester { path, owner: 0, requested: None }, stock))
    });
}

/// Notes an object that a recorded call has just made.
pub fn made_in_call(frame: &Frame, stock: Stock, handle: u64) {
    if let Some(position) = Position::current().filter(|_| is_on()) {
        with_modules(|Books { ledger, owners, paths }| {
            let path =
                paths.of(&context::LibraryWork::Call(frame, position), &position.stack, owners)?;
            Ok(ledger.add_object(handle, Requester { path, owner: 0, requested: None }, stock))
        });
    }
}

/// Notes that an object is about to be freed. After that, another thread may get its handle.
pub fn freed(stock: Stock, handle: u64) {
    if is_on() {
        with_books(|books| books.ledger.take_object(handle, stock));
    }
}

/// Notes a function that the library is to call back. What its module allocates is not the library's.
pub fn called_back(function: usize) {
    if is_on() && function >= page() {
        with_modules(|books| books.owners.mark_application(function as u64));
    }
}
