//! How a delay is spread over ranks and steps, which decides what can be done about it.
//!
//! | The ranks' totals | And | Pattern |
//! |---|---|---|
//! | Differ | The late rank idles too, and would not if it sent first | [`Pattern::WorkBeforeSending`] |
//! | Differ | The others hardly run it | [`Pattern::Serial`] |
//! | Differ | | [`Pattern::SameRanks`] |
//! | Are about equal | One rank runs it at a time, each holding up the next | [`Pattern::TakingTurns`] |
//! | Are about equal | Balancing each step gains nothing | [`Pattern::TakingTurns`] |
//! | Are about equal | | [`Pattern::Moving`] |
//!
//! Tasks that are handed out on request are judged first, since their totals are even by design.

use laggard_analysis::{Summary, seconds};
use laggard_model::{MpiFunction, Run};
use laggard_predict::{Farm, Remedy, SavingBasis, Savings, Totals, Work};

/// The same ranks are late throughout if their totals explain this share of the cost.
const MIN_SHARE_SHOWN_BY_TOTALS: f64 = 0.5;
/// Work is serial if the other ranks spend less than this share of the late ones' time in it.
const MAX_SERIAL_SHARE: f64 = 0.05;
/// The order is at fault if sending first saves this share of what the fuller remedy does.
const MIN_SEND_FIRST_SHARE: f64 = 0.4;
/// Ranks may be taking turns if, while one runs the work, less than this share of the others do.
const MAX_OVERLAP_IN_TURNS: f64 = 0.25;
/// Of two ranks that take turns, one takes over, which is half of the time. This leaves a margin.
const MIN_HANDOVER_SHARE: f64 = 0.3;
/// Balancing a moving delay saves each rank's waiting. With less than this share, it is not one.
const MIN_BALANCED_SHARE: f64 = 0.2;
/// That holds only for a cause with this share of all costs. A lesser one may be hidden by others.
const MIN_MAIN_CAUSE_SHARE: f64 = 0.5;
/// A master that is outside MPI for this share of the run has no time to gain by another order.
const MIN_SATURATED_LOAD: f64 = 0.9;
/// Workers finish together if the busiest exceeds their mean by less than this share of the run.
const MAX_TAIL_SHARE: f64 = 0.03;

/// How a delay is spread over ranks and steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// The same ranks take longer throughout.
    SameRanks,
    /// The late ranks run it while the others, which do not, idle.
    Serial,
    /// The late rank changes from step to step.
    Moving,
    /// The ranks have equal work, and do it one after the other.
    TakingTurns,
    /// A rank does it before it sends what others wait for.
    WorkBeforeSending,
    /// The master of a task farm does it while workers wait for their next task.
    SlowMaster {
        /// The master.
        rank: u32,
    },
    /// A long task was begun when the others were nearly done.
    LastLongTask {
        /// The rank that got it.
        rank: u32,
    },
    /// Only the master of a task farm waits for it, as it is meant to.
    AwaitedByIdleMaster,
}

impl Pattern {
    /// The pattern of a delay in some work.
    pub fn of(run: &Run, summary: &Summary, savings: &Savings, work: &Work) -> Pattern {
        if let Some(pattern) = among_tasks(run, summary, savings, work) {
            return pattern;
        }
        let totals = savings.totals(work);
        if !shows_in_totals(run, summary, &totals) {
            return if takes_turns(savings, work)
                || is_even_at_each_step(summary, savings, work, &totals)
            {
                Pattern::TakingTurns
            } else {
                Pattern::Moving
            };
        }
        if gains_by_sending_first(savings, work, Remedy::Remove) {
            Pattern::WorkBeforeSending
        } else if totals
            .others_mean
            .is_none_or(|others| others < MAX_SERIAL_SHARE * totals.late_mean)
        {
            Pattern::Serial
        } else {
            Pattern::SameRanks
        }
    }

    /// The remedy that suits it, unless more is known of the work.
    pub fn remedy(self) -> Remedy {
        match self {
            Pattern::SameRanks | Pattern::Serial | Pattern::AwaitedByIdleMaster => Remedy::Balance,
            Pattern::Moving | Pattern::TakingTurns => Remedy::Decouple,
            Pattern::WorkBeforeSending | Pattern::SlowMaster { .. } => Remedy::SendFirst,
            Pattern::LastLongTask { .. } => Remedy::LongestTaskFirst,
        }
    }
}

/// If the same ranks are always late, the others wait for as long as their totals fall short. For the
/// peers that is in the work itself, and for ranks of other roles in all that they do.
fn shows_in_totals(run: &Run, summary: &Summary, totals: &Totals) -> bool {
    let peers = totals.by_peer.len() as f64;
    let mut peers_work = 0.0;
    let mut of_other_roles = Vec::new();
    for (process, usage) in run.processes.iter().zip(&summary.usage.ranks) {
        match totals.by_peer.contains_key(&process.rank.0) {
            true => peers_work += usage.useful as f64 / peers,
            false => of_other_roles.push(usage.useful as f64),
        }
    }
    let between_roles: f64 = of_other_roles.iter().map(|work| (peers_work - work).max(0.0)).sum();
    let among_peers = (totals.most() - totals.mean()) * peers;
    totals.by_peer.len() == 1
        || among_peers + between_roles >= MIN_SHARE_SHOWN_BY_TOTALS * totals.cost
}

fn takes_turns(savings: &Savings, work: &Work) -> bool {
    let Some(rhythm) = savings.rhythm(work) else { return false };
    rhythm.overlap < MAX_OVERLAP_IN_TURNS
        && (rhythm.handover_share >= MIN_HANDOVER_SHARE
            || gains_by_sending_first(savings, work, Remedy::Decouple))
}

/// As in a pipeline that fills: ranks wait for the work, though none has more of it at any step.
fn is_even_at_each_step(
    summary: &Summary,
    savings: &Savings,
    work: &Work,
    totals: &Totals,
) -> bool {
    let all_costs: f64 =
        summary.delays.costs.iter().map(|row| row.short_term + row.long_term).sum();
    if totals.cost < MIN_MAIN_CAUSE_SHARE * all_costs {
        return false;
    }
    let saving = savings.of(work, Remedy::Balance);
    let waiting_per_rank = seconds(totals.cost) / totals.by_peer.len() as f64;
    saving.basis != SavingBasis::CriticalPath
        && saving.seconds < MIN_BALANCED_SHARE * waiting_per_rank
}

fn gains_by_sending_first(savings: &Savings, work: &Work, fuller_remedy: Remedy) -> bool {
    let saving = savings.of(work, Remedy::SendFirst);
    // A bound says what could be gained at most, and not that there is a send to move.
    !saving.is_negligible
        && saving.basis != SavingBasis::CriticalPath
        && saving.seconds >= MIN_SEND_FIRST_SHARE * savings.of(work, fuller_remedy).seconds
}

/// The pattern, if tasks are handed out on request and that explains the delay.
fn among_tasks(run: &Run, summary: &Summary, savings: &Savings, work: &Work) -> Option<Pattern> {
    let farm = savings.farm();
    if let Some(farm) = farm.filter(|farm| is_masters_own(farm, work)) {
        if farm.master_load >= MIN_SATURATED_LOAD {
            return Some(Pattern::Serial);
        }
        return holds_back_tasks(farm, savings, work)
            .then_some(Pattern::SlowMaster { rank: farm.master });
    }
    let peers = match farm {
        Some(farm) => farm.task_ranks(),
        None if has_shared_counter(run) => work.peers.clone(),
        None => return None,
    };
    let late_ranks = work.late_ranks.iter().copied().filter(|rank| peers.contains(rank)).collect();
    let tasks = Work { paths: work.paths.clone(), late_ranks, peers };
    let totals = savings.totals(&tasks);
    let tail = totals.most() - totals.mean();
    let has_tail = tail >= MAX_TAIL_SHARE * summary.usage.window.length() as f64;
    let last_run = savings.rhythm(&tasks).and_then(|rhythm| rhythm.last_run);
    // Of a farm too long to replay whole, the tasks are so many that only a long one leaves a tail.
    if has_tail && last_run.map_or(farm.is_some(), |last_run| last_run >= tail) {
        let (&rank, _) = totals.by_peer.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        return Some(Pattern::LastLongTask { rank });
    }
    let farm = farm?;
    if farm.master_runs_tasks {
        // What only such a master runs is judged as on any rank.
        let is_task = farm
            .workers
            .iter()
            .any(|worker| totals.by_peer[worker] > MAX_SERIAL_SHARE * totals.most());
        let is_slow = is_task
            && work.late_ranks.contains(&farm.master)
            && !savings.of(work, Remedy::SendFirst).is_negligible;
        return is_slow.then_some(Pattern::SlowMaster { rank: farm.master });
    }
    Some(if has_tail { Pattern::SameRanks } else { Pattern::AwaitedByIdleMaster })
}

fn is_masters_own(farm: &Farm, work: &Work) -> bool {
    !farm.master_runs_tasks && work.late_ranks == [farm.master]
}

/// Whether the master does the work between tasks, and not before the first or after the last.
fn holds_back_tasks(farm: &Farm, savings: &Savings, work: &Work) -> bool {
    let repeats =
        savings.rhythm(work).is_none_or(|rhythm| rhythm.runs > farm.workers.len() as f64 + 1.0);
    repeats && !savings.of(work, Remedy::SendFirst).is_negligible
}

/// Whether ranks may be drawing their tasks from a counter in a window, without a master.
fn has_shared_counter(run: &Run) -> bool {
    let made =
        run.processes.iter().flat_map(|process| &process.calls).filter(|calls| calls.count > 0);
    made.filter_map(|calls| run.tree.region_mpi_function(calls.function))
        .any(MpiFunction::is_passive_one_sided)
}
