//! The thread view of a recording: adds each rank's [`Team`] to what the passes found in the rank view.
//!
//! A team's losses outside MPI are known from loading. While the main thread is in MPI, `f` other
//! threads idle. So each of its waits is suffered `f` times more, and that is a long-term cost of the
//! delays behind the wait. Where ranks differ in `f`, a delay gets the mean `f` of the other ranks'
//! waits of its kind.
//!
//! POP's hybrid efficiencies are multiplicative. With `n` threads, `U` a rank's time outside MPI and
//! `L` the threads' losses in that time, each summed over ranks:
//!
//! ```text
//! threads = 1 − L / (n·U)
//! hybrid  = parallel · threads       the share of all threads' time that is useful
//! ```

use std::collections::BTreeMap;

use bytemuck::Zeroable;
use laggard_model::{LossKind, PathId, Process, RegionKind, Run, Team, TeamBasis, ThreadLoss};

use crate::blame::{Blame, is_startup};
use crate::budget::{BudgetItem, Spending, rows_by_process};
use crate::{Cost, PathTime, Summary, WaitKind, Waiting, seconds};

/// The waiting of threads that have no timeline, and its causes. Times are nanoseconds.
#[derive(Default)]
pub struct ThreadWaits {
    /// Who waited, and where.
    pub waiting: Vec<Waiting>,
    /// The long-term costs are those of idling while the main thread waits for a rank.
    pub costs: Vec<Cost>,
    /// What no delay accounts for.
    pub unexplained: f64,
}

/// The processes that have a team, each with that.
pub fn teams(run: &Run) -> impl Iterator<Item = (&Process, &Team)> + Clone {
    run.processes.iter().filter_map(|process| Some((process, process.team.as_deref()?)))
}

/// The runtime's own time is a loss, but no waiting.
fn wait_kind(loss: &ThreadLoss) -> Option<WaitKind> {
    match loss.kind {
        LossKind::Serial if loss.region.is_none() => Some(WaitKind::IdleThread),
        LossKind::Serial | LossKind::Uneven => Some(WaitKind::WaitAtOmpBarrier),
        LossKind::Lock => Some(WaitKind::WaitAtOmpLock),
        LossKind::ForkJoin | LossKind::Scheduling => None,
    }
}

/// The waiting of one kind on some ranks, and the idling of their threads meanwhile.
#[derive(Clone, Copy, Default)]
struct Idling {
    waiting: f64,
    idle: f64,
}

impl ThreadWaits {
    /// Of a run that the passes have measured.
    pub fn of(run: &Run, summary: &Summary) -> ThreadWaits {
        let mut waits = ThreadWaits::default();
        for (process, rows) in rows_by_process(run, &summary.usage.profile) {
            let Some(team) = &process.team else { continue };
            for loss in &team.losses {
                if let Some(kind) = wait_kind(loss) {
                    waits.add(process, kind, loss.wait_path, loss.cause, loss.time as f64);
                }
            }
            for row in rows.iter().filter(|row| run.tree.kind(PathId(row.path)) == RegionKind::Mpi)
            {
                let call = PathId(row.path);
                waits.add(
                    process,
                    WaitKind::IdleThread,
                    call,
                    call,
                    team.idle_in_mpi * row.time as f64,
                );
            }
        }
        waits.pass_on_idling(run, summary);
        waits
    }

    fn add(&mut self, process: &Process, kind: WaitKind, place: PathId, cause: PathId, time: f64) {
        let rank = process.rank.0;
        let kind = kind as u32;
        let time = time.round();
        if time > 0.0 {
            self.waiting.push(Waiting { time, rank, path: place.0, kind, ..Waiting::zeroed() });
            self.costs.push(Cost::direct(time, rank, cause.0, kind));
        }
    }

    /// Charges the idling while main threads wait to the delays that they wait for.
    fn pass_on_idling(&mut self, run: &Run, summary: &Summary) {
        let factors: BTreeMap<u32, f64> =
            teams(run).map(|(process, team)| (process.rank.0, team.idle_in_mpi)).collect();
        if factors.is_empty() {
            return;
        }
        let kind = WaitKind::IdleThread as u32;
        let mut by_kind = BTreeMap::<u32, Idling>::new();
        let mut by_kind_and_rank = BTreeMap::<(u32, u32), Idling>::new();
        for &row in summary.delays.waiting.iter().filter(|row| !is_startup(&run.tree, row.path)) {
            let Waiting { time, rank, path, .. } = row;
            let idle = (time * factors.get(&rank).copied().unwrap_or(0.0)).round();
            let of_rank = by_kind_and_rank.entry((row.kind, rank)).or_default();
            for sums in [by_kind.entry(row.kind).or_default(), of_rank] {
                sums.waiting += time;
                sums.idle += idle;
            }
            if idle > 0.0 {
                let row =
                    Waiting { time: idle, indirect: idle, rank, path, kind, ..Waiting::zeroed() };
                self.waiting.push(row);
            }
        }
        for (&suffered, all) in by_kind.iter().filter(|(_, all)| all.idle > 0.0) {
            let costs = summary.delays.costs.iter().filter(|cost| cost.kind == suffered);
            let weight = |cost: &Cost| {
                let own = by_kind_and_rank.get(&(suffered, cost.rank)).copied().unwrap_or_default();
                let others = all.waiting - own.waiting;
                let factor = if others > 0.0 { (all.idle - own.idle) / others } else { 1.0 };
                (factor * (cost.short_term + cost.long_term)).round()
            };
            let weights: f64 = costs.clone().map(weight).sum();
            let explained: f64 = costs.clone().map(|cost| cost.short_term + cost.long_term).sum();
            let passed_on =
                if weights > 0.0 { all.idle * (explained / all.waiting).min(1.0) } else { 0.0 };
            self.unexplained += all.idle - passed_on;
            for cost in costs.filter(|cost| weight(cost) > 0.0) {
                let long_term = (passed_on * weight(cost) / weights).round();
                self.costs.push(Cost { short_term: 0.0, long_term, kind, ..*cost });
            }
        }
    }
}

/// Turns the nanoseconds by path of the rank view into those of the thread view.
pub fn add_work(run: &Run, times: &mut [f64]) {
    for (_, team) in teams(run) {
        team.work.iter().for_each(|&(path, time)| times[path.index()] += time as f64);
        team.borrowed.iter().for_each(|&(path, time)| times[path.index()] -= time as f64);
    }
    times.iter_mut().for_each(|time| *time = time.max(0.0));
}

/// A process's `spending` in the thread view. It counts once for each core that its threads can use.
pub fn spending_with_threads(
    run: &Run,
    process: &Process,
    spending: &Spending,
    blames: &[Blame],
) -> Spending {
    let Some(team) = &process.team else { return *spending };
    let item = |path: PathId| BudgetItem::of(&run.tree, path, blames[path.index()].manner);
    let mut all = *spending;
    for &(path, time) in &team.work {
        all[item(path)] += seconds(time as f64);
    }
    for &(path, time) in &team.borrowed {
        // Samples say only roughly what the timeline calls that time, and most of it is computing.
        let time = seconds(time as f64);
        let own = time.min(all[item(path)]);
        all[item(path)] -= own;
        all[BudgetItem::Computing] = (all[BudgetItem::Computing] - (time - own)).max(0.0);
    }
    all[BudgetItem::WaitingForThreads] += seconds(lost(team));
    for item in [BudgetItem::WaitingForRanks, BudgetItem::Mpi, BudgetItem::Stuck] {
        all[item] += team.idle_in_mpi * spending[item];
    }
    let others = f64::from(team.threads - 1);
    for item in [BudgetItem::Startup, BudgetItem::Shutdown, BudgetItem::Unrecorded] {
        all[item] += others * spending[item];
    }
    if team.cores < team.threads {
        let share = f64::from(team.cores - 1) / others;
        for item in BudgetItem::ALL {
            all[item] = spending[item] + share * (all[item] - spending[item]);
        }
    }
    all
}

/// The nanoseconds that a team loses outside MPI.
pub fn lost(team: &Team) -> f64 {
    team.losses.iter().map(|loss| loss.time as f64).sum()
}

/// POP's efficiency of the threads. `None` if it is not known for some rank that has threads.
pub(crate) fn efficiency(run: &Run, summary: &Summary) -> Option<f64> {
    let usage = &summary.usage;
    let is_in_open_mp = |row: &PathTime| {
        matches!(run.tree.kind(PathId(row.path)), RegionKind::OpenMp | RegionKind::IdleThread)
    };
    let mut available = 0.0;
    let mut losses = 0.0;
    for ((process, rows), rank) in rows_by_process(run, &usage.profile).zip(&usage.ranks) {
        let outside_mpi = rank.useful as f64;
        match &process.team {
            Some(team) if team.basis == TeamBasis::Unknown => return None,
            Some(team) => {
                available += f64::from(team.threads) * outside_mpi;
                losses += lost(team);
            }
            // A trace has a timeline for each thread.
            None if process.threads.len() > 1
                && (rank.waiting_for_threads > 0 || rows.iter().any(is_in_open_mp)) =>
            {
                let is_useful = |path| {
                    use RegionKind::{IdleThread, Mpi, OpenMp, Unrecorded};
                    !matches!(run.tree.kind(PathId(path)), Mpi | OpenMp | IdleThread | Unrecorded)
                };
                let useful =
                    rows.iter().filter(|row| is_useful(row.path)).map(|row| row.time as f64);
                let own = process.threads.len() as f64 * outside_mpi;
                available += own;
                losses += (own - useful.sum::<f64>()).max(0.0);
            }
            None => available += outside_mpi,
        }
    }
    Some((1.0 - losses / available.max(1.0)).max(0.0))
}
