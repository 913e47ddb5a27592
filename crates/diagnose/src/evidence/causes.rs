//! Merges the costs of delays across ranks and call paths into one cause for each function, and
//! keeps the causes that stand out. Times are nanoseconds unless their names say otherwise.

use std::collections::BTreeMap;

use laggard_analysis::blame::{Blame, Manner, is_startup};
use laggard_analysis::{Cost, WaitKind, seconds};
use laggard_model::PathId;
use rustc_hash::FxHashMap;

use super::amounts::{bulk, largest, ranked, sorted_ranks};
use super::calls::Calls;

/// Nobody acts on more causes at once.
const MAX_CAUSES: usize = 5;

// A cause stands out from these shares of all ranks' time on.
/// For one that is on the same ranks throughout.
const MIN_STEADY_SHARE: f64 = 0.03;
/// Noise moves from rank to rank, so a cause that moves must cost more.
const MIN_MOVING_SHARE: f64 = 0.06;
/// Much waiting must be accounted for, so amid that a smaller cause counts.
const MIN_SHARE_AMID_MUCH_WAITING: f64 = 0.02;
/// One that is below [`MIN_MOVING_SHARE`] also needs this share of all waiting, so that it is not
/// told beside a far larger one.
const MIN_SHARE_OF_WAITING: f64 = 0.08;

/// A cause is steady if the ranks' totals differ by enough to explain this share of its cost.
const MIN_SHARE_SHOWN_BY_TOTALS: f64 = 0.5;
/// The kernel's count of time without a CPU may fall short of a delay by this factor, and still
/// account for it.
const PREEMPTION_TOLERANCE: f64 = 1.2;

/// What a cause is known by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject<'a> {
    /// Time in which ranks had no CPU, whatever they were about to run.
    NoCpu,
    /// A function, by its name.
    Function(&'a str),
}

/// All delays in one subject.
pub(crate) struct Cause<'a> {
    pub subject: Subject<'a>,
    /// The waiting that it causes, summed over ranks.
    pub cost: f64,
    /// The part of that which is passed on through other waits.
    pub long_term_cost: f64,
    /// The ranks that cause the bulk of it.
    pub ranks: Vec<u32>,
    /// The costliest of the function's call paths.
    pub path: PathId,
    /// How most of it was spent.
    pub manner: Manner,
    /// The share that was spent so.
    pub manner_share: f64,
    /// The kind of waiting that it mostly causes at first hand.
    pub wait_kind: WaitKind,
    /// The same for the waiting that follows from that.
    pub later_wait_kind: WaitKind,
    /// The mean time in the subject on `ranks`.
    pub own_time: f64,
    /// The same on the other ranks, if there are any.
    pub others_time: Option<f64>,
    /// Whether the same ranks are slow throughout, so that it shows in their totals.
    pub is_steady: bool,
    /// Whether it is a delay inside MPI that its ranks' time without a CPU there accounts for, and
    /// so is not the library's work.
    pub is_preemption_in_mpi: bool,
}

impl Cause<'_> {
    pub fn is_lack_of_cpu(&self) -> bool {
        self.subject == Subject::NoCpu || self.is_preemption_in_mpi
    }
}

impl<'a> Calls<'a> {
    /// The subject that a path belongs to.
    pub fn subject(&self, path: u32) -> Subject<'a> {
        match self.blames[path as usize] {
            Blame { manner: Manner::Preempted, .. } => Subject::NoCpu,
            Blame { owner, .. } => Subject::Function(self.tree.name(owner)),
        }
    }

    /// For each path, whether it belongs to a subject.
    pub fn paths_of(&self, subject: Subject) -> Vec<bool> {
        (0..self.blames.len() as u32).map(|path| self.subject(path) == subject).collect()
    }
}

/// The causes that stand out, the costliest first. A slow start is none of them.
/// `preempted_in_mpi` has each rank's seconds without a CPU inside MPI calls.
pub(super) fn standing_out<'a>(
    calls: &Calls<'a>,
    preempted_in_mpi: &BTreeMap<u32, f64>,
) -> Vec<Cause<'a>> {
    if !calls.has_main_part() {
        return Vec::new();
    }
    let mut by_path = FxHashMap::<u32, f64>::default();
    for row in &calls.summary.delays.costs {
        *by_path.entry(row.path).or_default() += total_cost(row);
    }
    by_path.retain(|&path, _| !is_startup(calls.tree, path));
    ranked(by_path.into_iter().map(|(path, cost)| (calls.subject(path), cost)))
        .into_iter()
        .take(MAX_CAUSES)
        .filter_map(|(subject, cost)| merge(calls, subject, cost, preempted_in_mpi))
        .filter(|cause| stands_out(calls, cause))
        .collect()
}

/// The ranks whose time without a CPU made others wait, in order.
pub(crate) fn late_for_lack_of_cpu(causes: &[Cause]) -> Vec<u32> {
    let preemptions = causes.iter().filter(|cause| cause.is_lack_of_cpu());
    sorted_ranks(preemptions.flat_map(|cause| cause.ranks.iter().copied()))
}

fn total_cost(row: &Cost) -> f64 {
    row.short_term + row.long_term
}

fn stands_out(calls: &Calls, cause: &Cause) -> bool {
    let min_share = if calls.has_much_waiting() {
        MIN_SHARE_AMID_MUCH_WAITING
    } else if cause.is_steady {
        MIN_STEADY_SHARE
    } else {
        MIN_MOVING_SHARE
    };
    let cost = seconds(cause.cost);
    let total = calls.efficiency.total_seconds;
    cost >= MIN_MOVING_SHARE * total
        || cost >= min_share * total && cost >= MIN_SHARE_OF_WAITING * calls.waiting_seconds()
}

/// Makes one cause of all delays in a subject, whose costs add up to `cost`.
fn merge<'a>(
    calls: &Calls<'a>,
    subject: Subject<'a>,
    cost: f64,
    preempted_in_mpi: &BTreeMap<u32, f64>,
) -> Option<Cause<'a>> {
    let is_own = calls.paths_of(subject);
    let rows = calls.summary.delays.costs.iter().filter(|row| is_own[row.path as usize]);
    let blamed = rows.clone().map(|row| (calls.blames[row.path as usize], total_cost(row)));

    let by_owner = blamed.clone().map(|(blame, cost)| (calls.in_name_order(blame.owner), cost));
    let ((_, path), _) = largest(by_owner)?;
    let (manner, manner_cost) = largest(blamed.map(|(blame, cost)| (blame.manner, cost)))?;
    let (wait_code, _) = largest(rows.clone().map(|row| (row.kind, row.short_term)))?;
    let (later_wait_code, _) = largest(rows.clone().map(|row| (row.kind, row.long_term)))?;
    let wait_kind = WaitKind::from_code(wait_code);
    let ranks = bulk(rows.clone().map(|row| (row.rank, total_cost(row))));

    let totals = Totals::of(calls, &is_own, &ranks);
    let is_slower = totals.others_mean.is_some_and(|others| totals.own_mean > others);
    let shows_in_totals = is_slower && totals.shortfall >= MIN_SHARE_SHOWN_BY_TOTALS * cost;
    Some(Cause {
        subject,
        cost,
        long_term_cost: rows.map(|row| row.long_term).sum(),
        path,
        manner,
        manner_share: manner_cost / cost,
        wait_kind,
        later_wait_kind: WaitKind::from_code(later_wait_code),
        own_time: totals.own_mean,
        others_time: totals.others_mean,
        is_steady: wait_kind.is_among_threads() || shows_in_totals,
        is_preemption_in_mpi: manner == Manner::Mpi
            && preemption_accounts_for(seconds(cost), &ranks, calls, preempted_in_mpi),
        ranks,
    })
}

/// Whether these ranks lacked a CPU inside MPI for long enough to cause so much waiting.
fn preemption_accounts_for(
    waiting_seconds: f64,
    ranks: &[u32],
    calls: &Calls,
    preempted_in_mpi: &BTreeMap<u32, f64>,
) -> bool {
    let preempted: f64 = ranks.iter().filter_map(|rank| preempted_in_mpi.get(rank)).sum();
    let other_ranks = (calls.run.world_size as usize).saturating_sub(ranks.len());
    let waiters_per_rank = (other_ranks as f64 / ranks.len() as f64).max(1.0);
    waiting_seconds <= PREEMPTION_TOLERANCE * preempted * waiters_per_rank
}

/// The time that ranks spend in a subject over the whole run.
struct Totals {
    /// The mean on the ranks that cause the delay.
    own_mean: f64,
    others_mean: Option<f64>,
    /// By how much all ranks together fall short of the one with the most. If the same ranks are
    /// always slow, the others wait for this long.
    shortfall: f64,
}

impl Totals {
    /// `is_own` says for each path whether it is the subject's.
    fn of(calls: &Calls, is_own: &[bool], late_ranks: &[u32]) -> Totals {
        let usage = &calls.summary.usage;
        let mut own = 0.0;
        let mut others = 0.0;
        let mut longest = 0.0;
        for rows in usage.profile.chunk_by(|a, b| a.rank == b.rank) {
            let in_subject = rows.iter().filter(|row| is_own[row.path as usize]);
            let time: f64 = in_subject.map(|row| row.time as f64).sum();
            if late_ranks.binary_search(&rows[0].rank).is_ok() {
                own += time;
            } else {
                others += time;
            }
            longest = f64::max(longest, time);
        }
        let other_ranks = usage.ranks.len() - late_ranks.len();
        Totals {
            own_mean: own / late_ranks.len() as f64,
            others_mean: (other_ranks > 0).then(|| others / other_ranks as f64),
            shortfall: longest * usage.ranks.len() as f64 - own - others,
        }
    }
}
