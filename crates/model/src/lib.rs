//! [`Run`], the one model of an MPI job that every analysis reads.
//!
//! A run is a set of ranks. Each thread of a rank has a [`Timeline`]: consecutive segments of time,
//! each spent on one [`Activity`], and the communication that refers to those segments.

mod append;
pub mod column;
mod communication;
pub mod files;
mod gpu;
mod gpu_list;
mod history;
mod ids;
mod label;
pub mod launch;
mod mpi_function;
mod mpi_library;
pub mod mpi_memory;
pub mod network;
mod notice;
mod one_sided;
mod phase;
pub mod pieces;
pub mod python;
mod ranks;
mod region_kind;
mod renaming;
pub mod resources;
mod retain;
mod run;
mod selection;
pub mod spin;
mod stuck;
mod team;
mod timeline;
mod tree;
mod walk;
mod window;

pub use column::{give_back_memory, prefetch, reserve_huge};
pub use communication::{
    Collective, CollectiveOp, Communicator, Envelope, Epoch, EpochSide, Message, Probe, Skipped,
    TeamEvent, TeamEventKind,
};
pub use gpu::{GpuStream, GpuWork, waits_for_gpu};
pub use gpu_list::{GpuNumber, ListedGpu, list_gpus};
pub use ids::{CommId, DistributionId, Nanos, PathId, Rank, RegionId, Segment};
pub use label::{Label, is_offset_name, offset_name};
pub use laggard_format::meta::ForeignLaunch;
pub use mpi_function::{
    CallForm, CollectiveKind, Completes, MpiClass, MpiFunction, SendMode, WindowSync,
};
pub use mpi_library::MpiLibrary;
pub use notice::{
    Effect, JobSummary, Note, Notice, RecordingProblem, TraceProblem, UnreadableFile,
};
pub use one_sided::{Access, LockEpoch, LockMode, WindowLock};
pub use phase::Phase;
pub use pieces::{Piece, PieceSource, RankPieces, SliceSize, Unread};
pub use ranks::{describe_numbered, describe_ranks};
pub use region_kind::RegionKind;
pub use retain::{KeptSegments, OperationList};
pub use run::{CallTotal, Clock, Ending, Process, Run, StopCause};
pub use selection::{EmptySelection, Selection};
pub use stuck::{CallPlace, Frame, LastCalls, PastCollective, PendingOp, StuckCall};
pub use team::{COURSE_INTERVALS, LossKind, ParallelRegion, Team, TeamBasis, ThreadLoss};
pub use timeline::{Activity, SampleDistribution, Timeline};
pub use tree::{CallTree, Renaming, SourceLine};
pub use walk::Step;
