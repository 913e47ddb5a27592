//! What balancing a function would save, for the report's findings.
//!
//! The report must stay quick, so of a long run only evenly spread windows are replayed. Where
//! those cannot stand for the whole, the critical path gives a bound at no cost.

use std::cell::OnceCell;
use std::fmt;

use laggard_model::{Nanos, PathId, Run};

use super::graph::Graph;
use super::lanes::Threads;
use super::matches::{ALWAYS, Matches};
use super::protocol::Protocol;
use super::timing::{Calibration, Changes};
use super::{Assumptions, balance, build, fit, work};
use crate::describe_seconds;
use crate::matching::Matching;
use crate::partition::Partition;
use crate::passes::Summary;
use crate::usage::{self, PathTime, Span};
use crate::words::seconds;

/// A run of so many segments is replayed whole.
const WHOLE: usize = 150_000;
/// Of a longer one, so many segments are, or one in so many.
const SAMPLED: usize = 40_000;
const ONE_IN: usize = 128;
const MOST_WINDOWS: usize = 16;
/// In a window with fewer segments of each thread, the edges would weigh too much.
const SHORTEST_WINDOW: usize = 400;
/// The windows stand for the run if the function's share of their time is within this factor.
const TYPICAL: f64 = 1.25;
/// A saving below this share of the run time is not given in figures.
const NEGLIGIBLE: f64 = 0.002;

/// Evenly spread windows that hold about `wanted` of the segments, if they would be long enough.
pub(super) fn windows(
    span: Span,
    threads: usize,
    segments: usize,
    wanted: usize,
) -> Option<Vec<Span>> {
    if wanted * 2 >= segments {
        return Some(vec![ALWAYS]);
    }
    let count = (wanted / threads.max(1) / SHORTEST_WINDOW).min(MOST_WINDOWS);
    let period = span.length() as f64 / count as f64;
    let length = period * wanted as f64 / segments as f64;
    let window = |number: usize| {
        // Golden steps keep the windows from falling into step with the program.
        let offset = (0.5 + number as f64 * 0.618_034).fract() * (period - length);
        let start = span.start + (number as f64 * period + offset) as Nanos;
        Span { start, end: start + length as Nanos }
    };
    (count > 0).then(|| (0..count).map(window).collect())
}

/// The matches in as much of the run as is cheap to replay. Every worker must call this.
pub(crate) fn sample(partition: &Partition, matching: &Matching) -> Option<Matches> {
    let workers = partition.workers;
    let own = partition.threads().map(|thread| partition.timeline(thread).times.len() as u64).sum();
    let [segments, threads] =
        [own, partition.threads().len() as u64].map(|own| workers.sum(own) as usize);
    let wanted = if segments <= WHOLE { segments } else { SAMPLED.max(segments / ONE_IN) };
    let windows = windows(usage::spans(partition).1, threads, segments, wanted)?;
    Some(Matches::gather(partition, matching, windows))
}

/// The run time that balancing would save.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Saving {
    pub seconds: f64,
    pub basis: &'static str,
    is_negligible: bool,
}

impl fmt::Display for Saving {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_negligible {
            return write!(f, "balancing this alone would save next to no run time");
        }
        let bound = if self.basis == "critical_path" { ", at most" } else { "" };
        write!(
            f,
            "balancing this would save about {} of run time{bound}",
            describe_seconds(self.seconds)
        )
    }
}

pub(crate) struct Savings<'a> {
    run: &'a Run,
    summary: &'a Summary,
    /// Made for the first finding that needs it.
    model: OnceCell<(Threads<'a>, Option<(Graph, Calibration)>)>,
}

impl<'a> Savings<'a> {
    pub fn new(run: &'a Run, summary: &'a Summary) -> Self {
        Savings { run, summary, model: OnceCell::new() }
    }

    /// `is_chosen` says for each path whether it is the function's.
    pub fn of_balancing(&self, mut is_chosen: Vec<bool>) -> Saving {
        let Summary { usage, delays, sample, .. } = self.summary;
        let (threads, model) = self.model.get_or_init(|| {
            let threads = Threads::new(self.run);
            let model = sample.as_ref().map(|matches| {
                let protocol = Protocol::infer(&threads, matches, &Assumptions::default());
                let graph = build::build(
                    &threads,
                    matches,
                    protocol,
                    (threads.all.len(), &matches.windows),
                );
                let calibration =
                    Calibration::new(&graph, &fit::fit(&graph, protocol, false).network);
                (graph, calibration)
            });
            (threads, model)
        });
        is_chosen.iter_mut().zip(0..).for_each(|(is, path)| *is &= threads.is_work(PathId(path)));
        let sum = |rows: &[PathTime]| {
            rows.iter()
                .filter(|row| is_chosen[row.path as usize])
                .map(|row| i128::from(row.time))
                .sum::<i128>() as f64
        };
        let (total, length) = (sum(&usage.profile), usage.window.length() as f64);
        let saving = |time: f64, basis| Saving {
            seconds: seconds(time.clamp(0.0, length)),
            basis,
            is_negligible: time < NEGLIGIBLE * length,
        };

        if let Some(((graph, calibration), matches)) = model.as_ref().zip(sample.as_ref()) {
            let mut work = work::recorded(graph);
            let sampled = work::change((graph, threads), &is_chosen, &mut work, |own| {
                balance::balance(graph, threads, own)
            });
            let ends = Changes { work: Some(work), ..Changes::none(calibration) }
                .replay(graph, calibration);
            let gain = gain(graph, &ends, matches.windows.len());
            if matches.windows[0].start == ALWAYS.start {
                return saving(gain, "replay");
            }
            let covered: f64 = matches.windows.iter().map(|window| window.length() as f64).sum();
            if (1.0 / TYPICAL..TYPICAL).contains(&(sampled / covered / (total / length))) {
                return saving(gain * total / sampled, "windows");
            }
        }
        saving(sum(&delays.critical_path) - total / usage.ranks.len() as f64, "critical_path")
    }
}

/// By how much the last lane of each window ends sooner, summed over the windows.
fn gain(graph: &Graph, ends: &[Nanos], windows: usize) -> f64 {
    let mut latest = vec![None::<[Nanos; 2]>; windows];
    for (lane, &end) in graph.lanes.iter().zip(ends).filter(|lane| lane.0.ends_the_run) {
        let recorded = graph.step(lane.steps.end - 1).leave;
        let latest = latest[lane.window as usize].get_or_insert([recorded, end]);
        *latest = [latest[0].max(recorded), latest[1].max(end)];
    }
    latest.into_iter().flatten().map(|[recorded, end]| (recorded - end) as f64).sum()
}
