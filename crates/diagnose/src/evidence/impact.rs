//! How a cause of waiting acts, and where the waiting shows up.

use laggard_analysis::blame::Manner;
use laggard_analysis::{WaitKind, seconds};
use laggard_model::PathId;

use super::amounts::{bulk, ranked};
use super::calls::Calls;
use super::causes::excess::{Excess, mean_over};
use crate::code::{CallSite, Function};

/// Samples cannot tell apart gaps that differ by less, as each sample lengthens its own gap.
const SAMPLING_RESOLUTION_NANOS: f64 = 40_000.0;
/// A second call site is named if it has this share of the waiting.
const MIN_SECOND_SITE_SHARE: f64 = 0.2;
/// Where the waiting is passed on to is named once that is most of it.
const MIN_PASSED_ON_SHARE: f64 = 0.5;

/// How a cause of waiting acts.
#[derive(Clone, Debug, PartialEq)]
pub struct Impact {
    /// The waiting that it causes, as a share of all ranks' time.
    pub share: f64,
    /// How most of the delay was spent.
    pub manner: Manner,
    /// The share that was spent so.
    pub manner_share: f64,
    /// The time that it takes on the average one of the late ranks.
    pub own_seconds: f64,
    /// The same on the other ranks that could run it, if there are any.
    pub others_seconds: Option<f64>,
    /// Whether it moves, by so little at a time that samples spread it over all functions between
    /// the same MPI calls.
    pub is_below_resolution: bool,
    /// Where the waiting shows up.
    pub symptoms: Option<Symptoms>,
}

/// Where the waiting that a delay causes is suffered.
#[derive(Clone, Debug, PartialEq)]
pub struct Symptoms {
    /// The one or two calls in which ranks wait for it at first hand.
    pub sites: Vec<CallSite>,
    /// The ranks that wait there.
    pub ranks: Vec<u32>,
    /// The share of its cost that is passed on through other waits.
    pub passed_on_share: f64,
    /// Where most of that ends up, if it is much and that is another call.
    pub passed_on_to: Option<CallSite>,
}

/// What tells call sites apart: the names of the call and of its caller.
type SiteName<'a> = (&'a str, Option<&'a str>);

impl Impact {
    /// `waiting_seconds` is the waiting that it causes, and `peers` are the ranks that could run it.
    pub(crate) fn of(
        calls: &Calls,
        excess: &Excess,
        waiting_seconds: f64,
        peers: &[u32],
    ) -> Impact {
        let is_own = calls.functions.mask(&excess.paths);
        let wait_paths = wait_paths(calls, &is_own);
        let has_short_waits = |&(path, _): &(PathId, f64)| {
            mean_wait_per_call(calls, path) < SAMPLING_RESOLUTION_NANOS
        };
        let is_other: Vec<bool> = (calls.ranks().zip(&excess.is_late))
            .map(|(rank, &is_late)| !is_late && peers.binary_search(&rank).is_ok())
            .collect();
        let others_time = mean_over(&excess.times, &is_other);
        Impact {
            share: calls.share_of_all(waiting_seconds),
            manner: excess.manner,
            manner_share: excess.manner_share,
            own_seconds: seconds(excess.own_time()),
            others_seconds: others_time.map(seconds),
            is_below_resolution: calls.run.is_sampled
                && !excess.is_steady()
                && excess.manner == Manner::Computing
                && wait_paths.first().is_some_and(has_short_waits),
            symptoms: symptoms(calls, excess, &is_own, &wait_paths),
        }
    }
}

/// The call paths in which others wait for a cause at first hand, each with its share of that
/// waiting, the largest first.
fn wait_paths(calls: &Calls, is_own: &[bool]) -> Vec<(PathId, f64)> {
    let rows = calls.summary.delays.symptoms.iter().filter(|row| is_own[row.cause_path as usize]);
    let by_path = ranked(rows.map(|row| (calls.in_name_order(PathId(row.wait_path)), row.time)));
    let total: f64 = by_path.iter().map(|(_, time)| time).sum();
    by_path.into_iter().map(|((_, path), time)| (path, time / total)).collect()
}

/// The mean nanoseconds of waiting in a call of the MPI function at the end of a path.
fn mean_wait_per_call(calls: &Calls, path: PathId) -> f64 {
    let function = calls.tree.name(path);
    let rows = calls.summary.delays.waiting.iter();
    let rows = rows.filter(|row| calls.tree.name(PathId(row.path)) == function);
    rows.map(|row| row.time).sum::<f64>() / calls.call_count(function) as f64
}

fn symptoms(
    calls: &Calls,
    excess: &Excess,
    is_own: &[bool],
    wait_paths: &[(PathId, f64)],
) -> Option<Symptoms> {
    let mut sites = by_site(calls, wait_paths);
    let has_second = sites.get(1).is_some_and(|&(_, share)| share >= MIN_SECOND_SITE_SHARE);
    sites.truncate(if has_second { 2 } else { 1 });
    let names: Vec<SiteName> = sites.iter().map(|&(path, _)| site_name(calls, path)).collect();

    let mut is_named = vec![false; calls.tree.path_count()];
    for &(path, _) in wait_paths {
        is_named[path.index()] = names.contains(&site_name(calls, path));
    }
    let rows = calls.summary.delays.waiting.iter().filter(|row| is_named[row.path as usize]);
    let ranks = bulk(rows.map(|row| (row.rank, row.time)));
    if ranks.is_empty() {
        return None;
    }

    let costs = calls.summary.delays.costs.iter().filter(|row| is_own[row.path as usize]);
    let long_term_by_kind = ranked(costs.map(|row| (row.kind, row.long_term)));
    let &(later_kind, _) = long_term_by_kind.first()?;
    let passed_on_share = long_term_by_kind.iter().map(|(_, cost)| cost).sum::<f64>() / excess.cost;
    let passed_on_to = (passed_on_share >= MIN_PASSED_ON_SHARE)
        .then(|| main_site_of(calls, WaitKind::from_code(later_kind)))
        .flatten()
        .filter(|&path| !names.contains(&site_name(calls, path)));
    Some(Symptoms {
        sites: sites.iter().map(|&(path, _)| call_site(calls, path)).collect(),
        ranks,
        passed_on_share,
        passed_on_to: passed_on_to.map(|path| call_site(calls, path)),
    })
}

/// A path of the call site with the most waiting of one kind.
fn main_site_of(calls: &Calls, kind: WaitKind) -> Option<PathId> {
    let rows = calls.summary.delays.waiting.iter().filter(|row| row.kind == kind as u32);
    let by_path = ranked(rows.map(|row| (PathId(row.path), row.time)));
    by_site(calls, &by_path).first().map(|&(path, _)| path)
}

/// Adds up the amounts of paths by call site, the largest first. A site is given by one of its paths.
fn by_site(calls: &Calls, amounts: &[(PathId, f64)]) -> Vec<(PathId, f64)> {
    let paths: rustc_hash::FxHashMap<SiteName, PathId> =
        amounts.iter().map(|&(path, _)| (site_name(calls, path), path)).collect();
    let sums = ranked(amounts.iter().map(|&(path, amount)| (site_name(calls, path), amount)));
    sums.into_iter().map(|(name, sum)| (paths[&name], sum)).collect()
}

fn site_name<'a>(calls: &Calls<'a>, path: PathId) -> SiteName<'a> {
    (
        calls.tree.name(path),
        calls.functions.application_caller(path).map(|caller| calls.tree.name(caller)),
    )
}

/// A site has no line here, since it stands for all such calls in its caller.
fn call_site(calls: &Calls, path: PathId) -> CallSite {
    CallSite {
        call: calls.tree.name(path).to_owned(),
        caller: calls
            .functions
            .application_caller(path)
            .map(|caller| Function::of_path(calls.tree, caller)),
        source: None,
    }
}
