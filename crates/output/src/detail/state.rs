//! The few states that a picture tells apart.

use laggard_analysis::blame::{Manner, Overhead};
use laggard_model::{CallTree, Ending, PathId, Process, RegionKind, Timeline};
use serde::Serialize;

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// On a CPU outside MPI.
    Computing,
    /// Waiting for a GPU.
    Gpu,
    /// In I/O, asleep, or without a CPU.
    OffCpu,
    /// In MPI, and not known to be waiting.
    Mpi,
    /// In a wait state.
    Waiting,
    /// In an MPI call that never returned.
    Stuck,
    /// Measurement was off.
    Unrecorded,
}

impl State {
    /// Every state, at the index of its discriminant.
    pub const ALL: [State; 7] = [
        State::Computing,
        State::Gpu,
        State::OffCpu,
        State::Mpi,
        State::Waiting,
        State::Stuck,
        State::Unrecorded,
    ];

    /// The state of time in a path that is not waiting.
    pub(super) fn of(kind: RegionKind, manner: Manner) -> State {
        match (kind, manner) {
            (RegionKind::Mpi, _) => State::Mpi,
            (RegionKind::IdleThread, _) => State::Waiting,
            (RegionKind::Unrecorded, _) => State::Unrecorded,
            (_, Manner::Gpu) => State::Gpu,
            (_, Manner::Io | Manner::Sleeping | Manner::Blocked | Manner::Preempted) => {
                State::OffCpu
            }
            (_, Manner::Python(Overhead::Gil)) => State::OffCpu,
            _ => State::Computing,
        }
    }
}

/// The path of a thread's last segment, if that is an MPI call that never returned.
pub(super) fn stuck_in(tree: &CallTree, process: &Process, thread: &Timeline) -> Option<PathId> {
    let path = thread.activities.last()?.path().ok()?;
    let is_in_call = matches!(process.ending, Ending::Stopped { in_call: true, .. });
    (is_in_call && tree.kind(path) == RegionKind::Mpi).then_some(path)
}
