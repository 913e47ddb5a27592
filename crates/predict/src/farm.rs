//! Recognises a task farm: a *master* that hands out tasks to *workers*, or collects their results.
//!
//! That matters twice. The master waits by design. And the tasks would be handed out anew after a
//! change, which a replay does not do.

use laggard_analysis::Summary;
use laggard_model::{MpiClass, PathId, Process, Run};
use rustc_hash::FxHashMap;

use crate::threads::CallRole;

/// The master is at one end of at least this share of all messages.
const MIN_STAR_SHARE: f64 = 0.9;
/// A farm uses collectives to start and to end. Ranks that call them more often than this, for each
/// of their messages, go in step.
const MAX_COLLECTIVES_PER_MESSAGE: f64 = 0.2;
/// These many are allowed in any case, as when tasks are few.
const SET_UP_COLLECTIVES: f64 = 4.0;
/// With less than a task and a result for each worker, the messages are a plain gather.
const MIN_MESSAGES_PER_WORKER: f64 = 3.0;
/// A master runs tasks itself if it does this share of what an average worker does.
const MIN_SHARED_WORK: f64 = 0.1;
/// Two ranks hardly ever work at once if their work adds up to less than this many times the run.
const MAX_WORK_IN_ALTERNATION: f64 = 1.15;
/// The centre of a star that works for more than this share of the run may be a stage or a coupler.
const MAX_IDLE_MASTER_LOAD: f64 = 0.25;
/// Handing out tasks to one worker takes less than this share of the run.
const MIN_ROLE_LOAD: f64 = 0.1;

/// The roles in a task farm.
#[derive(Clone, Debug, PartialEq)]
pub struct Farm {
    /// The rank that all others exchange their messages with.
    pub master: u32,
    /// The others, in order.
    pub workers: Vec<u32>,
    /// Whether the master also does what the workers do.
    pub master_runs_tasks: bool,
    /// The share of the run's main part that the master spends outside MPI.
    pub master_load: f64,
}

impl Farm {
    /// `None` if the run is no farm.
    pub fn of(run: &Run, summary: &Summary) -> Option<Farm> {
        let index = match &run.processes[..] {
            [] | [_] => return None,
            [first, second] => master_of_two([first, second], summary)?,
            _ => centre_of_star(run, summary)?,
        };
        let master = &run.processes[index];
        let others = run.processes.iter().filter(|process| process.rank != master.rank);
        let workers: Vec<u32> = others.clone().map(|process| process.rank.0).collect();

        let messages: f64 = summary.messages.iter().map(|row| row.count as f64).sum();
        let messages_per_worker = messages / workers.len() as f64;
        let collectives = others.clone().map(|worker| count_collectives(run, worker)).max()? as f64;
        if messages_per_worker < MIN_MESSAGES_PER_WORKER
            || collectives > SET_UP_COLLECTIVES + MAX_COLLECTIVES_PER_MESSAGE * messages_per_worker
        {
            return None;
        }

        // Any two ranks that exchange messages look like a farm, unless they also go in step.
        if workers.len() == 1 && !has_wildcards(master) && collectives > SET_UP_COLLECTIVES {
            return None;
        }

        let master_runs_tasks = shared_work(run, summary, master.rank.0) >= MIN_SHARED_WORK;
        let length = summary.usage.window.length().max(1) as f64;
        let master_load = summary.usage.ranks[index].useful as f64 / length;
        let is_master = if has_wildcards(master) {
            !master_runs_tasks || !others.clone().any(has_wildcards)
        } else {
            // It does not show that it serves whoever asks, so it must be plainly different.
            !master_runs_tasks
                && (workers.len() == 1 || master_load < MAX_IDLE_MASTER_LOAD)
                && (master_load < MIN_ROLE_LOAD
                    || others.clone().all(|worker| worker.program == master.program))
        };
        // A lone worker that goes on while the other rank works is served by a role, as PME ranks serve.
        let worker_load = summary.usage.ranks[usize::from(index == 0)].useful as f64 / length;
        let works_alongside = workers.len() == 1
            && !master_runs_tasks
            && master_load >= MIN_ROLE_LOAD
            && worker_load + master_load / 2.0 > 1.0;
        if !is_master || works_alongside {
            return None;
        }
        Some(Farm { master: master.rank.0, workers, master_runs_tasks, master_load })
    }

    /// The ranks that run tasks, in order.
    pub fn task_ranks(&self) -> Vec<u32> {
        let mut ranks = self.workers.clone();
        ranks.extend(self.master_runs_tasks.then_some(self.master));
        ranks.sort_unstable();
        ranks
    }
}

fn has_wildcards(process: &Process) -> bool {
    process.wildcards.as_ref().is_some_and(|wildcards| !wildcards.is_empty())
}

fn count_collectives(run: &Run, process: &Process) -> u64 {
    let is_collective = |region| {
        let class = run.tree.region_mpi_function(region).map(|function| function.class);
        matches!(class, Some(MpiClass::Collective(_)))
    };
    let totals = process.calls.iter().filter(|calls| is_collective(calls.function));
    totals.fold(0, |sum, calls| sum.saturating_add(calls.count))
}

/// Any two ranks are a star, so more evidence is needed: that only one receives from any source, or
/// that they work in turn and answer one another. The master is then the first, by convention.
fn master_of_two(processes: [&Process; 2], summary: &Summary) -> Option<usize> {
    let wildcards = processes.map(has_wildcards);
    if wildcards[0] != wildcards[1] {
        return Some(usize::from(wildcards[1]));
    }
    let first = summary.usage.ranks[0].useful as f64;
    let second = summary.usage.ranks[1].useful as f64;
    let alternate = first + second < MAX_WORK_IN_ALTERNATION * summary.usage.window.length() as f64;
    let rows = summary.messages.iter().filter(|row| row.from != row.to);
    let answer = rows.filter(|row| row.count > 1).count() == 2;
    (alternate && answer).then_some(0)
}

/// The index of the rank that takes part in nearly all messages, with most of the other ranks.
fn centre_of_star(run: &Run, summary: &Summary) -> Option<usize> {
    let mut by_rank = FxHashMap::<u32, f64>::default();
    let mut total = 0.0;
    for row in summary.messages.iter().filter(|row| row.from != row.to) {
        total += row.count as f64;
        *by_rank.entry(row.from).or_default() += row.count as f64;
        *by_rank.entry(row.to).or_default() += row.count as f64;
    }
    let takes_part_in_all = |process: &Process| {
        by_rank.get(&process.rank.0).is_some_and(|&own| own >= MIN_STAR_SHARE * total)
    };
    let has_most_ranks = by_rank.len() > 2 && 2 * by_rank.len() > run.processes.len();
    run.processes.iter().position(takes_part_in_all).filter(|_| has_most_ranks)
}

/// The share of an average worker's work that the master does too, path by path.
fn shared_work(run: &Run, summary: &Summary, master: u32) -> f64 {
    let workers = (run.processes.len() - 1) as f64;
    let mut of_master = vec![0.0; run.tree.path_count()];
    let mut of_worker = vec![0.0; run.tree.path_count()];
    for row in &summary.usage.profile {
        if CallRole::of(run.tree.mpi_function(PathId(row.path))) != CallRole::Work {
            continue;
        }
        if row.rank == master {
            of_master[row.path as usize] += row.time as f64;
        } else {
            of_worker[row.path as usize] += row.time as f64;
        }
    }
    let shared: f64 =
        of_master.iter().zip(&of_worker).map(|(master, all)| master.min(all / workers)).sum();
    shared * workers / of_worker.iter().sum::<f64>().max(1.0)
}
