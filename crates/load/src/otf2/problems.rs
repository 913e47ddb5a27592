//! Makes notices of what is amiss in the ranks' events. All of it is collective.

use std::collections::BTreeSet;

use laggard_model::{CallTree, Notice, RegionId, TraceProblem};
use laggard_workers::Workers;

use super::loaded_rank::LoadedRank;

pub(super) fn notices(ranks: &[LoadedRank], tree: &CallTree, workers: &Workers) -> Vec<Notice> {
    let found = TraceProblem::ALL.into_iter().filter_map(|problem| notice(problem, ranks, workers));
    let mut notices: Vec<_> = found.collect();
    notices.extend(calls_without_records(ranks, tree, workers));
    notices
}

fn notice(problem: TraceProblem, ranks: &[LoadedRank], workers: &Workers) -> Option<Notice> {
    let affected = ranks.iter().filter(|rank| rank.problems.has(problem));
    let amounts = affected.clone().map(|rank| rank.problems.amount(problem));
    let amount = workers.sum(amounts.fold(0, u64::saturating_add));
    if amount == 0 {
        return None;
    }
    let own_fault = affected.clone().find_map(|rank| Some(rank.fault.as_ref()?.to_string()));
    let fault = workers.all_gather(own_fault).into_iter().flatten().next();
    let ranks = workers.gather(affected.map(|rank| rank.process.rank.0).collect());
    Some(Notice::Trace { problem, ranks, amount, fault })
}

/// A single call may have no record for a good reason, such as a peer of `MPI_PROC_NULL`. A
/// function that has none anywhere is one that the tracer does not follow.
fn calls_without_records(
    ranks: &[LoadedRank],
    tree: &CallTree,
    workers: &Workers,
) -> Option<Notice> {
    let without_records = ranks.iter().flat_map(|rank| &rank.without_records).copied().collect();
    let suspects = union(without_records, workers);
    if suspects.is_empty() {
        return None;
    }
    let mut followed = BTreeSet::new();
    for rank in ranks {
        let called = rank.process.calls.iter().map(|call| call.function);
        followed.extend(called.filter(|function| !rank.without_records.contains(function)));
    }
    let followed = union(followed, workers);
    let names = suspects.difference(&followed).map(|&region| tree.region_name(region).to_owned());
    let functions = Vec::from_iter(BTreeSet::from_iter(names));
    (!functions.is_empty()).then_some(Notice::CallsWithoutRecords { functions })
}

/// The functions of all workers. The regions of MPI's have the same ids on each.
fn union(own: BTreeSet<RegionId>, workers: &Workers) -> BTreeSet<RegionId> {
    workers.all_gather(own).into_iter().flatten().collect()
}
