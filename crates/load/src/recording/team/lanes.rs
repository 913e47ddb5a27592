//! Lanes: threads that follow one another count as one, and get one coarse timeline.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use laggard_model::{Activity, DistributionId, SampleDistribution, Timeline};

use super::ledger::{Claim, Ledger};
use super::workers::Worker;
use crate::recording::scale::Ticks;

/// Stretches of work are joined until they last the run over this. That is finer than a screen.
const MAX_STRETCHES: Ticks = 4096;

/// Puts the workers in as few lanes as their lives allow.
pub(super) fn pack<'a>(workers: impl Iterator<Item = &'a Worker>) -> Vec<Vec<&'a Worker>> {
    let life =
        |worker: &Worker| worker.life.clone().unwrap_or_else(|| first_sign(worker)..Ticks::MAX);
    let mut workers: Vec<&Worker> = workers.collect();
    workers.sort_by_key(|worker| life(worker).start);
    let mut lanes: Vec<Vec<&Worker>> = Vec::new();
    let mut ends = BinaryHeap::new();
    for worker in workers {
        let Range { start, end } = life(worker);
        let free = ends.peek().copied().filter(|&Reverse((end, _))| end <= start);
        let lane = free.and_then(|_| ends.pop()).map_or(lanes.len(), |Reverse((_, lane))| lane);
        lanes.resize_with(lanes.len().max(lane + 1), Vec::new);
        lanes[lane].push(worker);
        ends.push(Reverse((end, lane)));
    }
    lanes
}

fn first_sign(worker: &Worker) -> Ticks {
    let slice = worker.slices.first().map(|slice| slice.span.start);
    slice.or(worker.samples.first().map(|sample| sample.time)).unwrap_or(0)
}

/// Some time in which a thread worked for `busy` ticks, mostly on one thing.
#[derive(Clone)]
pub(super) struct Stretch {
    pub span: Range<Ticks>,
    pub busy: Ticks,
    pub activity: Activity,
}

/// Adds the timeline of some stretches, which are in order. Within each, the work is put first.
pub(super) fn add(
    ledger: &mut Ledger,
    stretches: impl Iterator<Item = Stretch>,
    distributions: Vec<SampleDistribution>,
) {
    let extent = ledger.coverage.extent.clone();
    let idle = Activity::from(ledger.wait_path(None));
    let mut timeline = Timeline { distributions, ..Timeline::default() };
    let mut now = extent.start;
    let mut extend = |until: Ticks, activity: Activity| {
        let until = until.min(extent.end);
        if until > now && timeline.activities.last() != Some(&activity) {
            timeline.begin(now, activity);
        }
        now = now.max(until);
    };
    for Stretch { span, busy, activity } in
        join(stretches, (extent.end - extent.start) / MAX_STRETCHES)
    {
        extend(span.start, idle);
        extend((span.start + busy).min(span.end), activity);
    }
    extend(extent.end, idle);
    timeline.finish(extent.end);
    timeline.drop_unused_distributions();
    timeline.shrink_to_fit();
    ledger.team.lanes.push(timeline);
}

/// Joins neighbours that together are no longer than `max_length`.
fn join(stretches: impl Iterator<Item = Stretch>, max_length: Ticks) -> Vec<Stretch> {
    let mut joined: Vec<Stretch> = Vec::new();
    for next in stretches {
        match joined.last_mut().filter(|last| next.span.end - last.span.start <= max_length) {
            Some(last) => {
                if next.busy > last.busy {
                    last.activity = next.activity;
                }
                last.busy += next.busy;
                last.span.end = next.span.end;
            }
            None => joined.push(next),
        }
    }
    joined
}

/// Adds the work of a lane that only samples tell of, and its timeline. Gives the ticks of that work.
pub(super) fn add_sampled(ledger: &mut Ledger, lane: &[&Worker]) -> f64 {
    let samples = lane.iter().flat_map(|worker| &worker.samples);
    let working = Claim::by_time(samples.filter(|sample| !ledger.stacks.is_waiting(sample)));
    let scale = ledger.scale;
    let time: f64 = working.iter().map(|claim| claim.sample.ticks(scale)).sum();
    let time = time.min(ledger.coverage.length);
    if lane.iter().all(|worker| worker.timeline.is_none()) {
        let distribution = ledger.add_work(time, &working, None);
        let stretches = working.iter().map(|Claim { sample, .. }| {
            let busy = sample.ticks(scale) as Ticks;
            Stretch {
                span: sample.time - busy..sample.time,
                busy,
                activity: DistributionId(0).into(),
            }
        });
        add(ledger, stretches, vec![distribution]);
    }
    time
}
