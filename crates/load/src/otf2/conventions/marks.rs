//! What Laggard adds to the archives that it writes, because OTF2 has no record for it.
//!
//! Other tools see parameters of a region, and groups of functions. `docs/export.md` lists them.

use laggard_model::{CollectiveOp, RegionKind, TeamEventKind};

/// Tells archives with marks from others. A change to the marks needs another name.
pub const CREATOR: &str = "Laggard";

/// The names of the parameters, by their ids.
pub const PARAMETERS: [&str; 8] = [
    "laggard::send_blocks",
    "laggard::receive_blocks",
    "laggard::collective_blocks",
    "laggard::collective_pattern",
    "laggard::collective_neighbours",
    "laggard::probed_receive",
    "laggard::team_event",
    "laggard::early_end",
];

/// The groups of regions that are neither the application's functions nor MPI's.
pub const REGION_GROUPS: [(RegionKind, &str); 11] = [
    (RegionKind::Library, "laggard::library"),
    (RegionKind::OpenMp, "laggard::openmp"),
    (RegionKind::IdleThread, "laggard::idle"),
    (RegionKind::Kernel, "laggard::kernel"),
    (RegionKind::Blocked, "laggard::blocked"),
    (RegionKind::Preempted, "laggard::preempted"),
    (RegionKind::GpuWait, "laggard::gpu_wait"),
    (RegionKind::GpuRuntime, "laggard::gpu_runtime"),
    (RegionKind::GpuKernel, "laggard::gpu_kernel"),
    (RegionKind::Unsampled, "laggard::unsampled"),
    (RegionKind::Unrecorded, "laggard::unrecorded"),
];

/// OTF2's Python reader fails on every inter-communicator. So one is written as an ordinary
/// communicator of both groups, named by this and the position at which the second group begins.
pub const INTER_COMMUNICATOR: &str = "laggard::inter_communicator split at ";

/// Why a rank's events end before it has left `MPI_Finalize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EarlyEnd {
    /// The rest of the run was not exported.
    OfPart,
    /// The rank stopped between calls.
    Stopped,
    /// It stopped inside its last call.
    StoppedInCall,
}

/// A fact that OTF2 has no record for. An operation is named by its index among the thread's of
/// that kind, in the order of their start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// Whether the call that completed it blocks, where its name says otherwise: a spin on tests.
    SendBlocks(u32, bool),
    /// The same for a receive.
    ReceiveBlocks(u32, bool),
    /// The same for a collective.
    CollectiveBlocks(u32, bool),
    /// The pattern of a collective, where its record says otherwise.
    Pattern(u32, CollectiveOp),
    /// The collective is among neighbours, and this is the group that the rank receives from.
    Neighbours(u32, u32),
    /// The current call waits for this receive, counted among those that complete.
    Probe(u32),
    /// The segment that begins now is this to a team.
    Team(u32, TeamEventKind),
    /// The rank's events end here.
    End(EarlyEnd),
}

impl Mark {
    /// The parameter, and its value: a subject in the upper half, and what is said of it.
    pub fn encode(self) -> (u32, u64) {
        let (parameter, subject, fact) = match self {
            Mark::SendBlocks(send, blocks) => (0, send, blocks.into()),
            Mark::ReceiveBlocks(receive, blocks) => (1, receive, blocks.into()),
            Mark::CollectiveBlocks(collective, blocks) => (2, collective, blocks.into()),
            Mark::Pattern(collective, op) => (3, collective, op as u32),
            Mark::Neighbours(collective, group) => (4, collective, group),
            Mark::Probe(receive) => (5, receive, 0),
            Mark::Team(team, kind) => (6, team, kind as u32),
            Mark::End(end) => (7, 0, end as u32),
        };
        (parameter, u64::from(subject) << 32 | u64::from(fact))
    }

    /// Undoes [`encode`](Self::encode). `None` for what is no mark.
    pub fn decode(parameter: u32, value: u64) -> Option<Mark> {
        use TeamEventKind::{Barrier, Fork, Idle};
        let subject = (value >> 32) as u32;
        let fact = value as u32 as usize;
        Some(match parameter {
            0 => Mark::SendBlocks(subject, fact != 0),
            1 => Mark::ReceiveBlocks(subject, fact != 0),
            2 => Mark::CollectiveBlocks(subject, fact != 0),
            3 => {
                Mark::Pattern(subject, *CollectiveOp::ALL.get(fact).filter(|op| !op.is_lifetime())?)
            }
            4 => Mark::Neighbours(subject, fact as u32),
            5 => Mark::Probe(subject),
            6 => Mark::Team(subject, *[Fork, Idle, Barrier].get(fact)?),
            7 => Mark::End(
                *[EarlyEnd::OfPart, EarlyEnd::Stopped, EarlyEnd::StoppedInCall].get(fact)?,
            ),
            _ => return None,
        })
    }
}
