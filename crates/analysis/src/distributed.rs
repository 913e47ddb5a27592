//! One analysis by several processes, each of which has loaded some of the ranks.

use laggard_model::Run;
use laggard_workers::Workers;

use crate::partition::{Definitions, Worker};
use crate::passes::{self, Summary};
use crate::sample::{Excerpt, excerpt};
use crate::{Options, summarise};

/// As [`summarise`], for a share of the ranks that was loaded among `workers`. Every process calls
/// this, and then [`gather_ranks`]. Only the first one's summary is filled.
pub fn summarise_share(
    run: &mut Run,
    workers: &Workers,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Option<Summary> {
    if !workers.are_processes() {
        return summarise(run, &Options::default(), None, progress);
    }
    if !workers.any(!run.processes.is_empty()) {
        return None;
    }
    let definitions = Definitions::new(&run.tree, &run.communicators, run.ends_early);
    let worker = Worker::new(&definitions, &run.processes, workers.clone());
    Some(passes::run(&worker, &mut run.processes, progress))
}

/// Leaves all ranks with the first process, with only the excerpts of their timelines that its
/// `summary` refers to. All workers must call this together.
pub fn gather_ranks(run: &mut Run, summary: &mut Summary, workers: &Workers) {
    if !workers.are_processes() {
        return;
    }
    let excerpts: Vec<Excerpt> =
        workers.gather(excerpt(&mut run.processes, summary.sample.as_ref()));
    if let Some(matches) = &mut summary.sample {
        matches.refer_to(&excerpts);
    }
    laggard_model::give_back_memory();
    run.processes = workers.gather(std::mem::take(&mut run.processes));
    workers.gather_each(std::mem::take(&mut run.resources), |mut rank| {
        rank.shrink_to_fit();
        run.resources.push(rank);
    });
}
