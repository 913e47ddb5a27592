//! Changes to the work between steps: a function made faster, or balanced.

use laggard_model::{Nanos, PathId, RegionId};

use super::graph::{Graph, Lane, Node, RECEIVES, SENDS, WORLD};
use super::lanes::Threads;
use super::timing::recorded_work;
use crate::column;

/// For each step, the work before it.
pub(super) fn recorded(graph: &Graph) -> Vec<Nanos> {
    let mut work = column::filled(0, graph.steps.len());
    for step in graph.lanes.iter().flat_map(|lane| lane.steps.clone().skip(1)) {
        work[step as usize] = recorded_work(graph, step);
    }
    work
}

/// For each step, how much of the work before it is in the chosen paths.
pub(super) fn time_in(graph: &Graph, threads: &Threads, is_chosen: &[bool]) -> Vec<Nanos> {
    let mut times = column::filled(0, graph.steps.len());
    for lanes in graph.lanes.chunk_by(|a, b| a.thread == b.thread) {
        let timeline = threads.get(lanes[0].thread).timeline;
        let chosen = |&&(path, _): &&(PathId, f32)| is_chosen[path.index()];
        let share = |shares: &[(PathId, f32)]| {
            shares.iter().filter(chosen).map(|one| f64::from(one.1)).sum::<f64>()
        };
        let blends: Vec<_> =
            timeline.blends.iter().map(|blend| share(&blend.shares).min(1.0)).collect();
        for step in lanes.iter().flat_map(|lane| lane.steps.clone().skip(1)) {
            let segments = graph.step(step - 1).after as usize..graph.step(step).segment as usize;
            let in_segment = |at: usize| {
                let time = timeline.times[at + 1] - timeline.times[at];
                match timeline.activities[at].path() {
                    Ok(path) => time * Nanos::from(is_chosen[path.index()]),
                    Err(blend) => (time as f64 * blends[blend.index()]) as Nanos,
                }
            };
            times[step as usize] = segments.map(in_segment).sum();
        }
    }
    times
}

/// Gives each rank the mean time in a function, in each phase of the run. `own` is that time, by
/// step, and is replaced.
///
/// Phases end at the collectives of all ranks. Between those, the ranks are taken to be in the same
/// phase when they have started the same share of their sends.
pub(super) fn balance(graph: &Graph, threads: &Threads, own: &mut [Nanos]) {
    let mut lanes: Vec<&Lane> = graph.lanes.iter().collect();
    let has_some = |lane: &Lane| lane.steps.clone().any(|step| own[step as usize] > 0);
    // A rank that never runs the function takes a share on its main thread.
    let mut busy: Vec<_> = lanes
        .iter()
        .filter(|lane| has_some(lane))
        .map(|lane| (threads.get(lane.thread).process.rank, lane.window))
        .collect();
    busy.sort_unstable();
    lanes.retain(|lane| {
        let rank = threads.get(lane.thread).process.rank;
        has_some(lane) || lane.is_main && busy.binary_search(&(rank, lane.window)).is_err()
    });
    lanes.sort_by_key(|lane| lane.window);
    let mut balancer = Balancer { graph, threads, own };
    for lanes in lanes.chunk_by(|a, b| a.window == b.window) {
        let mut rests: Vec<_> =
            lanes.iter().map(|lane| lane.steps.start + 1..lane.steps.end).collect();
        let count =
            |steps: &Steps| steps.clone().filter(|&step| graph.step(step).is(WORLD)).count();
        let collectives = count(&rests[0]);
        let is_in_step = rests.iter().all(|steps| count(steps) == collectives);
        let mut periods = Vec::new();
        for _ in 0..if is_in_step { collectives } else { 0 } {
            periods.clear();
            periods.extend(rests.iter_mut().map(|rest| take(graph, rest, WORLD, 1)));
            balancer.period(&mut periods);
        }
        balancer.period(&mut rests);
    }
}

type Steps = std::ops::Range<Node>;

/// Splits off the steps up to and with the `count`-th that has a flag.
fn take(graph: &Graph, steps: &mut Steps, flag: u8, count: usize) -> Steps {
    let last = steps.clone().filter(|&step| graph.step(step).is(flag)).nth(count - 1);
    let end = last.map_or(steps.end, |last| last + 1);
    std::mem::replace(&mut steps.start, end)..end
}

struct Balancer<'a> {
    graph: &'a Graph,
    threads: &'a Threads<'a>,
    own: &'a mut [Nanos],
}

impl Balancer<'_> {
    fn period(&mut self, lanes: &mut [Steps]) {
        let graph = self.graph;
        // A rank that only receives is timed by that.
        let marks = |steps: &Steps| {
            let count = |flag| steps.clone().filter(|&step| graph.step(step).is(flag)).count();
            let (sends, closing) = (count(SENDS), count(WORLD).min(1));
            let receives = if sends > closing { 0 } else { count(RECEIVES) };
            if receives > sends { (RECEIVES, receives) } else { (SENDS, sends) }
        };
        let marks: Vec<_> = lanes.iter().map(marks).collect();
        let phases = marks.iter().map(|marks| marks.1).min().unwrap_or(0).max(1);
        let mut parts = Vec::with_capacity(lanes.len());
        for phase in 1..=phases {
            parts.clear();
            for (rest, &(flag, count)) in lanes.iter_mut().zip(&marks) {
                let due = count * phase / phases - count * (phase - 1) / phases;
                parts.push(if phase == phases {
                    rest.clone()
                } else {
                    take(graph, rest, flag, due)
                });
            }
            self.phase(&parts);
        }
    }

    fn phase(&mut self, lanes: &[Steps]) {
        let time = |steps: &Steps, own: &[Nanos]| {
            steps.clone().map(|step| own[step as usize] as f64).sum::<f64>()
        };
        let mean =
            lanes.iter().map(|steps| time(steps, self.own)).sum::<f64>() / lanes.len() as f64;
        if mean == 0.0 {
            return;
        }
        let heaviest =
            lanes.iter().flat_map(Steps::clone).max_by_key(|&step| self.own[step as usize]);
        let usual_place = heaviest.and_then(|step| self.function(step));
        for steps in lanes {
            let time = time(steps, self.own);
            if time > 0.0 {
                let own = &mut self.own[steps.start as usize..steps.end as usize];
                own.iter_mut().for_each(|own| *own = (*own as f64 * mean / time) as Nanos);
            } else if let Some(last) = steps.clone().next_back() {
                let place = steps.clone().find(|&step| self.function(step) == usual_place);
                self.own[place.unwrap_or(last) as usize] = mean as Nanos;
            }
        }
    }

    /// The function that a step calls.
    fn function(&self, step: Node) -> Option<RegionId> {
        let step = self.graph.step(step);
        let timeline = self.threads.get(self.graph.lanes[step.lane as usize].thread).timeline;
        let path = timeline.activities.get(step.segment as usize)?.path().ok()?;
        Some(self.threads.run.tree.region_of(path))
    }
}

/// Adds to `work` what `change` makes of the time in the chosen paths, and returns that time.
pub(super) fn change(
    (graph, threads): (&Graph, &Threads),
    is_chosen: &[bool],
    work: &mut [Nanos],
    change: impl FnOnce(&mut [Nanos]),
) -> f64 {
    let mut own = time_in(graph, threads, is_chosen);
    let total = own.iter().map(|&time| time as f64).sum();
    work.iter_mut().zip(&own).for_each(|(work, own)| *work -= own);
    change(&mut own);
    work.iter_mut().zip(own).for_each(|(work, own)| *work = work.saturating_add(own).max(0));
    total
}
