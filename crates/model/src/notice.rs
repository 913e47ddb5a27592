//! What a loader found missing, repaired or doubtful. The sentences for it are in `laggard_output`.

use std::ops::Range;

pub use laggard_format::meta::Note;
use serde::{Deserialize, Serialize};

use crate::mpi_memory::Blind;

/// Something about the input that the user must be told. Ranks are in ascending order, and a fault
/// is the text of an error.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are explained with their variants")]
pub enum Notice {
    /// The recording has this problem on these ranks.
    Recording { problem: RecordingProblem, ranks: Vec<u32> },
    /// The OTF2 trace has this problem on these ranks, the first of which to have a fault in its
    /// files has this one. The amount is in all: a count, or nanoseconds for a flush.
    Trace { problem: TraceProblem, ranks: Vec<u32>, amount: u64, fault: Option<String> },
    /// The trace has calls of these MPI functions, and never says with whom they communicate.
    CallsWithoutRecords { functions: Vec<String> },
    /// Functions below this depth count as their callers.
    CallPathsShortened { depth: usize },
    /// The trace's global definitions could be read only up to a fault.
    DamagedDefinitions { fault: String },
    /// The trace does not say which process is which rank.
    NoMpiRanks,
    /// This many GPU streams and threads belong to no rank.
    LocationsLeftOut { count: usize },
    /// These files of the recording are left out.
    UnreadableFiles(Vec<UnreadableFile>),
    /// The input's tar file could be read only in part.
    DamagedArchive { fault: String },
    /// The recording holds these jobs, and the chosen one, counted from 1, was loaded.
    SeveralJobs { jobs: Vec<JobSummary>, chosen: usize },
    /// The program never started MPI.
    NoMpi,
    /// These binaries are missing or were rebuilt, so their functions are named by offsets.
    MissingSymbols { binaries: Vec<String> },
    /// The names of functions could not be saved in the recording.
    NamesNotSaved { error: String },
    /// Only this time since the run's start was loaded, and these ranks have nothing in it.
    Window { seconds: Range<f64>, absent_ranks: Vec<u32> },
    /// A part was cut out of the run, and this many of its operations lost their other side.
    OperationsCutOff { operations: u64 },
}

/// What a [`Notice`] means for the results. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Functions are named less exactly, and all times hold.
    Names,
    /// The times hold for what was loaded, or within the limits that the notice gives.
    Scope,
    /// Some ranks, threads or stretches of time are absent, and with them what others waited for.
    HidesDependencies,
    /// Calls that are there lack their communication, so that waiting in them looks like transfer.
    HidesWaiting,
}

/// What can be amiss on some ranks of a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RecordingProblem {
    /// They have no file, or no call in it.
    Missing,
    /// Their files are damaged so early that nothing of them can be used.
    Unreadable {
        /// The first error.
        fault: String,
    },
    /// Their calls after the damage could not be matched with the others'.
    UnmatchedAfterDamage,
    /// They stop before the end of `MPI_Finalize`.
    Incomplete,
    /// Their files could be read only in part.
    Damaged {
        /// The first error.
        fault: String,
    },
    /// The probe left this note.
    Noted(Note),
    /// Their OpenMP runtime was not heard, so samples stand in.
    ThreadsFromSamples,
    /// Some of their threads had no source of samples.
    UnsampledThreads {
        /// How many, on all of the ranks.
        count: usize,
        /// The kernel's ids of the first few, on the first of the ranks.
        tids: Vec<u32>,
    },
    /// The program paused the recording.
    Paused,
    /// They use a communicator whose creation was not seen.
    UnknownCommunicator,
    /// The accounting of MPI's memory could not see this.
    MemoryUnseen(Blind),
}

/// What can be amiss in the events of some ranks of an OTF2 trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceProblem {
    /// The main thread has no readable events.
    MissingRank,
    /// Another thread has none.
    MissingThread,
    /// The events end early.
    Truncated,
    /// The local definitions are missing or unreadable.
    NoLocalDefinitions,
    /// There is no `MPI_Finalize`.
    NoFinalize,
    /// Measurement was off for a time.
    Paused,
    /// Enters and leaves do not pair up.
    Unbalanced,
    /// Timestamps run backwards.
    Backwards,
    /// Records name what the trace does not define.
    Undefined,
    /// Records are of kinds that OTF2 3.0 does not have.
    UnknownRecords,
    /// Non-blocking receives or collectives have no completion.
    Uncompleted,
    /// Sends were completed by another thread than started them.
    CompletedElsewhere,
    /// Communication lies outside any MPI call.
    OutsideCall,
    /// Operations after a hole in the trace are left out, since their pairing is in doubt.
    Doubtful,
    /// There may be such a hole, which a window keeps from being checked.
    Unchecked,
    /// OpenMP's threads have barriers, and no records of their teams.
    NoTeams,
    /// The tracer stopped to write its buffer.
    Flushed,
}

/// A file of a recording that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnreadableFile {
    /// Its name in the folder.
    pub name: String,
    /// The rank that the name says.
    pub rank: u32,
    /// Why.
    pub error: String,
}

/// One of the jobs in a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobSummary {
    /// The name of its program.
    pub program: String,
    /// The size of its `MPI_COMM_WORLD`.
    pub ranks: u32,
}

impl Notice {
    /// What it means for the results.
    pub fn effect(&self) -> Effect {
        match self {
            Notice::Recording { problem, .. } => problem.effect(),
            Notice::Trace { problem, .. } => problem.effect(),
            Notice::CallsWithoutRecords { .. } => Effect::HidesWaiting,
            Notice::DamagedDefinitions { .. } | Notice::NoMpiRanks => Effect::HidesDependencies,
            Notice::LocationsLeftOut { .. }
            | Notice::UnreadableFiles(_)
            | Notice::DamagedArchive { .. }
            | Notice::SeveralJobs { .. }
            | Notice::NoMpi
            | Notice::Window { .. }
            | Notice::OperationsCutOff { .. } => Effect::Scope,
            Notice::CallPathsShortened { .. }
            | Notice::MissingSymbols { .. }
            | Notice::NamesNotSaved { .. } => Effect::Names,
        }
    }

    /// Whether finding little waiting proves nothing.
    pub fn hides_waiting(&self) -> bool {
        self.effect() >= Effect::HidesWaiting
    }

    /// Whether some of what one rank had to wait for from another is not in the run.
    pub fn hides_dependencies(&self) -> bool {
        self.effect() >= Effect::HidesDependencies
    }

    /// Whether it is about more than names, which a replay does not use.
    pub fn bears_on_replay(&self) -> bool {
        self.effect() > Effect::Names
    }

    /// Whether the figures of MPI memory may be incomplete because of it.
    pub fn bears_on_mpi_memory(&self) -> bool {
        use RecordingProblem::{Incomplete, MemoryUnseen, Noted};
        matches!(
            self,
            Notice::Recording { problem: Incomplete | MemoryUnseen(_) | Noted(Note::Sessions), .. }
        )
    }

    /// Whether it says that the causes of waiting among threads cannot be found.
    pub fn hides_teams(&self) -> bool {
        matches!(self, Notice::Trace { problem: TraceProblem::NoTeams, .. })
    }

    /// Whether it explains why functions are named by offsets.
    pub fn is_about_missing_symbols(&self) -> bool {
        matches!(self, Notice::MissingSymbols { .. })
    }
}

impl RecordingProblem {
    fn effect(&self) -> Effect {
        use RecordingProblem::*;
        match self {
            UnknownCommunicator | Noted(Note::Sessions | Note::OtherWorlds) => Effect::HidesWaiting,
            Missing
            | Unreadable { .. }
            | UnmatchedAfterDamage
            | Damaged { .. }
            | Paused
            | Noted(Note::SizeLimit | Note::NoRoom | Note::Uncounted) => Effect::HidesDependencies,
            Incomplete | MemoryUnseen(_) => Effect::Scope,
            Noted(Note::Summary | Note::SlowDisk | Note::Unknown) => Effect::Scope,
            Noted(Note::Fault | Note::Exhausted | Note::Interrupted) => Effect::Scope,
            Noted(Note::NoSampling | Note::UnknownPython | Note::TooMuchPython) => Effect::Names,
            ThreadsFromSamples | UnsampledThreads { .. } | Noted(Note::ManyThreads) => {
                Effect::Names
            }
        }
    }
}

impl TraceProblem {
    /// In the order of their notices.
    pub const ALL: [TraceProblem; 17] = {
        use TraceProblem::*;
        [
            MissingRank,
            MissingThread,
            Truncated,
            NoLocalDefinitions,
            NoFinalize,
            Paused,
            Unbalanced,
            Backwards,
            Undefined,
            UnknownRecords,
            Uncompleted,
            CompletedElsewhere,
            OutsideCall,
            Doubtful,
            Unchecked,
            NoTeams,
            Flushed,
        ]
    };

    fn effect(self) -> Effect {
        use TraceProblem::*;
        match self {
            Uncompleted | OutsideCall | Doubtful | Unchecked => Effect::HidesWaiting,
            MissingRank | MissingThread | Paused | NoTeams => Effect::HidesDependencies,
            Truncated | NoLocalDefinitions | NoFinalize | Unbalanced | Backwards | Undefined
            | UnknownRecords | CompletedElsewhere | Flushed => Effect::Scope,
        }
    }
}
