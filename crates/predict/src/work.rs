//! Changes to the work between steps: a function with another time.

use laggard_model::{Nanos, PathId, column};

use super::graph::Graph;
use super::lanes::Threads;
use super::timing::recorded_work;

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
        let distributions: Vec<_> = timeline
            .distributions
            .iter()
            .map(|distribution| share(&distribution.shares).min(1.0))
            .collect();
        for step in lanes.iter().flat_map(|lane| lane.steps.clone().skip(1)) {
            let segments = graph.step(step - 1).after as usize..graph.step(step).segment as usize;
            let in_segment = |at: usize| {
                let time = timeline.times[at + 1] - timeline.times[at];
                match timeline.activities[at].path() {
                    Ok(path) => time * Nanos::from(is_chosen[path.index()]),
                    Err(distribution) => {
                        (time as f64 * distributions[distribution.index()]) as Nanos
                    }
                }
            };
            times[step as usize] = segments.map(in_segment).sum();
        }
    }
    times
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
