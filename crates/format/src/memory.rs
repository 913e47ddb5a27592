//! The MPI library's memory and variables. Both are JSON, and say only what has changed.

use serde::{Deserialize, Serialize};

/// What an [`Origin`] holds: bytes of some kind, or a number of MPI objects.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Stock {
    /// Blocks from `malloc` and its relatives, by the size that was asked for.
    #[default]
    Heap,
    /// Private anonymous mappings.
    Anonymous,
    /// Shared mappings and System V segments.
    Shared,
    /// What the application asked for with `MPI_Alloc_mem` or a window. It is in no total.
    Requested,
    /// Communicators.
    Communicator,
    /// Windows.
    Window,
    /// Datatypes.
    Datatype,
    /// Groups.
    Group,
    /// Info objects.
    Info,
    /// Reduction operations.
    Operation,
    /// Requests. The probe leaves them to the reader, who has them in the calls.
    Request,
    /// Something from a later Laggard.
    #[serde(other)]
    Unknown,
}

impl Stock {
    /// Whether these are bytes that count as the library's.
    pub fn is_library_memory(self) -> bool {
        self <= Stock::Shared
    }

    /// Whether these are objects and not bytes.
    pub fn is_objects(self) -> bool {
        (Stock::Communicator..Stock::Unknown).contains(&self)
    }
}

/// Bytes of each kind at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs, reason = "each is a `Stock`")]
pub struct Levels {
    pub heap: u64,
    pub anonymous: u64,
    pub shared: u64,
    pub requested: u64,
}

impl Levels {
    /// All of the library's mappings.
    pub fn mapped(&self) -> u64 {
        self.anonymous.saturating_add(self.shared)
    }

    /// All of the library's memory.
    pub fn total(&self) -> u64 {
        self.heap.saturating_add(self.mapped())
    }
}

/// The highest that each level and sum has been, each at its own moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peaks {
    /// Heap and mappings.
    pub total: u64,
    /// When `total` was reached.
    pub ticks: u64,
    /// The heap.
    pub heap: u64,
    /// Anonymous and shared mappings.
    pub mapped: u64,
    /// Heap and anonymous mappings.
    pub private: u64,
    /// Shared mappings.
    pub shared: u64,
    /// What the application asked for.
    pub requested: u64,
}

/// An MPI call's place in the application. They are numbered from 0 as they come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Path {
    /// The function's C name, or a name in square brackets.
    pub function: String,
    /// Its callers, innermost first. Empty if they are not known.
    pub frames: Vec<u64>,
    /// Whether they reach the root.
    pub whole: bool,
    /// A time at which they were on a stack.
    pub ticks: u64,
}

/// Where some memory, or some objects, came from. They are numbered from 0 as they come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The number of a [`Path`].
    pub path: u32,
    /// The file name of the library that asked for it.
    pub owner: String,
    /// What it is.
    pub stock: Stock,
}

/// What an origin has, in bytes or objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    /// Now.
    pub level: u64,
    /// At the moment of [`Peaks::total`].
    pub at_peak: u64,
    /// At its own highest.
    pub peak: u64,
    /// In how many pieces it has `level`.
    pub pieces: u64,
    /// How many pieces it has ever had.
    pub made: u64,
}

/// A shared segment, as far as one rank maps it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Segment {
    /// The same for all processes of a host that map it: a device and an inode, or 0 and a System
    /// V id plus 1. Two zeroes stand for all that have no name.
    pub id: (u64, u64),
    /// The size.
    pub bytes: u64,
    /// The part that any process has brought into memory.
    pub resident: u64,
}

/// A moment in a rank's life at which a reading is always taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// `MPI_Init` has done its work.
    Started,
    /// `MPI_Finalize` is about to.
    Finalizing,
    /// A moment from a later Laggard.
    #[serde(other)]
    Unknown,
}

/// What the accounting cannot see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blind {
    /// Another allocator gets the calls before the probe.
    Heap,
    /// The library maps memory without calling the probe.
    Mappings,
    /// The probe's own tables could not grow.
    Overflow,
    /// The library has C++ code, and the program has an `operator new` of its own.
    New,
    /// Something from a later Laggard.
    #[serde(other)]
    Unknown,
}

/// The library's memory at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryReading {
    /// When.
    pub ticks: u64,
    /// Which fixed moment that is, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moment: Option<Moment>,
    /// What is held.
    pub levels: Levels,
    /// The highest total since the reading before.
    pub recent_peak: u64,
    /// The highest since the start.
    pub peaks: Peaks,
    /// The size of the accounting's own tables.
    pub own_bytes: u64,
    /// After `MPI_Init`: the heap that is in equal blocks of which there are as many as peers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_peers: Option<u64>,
    /// The part of the library's mappings that this process has in memory, if it was looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resident: Option<u64>,
    /// All of the library's shared segments, if they were looked at and have changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segments: Option<Vec<Segment>>,
    /// New paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<Path>,
    /// New origins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<Origin>,
    /// The origins that have changed, by number.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holdings: Vec<(u32, Holding)>,
    /// What cannot be seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blind: Vec<Blind>,
}

/// A value of one of the library's performance variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct VariableSample {
    /// Its name.
    pub name: String,
    /// Its class in lower case, such as `level`. One name can exist under several.
    pub class: String,
    /// The value, or the sum of all of them.
    pub value: u64,
    /// Where it has a value for each rank of `MPI_COMM_WORLD`, the rank with the largest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<u32>,
}

/// The library's own variables at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Variables {
    /// When.
    pub ticks: u64,
    /// Control variables that bear on memory, as names and values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<(String, String)>,
    /// The performance variables that have changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<VariableSample>,
}
