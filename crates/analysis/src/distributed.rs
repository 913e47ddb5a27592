//! One analysis by several processes, each of which has loaded some of the ranks.

use laggard_model::Run;
use laggard_workers::Workers;

use crate::partition::{Definitions, Worker};
use crate::passes::{self, Summary};
use crate::sample::{Excerpt, excerpt};
use crate::{Options, Slice, slices, summarise};

/// As [`summarise`], for a share of the ranks that was loaded among `workers`. Every process calls
/// this, and then [`gather_ranks`]. Only the first one's summary is filled.
pub fn summarise_share(
    run: &mut Run,
    workers: &Workers,
    progress: &(dyn Fn(u64, u64) + Sync),
    look_at: &mut dyn FnMut(Slice),
) -> Option<Summary> {
    if !workers.are_processes() {
        return summarise(run, &Options::default(), None, progress, look_at);
    }
    if !workers.any(!run.processes.is_empty()) {
        return None;
    }
    if let Some(unread) = run.unread.take() {
        return Some(slices::summarise(
            run,
            unread,
            &Options::default(),
            workers,
            None,
            progress,
            look_at,
        ));
    }
    let definitions = Definitions::new(&run.tree, &run.communicators, run.ends_early);
    let worker = Worker::new(&definitions, &run.processes, workers.clone());
    let summary = passes::run(&worker, &mut run.processes, progress);
    look_at(Slice::whole(run));
    Some(summary)
}

/// Leaves all ranks with the first process, with only the excerpts of their timelines that its
/// `summary` refers to. All workers must call this together.
pub fn gather_ranks(run: &mut Run, summary: &mut Summary, workers: &Workers) {
    if !workers.are_processes() {
        return;
    }
    if !summary.has_only_excerpts {
        let excerpts: Vec<Excerpt> =
            workers.gather(excerpt(&mut run.processes, summary.sample.as_ref()));
        if let Some(matches) = &mut summary.sample {
            matches.refer_to(&excerpts);
        }
    }
    run.processes
        .iter_mut()
        .flat_map(|process| &mut process.team)
        .for_each(|team| team.lanes = Vec::new());
    laggard_model::give_back_memory();
    run.processes = workers.gather(std::mem::take(&mut run.processes));
    workers.gather_each(std::mem::take(&mut run.resources), |mut rank| {
        rank.shrink_to_fit();
        run.resources.push(rank);
    });
}
