//! One analysis by several processes, each of which has loaded some of the ranks.

use laggard_model::Run;
use laggard_workers::Workers;

use crate::partition::{Definitions, Worker};
use crate::passes::{self, Summary};
use crate::predict::{Excerpt, excerpt};
use crate::traffic::Traffic;
use crate::{Options, Report, report, summarise};

/// As [`analyse`](crate::analyse), for a share of the ranks that was loaded among `workers`. Every
/// process calls this, and the first gets the report.
///
/// That one's `run` then has all ranks, with only excerpts of their timelines. The others' have none.
pub fn analyse_share(
    run: &mut Run,
    workers: &Workers,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Option<Report> {
    let found = summarise_share(run, workers, progress);
    workers.is_first().then(|| match found {
        Some((summary, traffic)) => report::build(run, summary, &traffic),
        None => report::without_calls(run),
    })
}

/// Runs the passes, unless the program has no MPI, and leaves the ranks with the first process.
pub(crate) fn summarise_share(
    run: &mut Run,
    workers: &Workers,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Option<(Summary, Traffic)> {
    if !workers.are_processes() {
        return summarise(run, &Options::default(), None, progress);
    }
    workers.any(!run.processes.is_empty()).then_some(())?;
    let definitions = Definitions::new(&run.tree, &run.communicators, run.ends_early);
    let worker = Worker::new(&definitions, &run.processes, workers.clone());
    let mut summary = passes::run(&worker, &mut run.processes, progress);
    let traffic = Traffic::of(run, workers);

    let excerpts: Vec<Excerpt> =
        workers.gather(excerpt(&mut run.processes, summary.sample.as_ref()));
    summary.sample.iter_mut().for_each(|matches| matches.refer_to(&excerpts));
    laggard_model::give_back_memory();
    run.processes = workers.gather(std::mem::take(&mut run.processes));
    workers.gather_each(std::mem::take(&mut run.resources), |mut rank| {
        rank.shrink_to_fit();
        run.resources.push(rank);
    });
    Some((summary, traffic))
}
