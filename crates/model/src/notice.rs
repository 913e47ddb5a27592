//! What a loader found missing, repaired or doubtful.

/// Something that is missing, repaired or doubtful, and that the user must be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// A stable name for scripts, in snake case.
    pub code: &'static str,
    /// What happened, what it means for the result, and what to do.
    pub message: String,
}

impl Notice {
    /// A notice with this code and message.
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Notice { code, message: message.into() }
    }

    /// Whether communication is missing from calls that are there, so that waiting is not found.
    pub fn hides_waiting(&self) -> bool {
        matches!(
            self.code,
            "calls_without_records"
                | "communication_outside_calls"
                | "doubtful_pairs"
                | "requests_not_completed"
                | "mpi_sessions"
                | "spawned_processes"
                | "unknown_communicator"
        )
    }

    /// Whether some of what one rank had to wait for from another is not in the run.
    pub fn hides_dependencies(&self) -> bool {
        self.hides_waiting()
            || matches!(
                self.code,
                "damaged_definitions"
                    | "damaged_file"
                    | "measurement_paused"
                    | "missing_ranks"
                    | "missing_threads"
                    | "no_mpi_ranks"
                    | "recording_paused"
                    | "size_limit"
            )
    }

    /// Whether it is about more than names, which a replay does not use.
    pub fn bears_on_replay(&self) -> bool {
        !matches!(
            self.code,
            "call_paths_shortened" | "missing_symbols" | "names_not_saved" | "no_sampling"
        )
    }

    /// Whether the figures of MPI memory may be incomplete because of it.
    pub fn bears_on_mpi_memory(&self) -> bool {
        self.code.starts_with("mpi_") || self.code == "incomplete"
    }

    /// Whether it explains why functions or source lines have no names.
    pub fn is_about_missing_symbols(&self) -> bool {
        self.code == "missing_symbols"
    }
}
