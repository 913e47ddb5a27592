//! Which ranks could take over some work, and which have another role.
//!
//! A rank has another role if it runs another program, or if it does not run that work and is mostly
//! busy with functions that the late ranks do not run. Work cannot move to it.

use super::calls::Calls;
use super::causes::excess::{Excess, mean_over};

/// A function is foreign to the late ranks if they have less than this share of the others' time in it.
const MAX_FOREIGN_SHARE: f64 = 0.05;
/// A rank is occupied otherwise if this share of its work is foreign…
const MIN_FOREIGN_WORK_SHARE: f64 = 0.5;
/// …and that takes this share of the run. With less, it is simply idle.
const MIN_BUSY_SHARE: f64 = 0.02;
/// The roles are the cause if the difference in their work explains this share of the waiting.
const MIN_SHARE_DUE_TO_ROLES: f64 = 0.5;

/// How the ranks stand to the work in a delay.
pub(crate) struct Roles {
    /// The ranks that run it or could, the late ones included, in order. An idle master is none of them.
    pub peers: Vec<u32>,
    /// If the delay is that the peers have more to do than the ranks of other roles: by how many
    /// nanoseconds the late ranks are behind the busiest of those.
    pub lag: Option<f64>,
}

impl Roles {
    pub fn of(calls: &Calls, excess: &Excess) -> Roles {
        let work = calls.times.by_process(&calls.work_paths());
        let master = calls.farm.as_ref().map(|farm| farm.master);
        let takes_part: Vec<bool> = (calls.ranks().zip(&excess.is_late))
            .map(|(rank, &is_late)| is_late || Some(rank) != master)
            .collect();
        let mut has_other_role = other_roles(calls, excess, &work);
        has_other_role.iter_mut().zip(&takes_part).for_each(|(has, takes_part)| *has &= takes_part);
        let is_peer: Vec<bool> = takes_part
            .iter()
            .zip(&has_other_role)
            .map(|(&takes_part, &has)| takes_part && !has)
            .collect();
        let lag = lag(excess, &work, &is_peer, &has_other_role);
        // Ranks that wait though they have as much to do are idle just then, and could help.
        let could_all_help = lag.is_none() && is_peer == excess.is_late;
        Roles {
            peers: calls.chosen_ranks(if could_all_help { &takes_part } else { &is_peer }),
            lag,
        }
    }
}

fn lag(excess: &Excess, work: &[f64], is_peer: &[bool], has_other_role: &[bool]) -> Option<f64> {
    let of_others = work.iter().zip(has_other_role).filter(|(_, has)| **has).map(|(&time, _)| time);
    let peers_work = mean_over(work, is_peer)?;
    let due_to_roles: f64 = of_others.clone().map(|time| (peers_work - time).max(0.0)).sum();
    let busiest = of_others.reduce(f64::max)?;
    let lag = (mean_over(work, &excess.is_late)? - busiest).max(0.0);
    (due_to_roles >= MIN_SHARE_DUE_TO_ROLES * excess.cost).then_some(lag)
}

/// By process, whether it has another role than the late ranks. `work` is each one's time outside MPI.
fn other_roles(calls: &Calls, excess: &Excess, work: &[f64]) -> Vec<bool> {
    let processes = &calls.run.processes;
    let late = processes.iter().zip(&excess.is_late).filter(|(_, is_late)| **is_late);
    let mut late_programs: Vec<_> = late.map(|(process, _)| &process.program).collect();
    late_programs.dedup();
    let foreign = foreign_work(calls, excess);
    let runners = excess.runners();
    let least_busy = MIN_BUSY_SHARE * calls.efficiency.seconds * 1e9;
    let has_other_role = |at: usize| {
        let is_occupied = foreign[at] >= least_busy.max(MIN_FOREIGN_WORK_SHARE * work[at]);
        let program = &processes[at].program;
        program.is_some() && !late_programs.contains(&program) || !runners[at] && is_occupied
    };
    (0..processes.len()).map(has_other_role).collect()
}

/// By process, its time in the functions that the late ranks do not run.
fn foreign_work(calls: &Calls, excess: &Excess) -> Vec<f64> {
    let functions = &calls.functions;
    let mut paths = calls.work_paths();
    let of_late = functions.inclusive(&calls.only(&calls.times.by_path(&excess.is_late), &paths));
    let of_all = functions.inclusive(&calls.only(&calls.times.totals, &paths));
    let late_share = excess.ranks.len() as f64 / excess.times.len() as f64;
    paths.retain(|&path| {
        let function = functions.owner(path).index();
        of_late[function] < MAX_FOREIGN_SHARE * late_share * of_all[function]
    });
    calls.times.by_process(&paths)
}
