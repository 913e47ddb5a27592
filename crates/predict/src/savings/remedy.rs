//! What each remedy does to `times`, the time of some work before each step.

use laggard_model::Nanos;
use rustc_hash::FxHashMap;

use super::Work;
use super::sample::Sample;
use crate::graph::{Graph, Lane, Node, RECEIVES, SENDS};
use crate::phases::{Periods, time_before};
use crate::work;

/// A change to a program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    /// All peers get the same share of the work, at each step.
    Balance,
    /// All peers get the same share of it over the whole run, by one fixed factor each.
    BalanceStatically,
    /// The late ranks take no longer for it than their peers, at each step.
    MatchPeers,
    /// The late ranks do not do it, or do it in the background.
    Remove,
    /// The late ranks do it this many times as fast.
    SpeedUp(f64),
    /// Each rank keeps its share, but does not wait step by step for the others to do theirs.
    Decouple,
    /// The late ranks do it after the sends that now follow it.
    SendFirst,
    /// Tasks are handed out from the longest to the shortest, so that the peers finish together.
    LongestTaskFirst,
}

impl Remedy {
    /// By how many nanoseconds it shortens the sample.
    pub(super) fn gain(self, sample: &Sample, work: &Work, times: &[Nanos]) -> f64 {
        let graph = &sample.graph;
        let peers = sample.lanes_of_peers(work, times);
        let late: Vec<&Lane> =
            peers.iter().copied().filter(|lane| work.is_late(sample.rank(lane))).collect();
        match self {
            Remedy::Balance | Remedy::LongestTaskFirst => {
                sample.gain(times, |times| work::balance(graph, &peers, times))
            }
            Remedy::BalanceStatically => {
                sample.gain(times, |times| balance_statically(graph, &peers, times))
            }
            Remedy::MatchPeers => {
                sample.gain(times, |times| match_peers(sample, work, &peers, times))
            }
            Remedy::Remove => Remedy::SpeedUp(f64::INFINITY).gain(sample, work, times),
            Remedy::SpeedUp(factor) => sample
                .gain(times, |times| late.iter().for_each(|lane| scale(lane, times, 1.0 / factor))),
            // Where ranks pass a token, each step is even already, and only the order is in the way.
            Remedy::Decouple => f64::max(
                sample.gain(times, |times| smooth(graph, &peers, times)),
                sample.gain(times, |times| send_first(graph, &peers, times)),
            ),
            Remedy::SendFirst => sample.gain(times, |times| send_first(graph, &late, times)),
        }
    }
}

fn scale(lane: &Lane, times: &mut [Nanos], factor: f64) {
    for step in lane.steps_after_work() {
        times[step as usize] = (times[step as usize] as f64 * factor) as Nanos;
    }
}

/// Each thread's time over all windows, as a multiple of the mean.
fn relative_loads(lanes: &[&Lane], times: &[Nanos]) -> FxHashMap<u32, f64> {
    let mut loads = FxHashMap::<u32, f64>::default();
    let mut total = 0.0;
    for lane in lanes {
        let time = time_before(&lane.steps, times);
        *loads.entry(lane.thread).or_default() += time;
        total += time;
    }
    let mean = total.max(1.0) / loads.len() as f64;
    loads.values_mut().for_each(|load| *load /= mean);
    loads
}

fn balance_statically(graph: &Graph, lanes: &[&Lane], times: &mut [Nanos]) {
    let loads = relative_loads(lanes, times);
    // No factor gives work to a rank that has none. It takes its share when the others run theirs.
    if loads.values().any(|&load| load == 0.0) {
        return work::balance(graph, lanes, times);
    }
    for lane in lanes {
        scale(lane, times, 1.0 / loads[&lane.thread]);
    }
}

/// Evens out each phase, and then gives each thread its old total back. That is the limit of
/// synchronising less and less often.
fn smooth(graph: &Graph, lanes: &[&Lane], times: &mut [Nanos]) {
    let loads = relative_loads(lanes, times);
    work::balance(graph, lanes, times);
    for lane in lanes {
        scale(lane, times, loads[&lane.thread]);
    }
}

/// In each phase, cuts the late ranks' time to the mean of the others'.
fn match_peers(sample: &Sample, work: &Work, lanes: &[&Lane], times: &mut [Nanos]) {
    for lanes in lanes.chunk_by(|a, b| a.window == b.window) {
        let is_late: Vec<bool> = lanes.iter().map(|lane| work.is_late(sample.rank(lane))).collect();
        let mut periods = Periods::new(&sample.graph, lanes);
        while let Some(period) = periods.next(times) {
            period.change(&sample.graph, times, |phase| cut_to_others(phase, &is_late));
        }
    }
}

/// If all are late at some time, the fastest of the phase is the measure.
fn cut_to_others(phase: &mut [f64], is_late: &[bool]) {
    let others = phase.iter().zip(is_late).filter(|&(_, &is_late)| !is_late).map(|(time, _)| time);
    let limit = match others.clone().count() {
        0 => phase.iter().copied().fold(f64::INFINITY, f64::min),
        count => others.sum::<f64>() / count as f64,
    };
    for (time, _) in phase.iter_mut().zip(is_late).filter(|&(_, &is_late)| is_late) {
        *time = time.min(limit);
    }
}

/// Moves the work behind the last send before the lane next receives.
fn send_first(graph: &Graph, lanes: &[&Lane], times: &mut [Nanos]) {
    for lane in lanes {
        // Going backwards, this is the step after that send.
        let mut new_place: Option<Node> = None;
        for step in (lane.steps.start + 1..lane.last_step()).rev() {
            if graph.step(step).is(RECEIVES) {
                new_place = None;
            } else if graph.step(step).is(SENDS) {
                new_place = new_place.or(Some(step + 1));
            }
            if let Some(place) = new_place {
                times[place as usize] += std::mem::take(&mut times[step as usize]);
            }
        }
    }
}
