//! Changes to the work between steps: a function with another time.
//!
//! A function is given as `is_chosen`, which says for each call path whether it is the function's.

use laggard_model::{Nanos, Timeline, column};

use crate::graph::{Graph, Lane};
use crate::phases::Periods;
use crate::threads::Threads;

/// For each step, the work before it.
pub(crate) fn recorded(graph: &Graph) -> Vec<Nanos> {
    let mut work = column::filled(0, graph.steps.len());
    for step in graph.lanes.iter().flat_map(Lane::steps_after_work) {
        work[step as usize] = graph.recorded_work(step);
    }
    work
}

/// For each step, how much of the work before it is in the chosen paths.
pub(crate) fn time_in(graph: &Graph, threads: &Threads, is_chosen: &[bool]) -> Vec<Nanos> {
    let mut times = column::filled(0, graph.steps.len());
    for lanes in graph.lanes.chunk_by(|a, b| a.thread == b.thread) {
        let timeline = threads.get(lanes[0].thread).timeline;
        let shares = chosen_shares(timeline, is_chosen);
        for step in lanes.iter().flat_map(Lane::steps_after_work) {
            for segment in graph.step(step - 1).after as usize..graph.step(step).segment as usize {
                let time = timeline.times[segment + 1] - timeline.times[segment];
                times[step as usize] += match timeline.activities[segment].path() {
                    Ok(path) => time * Nanos::from(is_chosen[path.index()]),
                    Err(distribution) => (time as f64 * shares[distribution.index()]) as Nanos,
                };
            }
        }
    }
    times
}

/// For each of a thread's sample distributions, the share of the chosen paths.
fn chosen_shares(timeline: &Timeline, is_chosen: &[bool]) -> Vec<f64> {
    let shares = timeline.distributions.iter().map(|distribution| {
        let chosen = distribution.shares.iter().filter(|(path, _)| is_chosen[path.index()]);
        chosen.map(|&(_, share)| f64::from(share)).sum::<f64>().min(1.0)
    });
    shares.collect()
}

/// Takes a function's `times` out of `work`, and puts back what `change` makes of them.
pub(crate) fn change(work: &mut [Nanos], mut times: Vec<Nanos>, change: impl FnOnce(&mut [Nanos])) {
    for (work, time) in work.iter_mut().zip(&times) {
        *work -= time;
    }
    change(&mut times);
    for (work, time) in work.iter_mut().zip(times) {
        *work = work.saturating_add(time).max(0);
    }
}

/// The lanes among which a function is shared if all ranks take part, in the order of their windows.
/// A rank that never runs it takes its share on its main thread.
pub(crate) fn lanes_of_all_ranks<'a>(
    graph: &'a Graph,
    threads: &Threads,
    times: &[Nanos],
) -> Vec<&'a Lane> {
    let runs_it = |lane: &&Lane| lane.steps.clone().any(|step| times[step as usize] > 0);
    let place = |lane: &Lane| (threads.rank(lane.thread), lane.window);
    let mut running: Vec<_> = graph.lanes.iter().filter(runs_it).map(place).collect();
    running.sort_unstable();
    let stands_in = |lane: &Lane| lane.is_main && running.binary_search(&place(lane)).is_err();
    let mut lanes: Vec<_> =
        graph.lanes.iter().filter(|lane| runs_it(lane) || stands_in(lane)).collect();
    lanes.sort_by_key(|lane| lane.window);
    lanes
}

/// Gives each of the lanes, which are in the order of their windows, the mean time in each phase.
pub(crate) fn balance(graph: &Graph, lanes: &[&Lane], times: &mut [Nanos]) {
    for lanes in lanes.chunk_by(|a, b| a.window == b.window) {
        let mut periods = Periods::new(graph, lanes);
        while let Some(period) = periods.next(times) {
            period.change(graph, times, |phase| {
                let mean = phase.iter().sum::<f64>() / phase.len() as f64;
                phase.fill(mean);
            });
        }
    }
}
