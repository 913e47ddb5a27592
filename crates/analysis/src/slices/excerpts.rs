//! Keeps the start, the end and the replayed windows of each timeline, one slice's after another.

use laggard_model::{Activity, DistributionId, Nanos, PathId, Process, Segment, Timeline};

use super::step::Work;
use crate::sample::{Excerpt, Matches, excerpt};
use crate::span::Span;

/// Adds the slice's excerpts, and makes `matches` refer to them. All workers must call this together.
pub(super) fn keep(work: &mut Work, matches: Option<&mut Matches>) {
    let copy =
        |process: &Process| Process { threads: process.threads.clone(), ..Process::default() };
    let mut copies: Vec<Process> = work.processes.iter().map(copy).collect();
    let mut excerpts = excerpt(&mut copies, matches.as_deref());
    let first_era = work.worker.definitions.first_era();
    let threads = work.ranks.iter_mut().flat_map(|rank| &mut rank.threads);
    let timelines = copies.into_iter().flat_map(|process| process.threads);
    for (index, (thread, timeline)) in threads.zip(timelines).enumerate() {
        if let Some(excerpt) = excerpts.get_mut(index) {
            excerpt.follow(&thread.excerpts);
        }
        append(&mut thread.excerpts, timeline, work.counted, first_era);
    }
    let excerpts: Vec<Excerpt> = work.worker.workers.gather(excerpts);
    matches.into_iter().for_each(|matches| matches.refer_to(&excerpts));
}

/// Segments outside the `counted` time are there only since operations refer to them. They lose their
/// length, and come just after that time or before it.
fn append(all: &mut Timeline, mut more: Timeline, counted: Span, first_era: u32) {
    if more.activities.is_empty() {
        return;
    }
    let [earliest, latest] = [counted.start, counted.end].map(|time: Nanos| time.saturating_add(1));
    more.times.iter_mut().for_each(|time| *time = (*time).clamp(earliest, latest));
    for distribution in &mut more.distributions {
        distribution.shares.retain(|&(PathId(path), _)| path < first_era);
    }
    for activity in &mut more.activities {
        if let Err(DistributionId(id)) = activity.path() {
            *activity = Activity::from(DistributionId(id + all.distributions.len() as u32));
        }
    }
    all.distributions.append(&mut more.distributions);
    let first = all.activities.len() as u32;
    more.for_each_segment(|segment| {
        if *segment != Segment::NONE {
            segment.0 += first;
        }
    });
    all.append(more);
}
