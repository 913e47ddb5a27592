//! The memory that a rank's MPI library held, and that library's own variables.
//!
//! Times count from the start of the rank's main thread, so they hold however its clock is corrected.

pub use laggard_format::libraries::{LibraryKind, family};
pub use laggard_format::memory::{Blind, Holding, Levels, Peaks, Segment, Stock};
use serde::{Deserialize, Serialize};

use crate::launch::{Launcher, Provider};
use crate::{Label, Nanos, PathId, SourceLine};

/// In a job of more ranks than this, each keeps less detail.
pub const MOST_IN_DETAIL: u32 = 64;
/// The name of the origin that stands for the small ones of such a rank.
pub const OTHERS: &str = Label::Others.name();

/// One rank's MPI memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MpiMemory {
    /// The host's name.
    pub host: String,
    /// What started the rank, and so how a setting is given to it.
    pub launcher: Launcher,
    /// What libfabric sends with, if the library uses libfabric and that is known.
    pub provider: Option<Provider>,
    /// The highest levels.
    pub peaks: Peaks,
    /// When the total was highest.
    pub peak_time: Nanos,
    /// The levels after `MPI_Init`.
    pub start: Levels,
    /// The levels before `MPI_Finalize`, or else the last that are known.
    pub end: Levels,
    /// The heap after `MPI_Init` that is in equal blocks, as many as peers. Small jobs cannot tell.
    pub for_peers: Option<u64>,
    /// The levels over time. Each holds until the next.
    pub points: Vec<Point>,
    /// Where memory and objects came from. Several may differ only in their line.
    pub origins: Vec<AllocationOrigin>,
    /// The most of the library's mappings that was seen to be in memory.
    pub peak_resident: Option<u64>,
    /// The shared segments, when they were seen to be largest.
    pub segments: Vec<Segment>,
    /// The size of the accounting's own tables, at the most.
    pub own_bytes: u64,
    /// What the accounting could not see.
    pub blind: Vec<Blind>,
    /// The library's control variables that bear on memory, as names and values.
    pub controls: Vec<(String, String)>,
    /// The library's performance variables.
    pub variables: Vec<Variable>,
}

/// The levels at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    /// When.
    pub time: Nanos,
    /// What was held.
    pub levels: Levels,
    /// The highest total since the point before.
    pub peak: u64,
}

/// All that came from one call site, by one library, of one kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AllocationOrigin {
    /// The path of the MPI call, or a name in square brackets.
    pub path: PathId,
    /// The line of the call.
    pub source: Option<SourceLine>,
    /// The file name of the library that asked for the memory. Empty if it is not known.
    pub owner: String,
    /// What it is.
    pub stock: Stock,
    /// What it had last.
    pub last: Holding,
    /// Its level after `MPI_Init`.
    pub at_start: u64,
    /// What it had before `MPI_Finalize`, or else last.
    pub at_end: Holding,
    /// Its level whenever that had changed.
    pub levels: Vec<(Nanos, u64)>,
}

impl AllocationOrigin {
    /// Its level at a time.
    pub fn level_at(&self, time: Nanos) -> u64 {
        let known = &self.levels[..self.levels.partition_point(|&(since, _)| since <= time)];
        known.last().map_or(0, |&(_, level)| level)
    }

    /// Whether UCX asked for the memory.
    pub fn is_from_ucx(&self) -> bool {
        family(self.owner.as_bytes()) == Some(LibraryKind::Support("UCX"))
    }

    /// Whether libfabric or one of the libraries under it asked for the memory.
    pub fn is_from_libfabric(&self) -> bool {
        let owner = family(self.owner.as_bytes());
        matches!(owner, Some(LibraryKind::Support("libfabric" | "PSM" | "Slingshot")))
    }

    /// What people call the library that asked for the memory, such as "UCX".
    pub fn library(&self) -> &str {
        match family(self.owner.as_bytes()) {
            Some(LibraryKind::Mpi) => "MPI",
            Some(LibraryKind::Support(name)) => name,
            _ if self.owner.is_empty() => "unknown",
            _ => self.owner.split(".so").next().unwrap_or_default(),
        }
    }
}

/// One of the library's own performance variables.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its class in lower case.
    pub class: String,
    /// Its value whenever that had changed. Where it has one for each peer, their sum.
    pub values: Vec<(Nanos, u64)>,
    /// The highest of those.
    pub peak: u64,
    /// The rank that had the largest part of that.
    pub peer: Option<u32>,
}
