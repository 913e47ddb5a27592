//! The performance variables that the probe adds to those of the MPI library.

/// The MPI_T category that holds them.
pub const CATEGORY: &str = "laggard";

/// What one of them measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Bytes now.
    Level,
    /// Bytes at the most.
    Peak,
    /// Calls.
    Counter,
}

/// Each one's name, measure and description, in the order of their indices.
pub const VARIABLES: [(&str, Measure, &str); 11] = [
    (
        "laggard_mem_allocated",
        Measure::Level,
        "Bytes that the MPI library holds: heap and mappings",
    ),
    (
        "laggard_mem_allocated_peak",
        Measure::Peak,
        "The most bytes that the MPI library has held since the process began",
    ),
    ("laggard_mem_heap", Measure::Level, "Bytes that the MPI library holds on the heap"),
    (
        "laggard_mem_mapped",
        Measure::Level,
        "Bytes that the MPI library holds in anonymous mappings and shared segments",
    ),
    ("laggard_mem_malloc_calls", Measure::Counter, "The MPI library's calls of malloc"),
    ("laggard_mem_calloc_calls", Measure::Counter, "The MPI library's calls of calloc"),
    ("laggard_mem_realloc_calls", Measure::Counter, "The MPI library's calls of realloc"),
    (
        "laggard_mem_memalign_calls",
        Measure::Counter,
        "The MPI library's calls of posix_memalign and its relatives",
    ),
    ("laggard_mem_free_calls", Measure::Counter, "Calls of free for the MPI library's blocks"),
    ("laggard_mem_mmap_calls", Measure::Counter, "The MPI library's calls of mmap and shmat"),
    (
        "laggard_mem_munmap_calls",
        Measure::Counter,
        "Calls of munmap and shmdt for the MPI library's mappings",
    ),
];
