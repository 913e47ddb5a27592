//! The threads of a recorded rank lose time: in serial code, at barriers, at locks or in the runtime.
//!
//! The remedy for each is to have all threads work instead, which shortens the rank by the loss over the
//! number of threads. A replay with the work made that much faster says what the run gains.

use std::collections::BTreeSet;

use laggard_analysis::blame::Manner;
use laggard_analysis::{INTERVALS, Series, seconds};
use laggard_model::{COURSE_INTERVALS, LossKind, ParallelRegion, PathId, SourceLine, TeamBasis};
use laggard_predict::{Remedy, Work};

use super::{Candidate, Finding};
use crate::code::{Function, Place};
use crate::evidence::Evidence;
use crate::evidence::amounts::{bulk, largest, ranked};
use crate::evidence::calls::Calls;
use crate::evidence::level::MOST_SHARE;
use crate::evidence::threads::{self, RankLoss, ThreadCause, total};
use crate::{Gain, When};

/// A sentence has room for this many of the functions below a cause.
const MAX_PARTS: usize = 3;
/// A loss is told only if this share of the least that stands out is left, once all that threads
/// without a CPU can have caused is taken off.
const MIN_SHARE_BESIDE_PREEMPTION: f64 = 0.5;
/// A region that is opened no more often has no course of its own: its imbalance shows at its end.
const MAX_FORKS_WITHOUT_COURSE: u64 = 3;

/// Threads lose time.
#[derive(Clone, Debug, PartialEq)]
pub struct IdleThreads {
    /// Why.
    pub kind: LossKind,
    /// What is known of the threads.
    pub basis: TeamBasis,
    /// The function that runs meanwhile, or that has the region.
    pub place: Place,
    /// Unless one function holds most of it, those that hold the most, each with its share.
    pub parts: Vec<(Function, f64)>,
    /// The parallel region that has the most of it.
    pub region: Option<RegionSite>,
    /// How many other regions have some.
    pub other_regions: usize,
    /// How the function spends its time.
    pub manner: Manner,
    /// When it acts, where that is known.
    pub when: Option<When>,
    /// The most threads that one of the ranks has.
    pub threads: u32,
    /// The loss as a share of the time budget.
    pub share: f64,
    /// The loss that the threads' time without a CPU can account for.
    pub preemption_seconds: f64,
}

/// A parallel region, on one of the ranks.
#[derive(Clone, Debug, PartialEq)]
pub struct RegionSite {
    /// The function that it is in.
    pub function: Function,
    /// Its line.
    pub source: Option<SourceLine>,
    /// How often it was opened.
    pub forks: u64,
    /// The mean time from fork to join.
    pub mean_seconds: f64,
}

impl IdleThreads {
    /// Whether it is the runtime's own time, and no delay.
    pub fn is_overhead(&self) -> bool {
        matches!(self.kind, LossKind::ForkJoin | LossKind::Scheduling)
    }

    /// The stable name of its nature.
    pub fn nature(&self) -> &'static str {
        match self.kind {
            LossKind::Serial => "serial",
            LossKind::Uneven => "uneven",
            LossKind::Lock => "critical_section",
            LossKind::ForkJoin => "fork_join",
            LossKind::Scheduling => "scheduling",
        }
    }
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let causes = threads::standing_out(&evidence.calls);
    causes.iter().filter_map(|cause| candidate(evidence, cause)).collect()
}

fn candidate(evidence: &Evidence, cause: &ThreadCause) -> Option<Candidate> {
    let calls = &evidence.calls;
    let ThreadCause { kind, ref losses, level, region } = *cause;
    let cost = total(losses);
    let basis = losses.first()?.team.basis;
    let ranks = bulk(losses.iter().map(|own| (own.rank, own.time())));
    let preemption = loss_by_preemption(evidence, cause);
    if cost - preemption < MIN_SHARE_BESIDE_PREEMPTION * threads::least_cost(calls, kind, basis) {
        return None;
    }
    let regions: BTreeSet<_> = losses.iter().filter_map(|own| own.region_name(calls)).collect();
    let (manner, _) = largest(losses.iter().map(|own| (calls.manner(own.loss.cause), own.time())))?;
    let region = region.map(|region| region_site(calls, region, losses));
    let has_course = kind == LossKind::Serial
        || region.as_ref().is_none_or(|region| region.forks > MAX_FORKS_WITHOUT_COURSE);
    let finding = IdleThreads {
        kind,
        basis,
        place: level.place(&calls.functions),
        parts: if regions.len() > 1 { Vec::new() } else { parts(calls, cause) },
        region,
        other_regions: regions.len().saturating_sub(1),
        manner,
        when: has_course.then(|| when(calls, losses, &ranks)),
        threads: losses.iter().map(|own| own.team.threads).max()?,
        share: (seconds(cost) / calls.budget_with_threads.total()).min(1.0),
        preemption_seconds: seconds(preemption),
    };
    let gain = price(evidence, cause, &ranks);
    let gain = if finding.is_overhead() || preemption > cost / 2.0 { gain.at_most() } else { gain };
    Some(Candidate {
        finding: Finding::Threads(finding),
        ranks,
        seconds: seconds(cost),
        gain: Some(gain),
    })
}

/// A compiler may make several copies of a region, so all on its line count, on the rank that loses most.
fn region_site(calls: &Calls, region: &ParallelRegion, losses: &[RankLoss]) -> RegionSite {
    let is_copy = |other: &&ParallelRegion| {
        other.source == region.source && calls.tree.name(other.path) == calls.tree.name(region.path)
    };
    let largest = losses.iter().max_by_key(|own| own.loss.time);
    let copies = largest.iter().flat_map(|own| &own.team.regions).filter(is_copy);
    let forks = copies.clone().fold(0, |sum: u64, copy| sum.saturating_add(copy.forks));
    RegionSite {
        function: Function::of_path(calls.tree, calls.functions.owner(region.path)),
        source: region.source.clone(),
        forks,
        mean_seconds: seconds(copies.map(|copy| copy.time as f64).sum()) / forks.max(1) as f64,
    }
}

fn parts(calls: &Calls, cause: &ThreadCause) -> Vec<(Function, f64)> {
    let functions = &calls.functions;
    let named = cause.level.function;
    let part_of = |path: PathId| {
        let mut ancestry = functions.ancestry(functions.owner(path));
        ancestry.find(|&above| functions.caller(above) == Some(named)).unwrap_or(named)
    };
    let costs =
        cause.losses.iter().map(|own| (calls.in_name_order(part_of(own.loss.cause)), own.time()));
    let share = |((_, path), cost): ((u32, PathId), f64)| {
        (Function::of_path(calls.tree, path), cost / total(&cause.losses))
    };
    let mut parts: Vec<_> = ranked(costs).into_iter().take(MAX_PARTS).map(share).collect();
    if parts.first().is_some_and(|&(_, share)| share >= MOST_SHARE) {
        parts.clear();
    }
    parts
}

/// A thread without a CPU holds up all others. It is taken to lack one as much here as anywhere.
fn loss_by_preemption(evidence: &Evidence, cause: &ThreadCause) -> f64 {
    if cause.kind == LossKind::Serial {
        return 0.0;
    }
    let mut loss = 0.0;
    for losses in cause.losses.chunk_by(|a, b| (a.rank, a.loss.region) == (b.rank, b.loss.region)) {
        let RankLoss { rank, team, .. } = losses[0];
        let busy = evidence.hosts.iter().flat_map(|host| &host.busy);
        let preempted: f64 =
            busy.filter(|own| own.rank.rank == rank).map(|own| own.runqueue_seconds).sum();
        let run = evidence.calls.efficiency.seconds;
        let share = losses[0].region().map_or(1.0, |region| seconds(region.time as f64) / run);
        loss += (1e9 * preempted * share * f64::from(team.threads - 1)).min(total(losses));
    }
    loss
}

fn when(calls: &Calls, losses: &[RankLoss], ranks: &[u32]) -> When {
    const _: () = assert!(COURSE_INTERVALS == INTERVALS);
    let mut course: Series = [0.0; INTERVALS];
    for own in losses.iter().filter(|own| ranks.binary_search(&own.rank).is_ok()) {
        for &(interval, share) in &own.loss.course {
            let time = own.time() * f64::from(share) / f64::from(own.team.threads - 1).max(1.0);
            course[usize::from(interval)] += time / ranks.len() as f64;
        }
    }
    When::of_course(&course, calls.efficiency.seconds * 1e9)
}

/// The nanoseconds by which a rank gets shorter without a loss.
fn spared_time(RankLoss { team, loss, .. }: &RankLoss) -> f64 {
    let threads = f64::from(team.threads);
    let cores = f64::from(team.cores);
    match loss.kind {
        LossKind::Serial if team.cores > 1 => {
            loss.time as f64 / (threads - 1.0) * (1.0 - 1.0 / cores)
        }
        _ => loss.time as f64 / threads,
    }
}

fn price(evidence: &Evidence, cause: &ThreadCause, ranks: &[u32]) -> Gain {
    let calls = &evidence.calls;
    let tree = calls.tree;
    let late = cause.losses.iter().filter(|own| ranks.binary_search(&own.rank).is_ok());
    let spared: f64 = late.clone().map(spared_time).sum();
    // A replay does not know that workers which call MPI wait for the main thread too.
    let late_processes =
        calls.run.processes.iter().filter(|own| ranks.binary_search(&own.rank.0).is_ok());
    if late_processes.into_iter().any(|process| process.threads.len() > 1) {
        return Gain::estimated(seconds(spared) / ranks.len() as f64, calls.efficiency.seconds);
    }
    // The main thread's timeline has the time under the function that opens the region.
    let holder = |own: &RankLoss| own.region().map_or(cause.level.function, |region| region.path);
    let holders: BTreeSet<_> =
        late.map(|own| tree.region_of(calls.functions.owner(holder(own)))).collect();
    let mut paths = calls.work_paths();
    paths.retain(|&path| tree.ancestry(path).any(|above| holders.contains(&tree.region_of(above))));
    let is_late: Vec<bool> = calls.ranks().map(|rank| ranks.binary_search(&rank).is_ok()).collect();
    let time_in = |paths: &[PathId]| -> f64 {
        let times = calls.times.by_process(paths).into_iter().zip(&is_late);
        times.filter(|&(_, &is_late)| is_late).map(|(time, _)| time).sum()
    };
    if time_in(&paths) <= spared {
        paths = calls.work_paths();
    }
    let time = time_in(&paths);
    let work = Work {
        paths: calls.functions.mask(&paths),
        late_ranks: ranks.to_vec(),
        peers: ranks.to_vec(),
    };
    let saving = evidence.savings.of(&work, Remedy::SpeedUp(time / (time - spared).max(1.0)));
    Gain::replayed(saving, calls.efficiency.seconds)
}
