//! Time without a CPU inside MPI calls, which only the kernel's totals show.
//!
//! It is taken to fall evenly on a rank's time in MPI. The part that falls on waiting is no loss of its
//! own, since the rank would have waited anyway.

use std::collections::BTreeMap;

use laggard_analysis::budget::{BudgetItem, Spending};
use laggard_model::Run;

use super::calls::Calls;
use super::hosts::Host;

/// The idle master of a task farm is often given no core of its own, which is the better use of the
/// machine as long as it costs less than this share of the time.
const MAX_MASTERS_TOLL_SHARE: f64 = 0.1;

/// Whether a loss for lack of CPUs is only the small price of an idle master that shares them.
pub(crate) fn is_masters_toll(calls: &Calls, seconds: f64) -> bool {
    calls.farm.is_some() && seconds < MAX_MASTERS_TOLL_SHARE * calls.efficiency.total_seconds
}

/// Each rank's seconds without a CPU inside MPI calls: all of them, less those between calls.
pub(super) fn inside_mpi(run: &Run, spending: &[Spending], hosts: &[Host]) -> BTreeMap<u32, f64> {
    let mut inside = BTreeMap::new();
    for host in hosts {
        for rank in &host.ranks {
            let Some(all) = host.main_thread_seconds_without_cpu(rank) else { continue };
            let process = process_of(run, rank.rank);
            let between = process.map_or(0.0, |process| spending[process][BudgetItem::NoCpu]);
            inside.insert(rank.rank, (all - between).max(0.0));
        }
    }
    inside
}

/// Takes the time without a CPU out of each rank's time in MPI that is not waiting.
pub(super) fn book(run: &Run, spending: &mut [Spending], inside_mpi: &BTreeMap<u32, f64>) {
    for (&rank, &seconds) in inside_mpi {
        let Some(process) = process_of(run, rank) else { continue };
        let own = &mut spending[process];
        let not_waiting = seconds * (1.0 - waiting_share(own));
        own.transfer(not_waiting, BudgetItem::Mpi, BudgetItem::NoCpu);
    }
}

/// The seconds in which these ranks had no CPU while they waited for others. The master of a task farm
/// does nothing else in MPI.
pub(crate) fn while_waiting(calls: &Calls, ranks: &[u32]) -> f64 {
    let of_rank = |&rank: &u32| {
        let own = &calls.spending[process_of(calls.run, rank)?];
        let seconds = *calls.preempted_in_mpi.get(&rank)?;
        let is_master = calls.farm.as_ref().is_some_and(|farm| farm.master == rank);
        let waiting = (seconds * waiting_share(own)).min(own[BudgetItem::WaitingForRanks]);
        Some(if is_master { seconds } else { waiting })
    };
    ranks.iter().filter_map(of_rank).sum()
}

/// The share of a rank's time in MPI that is waiting.
fn waiting_share(spending: &Spending) -> f64 {
    let waiting = spending[BudgetItem::WaitingForRanks];
    waiting / (waiting + spending[BudgetItem::Mpi]).max(f64::MIN_POSITIVE)
}

fn process_of(run: &Run, rank: u32) -> Option<usize> {
    run.processes.binary_search_by_key(&rank, |process| process.rank.0).ok()
}
