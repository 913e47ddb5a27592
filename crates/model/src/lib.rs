//! [`Run`], the one model of an MPI job that every analysis reads, and the loaders that build it.
//!
//! A run is a set of ranks. Each thread of a rank has a [`Timeline`]: consecutive segments of time,
//! each spent on one [`Activity`], and the communication that refers to those segments.

mod communication;
mod history;
mod ids;
mod memory;
pub mod mpi_memory;
pub mod network;
mod otf2;
mod part;
mod peers;
mod ranks;
mod readers;
mod recording;
mod renaming;
pub mod resources;
mod run;
mod scope;
mod stall;
mod surplus;
mod symbols;
mod timeline;
mod tree;
mod walk;
mod window;
mod words;

pub use communication::{
    Collective, CollectiveOp, Communicator, Envelope, Epoch, EpochSide, Message, Probe, Skipped,
    TeamEvent, TeamEventKind,
};
pub use ids::{BlendId, CommId, Nanos, PathId, Rank, RegionId, Segment};
pub use memory::{give_back_memory, prefetch, reserve_huge};
pub use otf2::{Otf2LoadError, find_otf2_anchor, load_otf2, load_otf2_within, save_otf2};
pub use part::{EmptyPart, Part};
pub use peers::{Owners, Peers, Transport};
pub use ranks::describe_ranks;
pub use recording::{
    Live, LiveRank, RecordingError, RecordingOptions, load_recording, load_recording_within,
};
pub use run::{CallTotal, Clock, Ending, Frame, Notice, Process, Run, StopCause};
pub use scope::{NoRoom, Scope};
pub use stall::{Need, Stall};
pub use surplus::Surplus;
pub use timeline::{Activity, Blend, Timeline};
pub use tree::{CallTree, RegionKind, SourceLine};
pub use walk::Step;
