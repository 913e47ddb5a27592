//! Explains a job that stands still, from the calls that its ranks never left.
//!
//! Each such call [waits](waits) for certain ranks. A rank that is outside MPI, or of which too
//! little is known, is taken to go on; what then still cannot is [stuck](graph): a deadlock.

mod balance;
mod graph;
mod standstill;
mod waits;
mod words;

use std::collections::BTreeMap;
use std::rc::Rc;

use laggard_model::resources::{Resources, ThreadRole, ThreadState};
use laggard_model::{Ending, Nanos, Process, Run, StopCause, StuckCall};
use laggard_workers::Workers;
use rustc_hash::FxHashMap;

pub(crate) use self::balance::Balance;
use self::graph::Graph;
pub(crate) use self::standstill::standstill;
pub use self::standstill::{Party, Standstill};
use self::waits::{Ledger, Wait, has_finalized};
use crate::Finding;

/// The ranks' files end at slightly different moments, so a shorter call may only seem stuck.
const SHORTEST_STALL: Nanos = 500_000_000;
/// Waiting for a rank that may yet come must have lasted this long to be worth a word…
const SHORTEST_HANG: Nanos = 1_000_000_000;
/// …and for this share of the run, or else for a minute.
const HANG_SHARE: f64 = 0.2;
const LONG_HANG: Nanos = 60_000_000_000;

/// A job that stands still.
#[derive(Clone, Debug)]
pub struct Hang {
    /// A `deadlock`, or a `hang` on a rank that may yet come.
    pub finding: Finding,
    /// Whether it is proved that the ranks of the deadlock can never go on.
    pub is_certain: bool,
}

/// A rank that waits in MPI for others.
struct Waiter<'a> {
    process: &'a Process,
    /// Each stalled thread with what it waits for.
    calls: Vec<(&'a StuckCall, Vec<Wait>)>,
    is_certain: bool,
}

type Waiters<'a> = BTreeMap<u32, Waiter<'a>>;

fn resources_of(run: &Run, rank: u32) -> Option<&Resources> {
    Some(&run.resources[run.resources.binary_search_by_key(&rank, |own| own.rank).ok()?])
}

/// `None` if another thread of the rank is at work and may still call MPI; otherwise whether none
/// can.
fn other_threads_rest(run: &Run, process: &Process, waited: Nanos) -> Option<bool> {
    let is_alone = process.threads.len() == 1;
    let Some(resources) = resources_of(run, process.rank.0) else { return Some(is_alone) };
    if is_alone && !resources.setup.is_thread_multiple {
        return Some(true);
    }
    let others = resources.threads.values().filter(|thread| {
        !matches!(thread.role, ThreadRole::Probe | ThreadRole::MpiHelper)
            && process.stuck_calls.iter().all(|stall| stall.tid != thread.tid)
    });
    let states: Vec<_> = others.map(|thread| resources.state(thread.tid)).collect();
    let age = (resources.time - resources.threads_time).saturating_mul(1000);
    let is_fresh = age < waited.saturating_sub(2 * SHORTEST_STALL).max(0) as u64;
    (!states.contains(&ThreadState::Running))
        .then(|| is_fresh && !states.contains(&ThreadState::Asleep))
}

fn waiter<'a>(run: &Run, ledger: &mut Ledger, process: &'a Process) -> Option<Waiter<'a>> {
    let waited = process.stuck_calls.iter().map(|stall| stall.waited).min()?;
    let rest = other_threads_rest(run, process, waited).filter(|_| waited >= SHORTEST_STALL)?;
    let calls: Vec<_> =
        process.stuck_calls.iter().map(|stall| (stall, ledger.waits(process, stall))).collect();
    let is_certain = rest && process.stuck_calls.iter().all(|stall| !stall.is_polling);
    calls.iter().all(|call| !call.1.is_empty()).then_some(Waiter { process, calls, is_certain })
}

fn waiters<'a>(run: &'a Run, ledger: &mut Ledger) -> Waiters<'a> {
    run.processes.iter().filter_map(|p| Some((p.rank.0, waiter(run, ledger, p)?))).collect()
}

/// Whether a rank will never communicate again.
fn is_gone(process: &Process) -> bool {
    has_finalized(process)
        || matches!(
            process.ending,
            Ending::Finished | Ending::Stopped { cause: StopCause::Exit, .. }
        )
}

/// For each rank, whether it can never go on.
fn stuck(run: &Run, waiters: &Waiters) -> Vec<bool> {
    let mut graph = Graph::default();
    (0..run.world_size).for_each(|_| _ = graph.vertex());
    let mut gates = FxHashMap::default();
    for process in &run.processes {
        let rank = process.rank;
        let mut calls = Vec::new();
        let waiter = waiters.get(&rank.0).filter(|_| !is_gone(process));
        for (stall, waits) in waiter.into_iter().flat_map(|waiter| &waiter.calls) {
            let mut gate = |Wait { others, .. }: &Wait| {
                *gates.entry(Rc::as_ptr(others)).or_insert_with(|| {
                    let ranks = others
                        .ranks
                        .iter()
                        .filter(|&&rank| rank < run.world_size && !others.is_mismatch);
                    let ranks: Vec<usize> = ranks.map(|&rank| rank as usize).collect();
                    graph.gate(&ranks, others.any || others.is_mismatch)
                })
            };
            let needs: Vec<usize> = waits.iter().map(&mut gate).collect();
            calls.push(graph.gate(&needs, stall.any));
        }
        if waiter.is_some() || is_gone(process) {
            graph.wait(rank.index(), &calls, true);
        }
    }
    graph.stuck()
}

/// Why a job that was killed, or is still running, stands still; `None` if it does not.
pub fn find_hang(run: &Run) -> Option<Hang> {
    explain(run, &Balance::if_stalled(run, &Workers::default())?)
}

pub(crate) fn explain(run: &Run, balance: &Balance) -> Option<Hang> {
    // After a crash or an abort, that the others wait is no news.
    let has_failed = |process: &Process| {
        matches!(
            process.ending,
            Ending::Stopped { cause: StopCause::Abort(_) | StopCause::Signal(4 | 6..=8 | 11), .. }
        )
    };
    if run.processes.iter().any(has_failed) {
        return None;
    }
    let mut ledger = Ledger::new(run, balance);
    let waiters = waiters(run, &mut ledger);
    let stuck = stuck(run, &waiters);
    let is_deadlocked =
        |(rank, waiter): &(&u32, &Waiter)| stuck[**rank as usize] && !is_gone(waiter.process);
    let deadlocked: Vec<u32> = waiters.iter().filter(is_deadlocked).map(|entry| *entry.0).collect();
    let teller = words::Teller { run, ledger: &ledger, waiters: &waiters };
    if !deadlocked.is_empty() {
        let is_certain = deadlocked.iter().all(|rank| waiters[rank].is_certain);
        return Some(Hang { finding: teller.deadlock(&deadlocked, &stuck)?, is_certain });
    }
    let longest = waiters
        .values()
        .max_by_key(|waiter| (waiter.calls[0].0.waited, std::cmp::Reverse(waiter.process.rank)))?;
    let (times, waited) = (&longest.process.threads.first()?.times, longest.calls[0].0.waited);
    let share = waited as f64 / (times.last()? - times.first()?) as f64;
    let is_long = waited >= LONG_HANG || waited >= SHORTEST_HANG && share >= HANG_SHARE;
    let finding = teller.elsewhere(longest.process.rank.0).filter(|_| is_long)?;
    Some(Hang { finding, is_certain: false })
}
