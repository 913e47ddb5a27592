//! Merges the losses of the ranks' teams into causes, and keeps those that stand out. Times are
//! nanoseconds, summed over threads.
//!
//! Losses of one kind in one parallel region are looked at together, on all ranks. The [level](super::level)
//! that holds most of them is a cause, and then that of the rest. What is left over in all regions
//! together may be one more. The cost of forking and joining is one cause for all regions.

use std::collections::BTreeMap;

use laggard_analysis::blame::Manner;
use laggard_analysis::teams::{self, teams};
use laggard_model::{LossKind, ParallelRegion, PathId, SourceLine, Team, TeamBasis, ThreadLoss};

use super::amounts::largest;
use super::calls::Calls;
use super::level::{Level, Levels};

/// A cause stands out from this share of all threads' time on…
const MIN_SHARE: f64 = 0.05;
/// …or this one if noise can cause it too: threads that are interrupted reach their barriers late.
const MIN_UNEVEN_SHARE: f64 = 0.08;
/// Where only samples tell, their error must stay well below it.
const MIN_SAMPLED_SHARE: f64 = 0.12;
/// Many small causes of one kind stand out together from this multiple of those shares on.
const SCATTERED_FACTOR: f64 = 2.0;

/// One loss of one rank.
#[derive(Clone, Copy)]
pub(crate) struct RankLoss<'a> {
    pub rank: u32,
    pub team: &'a Team,
    pub loss: &'a ThreadLoss,
}

/// What tells parallel regions apart, on any rank and under any caller.
pub(crate) type RegionName<'a> = (&'a str, Option<(&'a str, u32)>);

impl<'a> RankLoss<'a> {
    pub fn time(&self) -> f64 {
        self.loss.time as f64
    }

    pub fn region(&self) -> Option<&'a ParallelRegion> {
        self.team.regions.get(self.loss.region? as usize)
    }

    pub fn region_name(&self, calls: &Calls<'a>) -> Option<RegionName<'a>> {
        let region = self.region()?;
        let line = region.source.as_ref().map(|SourceLine { file, line }| (&file[..], *line));
        Some((calls.tree.name(region.path), line))
    }
}

/// Losses that one remedy would cure.
pub(crate) struct ThreadCause<'a> {
    pub kind: LossKind,
    pub losses: Vec<RankLoss<'a>>,
    /// The function to name.
    pub level: Level,
    /// The region that has the most of them, on one of the ranks.
    pub region: Option<&'a ParallelRegion>,
}

pub(crate) fn total(losses: &[RankLoss]) -> f64 {
    losses.iter().map(RankLoss::time).sum()
}

/// The time of all ranks in the main part, once for each of their threads.
pub(crate) fn all_threads_time(calls: &Calls) -> f64 {
    let threads =
        calls.run.processes.iter().map(|own| own.team.as_ref().map_or(1, |team| team.threads));
    calls.efficiency.seconds * 1e9 * threads.map(f64::from).sum::<f64>()
}

/// The least loss that is worth telling.
pub(crate) fn least_cost(calls: &Calls, kind: LossKind, basis: TeamBasis) -> f64 {
    let share = match kind {
        _ if basis != TeamBasis::Timed => MIN_SAMPLED_SHARE,
        LossKind::Uneven => MIN_UNEVEN_SHARE,
        _ => MIN_SHARE,
    };
    share * all_threads_time(calls)
}

pub(crate) fn standing_out<'a>(calls: &Calls<'a>) -> Vec<ThreadCause<'a>> {
    let mut groups = BTreeMap::<(LossKind, Option<RegionName>), Vec<RankLoss>>::new();
    for (process, team) in teams(calls.run) {
        for loss in team.losses.iter().filter(|loss| is_real(calls, team, loss)) {
            let loss = RankLoss { rank: process.rank.0, team, loss };
            groups.entry((loss.loss.kind, loss.region_name(calls))).or_default().push(loss);
        }
    }
    if groups.is_empty() || !calls.is_long_enough() {
        return Vec::new();
    }
    let mut times = calls.work_times().to_vec();
    teams::add_work(calls.run, &mut times);
    let finder = Finder { calls, levels: Levels::new(&calls.functions, &times) };

    let mut causes = Vec::new();
    let mut leftovers = BTreeMap::<LossKind, Vec<RankLoss>>::new();
    for ((kind, _), mut losses) in groups {
        while kind != LossKind::ForkJoin
            && finder.is_enough(&losses, 1.0)
            && let Some(cause) = finder.take_largest(&mut losses)
        {
            if !finder.is_enough(&cause.losses, 1.0) {
                losses.extend(cause.losses);
                break;
            }
            causes.push(cause);
        }
        leftovers.entry(kind).or_default().extend(losses);
    }
    for (kind, losses) in leftovers {
        let factor = if kind == LossKind::ForkJoin { 1.0 } else { SCATTERED_FACTOR };
        causes.extend(finder.is_enough(&losses, factor).then(|| finder.take_all(losses)).flatten());
    }
    causes
}

/// Threads that lack cores take turns on them, and so always seem to wait for one another. Those that
/// idle while a GPU works have nothing to gain either.
fn is_real(calls: &Calls, team: &Team, loss: &ThreadLoss) -> bool {
    match calls.manner(loss.cause) {
        Manner::Gpu => false,
        Manner::Sleeping => true,
        _ => team.cores == team.threads || team.cores > 1 && loss.kind == LossKind::Serial,
    }
}

struct Finder<'a, 'run> {
    calls: &'a Calls<'run>,
    levels: Levels<'a>,
}

impl<'run> Finder<'_, 'run> {
    fn is_enough(&self, losses: &[RankLoss], factor: f64) -> bool {
        losses.first().is_some_and(|first| {
            total(losses) >= factor * least_cost(self.calls, first.loss.kind, first.team.basis)
        })
    }

    /// Takes out the losses in and below the function that holds the most.
    fn take_largest(&self, losses: &mut Vec<RankLoss<'run>>) -> Option<ThreadCause<'run>> {
        let cause = self.describe(losses)?;
        let tree = self.calls.tree;
        let function = tree.region_of(cause.level.function);
        let is_below =
            |path: PathId| tree.ancestry(path).any(|above| tree.region_of(above) == function);
        let losses = losses.extract_if(.., |own| is_below(own.loss.cause)).collect();
        Some(ThreadCause { losses, ..cause })
    }

    /// One cause for losses in many regions, named after the largest.
    fn take_all(&self, losses: Vec<RankLoss<'run>>) -> Option<ThreadCause<'run>> {
        let (name, _) =
            largest(losses.iter().map(|own| (own.region_name(self.calls), own.time())))?;
        let mut in_largest = losses.clone();
        in_largest.retain(|own| own.region_name(self.calls) == name);
        Some(ThreadCause { losses, ..self.describe(&in_largest)? })
    }

    /// The level and the region of some losses, which are in one region or in none.
    fn describe(&self, losses: &[RankLoss<'run>]) -> Option<ThreadCause<'run>> {
        let Calls { tree, functions, .. } = self.calls;
        let mut costs = vec![0.0; tree.path_count()];
        losses.iter().for_each(|own| costs[own.loss.cause.index()] += own.time());
        let largest = losses.iter().max_by_key(|own| own.loss.time)?;
        let mut level = self.levels.of(&costs)?;
        // Nothing above a region can share out its work.
        if let Some(region) = largest.region() {
            let opener = functions.owner(region.path);
            if opener != level.function && functions.is_within(opener, level.function) {
                level =
                    Level { function: opener, inner: level.inner.filter(|&inner| inner != opener) };
            }
        }
        Some(ThreadCause {
            kind: largest.loss.kind,
            losses: Vec::new(),
            level,
            region: largest.region(),
        })
    }
}
