//! Whom a stalled one-sided call waits for.

use laggard_model::{CommId, Ending, EpochSide, PendingOp, Process, Rank, Run, WindowLock};

use super::open::{EpochChannel, EpochCounts, OpenOperations};

/// The ranks that have a lock which keeps this one out. One that is itself stalled on such a lock has
/// only asked for it.
pub(super) fn holders(run: &Run, lock: WindowLock) -> Vec<u32> {
    let holds = |process: &&Process| {
        let mut locks = process.last_calls.locks.iter();
        locks.any(|&(own, _)| own.conflicts_with(lock) && !is_stalled_on(process, own, lock))
    };
    run.processes.iter().filter(holds).map(|process| process.rank.0).collect()
}

/// Whether a rank is stalled on its `own` lock, at the part of the window that is `wanted`.
fn is_stalled_on(process: &Process, own: WindowLock, wanted: WindowLock) -> bool {
    let mut needs = process.stuck_calls.iter().flat_map(|stall| &stall.needs);
    needs.any(|need| {
        matches!(*need, PendingOp::Lock(stalled) if stalled.mode == own.mode && stalled.conflicts_with(wanted))
    })
}

/// The targets of a lock that are outside MPI, and so may not answer.
pub(super) fn absent_targets(run: &Run, lock: WindowLock) -> Vec<u32> {
    let members = run.communicators.get(lock.window.index()).map_or(&[][..], |own| &own.members);
    let targets = if lock.target.is_some() { lock.target.as_slice() } else { members };
    let is_absent = |target: &&Rank| {
        let at = run.processes.binary_search_by_key(*target, |process| process.rank);
        at.map(|at| &run.processes[at]).is_ok_and(|process| {
            process.stuck_calls.is_empty()
                && !matches!(process.ending, Ending::Stopped { in_call: true, .. })
        })
    };
    let mut ranks: Vec<u32> = targets.iter().filter(is_absent).map(|rank| rank.0).collect();
    ranks.sort_unstable();
    ranks
}

/// The epochs between two ranks, as each has counted them.
pub(super) struct EpochPair {
    own: EpochCounts,
    theirs: EpochCounts,
}

impl EpochPair {
    pub fn of(
        open: &OpenOperations,
        window: CommId,
        side: EpochSide,
        rank: Rank,
        peer: Rank,
    ) -> Self {
        let other_side = match side {
            EpochSide::Access => EpochSide::Exposure,
            EpochSide::Exposure => EpochSide::Access,
        };
        let counts = |channel| open.epochs.get(&channel).copied().unwrap_or_default();
        EpochPair {
            own: counts(EpochChannel { window, rank, peer, side }),
            theirs: counts(EpochChannel { window, rank: peer, peer: rank, side: other_side }),
        }
    }

    /// Whether the peer has yet to post for, or to complete, the rank's open epoch on this side.
    pub fn lacks_answer(&self, side: EpochSide) -> bool {
        match side {
            EpochSide::Access => self.theirs.opened < self.own.opened,
            EpochSide::Exposure => self.theirs.closed < self.own.opened,
        }
    }

    /// Whether the peer has yet to post for an access that the rank is about to start.
    pub fn lacks_next_post(&self) -> bool {
        self.theirs.opened <= self.own.opened
    }
}
