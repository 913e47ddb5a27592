//! The performance variables that the probe adds to those of the MPI library.

/// The MPI_T category that holds them.
pub const CATEGORY: &str = "laggard";

/// What one of them measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableKind {
    /// Bytes now.
    Level,
    /// Bytes at the most.
    Peak,
    /// Calls.
    Counter,
}

/// Each one's name, measure and description, in the order of their indices.
pub const VARIABLES: [(&str, VariableKind, &str); 11] = [
    (
        "laggard_mem_allocated",
        VariableKind::Level,
        "Bytes that the MPI library holds: heap and mappings",
    ),
    (
        "laggard_mem_allocated_peak",
        VariableKind::Peak,
        "The most bytes that the MPI library has held since the process began",
    ),
    ("laggard_mem_heap", VariableKind::Level, "Bytes that the MPI library holds on the heap"),
    (
        "laggard_mem_mapped",
        VariableKind::Level,
        "Bytes that the MPI library holds in anonymous mappings and shared segments",
    ),
    ("laggard_mem_malloc_calls", VariableKind::Counter, "The MPI library's calls of malloc"),
    ("laggard_mem_calloc_calls", VariableKind::Counter, "The MPI library's calls of calloc"),
    ("laggard_mem_realloc_calls", VariableKind::Counter, "The MPI library's calls of realloc"),
    (
        "laggard_mem_memalign_calls",
        VariableKind::Counter,
        "The MPI library's calls of posix_memalign and its relatives",
    ),
    ("laggard_mem_free_calls", VariableKind::Counter, "Calls of free for the MPI library's blocks"),
    ("laggard_mem_mmap_calls", VariableKind::Counter, "The MPI library's calls of mmap and shmat"),
    (
        "laggard_mem_munmap_calls",
        VariableKind::Counter,
        "Calls of munmap and shmdt for the MPI library's mappings",
    ),
];
