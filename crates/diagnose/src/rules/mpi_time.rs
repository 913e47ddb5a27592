//! Much time in MPI that is not waiting for a late rank.

use laggard_analysis::blame::is_startup;
use laggard_analysis::seconds;
use laggard_model::{PathId, RegionKind, Run};
use laggard_statistics::low_median;

use super::{Candidate, Finding};
use crate::code::Function;
use crate::evidence::Evidence;
use crate::evidence::amounts::{bulk, largest, ranked};
use crate::evidence::network::{MAX_IDLE_ROUND_TRIP_SECONDS, connections};

/// A call that takes less than this is paid for by number rather than by size.
const MAX_SHORT_CALL_SECONDS: f64 = 20e-6;

/// Much time in MPI is not waiting.
#[derive(Clone, Debug, PartialEq)]
pub struct MpiTime {
    /// That time as a share of all ranks'.
    pub share: f64,
    /// What that time is.
    pub content: Content,
    /// The MPI function with the largest part.
    pub call: String,
    /// The function that most of that is called from.
    pub caller: Option<Function>,
    /// That part.
    pub call_seconds: f64,
    /// How often the MPI function was called.
    pub call_count: u64,
    /// What those calls spend their time on.
    pub cost: Cost,
    /// The seconds in which ranks had no CPU inside MPI calls, if they are a notable part.
    pub preempted_seconds: Option<f64>,
    /// The fastest TCP round trip, if even that was long.
    pub long_round_trip_seconds: Option<f64>,
}

/// What the time in MPI that is not known to be waiting consists of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// Communication itself.
    Communication,
    /// That, and up to this many seconds without a CPU.
    PartlyPreempted(f64),
    /// It may be waiting after all, since not all communication could be matched.
    MaybeWaiting,
}

/// What the calls of an MPI function spend their time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// Reading and writing files.
    FileIo,
    /// The overhead of many short calls.
    ManyShortCalls,
    /// Moving data.
    Transfer,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let calls = &evidence.calls;
    if !calls.has_much_mpi_time() {
        return None;
    }
    let tree = calls.tree;
    let rows = (calls.summary.usage.profile.iter()).filter(|row| {
        tree.kind(PathId(row.path)) == RegionKind::Mpi && !is_startup(tree, row.path)
    });
    let by_path = ranked(rows.clone().map(|row| (PathId(row.path), row.time as f64)));
    let (call, call_nanos) = largest(by_path.iter().map(|&(path, time)| (tree.name(path), time)))?;

    let sites = by_path.iter().filter(|&&(path, _)| tree.name(path) == call);
    let caller_name = |path| calls.caller(path).map(|caller| tree.name(caller));
    let (main_caller, _) = largest(sites.clone().map(|&(path, time)| (caller_name(path), time)))?;
    let &(site, _) = sites.clone().find(|&&(path, _)| caller_name(path) == main_caller)?;

    let call_count = calls.call_count(call);
    let cost = if tree.mpi_function(site).is_some_and(|function| function.is_file_io()) {
        Cost::FileIo
    } else if call_nanos / 1e9 < MAX_SHORT_CALL_SECONDS * call_count as f64 {
        Cost::ManyShortCalls
    } else {
        Cost::Transfer
    };
    let mpi_seconds = calls.efficiency.mpi_seconds;
    let preempted_seconds = evidence.notable_preemption_in_mpi();
    let content = match preempted_seconds {
        _ if calls.has_unmatched_communication() => Content::MaybeWaiting,
        Some(preempted) => Content::PartlyPreempted(preempted.min(mpi_seconds)),
        None => Content::Communication,
    };
    Some(Candidate {
        finding: Finding::MpiTime(MpiTime {
            share: calls.share_of_all(mpi_seconds),
            content,
            call: call.to_owned(),
            caller: calls.caller(site).map(|caller| Function::of_path(tree, caller)),
            call_seconds: seconds(call_nanos),
            call_count,
            cost,
            preempted_seconds,
            long_round_trip_seconds: long_round_trip(evidence.run),
        }),
        ranks: bulk(rows.map(|row| (row.rank, row.time as f64))),
        seconds: mpi_seconds,
    })
}

fn long_round_trip(run: &Run) -> Option<f64> {
    let connections = connections::of_run(run);
    low_median(connections.iter().map(|connection| connection.least_round_trip))
        .filter(|&least| least > MAX_IDLE_ROUND_TRIP_SECONDS)
}
