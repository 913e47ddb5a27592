//! Cuts lanes into *phases* that stand for the same part of the program on every rank, so that a
//! function's time can be moved among the ranks phase by phase.
//!
//! The collectives of all ranks cut a run into *periods*. Within a period, the phases end as a
//! [`PhaseEnds`] says. Throughout, `times` has the function's time before each step.

use std::ops::Range;

use laggard_model::Nanos;

use crate::graph::{Graph, Lane, Node, RECEIVES, SENDS, WORLD};

/// Ranks take turns in a function if under this share of its runs begin during another's.
const MAX_OVERLAP_IN_TURNS: f64 = 0.1;
/// Less than this share of a lane's usual time in the function is a stray sample, and not a run.
const MIN_RUN_SHARE: f64 = 0.1;

type Steps = Range<Node>;

/// Cuts the lanes of one window into periods, from the first to the last.
pub(crate) struct Periods<'a> {
    graph: &'a Graph,
    /// For each lane, the steps that are in no period yet.
    rests: Vec<Steps>,
    /// The number of periods still to come. The last ends with the lanes.
    left: usize,
}

/// The steps of some lanes from one collective of all ranks to the next.
pub(crate) struct Period {
    /// For each lane.
    last_steps: Vec<Node>,
    /// For each phase, and in that for each lane.
    steps: Vec<Steps>,
    /// Whether the lanes' steps correspond to one another.
    are_alike: bool,
}

/// What ends the phases of a period.
enum PhaseEnds {
    /// Each send does, since all ranks communicate alike.
    Sends,
    /// The ranks take turns, and each turn does, at these times.
    Times(Vec<Nanos>),
    /// Each run of the function does: these steps of each lane. A lane with too few runs to go by
    /// has none here, and follows the others by the clock.
    Runs(Vec<Vec<Node>>),
}

impl<'a> Periods<'a> {
    /// There must be at least one lane.
    pub fn new(graph: &'a Graph, lanes: &[&Lane]) -> Self {
        let rests: Vec<_> = lanes.iter().map(|lane| lane.steps_after_work()).collect();
        let left = 1 + common_count(graph, &rests, WORLD).unwrap_or(0);
        Periods { graph, rests, left }
    }

    /// The next period in which every lane has a step.
    pub fn next(&mut self, times: &[Nanos]) -> Option<Period> {
        loop {
            self.left = self.left.checked_sub(1)?;
            let lanes = self.rests.iter_mut().map(|rest| match self.left {
                0 => split_off(rest, rest.end),
                _ => split_off_through(self.graph, rest, WORLD),
            });
            let lanes: Vec<_> = lanes.collect();
            if !lanes.iter().any(Range::is_empty) {
                return Some(Period::new(self.graph, lanes, times));
            }
        }
    }
}

/// Splits off the steps before `end`.
fn split_off(steps: &mut Steps, end: Node) -> Steps {
    std::mem::replace(&mut steps.start, end)..end
}

/// Splits off the steps up to and with the first that has a flag.
fn split_off_through(graph: &Graph, steps: &mut Steps, flag: u8) -> Steps {
    let first = steps.clone().find(|&step| graph.step(step).is(flag));
    split_off(steps, first.map_or(steps.end, |step| step + 1))
}

/// The number of steps with a flag, if all lanes have the same.
fn common_count(graph: &Graph, lanes: &[Steps], flag: u8) -> Option<usize> {
    let count = |steps: &Steps| steps.clone().filter(|&step| graph.step(step).is(flag)).count();
    let first = count(&lanes[0]);
    lanes[1..].iter().all(|steps| count(steps) == first).then_some(first)
}

/// The order in which a lane sends and receives.
fn pattern(graph: &Graph, steps: &Steps) -> impl Iterator<Item = u8> {
    let flags = steps.clone().map(|step| graph.step(step).flags & (SENDS | RECEIVES));
    flags.filter(|&flags| flags != 0)
}

/// The steps before which the function runs.
fn runs(steps: &Steps, times: &[Nanos]) -> Vec<Node> {
    let time = |step: Node| times[step as usize] as f64;
    // The usual time is the mean weighted by time, `squares / sum`, which stray samples hardly move.
    let sum: f64 = steps.clone().map(time).sum();
    let squares: f64 = steps.clone().map(|step| time(step) * time(step)).sum();
    steps.clone().filter(|&step| time(step) * sum > MIN_RUN_SHARE * squares).collect()
}

/// The function's time before these steps.
pub(crate) fn time_before(steps: &Steps, times: &[Nanos]) -> f64 {
    steps.clone().map(|step| times[step as usize] as f64).sum()
}

impl PhaseEnds {
    /// What ends the phases of a period, and their number.
    fn choose(graph: &Graph, lanes: &[Steps], times: &[Nanos]) -> (PhaseEnds, usize) {
        let sends = common_count(graph, lanes, SENDS).filter(|&sends| sends > 0);
        // Equal numbers of sends are not enough: one rank may send before the work, one after it.
        if let Some(sends) = sends
            && lanes.iter().all(|steps| pattern(graph, steps).eq(pattern(graph, &lanes[0])))
        {
            return (PhaseEnds::Sends, sends);
        }

        let mut runs: Vec<_> = lanes.iter().map(|steps| runs(steps, times)).collect();
        let mut spans: Vec<_> = runs.iter().flatten().map(|&step| graph.work_span(step)).collect();
        spans.sort_unstable_by_key(|span| (span.start, span.end));
        let all_runs = spans.len();
        let most_runs = runs.iter().map(Vec::len).max().unwrap_or(0);
        let overlapping = spans.windows(2).filter(|pair| pair[1].start < pair[0].end).count();
        if all_runs > most_runs && (overlapping as f64) < MAX_OVERLAP_IN_TURNS * all_runs as f64 {
            if let Some(sends) = sends {
                return (PhaseEnds::Sends, sends);
            }
            if lanes.iter().all(|steps| all_runs <= steps.len()) {
                return (PhaseEnds::Times(spans.iter().map(|span| span.end).collect()), all_runs);
            }
        }
        runs.iter_mut().filter(|runs| 2 * runs.len() < most_runs).for_each(Vec::clear);
        let phases = runs.iter().map(Vec::len).filter(|&count| count > 0).min().unwrap_or(0);
        (PhaseEnds::Runs(runs), phases)
    }
}

impl Period {
    fn new(graph: &Graph, mut rests: Vec<Steps>, times: &[Nanos]) -> Period {
        let (ends, phases) = PhaseEnds::choose(graph, &rests, times);
        let last_steps = rests.iter().map(|rest| rest.end - 1).collect();
        let mut steps = Vec::with_capacity(phases * rests.len());
        for phase in 1..=phases {
            let mut end_time = match &ends {
                PhaseEnds::Times(ends) => ends[phase - 1],
                _ => Nanos::MIN,
            };
            let first = steps.len();
            for (lane, rest) in rests.iter_mut().enumerate() {
                steps.push(match &ends {
                    _ if phase == phases => split_off(rest, rest.end),
                    PhaseEnds::Sends => split_off_through(graph, rest, SENDS),
                    PhaseEnds::Runs(runs) if !runs[lane].is_empty() => {
                        let last = runs[lane][runs[lane].len() * phase / phases - 1];
                        end_time = end_time.max(graph.step(last).enter);
                        split_off(rest, last + 1)
                    }
                    _ => split_off(rest, rest.start),
                });
            }
            // The other lanes take the work that they had begun by the end of the phase.
            for (own, rest) in steps[first..].iter_mut().zip(&mut rests) {
                if Range::is_empty(own) {
                    let later = rest.clone().find(|&step| graph.work_span(step).start >= end_time);
                    *own = split_off(rest, later.unwrap_or(rest.end));
                }
            }
        }
        Period { last_steps, steps, are_alike: matches!(ends, PhaseEnds::Sends) }
    }

    /// Each phase, as the steps of each lane.
    pub fn phases(&self) -> impl Iterator<Item = &[Steps]> {
        self.steps.chunks(self.last_steps.len())
    }

    /// For each phase in which the function runs, hands `change` its time on each lane. Writes what
    /// that makes of them back to `times`.
    pub fn change(&self, graph: &Graph, times: &mut [Nanos], mut change: impl FnMut(&mut [f64])) {
        // What a lane with no step in a phase still has to take on.
        let mut owed = vec![0; self.last_steps.len()];
        let mut new_times = Vec::with_capacity(owed.len());
        for phase in self.phases() {
            let all = phase.iter().flat_map(|steps| steps.clone().map(move |step| (steps, step)));
            let Some((model, heaviest)) = all.max_by_key(|&(_, step)| times[step as usize]) else {
                continue;
            };
            if times[heaviest as usize] == 0 {
                continue;
            }
            new_times.clear();
            new_times.extend(phase.iter().map(|steps| time_before(steps, times)));
            change(&mut new_times);

            for ((steps, owed), new_time) in phase.iter().zip(&mut owed).zip(&new_times) {
                let old_time = time_before(steps, times);
                let due = new_time + std::mem::take(owed) as f64;
                if old_time > 0.0 {
                    for time in &mut times[steps.start as usize..steps.end as usize] {
                        *time = (*time as f64 * due / old_time) as Nanos;
                    }
                    continue;
                }
                // A lane that did not run it does so at the same place as the others. If it makes
                // other calls than they do, it is taken to do so along with its other work.
                let place = if self.are_alike && steps.len() == model.len() {
                    Some(steps.start + (heaviest - model.start))
                } else {
                    steps.clone().rev().max_by_key(|&step| graph.recorded_work(step))
                };
                match place {
                    Some(step) => times[step as usize] = due as Nanos,
                    None => *owed = due as Nanos,
                }
            }
        }
        for (&last, owed) in self.last_steps.iter().zip(owed) {
            times[last as usize] += owed;
        }
    }
}
