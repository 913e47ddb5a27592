//! Reads a machine, and what a launcher tells the processes that it starts.
//!
//! A file that is missing or odd costs that one figure: readers give `None`, never an error.

mod launcher;
mod machine;

pub use launcher::Launch;
pub use machine::{BlockedIn, Machine};
