//! The chunks that stand alone. They are JSON, so a field can be added without a new version.

use serde::{Deserialize, Serialize};

/// The process that wrote a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Its rank in `MPI_COMM_WORLD`.
    pub rank: u32,
    /// The size of `MPI_COMM_WORLD`.
    pub world_size: u32,
    /// What the launcher calls the job; empty if it does not say.
    pub job: String,
    /// The file name of the executable, or of the script if that is a Python interpreter.
    pub program: String,
    /// The host's name.
    pub host: String,
    /// The process id.
    pub pid: u32,
    /// The MPI library's name and version.
    pub mpi_library: String,
    /// Processes with the same text here read the same ticks at the same moment.
    pub clock: String,
    /// The handle of `MPI_COMM_WORLD`.
    pub world: u64,
    /// The handle of `MPI_COMM_SELF`.
    pub alone: u64,
    /// The launch that it is one process of, if the library knows nothing of the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub foreign_launch: Option<ForeignLaunch>,
}

/// A launch of several processes, each of which is alone in its `MPI_COMM_WORLD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignLaunch {
    /// The number of processes, if the launcher says.
    pub processes: Option<u32>,
}

/// What a thread is to the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SampledRole {
    /// It initialised MPI.
    Main,
    /// An OpenMP runtime started it.
    OpenMp,
    /// Any other.
    #[serde(other)]
    Other,
}

/// A thread that has a stream in the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// The kernel's id for it.
    pub tid: u32,
    /// What it is to the job.
    pub role: SampledRole,
    /// Whether no source of samples was left for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unsampled: bool,
}

/// A thread that began and ended while the rank was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadLife {
    /// The ticks at its start.
    pub start: u64,
    /// Those at its end.
    pub end: u64,
    /// The nanoseconds for which it ran. Its samples miss the last of them.
    pub cpu: u64,
}

/// An executable or shared library in the process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    /// Its file.
    pub path: String,
    /// Its GNU build id in hexadecimal; empty if it has none.
    pub build_id: String,
    /// Without a build id, the file's size and time of change, to tell whether it was rebuilt.
    pub stamp: String,
    /// What was added to the addresses in the file.
    pub bias: u64,
    /// Its lowest address.
    pub start: u64,
    /// The end of its addresses.
    pub end: u64,
    /// Ticks from which on these addresses were no other module's.
    pub since: u64,
}

impl Module {
    /// The [`stamp`](Module::stamp) of a file.
    pub fn stamp_of(file: &std::fs::Metadata) -> String {
        use std::os::unix::fs::MetadataExt;
        format!("{}-{}.{}", file.size(), file.mtime(), file.mtime_nsec())
    }
}

/// One moment on three clocks. It also shows that the process was alive then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// The clock of events and samples.
    pub ticks: u64,
    /// Nanoseconds on a clock that nothing adjusts.
    pub steady: i64,
    /// Nanoseconds since 1970.
    pub wall: i64,
}

/// The nanoseconds from a process's start to its `MPI_Init`, or from its `MPI_Finalize` to its exit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Phase {
    /// Before the probe was loaded.
    pub loading: u64,
    /// In the program. This is what the samples cover.
    pub program: u64,
    /// In the probe.
    pub probe: u64,
}

/// The nanoseconds that the probe has taken while the library ran a call, which are in the calls' times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProbeInCalls {
    /// To book the library's memory.
    pub memory: u64,
    /// To count its reads and writes.
    pub files: u64,
}

impl std::iter::Sum for ProbeInCalls {
    fn sum<I: Iterator<Item = ProbeInCalls>>(threads: I) -> ProbeInCalls {
        threads.fold(ProbeInCalls::default(), |sum, own| ProbeInCalls {
            memory: sum.memory.saturating_add(own.memory),
            files: sum.files.saturating_add(own.files),
        })
    }
}

/// Calls of one function that are in no stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Total {
    /// The function's C name.
    pub function: String,
    /// How many calls.
    pub count: u64,
    /// The time inside them.
    pub ticks: u64,
    /// The payload that they started.
    pub bytes_sent: u64,
}

/// The requests that a thread's `MPI_Wait`, or one of its relatives, was given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    /// When they were read. They belong to a call only if it was entered before and never left.
    pub ticks: u64,
    /// Their handles.
    pub requests: Vec<u64>,
}

/// Something that the probe could not record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// Only totals were asked for.
    Summary,
    /// The file came near its size limit, and from then on has detail only in windows. In version 1
    /// it has none from then on.
    SizeLimit,
    /// Not even windows fitted the size limit, so only totals were kept.
    NoRoom,
    /// Between windows, one thread completed another's receive from any source or with any tag.
    Uncounted,
    /// The file system did not keep up.
    SlowDisk,
    /// The probe met a fault of its own and stopped.
    Fault,
    /// The process had no memory or no thread left for the probe, which stopped.
    Exhausted,
    /// A signal handler jumped out of the probe, which stopped.
    Interrupted,
    /// Stacks were not sampled.
    NoSampling,
    /// The program started threads too quickly, or had too many, for all to be followed.
    ManyThreads,
    /// The program used MPI sessions.
    Sessions,
    /// The program spawned or connected to other processes.
    OtherWorlds,
    /// The frames of its Python interpreter could not be read.
    UnknownPython,
    /// It ran more Python code than the probe has room to name.
    TooMuchPython,
    /// A note from a later Laggard.
    #[serde(other)]
    Unknown,
}

/// Why a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// It left `MPI_Finalize`.
    Finalized,
    /// It called `MPI_Abort` with this code.
    Abort(i32),
    /// It exited without `MPI_Finalize`.
    Exit,
    /// It got this fatal signal.
    Signal(i32),
}

/// The end of a process, where the probe saw it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// Why.
    pub cause: Cause,
    /// The stack of the thread that ended it, innermost first.
    pub frames: Vec<u64>,
}
