//! Much time in MPI that is not waiting for a late rank.

use laggard_analysis::blame::Manner;
use laggard_analysis::budget::BudgetItem;
use laggard_analysis::{Operation, seconds};
use laggard_model::{MpiFunction, PathId, Run};
use laggard_statistics::low_median;

use super::{Candidate, Finding};
use crate::Gain;
use crate::code::Function;
use crate::evidence::Evidence;
use crate::evidence::amounts::{bulk, largest, ranked};
use crate::evidence::calls::Calls;
pub use crate::evidence::mpi_costs::Cost;
use crate::evidence::mpi_costs::{self, PathCost, Volume};
use crate::evidence::network::{MAX_IDLE_ROUND_TRIP_SECONDS, connections};

/// Beside the largest kind of cost, another is told from this share of all ranks' time on.
const MIN_SECOND_COST_SHARE: f64 = 0.05;

/// Much time in MPI is not waiting, and has one kind of cost.
#[derive(Clone, Debug, PartialEq)]
pub struct MpiTime {
    /// That time as a share of the time budget.
    pub share: f64,
    /// What that time is.
    pub content: Content,
    /// What it is spent on.
    pub cost: Cost,
    /// The MPI function with the largest part.
    pub call: String,
    /// What that is.
    pub function: Option<MpiFunction>,
    /// The function that most of that is called from.
    pub caller: Option<Function>,
    /// That part.
    pub call_seconds: f64,
    /// How often the MPI function was called.
    pub call_count: u64,
    /// What it moved in that part, if anything.
    pub moved: Option<Moved>,
    /// Whether all ranks were on one host, so that no network is involved.
    pub is_one_host: bool,
    /// The seconds of it in which ranks had no CPU, if they are a notable part.
    pub preempted_seconds: Option<f64>,
    /// The fastest TCP round trip, if even that was long.
    pub long_round_trip_seconds: Option<f64>,
}

/// The operations of some calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moved {
    /// The kind of most.
    pub operation: Operation,
    /// Their number. A message counts on both sides.
    pub count: u64,
    /// Their payload.
    pub bytes: u64,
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

/// One finding for the largest kind of cost, and one for each other that is notable by itself.
pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let calls = &evidence.calls;
    let parts = mpi_costs::divide(calls);
    let by_cost = ranked(parts.iter().map(|part| (part.cost, part.volume.nanos)));
    let all_seconds = seconds(by_cost.iter().map(|(_, nanos)| nanos).sum());
    if !calls.is_much(all_seconds.min(calls.budget[BudgetItem::Mpi])) {
        return Vec::new();
    }
    // Unmatched communication has waiting in it, so the kinds mean nothing.
    if calls.has_unmatched_communication() {
        let all: Vec<&PathCost> = parts.iter().collect();
        return Vec::from_iter(candidate(evidence, &all, all_seconds));
    }
    let least_seconds = MIN_SECOND_COST_SHARE * calls.efficiency.total_seconds;
    let mut candidates = Vec::new();
    for (cost, _) in by_cost {
        let own: Vec<&PathCost> = parts.iter().filter(|part| part.cost == cost).collect();
        let candidate = candidate(evidence, &own, all_seconds);
        candidates
            .extend(candidate.filter(|own| candidates.is_empty() || own.seconds >= least_seconds));
    }
    candidates
}

/// The finding for some of the parts, of which all together have `all_seconds`.
fn candidate(evidence: &Evidence, parts: &[&PathCost], all_seconds: f64) -> Option<Candidate> {
    let calls = &evidence.calls;
    let tree = calls.tree;
    let (call, _) = largest(parts.iter().map(|part| (tree.name(part.path), part.volume.nanos)))?;
    let sites = parts.iter().filter(|part| tree.name(part.path) == call);
    let caller_name =
        |path| calls.functions.application_caller(path).map(|caller| tree.name(caller));
    let (main_caller, _) =
        largest(sites.clone().map(|part| (caller_name(part.path), part.volume.nanos)))?;
    let site = sites.clone().find(|part| caller_name(part.path) == main_caller)?;
    let mut volume = Volume::default();
    sites.for_each(|part| volume += part.volume);

    // By path, the share of its time that the finding is about.
    let mut shares = vec![0.0; tree.path_count()];
    for part in parts {
        shares[part.path.index()] += part.volume.nanos / calls.times.totals[part.path.index()];
    }
    let own_share = seconds(parts.iter().map(|part| part.volume.nanos).sum()) / all_seconds;
    let library_nanos: f64 = parts.iter().map(|part| part.volume.nanos * part.library_share).sum();
    let library_share = seconds(library_nanos) / (own_share * all_seconds);
    // The budget has taken out the time without a CPU.
    let mpi_seconds = own_share * all_seconds.min(calls.budget[BudgetItem::Mpi]);
    let preempted_seconds = evidence.notable_preemption_in_mpi().map(|all| all * own_share);
    let content = match preempted_seconds {
        _ if calls.has_unmatched_communication() => Content::MaybeWaiting,
        Some(preempted) => Content::PartlyPreempted(preempted.min(mpi_seconds)),
        None => Content::Communication,
    };
    let caller = calls.functions.application_caller(site.path);
    let processes = &evidence.run.processes;
    let rows = calls.summary.usage.profile.iter().filter(|row| shares[row.path as usize] > 0.0);
    let gain = gain(calls, &shares, mpi_seconds);
    let share_with_cpu = mpi_seconds / (own_share * all_seconds);
    Some(Candidate {
        finding: Finding::MpiTime(MpiTime {
            share: calls.share_of_all(mpi_seconds),
            content,
            cost: site.cost,
            call: call.to_owned(),
            function: tree.mpi_function(site.path),
            caller: caller.map(|caller| Function::of_path(tree, caller)),
            call_seconds: seconds(volume.nanos),
            call_count: calls.call_count(call),
            moved: moved(calls, site.path, volume),
            is_one_host: processes.iter().all(|process| process.host == processes[0].host),
            preempted_seconds,
            long_round_trip_seconds: long_round_trip(evidence.run),
        }),
        ranks: bulk(rows.map(|row| (row.rank, row.time as f64 * shares[row.path as usize]))),
        seconds: mpi_seconds,
        gain: Some(Gain { seconds: gain.seconds * library_share * share_with_cpu, ..gain }),
    })
}

fn moved(calls: &Calls, path: PathId, volume: Volume) -> Option<Moved> {
    let rows = calls.summary.transfers.iter().filter(|row| row.path == path.0);
    let (operation, _) = largest(rows.map(|row| (row.operation(), row.count as f64)))?;
    let moved = Moved { operation, count: volume.count as u64, bytes: volume.bytes as u64 };
    (moved.count > 0).then_some(moved)
}

/// The most that it would save if these shares of the paths took no time. That is their time on the
/// critical path, and no more than the average rank loses in them and in waiting for them.
fn gain(calls: &Calls, shares: &[f64], mpi_seconds: f64) -> Gain {
    let in_mpi = calls.functions.paths().filter(|&path| calls.manner(path) == Manner::Mpi);
    let waiting: f64 =
        in_mpi.map(|path| shares[path.index()] * calls.costs.totals[path.index()]).sum();
    let evenly_spread = calls.gain_of_sparing(mpi_seconds + seconds(waiting));
    let on_critical_path = calls.gain_of_shares_on_critical_path(|path| shares[path.index()]);
    std::cmp::min_by(on_critical_path, evenly_spread, |a, b| a.seconds.total_cmp(&b.seconds))
}

impl MpiTime {
    /// The stable name of what the time is spent on, where that is known.
    pub(super) fn nature(&self) -> Option<&'static str> {
        (self.content != Content::MaybeWaiting).then(|| self.cost.code())
    }
}

fn long_round_trip(run: &Run) -> Option<f64> {
    let connections = connections::of_run(run);
    low_median(connections.iter().map(|connection| connection.least_round_trip))
        .filter(|&least| least > MAX_IDLE_ROUND_TRIP_SECONDS)
}
