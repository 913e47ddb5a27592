//! Makes a rank's [`Team`] of its threads' sums and samples.
//!
//! How much time the threads lose comes from the probe's [sums](timed) where the OpenMP runtime was
//! heard, and otherwise from the weights of [samples](sampled). What caused a loss always comes from
//! samples: one that is taken while `w` threads work and `i` idle gets the blame `i / w` for each
//! nanosecond that it stands for. The [`ledger`] divides each loss among call paths by that blame.
//!
//! | Module | Job |
//! |---|---|
//! | [`workers`] | Decodes the threads' streams, and joins their stacks with the main thread's |
//! | [`coverage`] | The time that counts, and the part of it in MPI |
//! | [`lanes`] | Which threads follow one another, and their timelines |

mod coverage;
mod lanes;
mod ledger;
mod sampled;
mod timed;
mod workers;

use std::collections::BTreeSet;
use std::ops::Range;

use laggard_model::resources::Resources;
use laggard_model::{Team, Timeline};

use self::coverage::Coverage;
use self::ledger::Ledger;
use self::workers::Worker;
pub(super) use self::workers::Workers;
use super::samples::{Sample, SampledStacks};
use super::scale::{TickScale, Ticks};
use super::sites::Sites;
use super::stacks::SharedTree;

/// Less of the run in detail is only the moment before the probe changed to totals.
const MIN_RECORDED_SHARE: f64 = 0.002;

/// The rest of what is known of the rank.
pub(super) struct RankContext<'a> {
    /// Those of the threads that call MPI, the main thread's first.
    pub timelines: &'a [Timeline],
    pub main_samples: &'a [Sample],
    pub sites: &'a Sites,
    pub resources: &'a Resources,
    pub window: Range<Ticks>,
    pub scale: TickScale,
    /// Whether the probe passed over some threads altogether.
    pub lacks_threads: bool,
}

/// `None` if no other thread works for the rank.
pub(super) fn build(
    mut workers: Workers,
    rank: &RankContext,
    stacks: &mut SampledStacks,
    tree: &mut SharedTree,
) -> Option<Box<Team>> {
    if workers.all.is_empty() {
        return None;
    }
    let coverage = Coverage::new(rank, &tree.tree, workers.timed_until(rank.main_samples));
    if coverage.length <= MIN_RECORDED_SHARE * (coverage.extent.end - coverage.extent.start) as f64
    {
        let is_unknown = coverage.has_holes && workers.all.iter().any(|own| own.is_open_mp);
        return is_unknown.then(|| Box::new(Team { threads: 1, cores: 1, ..Team::default() }));
    }
    let is_timed = workers.are_timed(stacks);
    workers.keep_working(&coverage, stacks);
    if workers.all.is_empty() {
        return None;
    }
    workers.graft(rank.main_samples, stacks);
    let mut ledger = Ledger::new(&coverage, rank.scale, stacks, tree);
    if is_timed {
        timed::account(&workers, rank, &mut ledger);
    } else {
        sampled::account(&workers, rank, &mut ledger);
    }
    let mut team = ledger.finish();
    team.cores = count_cores(&workers, rank.resources).unwrap_or(team.threads).min(team.threads);
    Some(Box::new(team))
}

/// The CPUs that the threads may run on, if the monitor has seen that.
fn count_cores(workers: &Workers, resources: &Resources) -> Option<u32> {
    let cpus_of = |tid: u32| resources.threads.get(&tid).map_or(&[][..], |facts| &facts.cpus);
    // OpenMP may bind each thread to a CPU of its own.
    let is_unseen = |worker: &Worker| worker.is_open_mp && cpus_of(worker.tid).is_empty();
    let tids = workers.all.iter().map(|worker| worker.tid).chain([workers.main_tid]);
    let cpus: BTreeSet<u32> = tids.flat_map(cpus_of).copied().collect();
    (!cpus.is_empty() && !workers.all.iter().all(is_unseen)).then_some(cpus.len() as u32)
}
