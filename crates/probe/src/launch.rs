//! Notices a launcher that the MPI library does not understand.

use std::sync::OnceLock;

use laggard_format::meta::ForeignLaunch;
use laggard_host::Launch;

static SEVERAL_PROCESSES: OnceLock<ForeignLaunch> = OnceLock::new();

/// Runs before `MPI_Init`, in which a library that finds no launcher sets such variables itself.
pub fn read() {
    let processes = Launch::current_size();
    let is_not_first = || Launch::current_rank().is_some_and(|rank| rank > 0);
    if processes.map_or_else(is_not_first, |processes| processes > 1) {
        SEVERAL_PROCESSES.get_or_init(|| ForeignLaunch { processes });
    }
}

/// The launch, if it had several processes and the library knows of only one.
pub fn foreign(world_size: u32) -> Option<ForeignLaunch> {
    SEVERAL_PROCESSES.get().copied().filter(|_| world_size == 1)
}
