//! Any MPI library at run time, with no `mpi.h` at build time.
//!
//! The three binary interfaces in use differ only in data: the width of a handle, some constants
//! and the layout of a status. [`Abi`] holds that data, and [`Mpi`] is written once on top of it.

mod abi;
mod channel;
mod communicate;
mod confirm;
mod exchange;
mod library;
mod query;
mod tools;

pub use abi::{Abi, Family, Handle, Status, StatusBuffer};
pub use channel::{Channel, Requests};
pub use communicate::World;
pub use library::{Error, Mpi, load_globally};
pub use query::Neighbours;
pub use tools::{Class, Element, Gauge, MemoryVariables, ToolConstants, Tools, Variable};
