//! The background thread: it alone writes the rank's file while MPI is in use, and it also looks at resources and at
//! threads that are blocked.

mod blocked;
pub mod ending;
mod failure_notes;
pub mod file;
pub mod observer;
pub mod writer;
