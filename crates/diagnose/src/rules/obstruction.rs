//! Ranks that are in the way of others: they make no progress, or hold a window lock.

use laggard_analysis::{Operation, Payload, WaitKind, seconds};
use laggard_model::{MpiClass, MpiLibrary, PathId};

use super::{Candidate, Finding};
use crate::Gain;
use crate::code::{CallSite, Function, Place};
use crate::evidence::Evidence;
use crate::evidence::amounts::{bulk, largest};
use crate::evidence::calls::{Calls, Obstructed};
use crate::evidence::level::Level;

/// Ranks wait while others, which they need, run something else.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstruction {
    /// What they wait for.
    pub obstacle: Obstacle,
    /// What the ranks in the way ran meanwhile.
    pub place: Place,
    /// The share of the waiting in which they ran that.
    pub function_share: f64,
    /// The waiting that it causes, as a share of the time budget.
    pub share: f64,
    /// The call in which most of it is suffered at first hand.
    pub site: CallSite,
    /// The ranks that suffer it at first hand.
    pub waiting_ranks: Vec<u32>,
    /// For how long they do.
    pub direct_seconds: f64,
    /// For how long those ranks had no CPU inside MPI calls.
    pub preempted_seconds: f64,
}

/// What the ranks of an [`Obstruction`] wait for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// That the others enter MPI.
    NoProgress {
        /// What stands still until then.
        transfer: Transfer,
        /// The library, if it is a known one.
        library: Option<MpiLibrary>,
    },
    /// That the others unlock a window.
    WindowLock {
        /// Whether the holders mostly move data, and do no work of their own.
        is_held_in_mpi: bool,
    },
}

/// The usual transfer of a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// Its kind.
    pub operation: Operation,
    /// Its mean size, if it has a payload.
    pub bytes: Option<u64>,
    /// Whether it has a datatype with gaps.
    pub has_gaps: bool,
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let calls = &evidence.calls;
    let long_enough = calls.obstructed.iter().filter(|_| calls.is_long_enough());
    long_enough.filter_map(|obstructed| candidate(calls, obstructed)).collect()
}

fn candidate(calls: &Calls, obstructed: &Obstructed) -> Option<Candidate> {
    let kind = obstructed.curable.kind;
    let lost_seconds = obstructed.seconds().min(calls.waiting_seconds());
    let gain = match obstructed.curable.saving {
        Some(saving) => Gain::replayed(saving, calls.efficiency.seconds),
        None => calls.gain_of_sparing(lost_seconds),
    };
    let waiting = calls.summary.delays.waiting.iter().filter(|row| row.kind == kind as u32);
    let direct_seconds = seconds(waiting.clone().map(|row| row.time).sum());
    // The replay also frees the ranks of those that were in the way for lack of a CPU.
    let own_share = (lost_seconds / direct_seconds).min(1.0);
    let gain = Gain { seconds: gain.seconds * own_share, ..gain };
    if !gain.is_worthwhile() && !calls.is_much(lost_seconds) {
        return None;
    }

    let by_path = waiting.clone().map(|row| (calls.in_name_order(PathId(row.path)), row.time));
    let ((_, site), _) = largest(by_path)?;
    let costs = &obstructed.costs;
    let work = calls.work_paths();
    let is_in_mpi = 2.0 * seconds(costs.total(&work)) < obstructed.seconds();
    let level = match is_in_mpi {
        true => costliest_call(calls, &costs.totals)?,
        false => calls.levels().of(&calls.only(&costs.totals, &work))?,
    };
    let obstacle = match kind {
        WaitKind::WindowLock => Obstacle::WindowLock { is_held_in_mpi: is_in_mpi },
        _ => Obstacle::NoProgress {
            transfer: usual_transfer(calls, site),
            library: calls.run.mpi_library.as_deref().and_then(MpiLibrary::of_version),
        },
    };
    let all_paths: Vec<PathId> = calls.functions.paths().collect();
    let waiting_ranks = bulk(waiting.map(|row| (row.rank, row.time)));
    let preempted = waiting_ranks.iter().filter_map(|rank| calls.preempted_in_mpi.get(rank));
    let obstruction = Obstruction {
        obstacle,
        place: level.place(&calls.functions),
        function_share: calls.functions.share_in(level.function, &all_paths, &costs.totals),
        share: calls.share_of_all(lost_seconds),
        site: call_site(calls, site),
        direct_seconds,
        preempted_seconds: preempted.sum(),
        waiting_ranks,
    };
    let by_rank = calls.ranks().zip(costs.by_process(&all_paths));
    Some(Candidate {
        finding: Finding::Obstruction(obstruction),
        ranks: bulk(by_rank.filter(|&(_, cost)| cost > 0.0)),
        seconds: lost_seconds,
        // The transfers under a lock must still be made.
        gain: Some(if is_in_mpi { gain.at_most() } else { gain }),
    })
}

/// The function that makes the MPI call with the largest cost.
fn costliest_call(calls: &Calls, costs: &[f64]) -> Option<Level> {
    let paths = calls.functions.paths().filter(|&path| !calls.is_work(path));
    let ((_, call), _) =
        largest(paths.map(|path| (calls.in_name_order(path), costs[path.index()])))?;
    let function = calls.functions.application_caller(call).unwrap_or(call);
    Some(Level { function, inner: (function != call).then_some(call) })
}

fn call_site(calls: &Calls, path: PathId) -> CallSite {
    let caller = calls.functions.application_caller(path);
    CallSite {
        call: calls.tree.name(path).to_owned(),
        caller: caller.map(|caller| Function::of_path(calls.tree, caller)),
        source: None,
    }
}

/// The kind of transfer that has the most bytes in a call path.
fn usual_transfer(calls: &Calls, path: PathId) -> Transfer {
    let rows = calls.summary.transfers.iter().filter(|row| row.path == path.0);
    let by_kind = rows.clone().map(|row| ((row.operation(), row.payload()), row.bytes as f64));
    let Some(((operation, payload), bytes)) = largest(by_kind) else {
        // Only locks and barriers have no payload.
        let class = calls.tree.mpi_function(path).map(|function| function.class);
        let operation = match class {
            Some(MpiClass::WindowSync(_)) => Operation::OneSided,
            _ => Operation::Collective,
        };
        return Transfer { operation, bytes: None, has_gaps: false };
    };
    let alike = rows.filter(|row| (row.operation(), row.payload()) == (operation, payload));
    let count: f64 = alike.map(|row| row.count as f64).sum();
    Transfer {
        operation,
        bytes: Some((bytes / count) as u64),
        has_gaps: payload == Payload::WithGaps,
    }
}

impl Obstruction {
    pub(super) fn kind(&self) -> &'static str {
        match self.obstacle {
            Obstacle::NoProgress { .. } => "no_progress",
            Obstacle::WindowLock { .. } => "window_lock",
        }
    }

    pub(super) fn nature(&self) -> Option<&'static str> {
        matches!(self.obstacle, Obstacle::WindowLock { .. }).then_some("critical_section")
    }
}
