//! Measures and describes a network: where a message's time goes.
//!
//! A [`Network`] comes from a [`Breakdown`], or from the output of the OSU or Intel benchmarks.

mod benchmarks;
mod change;
mod input;
mod machine;
mod measure;
mod network;
mod notice;
mod result;
pub mod stalls;

pub use benchmarks::{read_benchmarks, read_benchmarks_with_latency};
pub use change::Change;
pub use input::{Error, quoted};
pub use machine::MachineFile;
pub use measure::Pair;
pub use network::{Network, NetworkCaveat, NetworkSource, TableCaveat};
pub use notice::Notice;
pub use result::{Breakdown, Component, LogGp, Part, SizeTime, Sum, WhatIf};
