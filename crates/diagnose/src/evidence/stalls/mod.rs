//! Who waits for whom in a job that stands still, from the calls that its ranks never left.
//!
//! `open` has what the ranks had started and finished. From that, `blockers` finds the ranks that
//! each stalled call cannot do without, which are the edges of the wait-for graph. A rank that is
//! outside MPI, or of which too little is known, is taken to go on. What then still cannot go on
//! (`release`) is in a deadlock. `windows` has the edges of one-sided calls, and `divergence` says where
//! the collectives of two ranks began to differ.

mod blockers;
pub(crate) mod divergence;
mod open;
pub(crate) mod picture;
pub(crate) mod positions;
mod release;
mod windows;

use std::collections::BTreeMap;
use std::rc::Rc;

use laggard_analysis::seconds;
use laggard_model::resources::{Resources, ThreadRole, ThreadState};
use laggard_model::{Ending, Nanos, Process, Run, StopCause, StuckCall};
use rustc_hash::{FxHashMap, FxHashSet};

use self::blockers::{BlockerFinder, Blockers, Wait, has_finalized};
use self::open::MIN_STALL_NANOS;
pub(crate) use self::open::OpenOperations;
use self::release::{Needs, ReleaseGraph};

/// `SIGILL`, `SIGABRT`, `SIGBUS`, `SIGFPE` and `SIGSEGV`.
const CRASH_SIGNALS: [i32; 5] = [4, 6, 7, 8, 11];

/// A thread's call that never returned, and what keeps it from returning.
pub(crate) struct WaitingCall<'a> {
    pub stall: &'a StuckCall,
    /// There is at least one.
    pub waits: Vec<Wait>,
}

/// A rank that waits in MPI for others.
pub(crate) struct Waiter<'a> {
    pub process: &'a Process,
    /// One for each stalled thread. There is at least one.
    pub calls: Vec<WaitingCall<'a>>,
    /// Whether it is proved that nothing but those calls' return lets the rank go on.
    pub is_certain: bool,
}

impl Waiter<'_> {
    /// How long its first stalled thread has waited.
    pub fn waited(&self) -> Nanos {
        self.calls[0].stall.waited
    }

    fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.calls.iter().flat_map(|call| &call.waits)
    }
}

/// A rank on a chain of waits, and the wait by which the chain goes on.
#[derive(Clone, Copy)]
pub(crate) struct ChainLink<'a> {
    pub rank: u32,
    pub stall: &'a StuckCall,
    pub wait: &'a Wait,
}

/// Ranks each of which waits for the next.
pub(crate) struct Chain<'a> {
    pub links: Vec<ChainLink<'a>>,
    /// Whom the last link waits for: a rank that waits for nobody, or one that is on the chain.
    pub end: u32,
}

pub(crate) struct WaitForGraph<'a> {
    run: &'a Run,
    finder: BlockerFinder<'a>,
    /// By rank.
    pub waiters: BTreeMap<u32, Waiter<'a>>,
    /// For each rank, whether it can never go on.
    is_stuck: Vec<bool>,
}

impl<'a> WaitForGraph<'a> {
    /// `None` after a crash or an abort, when it is no news that the others wait.
    pub fn new(run: &'a Run, open: &'a OpenOperations) -> Option<WaitForGraph<'a>> {
        if run.processes.iter().any(has_crashed) {
            return None;
        }
        let mut finder = BlockerFinder::new(run, open);
        let waiters = (run.processes.iter())
            .filter_map(|process| Some((process.rank.0, waiter(run, &mut finder, process)?)))
            .collect();
        let is_stuck = find_stuck(run, &waiters);
        Some(WaitForGraph { run, finder, waiters, is_stuck })
    }

    pub fn is_waiting(&self, rank: u32) -> bool {
        self.waiters.contains_key(&rank)
    }

    pub fn is_stuck(&self, rank: u32) -> bool {
        self.is_stuck.get(rank as usize) == Some(&true)
    }

    /// The ranks that wait and can never go on, in order.
    pub fn deadlocked(&self) -> Vec<u32> {
        (self.waiters.iter())
            .filter(|&(&rank, waiter)| self.is_stuck(rank) && !is_gone(waiter.process))
            .map(|(&rank, _)| rank)
            .collect()
    }

    /// The time in the stalled calls, summed over ranks.
    pub fn waited_seconds(&self) -> f64 {
        seconds(self.waiters.values().map(|waiter| waiter.waited() as f64).sum())
    }

    /// Follows the waits from `start`, through `eligible` ranks only.
    pub fn follow(&self, start: u32, eligible: impl Fn(u32) -> bool) -> Chain<'_> {
        let mut chain = Chain { links: Vec::new(), end: start };
        let mut visited = FxHashSet::default();
        while let Some(waiter) = self.waiters.get(&chain.end) {
            let has_left = !chain.links.is_empty() && is_gone(waiter.process);
            if !visited.insert(chain.end) || has_left {
                break;
            }
            let Some((link, next)) = first_edge(waiter, &eligible) else { break };
            chain.links.push(link);
            chain.end = next;
            if link.wait.blockers.is_mismatch {
                break;
            }
        }
        chain
    }
}

/// A waiter's first wait that leads to an eligible rank, or else to itself, and that rank.
fn first_edge<'a>(
    waiter: &'a Waiter,
    eligible: &impl Fn(u32) -> bool,
) -> Option<(ChainLink<'a>, u32)> {
    let rank = waiter.process.rank.0;
    for WaitingCall { stall, waits } in &waiter.calls {
        for wait in waits {
            let Blockers { ranks, is_mismatch, .. } = &*wait.blockers;
            let other =
                ranks.iter().find(|&&next| next != rank && (*is_mismatch || eligible(next)));
            if let Some(&next) = other.or(ranks.iter().find(|&&next| next == rank)) {
                return Some((ChainLink { rank, stall, wait }, next));
            }
        }
    }
    None
}

fn has_crashed(process: &Process) -> bool {
    match process.ending {
        Ending::Stopped { cause: StopCause::Abort(_), .. } => true,
        Ending::Stopped { cause: StopCause::Signal(signal), .. } => CRASH_SIGNALS.contains(&signal),
        _ => false,
    }
}

/// Whether a rank will never communicate again.
fn is_gone(process: &Process) -> bool {
    has_finalized(process)
        || matches!(
            process.ending,
            Ending::Finished | Ending::Stopped { cause: StopCause::Exit, .. }
        )
}

fn resources_of(run: &Run, rank: u32) -> Option<&Resources> {
    Some(&run.resources[run.resources.binary_search_by_key(&rank, |own| own.rank).ok()?])
}

/// What a rank's threads outside the stalled calls can still do.
#[derive(PartialEq, Eq)]
enum OtherThreads {
    /// One is at work, and may still call MPI.
    Working,
    /// One may wake by itself, or their states are not known.
    MayWake,
    /// None can call MPI.
    Blocked,
}

fn other_threads(run: &Run, process: &Process, waited: Nanos) -> OtherThreads {
    let is_alone = process.threads.len() == 1;
    let Some(resources) = resources_of(run, process.rank.0) else {
        return if is_alone { OtherThreads::Blocked } else { OtherThreads::MayWake };
    };
    if is_alone && !resources.setup.is_thread_multiple {
        return OtherThreads::Blocked;
    }
    let states: Vec<ThreadState> = (resources.threads.values())
        .filter(|thread| !matches!(thread.role, ThreadRole::Probe | ThreadRole::MpiHelper))
        .filter(|thread| process.stuck_calls.iter().all(|stall| stall.tid != thread.tid))
        .map(|thread| resources.state(thread.tid))
        .collect();
    // The states count only if they were read well after the stall began.
    let age_nanos = (resources.time - resources.threads_time).saturating_mul(1000);
    let are_fresh = age_nanos < waited.saturating_sub(2 * MIN_STALL_NANOS).max(0) as u64;
    if states.contains(&ThreadState::Running) {
        OtherThreads::Working
    } else if are_fresh && !states.contains(&ThreadState::Asleep) {
        OtherThreads::Blocked
    } else {
        OtherThreads::MayWake
    }
}

/// `None` for a rank that may go on by itself.
fn waiter<'a>(run: &Run, finder: &mut BlockerFinder, process: &'a Process) -> Option<Waiter<'a>> {
    let waited = process.stuck_calls.iter().map(|stall| stall.waited).min()?;
    let others = other_threads(run, process, waited);
    if waited < MIN_STALL_NANOS || others == OtherThreads::Working {
        return None;
    }
    let calls: Vec<WaitingCall> = (process.stuck_calls.iter())
        .map(|stall| WaitingCall { stall, waits: finder.waits(process, stall) })
        .collect();
    if calls.iter().any(|call| call.waits.is_empty()) {
        return None;
    }
    let is_polling = process.stuck_calls.iter().any(|stall| stall.is_polling);
    Some(Waiter { process, calls, is_certain: others == OtherThreads::Blocked && !is_polling })
}

/// For each rank, whether it can never go on.
///
/// A rank goes on once any of its calls returns, a call once all (or any) of its operations
/// complete, and an operation once all (or any) of its blockers go on.
fn find_stuck(run: &Run, waiters: &BTreeMap<u32, Waiter>) -> Vec<bool> {
    let mut graph = ReleaseGraph::with_free_vertices(run.world_size as usize);
    // Ranks in one collective share a vertex, so that the edges do not grow as ranks × ranks.
    let mut operations = FxHashMap::default();
    for process in &run.processes {
        let rank = process.rank.index();
        if is_gone(process) {
            graph.make_wait(rank, &[], Needs::Any);
            continue;
        }
        let Some(waiter) = waiters.get(&process.rank.0) else { continue };
        let mut calls = Vec::new();
        for WaitingCall { stall, waits } in &waiter.calls {
            let mut needed = Vec::new();
            for Wait { blockers, .. } in waits {
                let vertex = operations
                    .entry(Rc::as_ptr(blockers))
                    .or_insert_with(|| add_operation(&mut graph, blockers, run.world_size));
                needed.push(*vertex);
            }
            calls.push(graph.add(&needed, if stall.any { Needs::Any } else { Needs::All }));
        }
        graph.make_wait(rank, &calls, Needs::Any);
    }
    graph.never_released()
}

fn add_operation(graph: &mut ReleaseGraph, blockers: &Blockers, world_size: u32) -> usize {
    if blockers.is_mismatch {
        return graph.add(&[], Needs::Any);
    }
    let ranks = blockers.ranks.iter().filter(|&&rank| rank < world_size);
    let vertices: Vec<usize> = ranks.map(|&rank| rank as usize).collect();
    graph.add(&vertices, blockers.needs)
}
