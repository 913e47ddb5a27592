//! Analyses a long run in slices of time, so that memory depends on its ranks and not on its length.
//!
//! Each slice is an ordinary run to the passes. Its timelines have four [zones](crate::partition::Zones):
//!
//! ```text
//! | folded: all the past | margin |            counted            | lookahead |
//!                                 ↑ the last slice's end          ↑ end       ↑ horizon
//! ```
//!
//! A segment is *counted* in exactly one slice, by its leave. The horizon is later, so every call that
//! it may have waited for has been read. Afterwards the past is *folded*: what later waits cannot depend
//! on is dropped, and the rest of it is merged into a few segments that keep its profile. So waits and
//! short-term costs are those of the whole run. Long-term costs are too, as far as their chains stay
//! within the margin; beyond that they follow averages.
//!
//! | Step | Module | Job |
//! |---|---|---|
//! | Before | [`plan`] | Where the slices end, and what each stands for |
//! | 1 | [`rank`] | Appends the next pieces to what is left of each timeline |
//! | 2 | [`passes`] | As for a whole run |
//! | 3 | [`settled`], [`syncs`], [`fold`] | The operations that can go, the synchronisation to remember, and the folded timelines |
//! | 4 | [`sums`], [`lineage`], [`eras`] | Adds up the rows, the critical path, and the costs that reach into the past |
//! | 5 | [`excerpts`], [`overview`] | What a replay and a picture need |
//! | After | [`estimate`], [`victims`] | Where detail was recorded only in windows, makes them stand for the run |

mod eras;
mod estimate;
mod excerpts;
mod fold;
mod lineage;
mod overview;
mod plan;
mod rank;
mod settled;
mod step;
mod sums;
mod syncs;
mod victims;

use std::ops::Range;

use laggard_model::{Run, Unread};
use laggard_workers::Workers;

pub use self::estimate::CostUncertainty;
pub use self::overview::{Cell, MAX_STATES, Overview};
use self::step::Slices;
use self::sums::Sums;
use crate::partition::Zones;
use crate::passes::{self, Summary, Wanted};
use crate::sample::Matches;
use crate::span::Span;
use crate::{MatchedRun, Options, Picture};

/// A run as it is held for one slice, or all of a short one.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    /// Its timelines also have segments that other slices count.
    pub run: &'a Run,
    /// How many times it counts. That is 1 unless detail was recorded only in windows.
    pub weight: f64,
    /// Whether it is the first.
    pub is_first: bool,
    /// Whether its timelines have their ends.
    pub is_last: bool,
    ranks: &'a [rank::RankState],
}

impl<'a> Slice<'a> {
    /// The only slice of a run that is held whole.
    pub fn whole(run: &'a Run) -> Slice<'a> {
        Slice { run, weight: 1.0, is_first: true, is_last: true, ranks: &[] }
    }

    /// The segments of a thread that count in this slice. Both numbers are indices.
    pub fn counted(&self, process: usize, thread: usize) -> Range<u32> {
        let zones = self.ranks.get(process).map(|rank| &rank.threads[thread].zones);
        zones.unwrap_or(&Zones::WHOLE).counted.clone()
    }
}

/// Runs the passes on every slice, and leaves `run` with excerpts of its timelines. This is collective.
pub(crate) fn summarise(
    run: &mut Run,
    unread: Unread,
    options: &Options,
    workers: &Workers,
    picture: Option<Picture>,
    progress: &(dyn Fn(u64, u64) + Sync),
    look_at: &mut dyn FnMut(Slice),
) -> Summary {
    let mut slices = Slices::new(run, unread, options, workers, picture);
    let mut sums = Sums::new(run, &slices.plan);
    let count = slices.plan.cuts.len();
    for index in 0..count {
        let outcome = slices.step(run, index, |work| {
            let wanted = Wanted::Slice { replayed: work.replayed, usage: &mut work.usage };
            let (mut summary, mut chains) = passes::measure(
                work.worker,
                work.processes,
                &mut work.synchronised,
                wanted,
                &mut || (),
            );
            work.caused = std::mem::take(&mut chains.caused);
            if work.replayed.is_some() || index == 0 || index + 1 == count {
                excerpts::keep(work, summary.sample.as_mut());
            }
            overview::add(work, picture);
            (summary, chains)
        });
        look_at(slices.view(run, index));
        if workers.is_first() {
            progress(index as u64 + 1, count as u64);
        }
        sums.add(&slices.plan.cuts[index], &run.tree, outcome);
    }
    let overview = overview::gather(&mut slices, workers, picture);
    let plan = slices.finish(run, workers);
    Summary { overview, ..sums.finish(run, &plan, workers) }
}

/// Is given a slice with the matches that start in it.
type TakeSlice<'a> = dyn FnMut(Slice, Matches) + 'a;

/// Hands over each slice of a long run with the matches that start in it, and leaves `run` with
/// excerpts of its timelines. The result refers to those. Without `take`, it only makes the excerpts.
pub fn match_slices(
    run: &mut Run,
    unread: Unread,
    options: &Options,
    progress: &(dyn Fn(u64, u64) + Sync),
    mut take: Option<&mut TakeSlice>,
) -> MatchedRun {
    let workers = Workers::default();
    let mut slices = Slices::new(run, unread, options, &workers, None);
    let mut sample = Matches::none();
    let mut counts = passes::MatchCounts::default();
    let mut span = Span::default();
    let count = slices.plan.cuts.len();
    let wants_all = take.is_some();
    for index in 0..count {
        let outcome = slices.step(run, index, |work| {
            let partition = work.worker.partition(work.processes);
            let passes::Synchronised { matching, synchronisation, .. } = &work.synchronised;
            let gather = |window| {
                Matches::gather(&partition, matching, &synchronisation.waits, vec![window])
            };
            let all = wants_all.then(|| gather(work.counted));
            let mut replayed = work.replayed.map(gather);
            let main = crate::span::RunSpans::of(&partition).main;
            if replayed.is_some() || index == 0 || index + 1 == count {
                excerpts::keep(work, replayed.as_mut());
            }
            // Without delays, folded waiting needs no paths of its own.
            work.synchronised.synchronisation.waits.retain(|_| false);
            (all, replayed, main)
        });
        let (all, replayed, main) = outcome.result;
        let cut = &slices.plan.cuts[index];
        counts.add_slice(&outcome.counts, cut, run.complete);
        replayed.into_iter().for_each(|matches| sample.append(matches));
        span = main;
        if let Some((take, all)) = take.as_mut().zip(all) {
            take(slices.view(run, index), all);
        }
        progress(index as u64 + 1, count as u64);
    }
    slices.finish(run, &workers);
    sample.sort();
    MatchedRun { matches: sample, span, notices: counts.notices() }
}
