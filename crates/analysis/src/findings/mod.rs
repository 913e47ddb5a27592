//! Chooses the few things that the user should know.

mod blame;
mod causes;
mod delay;
mod overall;

use laggard_model::{CallTree, PathId, RegionKind, Run};

pub(crate) use self::blame::{Blame, Manner, assign as assign_blame};
use self::causes::{Causes, ranked};
use crate::passes::Summary;
use crate::predict::Savings;
use crate::report::Names;
use crate::words::seconds;
use crate::{Finding, Report, describe_seconds};

const MOST_CAUSES: usize = 5;

// Shares of all ranks' time.
/// A cause on the same ranks throughout is reported from here on.
const STEADY: f64 = 0.03;
/// Noise moves from rank to rank, so a cause that moves must cost more.
const MOVING: f64 = 0.06;
/// Waiting or MPI time that must be accounted for, even if no single cause is large.
const MUCH: f64 = 0.1;
/// Where there is that much waiting, any cause is reported from here on.
const AMID_MUCH: f64 = 0.02;

/// Beside a larger one, a cause needs this share of the waiting.
const SECONDARY: f64 = 0.08;
/// With more than this share unmatched or unrecorded, little waiting found proves nothing.
const DOUBTFUL: f64 = 0.1;

/// The notices by which a loader says that it could not give all communication.
pub(crate) const HIDDEN_WAITING: [&str; 7] = [
    "calls_without_records",
    "communication_outside_calls",
    "doubtful_pairs",
    "requests_not_completed",
    "mpi_sessions",
    "spawned_processes",
    "unknown_communicator",
];

/// Whether a delay in this path only means that a rank was slow to start.
pub(crate) fn is_startup(tree: &CallTree, path: u32) -> bool {
    let path = PathId(path);
    tree.kind(path) == RegionKind::Mpi && matches!(tree.name(path), "MPI_Init" | "MPI_Init_thread")
}

/// For each path, the nearest at or above it that is the application's own.
pub(crate) fn owners(tree: &CallTree) -> impl Iterator<Item = PathId> {
    blame::assign(tree).into_iter().map(|blame| blame.owner)
}

fn duration(nanos: f64) -> String {
    describe_seconds(seconds(nanos))
}

/// The ranks that hold four fifths of an amount, with those that hold nearly as much as they do.
fn bulk(amounts: impl Iterator<Item = (u32, f64)>) -> Vec<u32> {
    let amounts = ranked(amounts);
    let mut left = 0.8 * amounts.iter().map(|amount| amount.1).sum::<f64>();
    let mut least = 0.0;
    let mut ranks = Vec::new();
    for (rank, amount) in amounts {
        if left > 0.0 {
            (left, least) = (left - amount, amount);
        } else if amount < 0.5 * least {
            break;
        }
        ranks.push(rank);
    }
    ranks.sort_unstable();
    ranks
}

/// The findings, the costliest first. `report` has its efficiency and calls filled in.
pub(crate) fn find(run: &Run, summary: &Summary, names: &Names, report: &Report) -> Vec<Finding> {
    let efficiency = &report.efficiency;
    let total = efficiency.total_seconds;
    if total <= 0.0 {
        return Vec::new();
    }
    let waiting = efficiency.waiting_seconds - efficiency.startup_waiting_seconds;
    let causes = Causes { tree: &run.tree, summary, names, blames: blame::assign(&run.tree) };

    let savings = Savings::new(run, summary);
    let mut findings = Vec::new();
    for cause in causes.costliest(MOST_CAUSES) {
        let (cost, context) = (seconds(cause.cost), causes.context(run, &cause));
        let least = match (waiting >= MUCH * total, context.is_steady) {
            (true, _) => AMID_MUCH,
            (false, true) => STEADY,
            (false, false) => MOVING,
        };
        if cost >= MOVING * total || cost >= least * total && cost >= SECONDARY * waiting {
            findings.push(causes.describe(&cause, &context, total * 1e9, &savings));
        }
    }
    if findings.is_empty() && waiting >= MUCH * total {
        findings.push(overall::scattered(&causes, report, waiting));
    }

    // Waiting that was not found is among the time in MPI, and matters only if that is large.
    let is_efficient = efficiency.mpi_seconds < MUCH * total;
    let is_unmatched = summary.unmatched_share > DOUBTFUL
        || run.notices.iter().any(|notice| HIDDEN_WAITING.contains(&notice.code));
    let is_doubtful =
        is_unmatched && !is_efficient || efficiency.unrecorded_seconds > DOUBTFUL * total;
    // Of a job that was cut short, little can be said as a whole.
    let is_open = findings.is_empty() && report.run.complete;
    let spread = efficiency.communication.zip(efficiency.parallel).map(|(most, mean)| most - mean);
    let is_uneven = efficiency.load_balance.is_some_and(|balance| balance < 1.0 - MUCH)
        && spread.is_some_and(|spread| spread >= if is_doubtful { STEADY } else { MUCH });
    if is_open && is_uneven {
        let ranks = run.processes.iter().zip(&summary.usage.ranks).filter(|rank| rank.1.known > 0);
        let useful =
            ranks.map(|(process, own)| (process.rank.0, own.useful as f64 / own.known as f64));
        let function = causes.most_uneven(&run.processes);
        findings.extend(overall::uneven(report, useful, function, is_doubtful));
    } else if is_open && !is_doubtful {
        findings.push(overall::balanced(report, waiting, is_efficient));
    }
    if !is_efficient {
        findings.extend(overall::mpi_time(&causes, report, is_unmatched));
    }
    findings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    findings
}
