//! What balancing a function would save, for the report's findings.
//!
//! The report must stay quick, so of a long run only evenly spread windows are replayed. Where
//! those cannot stand for the whole, the critical path gives a bound at no cost.

use std::cell::OnceCell;

use laggard_analysis::{PathTime, Span, Summary, seconds};
use laggard_model::{Nanos, PathId, Run};

use crate::graph::Graph;
use crate::lanes::Extent;
use crate::protocol::{Assumptions, Protocol};
use crate::threads::{CallRole, Threads};
use crate::timing::{Calibration, Changes};
use crate::{build, fit, work};

/// The windows stand for the run if the function's share of their time is within this factor.
const MAX_WINDOW_BIAS: f64 = 1.25;
/// A saving below this share of the run time is not given in figures.
const MIN_NOTABLE_SHARE: f64 = 0.002;

/// The run time that balancing would save.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Saving {
    /// How much.
    pub seconds: f64,
    /// Where that figure comes from.
    pub basis: SavingBasis,
    /// Whether it is too small a share of the run to be given in figures.
    pub is_negligible: bool,
}

/// Where a [`Saving`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SavingBasis {
    /// A replay of the whole run.
    Replay,
    /// A replay of windows of it.
    Windows,
    /// The critical path, which gives an upper bound.
    CriticalPath,
}

/// Works out what balancing would save, for any number of functions of one run.
pub struct Savings<'a> {
    run: &'a Run,
    summary: &'a Summary,
    /// Made for the first finding that needs it.
    model: OnceCell<(Threads<'a>, Option<(Graph, Calibration)>)>,
}

impl<'a> Savings<'a> {
    /// It costs nothing until it is asked.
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
                    Extent { threads: threads.all.len(), windows: &matches.windows },
                );
                let calibration =
                    Calibration::new(&graph, &fit::fit(&graph, protocol, false).network);
                (graph, calibration)
            });
            (threads, model)
        });
        is_chosen
            .iter_mut()
            .zip(0..)
            .for_each(|(is, path)| *is &= threads.role_of_path(PathId(path)) == CallRole::Work);
        let sum = |rows: &[PathTime]| {
            rows.iter()
                .filter(|row| is_chosen[row.path as usize])
                .map(|row| i128::from(row.time))
                .sum::<i128>() as f64
        };
        let total = sum(&usage.profile);
        let length = usage.window.length() as f64;
        let saving = |time: f64, basis| Saving {
            seconds: seconds(time.clamp(0.0, length)),
            basis,
            is_negligible: time < MIN_NOTABLE_SHARE * length,
        };

        if let Some(((graph, calibration), matches)) = model.as_ref().zip(sample.as_ref()) {
            let mut work = work::recorded(graph);
            let times = work::time_in(graph, threads, &is_chosen);
            let sampled: f64 = times.iter().map(|&time| time as f64).sum();
            work::change(&mut work, times, |times| {
                work::balance(graph, &work::lanes_of_all_ranks(graph, threads, times), times);
            });
            let ends = Changes { work: Some(work), ..Changes::none(calibration) }
                .replay(graph, calibration);
            let gain = gain(graph, &ends, matches.windows.len());
            if matches.windows[0].start == Span::ALWAYS.start {
                return saving(gain, SavingBasis::Replay);
            }
            let covered: f64 = matches.windows.iter().map(|window| window.length() as f64).sum();
            if (1.0 / MAX_WINDOW_BIAS..MAX_WINDOW_BIAS)
                .contains(&(sampled / covered / (total / length)))
            {
                return saving(gain * total / sampled, SavingBasis::Windows);
            }
        }
        saving(
            sum(&delays.critical_path) - total / usage.ranks.len() as f64,
            SavingBasis::CriticalPath,
        )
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
