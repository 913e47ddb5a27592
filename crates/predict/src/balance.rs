//! Shares a function's time evenly among the ranks, phase by phase.
//!
//! The collectives of all ranks cut a run into *periods*, and a period is cut into *phases* that
//! stand for the same part of the program on every rank.

use std::ops::Range;

use laggard_model::Nanos;

use super::graph::{Graph, Lane, Node, RECEIVES, SENDS, WORLD};
use super::lanes::Threads;
use super::timing::recorded_work;

/// Ranks take turns in a function if under one in so many of their runs begin during another's.
const IN_TURNS: usize = 10;
/// Less than this share of a lane's usual time in the function is a stray sample, and not a run.
const STRAY: f64 = 0.1;

type Steps = Range<Node>;

/// `own` is the function's time before each step, and is replaced.
pub(super) fn balance(graph: &Graph, threads: &Threads, own: &mut [Nanos]) {
    let has_some = |lane: &&Lane| lane.steps.clone().any(|step| own[step as usize] > 0);
    let place = |lane: &Lane| (threads.get(lane.thread).process.rank, lane.window);
    let mut busy: Vec<_> = graph.lanes.iter().filter(has_some).map(place).collect();
    busy.sort_unstable();
    // A rank that never runs the function takes a share on its main thread.
    let takes_part =
        |lane: &&Lane| has_some(lane) || lane.is_main && busy.binary_search(&place(lane)).is_err();
    let mut lanes: Vec<_> = graph.lanes.iter().filter(takes_part).collect();
    lanes.sort_by_key(|lane| lane.window);

    let mut balancer = Balancer { graph, own };
    for lanes in lanes.chunk_by(|a, b| a.window == b.window) {
        let mut rests: Vec<_> =
            lanes.iter().map(|lane| lane.steps.start + 1..lane.steps.end).collect();
        let mut period = Vec::new();
        for _ in 0..balancer.common_count(&rests, WORLD).unwrap_or(0) {
            period.clear();
            period.extend(
                rests.iter_mut().map(|rest| take(rest, 1, |step| graph.step(step).is(WORLD))),
            );
            balancer.period(&mut period);
        }
        balancer.period(&mut rests);
    }
}

/// Splits off the steps up to and with the `count`-th that is a mark.
fn take(steps: &mut Steps, count: usize, is_mark: impl Fn(Node) -> bool) -> Steps {
    let end = match count.checked_sub(1) {
        None => steps.start,
        Some(last) => {
            steps.clone().filter(|&step| is_mark(step)).nth(last).map_or(steps.end, |step| step + 1)
        }
    };
    std::mem::replace(&mut steps.start, end)..end
}

/// How the phases of a period are told.
enum Cut {
    /// All ranks communicate alike, so each send ends one.
    Sends,
    /// The ranks take turns, and each turn ends one, at these times.
    Times(Vec<Nanos>),
    /// Each run of the function ends one. A lane with too few runs to go by has none here, and
    /// follows the others by the clock.
    Runs(Vec<Vec<Node>>),
}

struct Balancer<'a> {
    graph: &'a Graph,
    own: &'a mut [Nanos],
}

impl Balancer<'_> {
    /// The number of steps with a flag, if all lanes have the same.
    fn common_count(&self, lanes: &[Steps], flag: u8) -> Option<usize> {
        let count =
            |steps: &Steps| steps.clone().filter(|&step| self.graph.step(step).is(flag)).count();
        let first = count(&lanes[0]);
        lanes[1..].iter().all(|steps| count(steps) == first).then_some(first)
    }

    /// The steps before which the function runs.
    fn runs(&self, steps: &Steps) -> Vec<Node> {
        let time = |step: Node| self.own[step as usize] as f64;
        let sum: f64 = steps.clone().map(time).sum();
        let squares: f64 = steps.clone().map(|step| time(step) * time(step)).sum();
        steps.clone().filter(|&step| time(step) * sum > STRAY * squares).collect()
    }

    /// The way to cut a period, and the number of phases.
    fn cut(&self, lanes: &[Steps]) -> (Cut, usize) {
        let graph = self.graph;
        let pattern = |steps: &Steps| {
            let roles = steps.clone().map(|step| graph.step(step).flags & (SENDS | RECEIVES));
            roles.filter(|&role| role != 0)
        };
        // Equal numbers of sends are not enough: one rank may send before the work, one after it.
        let sends = self.common_count(lanes, SENDS).filter(|&sends| sends > 0);
        if let Some(sends) =
            sends.filter(|_| lanes.iter().all(|steps| pattern(steps).eq(pattern(&lanes[0]))))
        {
            return (Cut::Sends, sends);
        }
        let mut runs: Vec<_> = lanes.iter().map(|steps| self.runs(steps)).collect();
        let span = |&step: &Node| (graph.step(step - 1).leave, graph.step(step).enter);
        let mut spans: Vec<_> = runs.iter().flatten().map(span).collect();
        spans.sort_unstable();
        let (all, most) = (spans.len(), runs.iter().map(Vec::len).max().unwrap_or(0));
        let overlapping = spans.windows(2).filter(|pair| pair[1].0 < pair[0].1).count();
        if all > most && overlapping * IN_TURNS < all {
            if let Some(sends) = sends {
                return (Cut::Sends, sends);
            }
            if lanes.iter().all(|steps| all <= steps.len()) {
                return (Cut::Times(spans.into_iter().map(|span| span.1).collect()), all);
            }
        }
        runs.iter_mut().filter(|runs| 2 * runs.len() < most).for_each(Vec::clear);
        let phases = runs.iter().map(Vec::len).filter(|&count| count > 0).min().unwrap_or(0);
        (Cut::Runs(runs), phases)
    }

    fn period(&mut self, lanes: &mut [Steps]) {
        if lanes.iter().any(Range::is_empty) {
            return;
        }
        let (graph, (cut, phases)) = (self.graph, self.cut(lanes));
        let lasts: Vec<_> = lanes.iter().map(|steps| steps.end - 1).collect();
        // What a lane with no step in a phase still has to take on.
        let mut owed = vec![0; lanes.len()];
        let mut parts: Vec<Steps> = Vec::with_capacity(lanes.len());
        for phase in 1..=phases {
            parts.clear();
            let mut until = if let Cut::Times(ends) = &cut { ends[phase - 1] } else { Nanos::MIN };
            parts.extend(lanes.iter_mut().enumerate().map(|(lane, rest)| match &cut {
                _ if phase == phases => take(rest, rest.len(), |_| true),
                Cut::Sends => take(rest, 1, |step| graph.step(step).is(SENDS)),
                Cut::Runs(runs) if !runs[lane].is_empty() => {
                    let last = runs[lane][runs[lane].len() * phase / phases - 1];
                    until = until.max(graph.step(last).enter);
                    take(rest, (last + 1 - rest.start) as usize, |_| true)
                }
                _ => rest.start..rest.start,
            }));
            for (part, rest) in
                parts.iter_mut().zip(&mut *lanes).filter(|lane| Range::is_empty(lane.0))
            {
                let begun = rest.clone().take_while(|&step| graph.step(step - 1).leave < until);
                *part = take(rest, begun.count(), |_| true);
            }
            self.phase(&parts, &mut owed, matches!(cut, Cut::Sends));
        }
        lasts.into_iter().zip(owed).for_each(|(last, owed)| self.own[last as usize] += owed);
    }

    /// `are_alike` says that the lanes' steps correspond to one another.
    fn phase(&mut self, lanes: &[Steps], owed: &mut [Nanos], are_alike: bool) {
        let time = |steps: &Steps, own: &[Nanos]| {
            steps.clone().map(|step| own[step as usize] as f64).sum::<f64>()
        };
        let mean =
            lanes.iter().map(|steps| time(steps, self.own)).sum::<f64>() / lanes.len() as f64;
        let steps = lanes.iter().flat_map(|steps| steps.clone().map(move |step| (steps, step)));
        let heaviest = steps.max_by_key(|&(_, step)| self.own[step as usize]);
        let Some((model, usual)) = heaviest.filter(|_| mean > 0.0) else { return };
        for (steps, owed) in lanes.iter().zip(owed) {
            let (time, due) = (time(steps, self.own), mean + std::mem::take(owed) as f64);
            if time > 0.0 {
                let own = &mut self.own[steps.start as usize..steps.end as usize];
                own.iter_mut().for_each(|own| *own = (*own as f64 * due / time) as Nanos);
                continue;
            }
            // A rank that makes other calls is taken to do it along with its other work.
            let place = match are_alike && steps.len() == model.len() {
                true => Some(steps.start + (usual - model.start)),
                false => steps.clone().rev().max_by_key(|&step| recorded_work(self.graph, step)),
            };
            *place.map_or(owed, |step| &mut self.own[step as usize]) = due as Nanos;
        }
    }
}
