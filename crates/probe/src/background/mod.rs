//! The background thread: it alone writes the rank's file, and it also looks at resources and at
//! threads that are blocked.

mod blocked;
pub mod ending;
mod failure_notes;
mod file;
pub mod observer;
pub mod writer;
