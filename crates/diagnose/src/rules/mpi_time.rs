//! Much time in MPI that is not waiting for a late rank.

use laggard_analysis::blame::{Manner, is_startup};
use laggard_analysis::budget::BudgetItem;
use laggard_analysis::seconds;
use laggard_model::{CallForm, MpiClass, MpiFunction, PathId, Run};
use laggard_statistics::low_median;

use super::{Candidate, Finding};
use crate::code::Function;
use crate::evidence::Evidence;
use crate::evidence::amounts::{bulk, largest, ranked};
use crate::evidence::calls::Calls;
use crate::evidence::network::{MAX_IDLE_ROUND_TRIP_SECONDS, connections};

/// A call that takes less than this is paid for by number rather than by size.
const MAX_SHORT_CALL_SECONDS: f64 = 20e-6;

/// Much time in MPI is not waiting.
#[derive(Clone, Debug, PartialEq)]
pub struct MpiTime {
    /// That time as a share of the time budget.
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
    /// Asking again and again whether a message has come.
    Polling,
    /// Making and freeing communicators, windows and datatypes.
    Management,
    /// Moving data.
    Transfer,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let calls = &evidence.calls;
    let between_polls = calls.times.total(&asleep_between_polls(calls));
    let awake = calls.efficiency.mpi_seconds - seconds(between_polls);
    if !calls.is_much(awake.min(calls.budget[BudgetItem::Mpi])) {
        return None;
    }
    let tree = calls.tree;
    let rows = (calls.summary.usage.profile.iter())
        .filter(|row| calls.manner(PathId(row.path)) == Manner::Mpi && !is_startup(tree, row.path));
    let by_path = ranked(rows.clone().map(|row| (PathId(row.path), row.time as f64)));
    let (call, call_nanos) = largest(by_path.iter().map(|&(path, time)| (tree.name(path), time)))?;

    let sites = by_path.iter().filter(|&&(path, _)| tree.name(path) == call);
    let caller_name =
        |path| calls.functions.application_caller(path).map(|caller| tree.name(caller));
    let (main_caller, _) = largest(sites.clone().map(|&(path, time)| (caller_name(path), time)))?;
    let &(site, _) = sites.clone().find(|&&(path, _)| caller_name(path) == main_caller)?;

    let call_count = calls.call_count(call);
    let cost = cost(tree.mpi_function(site), call_nanos / 1e9 / call_count as f64);
    let mpi_seconds = calls.budget[BudgetItem::Mpi].min(calls.efficiency.mpi_seconds);
    let is_in_mpi: Vec<bool> = (calls.functions.paths())
        .map(|path| calls.manner(path) == Manner::Mpi && !is_lifetime(tree.mpi_function(path)))
        .collect();
    let on_critical_path = calls.gain_on_critical_path(&is_in_mpi);
    let evenly_spread = calls.gain_of_sparing(mpi_seconds);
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
            caller: calls
                .functions
                .application_caller(site)
                .map(|caller| Function::of_path(tree, caller)),
            call_seconds: seconds(call_nanos),
            call_count,
            cost,
            preempted_seconds,
            long_round_trip_seconds: long_round_trip(evidence.run),
        }),
        ranks: bulk(rows.map(|row| (row.rank, row.time as f64))),
        seconds: mpi_seconds,
        gain: Some(std::cmp::min_by(on_critical_path, evenly_spread, |a, b| {
            a.seconds.total_cmp(&b.seconds)
        })),
    })
}

/// The calls whose time is the program's own sleep.
fn asleep_between_polls(calls: &Calls) -> Vec<PathId> {
    let is_asleep = |&path: &PathId| calls.manner(path) == Manner::Sleeping && !calls.is_work(path);
    calls.functions.paths().filter(is_asleep).collect()
}

fn is_lifetime(function: Option<MpiFunction>) -> bool {
    function.is_some_and(|own| matches!(own.class, MpiClass::Init | MpiClass::Finalize))
}

fn cost(function: Option<MpiFunction>, seconds_per_call: f64) -> Cost {
    match function.map(|function| (function.class, function.form)) {
        Some((MpiClass::File | MpiClass::CloseFile, _)) => Cost::FileIo,
        Some((MpiClass::Test(_), _) | (MpiClass::Probe, CallForm::Nonblocking)) => Cost::Polling,
        Some((
            MpiClass::SplitCommunicator
            | MpiClass::MakeCommunicator
            | MpiClass::FreeCommunicator
            | MpiClass::MakeWindow
            | MpiClass::FreeWindow
            | MpiClass::LocalObject,
            _,
        )) => Cost::Management,
        _ if seconds_per_call < MAX_SHORT_CALL_SECONDS => Cost::ManyShortCalls,
        _ => Cost::Transfer,
    }
}

impl MpiTime {
    /// The stable name of what the time is spent on, where that is known.
    pub(super) fn nature(&self) -> Option<&'static str> {
        match self.cost {
            _ if self.content == Content::MaybeWaiting => None,
            Cost::FileIo => None,
            Cost::ManyShortCalls => Some("latency"),
            Cost::Polling => Some("polling"),
            Cost::Management => Some("management"),
            Cost::Transfer => Some("bandwidth"),
        }
    }
}

fn long_round_trip(run: &Run) -> Option<f64> {
    let connections = connections::of_run(run);
    low_median(connections.iter().map(|connection| connection.least_round_trip))
        .filter(|&least| least > MAX_IDLE_ROUND_TRIP_SECONDS)
}
