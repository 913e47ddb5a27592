//! What each rank did with each file.

use laggard_model::Run;
use laggard_model::files::Operation::{self, *};
use laggard_model::files::{FileUse, Operations};
use schemars::JsonSchema;
use serde::Serialize;

/// One rank's use of one file, from the process's start to its exit. Reads and writes are system
/// calls, whether the program, stdio or the MPI library made them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct FileRow {
    /// The file's absolute path.
    pub path: String,
    /// Whether the row stands for many files, with `*` in the path for what differs.
    pub is_group: bool,
    /// The rank.
    pub rank: u32,
    /// How often it read.
    pub reads: u64,
    /// How often it wrote.
    pub writes: u64,
    /// The bytes of the reads.
    pub bytes_read: u64,
    /// The bytes of the writes.
    pub bytes_written: u64,
    /// The size of a typical read, or 0.
    pub typical_read_bytes: u64,
    /// The size of a typical write, or 0.
    pub typical_write_bytes: u64,
    /// How often it opened the file, or tried to.
    pub opens: u64,
    /// How often it looked at it by name, as with `stat` or `access`.
    pub stats: u64,
    /// How many of those opens and stats found no file.
    pub missing: u64,
    /// How often it synced it.
    pub syncs: u64,
    /// The time in all of these and in calls of MPI-IO, with any waiting for other ranks there.
    pub seconds: f64,
    /// What it asked of MPI-IO, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mpi_io: Option<MpiIoCalls>,
}

/// The calls of MPI-IO on one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct MpiIoCalls {
    /// The reads that the rank made by itself.
    pub independent_reads: u64,
    /// The writes that it made by itself.
    pub independent_writes: u64,
    /// The reads that it made together with the file's other ranks.
    pub collective_reads: u64,
    /// The writes that it made so.
    pub collective_writes: u64,
    /// The bytes that the reads asked for.
    pub bytes_read: u64,
    /// The bytes that the writes gave.
    pub bytes_written: u64,
}

/// The rows of all ranks, by rank and path.
pub(crate) fn file_rows(run: &Run) -> Vec<FileRow> {
    let mut rows = Vec::new();
    for process in &run.processes {
        let stages = process.files.chunk_by(|a, b| (&a.path, a.is_group) == (&b.path, b.is_group));
        rows.extend(stages.map(|stages| FileRow::new(process.rank.0, stages)));
    }
    rows
}

impl FileRow {
    fn new(rank: u32, stages: &[FileUse]) -> FileRow {
        let mut operations = Operations::default();
        stages.iter().for_each(|stage| operations.add_all(&stage.operations));
        let count = |operation| operations.of(&[operation]).count;
        let reads = operations.of(&Operation::READS);
        let writes = operations.of(&Operation::WRITES);
        let mpi_io = MpiIoCalls {
            independent_reads: count(IndependentRead),
            independent_writes: count(IndependentWrite),
            collective_reads: count(CollectiveRead),
            collective_writes: count(CollectiveWrite),
            bytes_read: operations.of(&[IndependentRead, CollectiveRead]).bytes,
            bytes_written: operations.of(&[IndependentWrite, CollectiveWrite]).bytes,
        };
        FileRow {
            path: stages[0].path.clone(),
            is_group: stages[0].is_group,
            rank,
            reads: reads.count,
            writes: writes.count,
            bytes_read: reads.bytes,
            bytes_written: writes.bytes,
            typical_read_bytes: operations.typical_bytes(&Operation::READS),
            typical_write_bytes: operations.typical_bytes(&Operation::WRITES),
            opens: count(Open),
            stats: count(Stat),
            missing: count(Missing),
            syncs: count(Sync),
            seconds: operations.of(&Operation::ALL).seconds(),
            mpi_io: (mpi_io != MpiIoCalls::default()).then_some(mpi_io),
        }
    }
}
