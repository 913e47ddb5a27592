//! Collective operations among the [`Workers`] that load and analyse one run together.
//!
//! The workers are threads of one process ([`on_threads`]), processes joined by a [`Transport`]
//! such as MPI, or a single one. The code that they run is the same in each case.
//!
//! There are two families of operations. Those on *values* take anything that serde can encode.
//! Those on *lists* take plain data, and move it without encoding: they are for the long lists of
//! the analysis.

mod channels;
mod lists;
mod mpi;
mod pool;
mod shares;
mod surplus;
mod threads;
mod transport;
mod values;
mod workers;

pub use mpi::{MpiTransport, ReportFailure};
pub use pool::start_pool;
pub use shares::Owners;
pub use surplus::Surplus;
pub use threads::{alongside, map_on_threads, on_threads};
pub use transport::Transport;
pub use workers::Workers;
