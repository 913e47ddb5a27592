//! Goes from one slice to the next.

use laggard_model::{CallTree, Nanos, Notice, Process, RecordingProblem, Run, Unread};
use laggard_workers::Workers;

use super::plan::{Cut, Plan};
use super::rank::{RankState, ThreadState};
use super::{Slice, eras, fold, settled};
use crate::delays::CausedWait;
use crate::partition::{self, Definitions, SliceFacts, Worker};
use crate::passes::{self, MatchCounts, Synchronised};
use crate::span::{Span, extent};
use crate::usage::ThreadUsage;
use crate::{Options, Picture};

/// Of all the waits of a run, about this many are kept singly for a picture.
const RECORDED_WAITS: usize = 1 << 15;
const MIN_RECORDED_WAITS_PER_SLICE: usize = 8;

pub(super) struct Slices<'a> {
    pub plan: Plan,
    pub ranks: Vec<RankState>,
    unread: Unread,
    /// The run's, and a path for each [era](eras).
    tree: CallTree,
    picture: Option<Picture<'a>>,
    threads: usize,
    workers: Workers,
    /// What makes a time of the plan one on the aligned clocks. The first slice finds it.
    origin: Nanos,
    ends_early: bool,
}

/// One worker's part of a slice whose waits have been found.
pub(super) struct Work<'a> {
    pub worker: &'a Worker<'a>,
    pub processes: &'a [Process],
    pub ranks: &'a mut [RankState],
    pub synchronised: Synchronised,
    pub plan: &'a Plan,
    /// See [`Slices::origin`].
    pub origin: Nanos,
    /// These are the [`Cut`]'s, on the aligned clocks.
    pub counted: Span,
    pub replayed: Option<Span>,
    /// For each thread, its sums so far.
    pub usage: Vec<ThreadUsage>,
    /// The waits that its ranks caused, if their delays were analysed.
    pub caused: Vec<CausedWait>,
}

/// What the first worker has of a slice.
pub(super) struct Outcome<R> {
    pub result: R,
    pub counts: MatchCounts,
    origin: Nanos,
}

fn threads_of(ranks: &mut [RankState]) -> impl Iterator<Item = &mut ThreadState> {
    ranks.iter_mut().flat_map(|rank| &mut rank.threads)
}

impl<'a> Slices<'a> {
    /// This is collective.
    pub fn new(
        run: &mut Run,
        unread: Unread,
        options: &Options,
        workers: &Workers,
        picture: Option<Picture<'a>>,
    ) -> Slices<'a> {
        laggard_model::column::keep_freed_memory();
        let plan = Plan::new(run, &unread, workers);
        run.processes.iter().for_each(|process| unread.source.rewind(process.rank));
        Slices {
            plan,
            ranks: run.processes.iter_mut().map(RankState::new).collect(),
            unread,
            tree: eras::add_paths(run.tree.clone()),
            picture,
            threads: options.threads(),
            workers: workers.clone(),
            origin: 0,
            ends_early: run.ends_early,
        }
    }

    /// Reads the slice with this index and finds its waits. Then every worker calls `measure`.
    pub fn step<R: Send>(
        &mut self,
        run: &mut Run,
        index: usize,
        measure: impl Fn(&mut Work) -> R + Sync,
    ) -> Outcome<R> {
        let cut = &self.plan.cuts[index];
        // The last operations before the horizon lack their other sides.
        run.ends_early = self.ends_early || !cut.is_last();
        let mut definitions = Definitions::new(&self.tree, &run.communicators, run.ends_early);
        definitions.subjects = self.picture.map(|picture| picture.subjects);
        definitions.slice = Some(SliceFacts {
            counted: cut.counted.shifted(self.origin),
            run: self.plan.spans,
            first_era: run.tree.path_count() as u32,
            recorded_waits: (RECORDED_WAITS / self.plan.cuts.len())
                .max(MIN_RECORDED_WAITS_PER_SLICE),
        });

        let mut ranks = std::mem::take(&mut self.ranks);
        let work = |share: Share, workers| self.work(&definitions, index, share, workers, &measure);
        let all =
            Share { processes: &mut run.processes, ranks: &mut ranks, leads: &self.plan.leads };
        let outcome = if self.workers.are_processes() {
            work(all, self.workers.clone())
        } else {
            laggard_workers::on_threads(self.threads, |count| all.split(&self.unread, count), work)
        };
        self.ranks = ranks;
        self.origin = outcome.origin;
        outcome
    }

    fn work<R>(
        &self,
        definitions: &Definitions,
        index: usize,
        Share { processes, ranks, leads }: Share,
        workers: Workers,
        measure: &impl Fn(&mut Work) -> R,
    ) -> Outcome<R> {
        let cut = &self.plan.cuts[index];
        // Where each rank has been read to. The alignment of clocks moves these along.
        let mut horizons = Vec::new();
        for ((process, rank), &lead) in processes.iter_mut().zip(&mut *ranks).zip(leads) {
            let horizon = later(cut.horizon, if index == 0 { lead } else { self.origin });
            rank.read(process, &*self.unread.source, later(horizon, -rank.shift));
            horizons.push(if horizon == Nanos::MAX {
                extent(process).unwrap_or_default().end
            } else {
                horizon
            });
        }

        let mut worker = Worker::new(definitions, processes, workers);
        worker.zones = threads_of(ranks).map(|thread| thread.zones.clone()).collect();
        let before = horizons.clone();
        let mut synchronised = passes::synchronise(&worker, processes, &mut horizons, &mut || ());
        for ((rank, after), before) in ranks.iter_mut().zip(&horizons).zip(before) {
            rank.shift += after - before;
        }
        let mut origin = self.origin;
        if index == 0 {
            let own = ranks.iter().zip(leads).map(|(rank, lead)| lead + rank.shift).min();
            origin = worker.workers.all_gather_lists(own.as_slice()).into_iter().min().unwrap_or(0);
        }

        let counted = cut.counted.shifted(origin);
        self.set_zones(&mut worker, processes, ranks, cut, counted.end);
        let partition = worker.partition(processes);
        let carried = threads_of(ranks).zip(0..).flat_map(|(own, thread)| {
            own.syncs.iter().map(move |&point| crate::waits::SyncPoint { thread, ..point })
        });
        synchronised.synchronisation.replace_folded(&partition, carried);

        let mut work = Work {
            worker: &worker,
            processes,
            usage: threads_of(ranks).map(|thread| std::mem::take(&mut thread.usage)).collect(),
            ranks,
            synchronised,
            plan: &self.plan,
            origin,
            counted,
            replayed: cut.replayed.map(|window| window.shifted(origin)),
            caused: Vec::new(),
        };
        let result = measure(&mut work);
        let Work { synchronised, usage, caused, .. } = work;
        threads_of(ranks).zip(usage).for_each(|(thread, usage)| thread.usage = usage);

        let mut counts = synchronised.counts;
        if !cut.is_last() {
            let settled = settled::find(&partition, ranks);
            fold::all(&partition, ranks, &settled, &synchronised.synchronisation, &caused);
            counts.messages = settled.messages;
            counts.epochs = settled.epochs;
            ranks
                .iter_mut()
                .zip(settled.collectives)
                .for_each(|(rank, own)| rank.dropped_collectives = own);
        }
        Outcome { result, counts, origin }
    }

    fn set_zones(
        &self,
        worker: &mut Worker,
        processes: &[Process],
        ranks: &mut [RankState],
        cut: &Cut,
        end: Nanos,
    ) {
        let least_margin = 2 * self.unread.size.calls_per_mark as usize;
        let timelines = processes.iter().flat_map(|process| &process.threads);
        for ((thread, timeline), zones) in threads_of(ranks).zip(timelines).zip(&mut worker.zones) {
            thread.count_until(timeline, end, least_margin, cut.era);
            *zones = thread.zones.clone();
        }
    }

    /// The slice that the last step has left in `run`.
    pub fn view<'r>(&'r self, run: &'r Run, index: usize) -> Slice<'r> {
        let cut = &self.plan.cuts[index];
        Slice {
            run,
            weight: cut.weight,
            is_first: index == 0,
            is_last: cut.is_last(),
            ranks: &self.ranks,
        }
    }

    /// Leaves `run` with the excerpts. This is collective.
    pub fn finish(self, run: &mut Run, workers: &Workers) -> Plan {
        let mut failures = Vec::new();
        for (rank, process) in self.ranks.into_iter().zip(&mut run.processes) {
            rank.finish(process);
            failures.extend(
                self.unread.source.failure(process.rank).map(|fault| (process.rank.0, fault)),
            );
        }
        let failures = workers.gather(failures);
        if let Some((_, fault)) = failures.first() {
            let problem = RecordingProblem::Damaged { fault: fault.clone() };
            run.notices.push(Notice::Recording {
                problem,
                ranks: failures.iter().map(|own| own.0).collect(),
            });
            run.complete = false;
        }
        self.plan
    }
}

/// The end of time stays what it is.
fn later(time: Nanos, by: Nanos) -> Nanos {
    Span { start: time, end: time }.shifted(by).end
}

/// The ranks of one worker.
struct Share<'a> {
    processes: &'a mut [Process],
    ranks: &'a mut [RankState],
    leads: &'a [Nanos],
}

impl<'a> Share<'a> {
    fn split(mut self, unread: &Unread, workers: usize) -> Vec<Share<'a>> {
        let sizes: Vec<usize> = unread.marks.iter().map(|marks| 1 + marks.len()).collect();
        let shares = partition::share_lengths(&sizes, workers).into_iter().map(|length| Share {
            processes: self.processes.split_off_mut(..length).unwrap_or_default(),
            ranks: self.ranks.split_off_mut(..length).unwrap_or_default(),
            leads: self.leads.split_off(..length).unwrap_or_default(),
        });
        shares.collect()
    }
}
