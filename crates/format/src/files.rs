//! What a rank did with files. Paths are recorded, and contents never.

use serde::{Deserialize, Serialize};

/// The sizes at which the second, third and fourth class of reads and writes begin.
const CLASS_BYTES: [u64; 3] = [128, 2 << 10, 64 << 10];

/// The path of the row for all files that have no other.
pub const OTHER_FILES: &str = "*";

/// What is counted for each file. Reads and writes are system calls, whoever makes them.
///
/// Within a call of MPI-IO only that call is timed, so the times of all operations add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Operation {
    /// A read of under 128 bytes.
    TinyRead,
    /// One of under 2 KiB.
    SmallRead,
    /// One of under 64 KiB.
    MediumRead,
    /// Any larger one.
    LargeRead,
    /// A write of under 128 bytes.
    TinyWrite,
    /// One of under 2 KiB.
    SmallWrite,
    /// One of under 64 KiB.
    MediumWrite,
    /// Any larger one.
    LargeWrite,
    /// An attempt to open it.
    Open,
    /// Closing it.
    Close,
    /// A look at it by name, as with `stat` or `access`.
    Stat,
    /// One of those opens and stats that did not find it. It has no time of its own.
    Missing,
    /// `fsync` or `fdatasync`.
    Sync,
    /// A move to another place than the end of the last read or write. It has no time of its own.
    Jump,
    /// A read through MPI-IO that the rank makes by itself.
    IndependentRead,
    /// Such a write.
    IndependentWrite,
    /// A read through MPI-IO that all of the file's ranks make together.
    CollectiveRead,
    /// Such a write.
    CollectiveWrite,
    /// `MPI_File_open` together with other ranks.
    SharedOpen,
    /// Any other call of MPI-IO.
    OtherMpi,
}

impl Operation {
    /// Every operation, at the index that is its code.
    pub const ALL: [Operation; 20] = [
        Self::TinyRead,
        Self::SmallRead,
        Self::MediumRead,
        Self::LargeRead,
        Self::TinyWrite,
        Self::SmallWrite,
        Self::MediumWrite,
        Self::LargeWrite,
        Self::Open,
        Self::Close,
        Self::Stat,
        Self::Missing,
        Self::Sync,
        Self::Jump,
        Self::IndependentRead,
        Self::IndependentWrite,
        Self::CollectiveRead,
        Self::CollectiveWrite,
        Self::SharedOpen,
        Self::OtherMpi,
    ];
    /// The reads, from the smallest to the largest.
    pub const READS: [Operation; 4] =
        [Self::TinyRead, Self::SmallRead, Self::MediumRead, Self::LargeRead];
    /// The writes, likewise.
    pub const WRITES: [Operation; 4] =
        [Self::TinyWrite, Self::SmallWrite, Self::MediumWrite, Self::LargeWrite];

    /// Which of [`READS`](Self::READS) or [`WRITES`](Self::WRITES) is for this many bytes.
    #[inline(always)]
    pub fn of_size(classes: [Operation; 4], bytes: u64) -> Operation {
        let [tiny, small, medium, large] = classes;
        match bytes {
            _ if bytes < CLASS_BYTES[0] => tiny,
            _ if bytes < CLASS_BYTES[1] => small,
            _ if bytes < CLASS_BYTES[2] => medium,
            _ => large,
        }
    }
}

/// A part of a process's life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Before `MPI_Init` has returned.
    Startup,
    /// From then until `MPI_Finalize` has.
    #[default]
    Main,
    /// After that.
    Shutdown,
}

/// The operations since the last chunk of this kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileCounts {
    /// The ticks between which they were made.
    pub since: u64,
    /// See `since`.
    pub until: u64,
    /// When that was.
    pub stage: Stage,
    /// The files that no earlier chunk has.
    pub names: Vec<FileName>,
    /// The operations.
    pub counts: Vec<Count>,
}

/// What a file's number stands for. Several numbers may have the same path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileName {
    /// The number.
    pub file: u32,
    /// The path, which is absolute.
    pub path: String,
    /// Whether it stands for many files, with `*` for what differs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_group: bool,
}

/// A file's number, the code of an [`Operation`], and how many there were with their bytes and ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count(pub u32, pub u8, pub u64, pub u64, pub u64);

#[test]
fn an_operations_code_is_its_index() {
    for (index, operation) in Operation::ALL.into_iter().enumerate() {
        assert_eq!(operation as usize, index);
    }
}
