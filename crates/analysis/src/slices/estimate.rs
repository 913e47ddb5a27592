//! Makes windows of detail stand for a run that was otherwise recorded only in totals.
//!
//! 1. What a window holds counts `weight` times: the time up to the next window over its own length.
//! 2. Each rank's time in each MPI function is known exactly. Its waiting there, and the rest of those
//!    calls, are scaled to add up to that. A rank's costs follow the waiting of [those that it
//!    delayed](Victims), and then all costs of a kind follow that kind's waiting.
//! 3. The time outside MPI is taken from the samples, which go on between the windows.
//!
//! The uncertainty is that of step 1, and the size of the correction in step 2. A window is one draw from
//! its stratum, so the scatter within strata is taken from the differences between neighbours. With `r` a
//! cost for each second of a window, and `L` the length of its stratum:
//!
//! ```text
//! variance = Σ (1 − 1 / weight) · L² · (r − r of the window before)² / 2
//! ```

use std::collections::BTreeMap;
use std::mem::take;

use laggard_model::{CallTotal, CallTree, MpiClass, Nanos, PathId, RegionId, RegionKind, Run};
use laggard_workers::Workers;
use rustc_hash::FxHashMap;

use super::plan::{Plan, Stratum};
use super::sums::merge_times;
use super::victims::{Victims, ratio};
use crate::delays::{Cost, Delays};
use crate::passes::Summary;
use crate::profile::PathTime;
use crate::usage::RankUsage;
use crate::{Notice, seconds};

/// A normal variable is within this many standard deviations 19 times in 20.
const DEVIATIONS: f64 = 1.96;
/// If a function's calls took longer than this many times what the windows suggest, these have missed
/// something else. The excess then counts as time in MPI with no known cause.
const MAX_CORRECTION: f64 = 1.5;

/// How well the costs of one path on one rank are known, where they were scaled from windows.
#[derive(Clone, Copy, Debug)]
pub struct CostUncertainty {
    /// Half the width of the 95% confidence interval of both costs together, in nanoseconds.
    pub time: f64,
    /// The rank that was late.
    pub rank: u32,
    /// The call path that holds the delay.
    pub path: u32,
    /// The code of a [`WaitKind`](crate::WaitKind).
    pub kind: u32,
}

/// Makes all sums of a slice count `weight` times.
pub(super) fn scale(summary: &mut Summary, weight: f64) {
    let whole = |count: u64| (count as f64 * weight).round() as u64;
    summary.usage.profile.iter_mut().for_each(|row| row.time = (row.time as f64 * weight) as Nanos);
    let delays = &mut summary.delays;
    delays.waiting.iter_mut().for_each(|row| row.scale(weight));
    delays.waiting.retain(|row| row.time + row.indirect > 0.0);
    scale_costs(delays, |_| weight, weight);
    delays.unexplained *= weight;
    for row in &mut summary.messages {
        row.count = whole(row.count);
        row.bytes = whole(row.bytes);
    }
    summary.messages.retain(|row| row.count > 0);
    for row in &mut summary.transfers {
        row.count = whole(row.count);
        row.bytes = whole(row.bytes);
        row.time = (row.time as f64 * weight) as Nanos;
    }
    summary.transfers.retain(|row| row.count > 0);
}

/// `overall` is the factor for what is not kept by rank and kind.
fn scale_costs(delays: &mut Delays, factor_of: impl Fn(&Cost) -> f64, overall: f64) {
    for cost in &mut delays.costs {
        let factor = factor_of(cost);
        cost.short_term *= factor;
        cost.long_term *= factor;
    }
    delays.costs.retain(|cost| cost.short_term + cost.long_term > 0.0);
    delays.symptoms.iter_mut().for_each(|row| row.time *= overall);
    delays.symptoms.retain(|row| row.time > 0.0);
    delays.history.scale(overall);
}

/// Makes the costs and the unexplained waiting add up to all waiting again.
pub(super) fn leave_rest_unexplained(delays: &mut Delays) {
    let waiting: f64 = delays.waiting.iter().map(|row| row.time).sum();
    let costs: f64 = delays.costs.iter().map(|cost| cost.short_term + cost.long_term).sum();
    delays.unexplained = (waiting - costs).max(0.0);
}

/// The rank, the path and the kind of a cost.
type CostKey = [u32; 3];
/// Stands for all waiting.
const ALL_WAITING: CostKey = [u32::MAX; 3];

/// How much the costs differ from window to window.
#[derive(Default)]
pub(super) struct Scatter {
    /// The stratum whose slices are being added, and its costs for each of its nanoseconds.
    present: usize,
    rates: FxHashMap<CostKey, f64>,
    rates_before: FxHashMap<CostKey, f64>,
    variances: BTreeMap<CostKey, f64>,
}

impl Scatter {
    /// Adds the scaled costs of a slice in the stratum with this index.
    pub fn add(&mut self, index: usize, strata: &[Stratum], delays: &Delays) {
        if index != self.present {
            self.close_stratum(strata);
            self.present = index;
        }
        let length = strata[index].whole.length() as f64;
        let costs = delays
            .costs
            .iter()
            .map(|own| ([own.rank, own.path, own.kind], own.short_term + own.long_term));
        for (key, time) in costs.chain(delays.waiting.iter().map(|row| (ALL_WAITING, row.time))) {
            *self.rates.entry(key).or_default() += time / length;
        }
    }

    fn close_stratum(&mut self, strata: &[Stratum]) {
        let stratum = strata[self.present];
        let factor = (1.0 - 1.0 / stratum.weight()) * (stratum.whole.length() as f64).powi(2) / 2.0;
        let mut changes = std::mem::replace(&mut self.rates_before, take(&mut self.rates));
        if self.present == 0 {
            return;
        }
        self.rates_before.iter().for_each(|(&key, rate)| *changes.entry(key).or_default() -= rate);
        for (key, change) in changes {
            *self.variances.entry(key).or_default() += factor * change * change;
        }
    }
}

/// What a rank recorded beside its detail.
type Totals = (Vec<CallTotal>, Vec<(PathId, Nanos)>);

/// Takes steps 2 and 3, and states the uncertainty. `recorded` is the profile without any weights. This
/// is collective.
pub(super) fn finish(
    summary: &mut Summary,
    run: &mut Run,
    plan: &Plan,
    mut scatter: Scatter,
    victims: &Victims,
    mut recorded: Vec<PathTime>,
    workers: &Workers,
) {
    let own = run
        .processes
        .iter_mut()
        .map(|process| (process.calls.clone(), take(&mut process.undetailed)));
    let totals: Vec<Totals> = workers.gather(own.collect());
    if !workers.is_first() {
        return;
    }
    let tree = &run.tree;
    let is_unrecorded = |row: &PathTime| tree.kind(PathId(row.path)) == RegionKind::Unrecorded;
    let unrecorded_path = recorded.iter().find(|row| is_unrecorded(row)).map(|row| row.path);
    recorded.retain(|row| !is_unrecorded(row));
    summary.usage.profile.retain(|row| !is_unrecorded(row));
    summary.delays.critical_path.retain(|row| !is_unrecorded(row));
    for (&rank, (_, undetailed)) in summary.usage.rank_numbers.iter().zip(&totals) {
        summary.undetailed.extend(undetailed.iter().map(|&(path, time)| PathTime {
            time,
            rank,
            path: path.0,
        }));
    }

    let before = summary.delays.waiting.clone();
    let mut missed = 0.0;
    // Of a window that the user has chosen, there are no totals.
    if !summary.undetailed.is_empty() {
        missed = fit_to_totals(summary, tree, &totals);
        let is_work = |row: &PathTime| tree.kind(PathId(row.path)) != RegionKind::Mpi;
        summary.usage.profile.retain(|row| !is_work(row));
        summary
            .usage
            .profile
            .extend(recorded.iter().chain(&summary.undetailed).filter(|row| is_work(row)));
        merge_times(&mut summary.usage.profile);
    }
    let correction = victims.correction(&before, &summary.delays);
    let [all_before, all_after] =
        [&before, &summary.delays.waiting].map(|rows| rows.iter().map(|row| row.time).sum::<f64>());
    // Step 2 knows how much is missing but not in which function, so its correction is doubtful too.
    let mut corrections = FxHashMap::<CostKey, f64>::default();
    for cost in &summary.delays.costs {
        *corrections.entry([cost.rank, cost.path, cost.kind]).or_default() +=
            (correction.of(cost.rank, cost.kind) - 1.0).abs() * (cost.short_term + cost.long_term);
    }
    let factor_of = |cost: &Cost| correction.of(cost.rank, cost.kind);
    scale_costs(&mut summary.delays, factor_of, ratio(all_after, all_before));
    leave_rest_unexplained(&mut summary.delays);
    fill_ranks(summary, tree, unrecorded_path);
    summary.unmatched_share = summary.unmatched_share.max(missed / total_time(summary).max(1.0));

    scatter.close_stratum(&plan.strata);
    let half_width = |variance: f64| DEVIATIONS * variance.sqrt();
    let of_waiting = scatter.variances.remove(&ALL_WAITING).map_or(0.0, half_width);
    let of_costs = scatter.variances.into_iter();
    summary.uncertainties = of_costs
        .filter(|&([_, path, _], _)| (path as usize) < tree.path_count())
        .map(|([rank, path, kind], variance)| CostUncertainty {
            time: correction.of(rank, kind) * half_width(variance)
                + corrections.get(&[rank, path, kind]).unwrap_or(&0.0),
            rank,
            path,
            kind,
        })
        .collect();
    let detailed: Nanos = plan.strata.iter().map(|own| own.window.length()).sum();
    summary.notices.push(Notice::ScaledFromWindows {
        windows: plan.strata.len(),
        detailed_share: detailed as f64 / plan.spans.main.length() as f64,
        waiting_seconds: seconds(all_after),
        uncertainty_seconds: seconds(of_waiting.max((all_after - all_before).abs())),
        missed_seconds: seconds(missed),
    });
}

fn total_time(summary: &Summary) -> f64 {
    summary.usage.ranks.iter().map(|rank| rank.thread_time as f64).sum()
}

/// Scales the rows of MPI calls to their exact totals. Gives the time in MPI that the windows have missed.
fn fit_to_totals(summary: &mut Summary, tree: &CallTree, totals: &[Totals]) -> f64 {
    let Summary { usage, delays, undetailed, .. } = summary;
    let key = |rank: u32, path: u32| (rank, tree.region_of(PathId(path)));
    let mut estimates = FxHashMap::<(u32, RegionId), f64>::default();
    let in_calls = usage.profile.iter().map(|row| (key(row.rank, row.path), row.time as f64));
    for (key, time) in
        in_calls.chain(delays.waiting.iter().map(|row| (key(row.rank, row.path), row.time)))
    {
        *estimates.entry(key).or_default() += time;
    }

    let mut factors = FxHashMap::default();
    let mut excesses = FxHashMap::default();
    for (&rank, (calls, _)) in usage.rank_numbers.iter().zip(totals) {
        // These reach outside the main part, and a spin is longer than its polls.
        let is_comparable = |total: &&CallTotal| {
            let function = tree.region_mpi_function(total.function);
            function.is_some_and(|own| {
                !own.is_poll() && !matches!(own.class, MpiClass::Init | MpiClass::Finalize)
            })
        };
        for total in calls.iter().filter(is_comparable) {
            let estimate = estimates.get(&(rank, total.function)).copied().unwrap_or(0.0);
            let factor = (total.time as f64 / estimate.max(1.0)).min(MAX_CORRECTION);
            factors.insert((rank, total.function), factor);
            excesses.insert((rank, total.function), total.time as f64 - factor * estimate);
        }
    }
    let factor = |rank, path| factors.get(&key(rank, path)).copied().unwrap_or(1.0);
    usage
        .profile
        .iter_mut()
        .for_each(|row| row.time = (row.time as f64 * factor(row.rank, row.path)) as Nanos);
    delays.waiting.iter_mut().for_each(|row| row.scale(factor(row.rank, row.path)));

    let mut missed = 0.0;
    for row in &*undetailed {
        if let Some(excess) =
            excesses.remove(&key(row.rank, row.path)).filter(|&excess| excess >= 1.0)
        {
            usage.profile.push(PathTime { time: excess as Nanos, ..*row });
            missed += excess;
        }
    }
    missed
}

/// Makes each rank's rows add up to its time. The work gives way, and any rest stays unrecorded.
fn fill_ranks(summary: &mut Summary, tree: &CallTree, unrecorded_path: Option<u32>) {
    let Summary { usage, delays, .. } = summary;
    let mut waiting = FxHashMap::<u32, f64>::default();
    delays.waiting.iter().for_each(|row| *waiting.entry(row.rank).or_default() += row.time);
    let mut rests = Vec::new();
    for rows in usage.profile.chunk_by_mut(|a, b| a.rank == b.rank) {
        let rank = rows[0].rank;
        let Ok(place) = usage.rank_numbers.binary_search(&rank) else { continue };
        let own: &mut RankUsage = &mut usage.ranks[place];
        let is_work = |row: &PathTime| tree.kind(PathId(row.path)) != RegionKind::Mpi;
        let in_mpi: Nanos = rows.iter().filter(|row| !is_work(row)).map(|row| row.time).sum();
        let work: Nanos = rows.iter().filter(|row| is_work(row)).map(|row| row.time).sum();
        own.waiting = waiting.get(&rank).map_or(0, |&time| time as Nanos);
        let room = (own.thread_time - own.waiting - in_mpi).max(0);
        if work > room {
            let share = room as f64 / work as f64;
            rows.iter_mut()
                .filter(|row| is_work(row))
                .for_each(|row| row.time = (row.time as f64 * share) as Nanos);
        }
        own.unrecorded = (room - work).max(0);
        own.useful = own.useful.min(room);
        rests.extend(unrecorded_path.filter(|_| own.unrecorded > 0).map(|path| PathTime {
            time: own.unrecorded,
            rank,
            path,
        }));
    }
    usage.profile.extend(rests);
    merge_times(&mut usage.profile);
}
