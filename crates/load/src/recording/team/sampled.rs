//! The losses of a team that only samples tell of: plain threads, or OpenMP's under a runtime that was
//! not heard.
//!
//! A thread works for as long as its samples outside waiting stand for. The rest of the team's time is
//! lost. The serial part of that follows from the main thread's samples in code that no worker runs.
//! The rest is blamed on the samples beside which few others were taken.
//!
//! Plain threads are a team only if they are a *pool*: the main thread runs what they run, or it waits
//! for several of them. Others are helpers with jobs of their own, whose idling is no loss.

use std::collections::BTreeSet;

use laggard_model::{LossKind, TeamBasis};

use super::RankContext;
use super::lanes;
use super::ledger::{Claim, Ledger};
use super::workers::Workers;
use crate::recording::samples::Sample;
use crate::recording::scale::{TickScale, Ticks};

/// The main thread takes part in a pool's work, or waits for it, if that takes this share of the time for
/// which the average worker works.
const MIN_SHARE_OF_WORKER: f64 = 0.25;
/// As in the timed account: the blame of a sample beside which all threads worked.
const MIN_BLAME: f64 = 1e-6;

/// The main thread's samples, by what it did.
#[derive(Default)]
struct MainSamples<'a> {
    waiting: Vec<&'a Sample>,
    /// In the code that the workers run.
    parallel: Vec<&'a Sample>,
    serial: Vec<&'a Sample>,
}

pub(super) fn account(workers: &Workers, rank: &RankContext, ledger: &mut Ledger) {
    let coverage = ledger.coverage;
    let scale = ledger.scale;
    let is_open_mp = workers.all.iter().any(|worker| worker.is_open_mp);
    let lanes = lanes::pack(workers.all.iter());
    let mut work = 0.0;
    for lane in &lanes {
        work += lanes::add_sampled(ledger, lane);
    }
    let samples = workers.all.iter().flat_map(|worker| &worker.samples);
    let (idling, working): (Vec<_>, Vec<_>) =
        samples.partition(|own| ledger.stacks.is_waiting(own));
    let main = sort_main_samples(rank, &working, is_open_mp, ledger);

    let notable = MIN_SHARE_OF_WORKER * work / lanes.len() as f64;
    let takes_part = ticks(&main.parallel, scale) >= notable;
    let lent: Vec<&Sample> =
        main.waiting.iter().copied().filter(|own| ledger.stacks.is_lent(own)).collect();
    let is_awaited = lanes.len() > 1 && ticks(&lent, scale) >= notable;
    // Python's threads take turns at the interpreter, which no sample tells from a lack of work.
    let is_python = working.iter().any(|sample| ledger.stacks.stack(sample).is_in_python());
    let is_pool = (takes_part || is_awaited) && !is_python;
    let is_whole = !rank.lacks_threads && workers.all.iter().all(|worker| !worker.is_unsampled);
    ledger.team.basis = match (is_open_mp, is_pool) {
        _ if !is_whole => TeamBasis::Unknown,
        (true, _) => TeamBasis::SampledOpenMp,
        (false, true) => TeamBasis::SampledPool,
        (false, false) => TeamBasis::Helpers,
    };
    let outside_mpi = coverage.length - coverage.mpi();
    if !ledger.team.basis.shows_losses() {
        let borrowed = ticks(&lent, scale).min(work).min(outside_mpi);
        return ledger.add_borrowed(borrowed, &Claim::by_time(lent));
    }

    // A main thread that only waits for a pool leaves its core to it.
    let others = lanes.len() - usize::from(!is_open_mp && !takes_part);
    let others = others as f64;
    let main_work = (ticks(&main.parallel, scale) + ticks(&main.serial, scale)).min(outside_mpi);
    let lost = ((others + 1.0) * outside_mpi - main_work - work).max(0.0);
    let work_in_mpi = (main_work + work - (others + 1.0) * outside_mpi).max(0.0);
    ledger.team.threads = others as u32 + 1;
    ledger.team.idle_in_mpi = (others - work_in_mpi / coverage.mpi().max(1.0)).max(0.0);
    ledger.add_borrowed(outside_mpi - main_work, &Claim::by_time(main.waiting.iter().copied()));
    let serial = (others * ticks(&main.serial, scale)).min(lost);
    ledger.charge(LossKind::Serial, None, serial, &Claim::by_time(main.serial));

    let mut at_locks = [idling, main.waiting].concat();
    at_locks.retain(|sample| ledger.stacks.own_stack(sample).waits_for_lock());
    let is_by_lock = 2.0 * ticks(&at_locks, scale) > lost - serial;
    let kind = if is_by_lock { LossKind::Lock } else { LossKind::Uneven };
    let blame = blame(&[working, main.parallel].concat(), others + 1.0, scale);
    ledger.charge(kind, None, lost - serial, &blame);
}

fn ticks(samples: &[&Sample], scale: TickScale) -> f64 {
    samples.iter().map(|sample| sample.ticks(scale)).sum()
}

fn sort_main_samples<'a>(
    rank: &RankContext<'a>,
    of_workers: &[&Sample],
    is_open_mp: bool,
    ledger: &Ledger,
) -> MainSamples<'a> {
    let stacks = &*ledger.stacks;
    let distinct: BTreeSet<_> = of_workers.iter().map(|sample| sample.stack).collect();
    let shared: BTreeSet<&str> =
        distinct.into_iter().filter_map(|id| stacks.by_id(id).innermost_function()).collect();
    let mut main = MainSamples::default();
    for sample in rank.main_samples.iter().filter(|sample| ledger.coverage.contains(sample.time)) {
        let stack = stacks.stack(sample);
        let is_parallel = match is_open_mp {
            true => stack.is_in_parallel_region(),
            false => stack.innermost_function().is_some_and(|function| shared.contains(function)),
        };
        match is_parallel {
            _ if stacks.is_waiting(sample) => main.waiting.push(sample),
            true => main.parallel.push(sample),
            false => main.serial.push(sample),
        }
    }
    main
}

/// The samples of working threads, each with its blame. A thread is taken to work from half a sample's
/// weight before it until as long after.
fn blame<'a>(working: &[&'a Sample], threads: f64, scale: TickScale) -> Vec<Claim<'a>> {
    let edges = |side: Ticks| {
        let edge = |sample: &&Sample| sample.time + side * (sample.ticks(scale) as Ticks / 2);
        let mut edges: Vec<Ticks> = working.iter().map(edge).collect();
        edges.sort_unstable();
        edges
    };
    let starts = edges(-1);
    let ends = edges(1);
    let claim = |&sample: &&'a Sample| {
        let begun = starts.partition_point(|&start| start <= sample.time);
        let busy = (begun - ends.partition_point(|&end| end < sample.time)).max(1) as f64;
        Claim { sample, weight: f64::from(sample.weight) * (threads / busy - 1.0).max(MIN_BLAME) }
    };
    working.iter().map(claim).collect()
}
