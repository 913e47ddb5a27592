//! The part of a run that the report replays: all of a short one, and windows of a long one.
//!
//! Throughout, `times` has some work's time before each step.

use laggard_analysis::{Span, Summary, WaitKind};
use laggard_model::{Nanos, Run};

use super::Work;
use crate::graph::{Graph, Lane};
use crate::lanes::Extent;
use crate::protocol::{Assumptions, Protocol};
use crate::threads::Threads;
use crate::timing::{Calibration, Changes};
use crate::{build, fit, work};

/// The windows stand for the run if the work's share of their time is within this factor.
const MAX_WINDOW_BIAS: f64 = 1.25;

pub(super) struct Sample<'a> {
    pub threads: Threads<'a>,
    pub graph: Graph,
    /// The run's main part.
    pub main: Span,
    windows: &'a [Span],
    calibration: Calibration,
}

impl<'a> Sample<'a> {
    /// `None` if the run has too many threads for windows of any use.
    pub fn of(run: &'a Run, summary: &'a Summary) -> Option<Self> {
        let matches = summary.sample.as_ref()?;
        let threads = Threads::new(run);
        let protocol = Protocol::infer(&threads, matches, &Assumptions::default());
        let windows = &matches.windows;
        let extent = Extent { threads: threads.all.len(), windows };
        let graph = build::build(&threads, matches, protocol, extent);
        let calibration = Calibration::new(&graph, &fit::roughly(&graph, protocol));
        Some(Sample { threads, graph, main: summary.usage.window, windows, calibration })
    }

    pub fn is_whole(&self) -> bool {
        self.windows[0] == Span::ALWAYS
    }

    pub fn rank(&self, lane: &Lane) -> u32 {
        self.threads.rank(lane.thread)
    }

    pub fn time_in(&self, work: &Work) -> Vec<Nanos> {
        work::time_in(&self.graph, &self.threads, &work.paths_outside_mpi(self.threads.run))
    }

    /// The lanes among which the work can be shared, in the order of their windows.
    pub fn lanes_of_peers(&self, work: &Work, times: &[Nanos]) -> Vec<&Lane> {
        let mut lanes = work::lanes_of_all_ranks(&self.graph, &self.threads, times);
        lanes.retain(|lane| work.is_peer(self.rank(lane)));
        lanes
    }

    /// The work's share of the windows' time over its share of the run's, in which it takes `total`.
    pub fn bias(&self, times: &[Nanos], total: f64) -> f64 {
        if self.is_whole() {
            return 1.0;
        }
        let covered: f64 = self.windows.iter().map(|window| window.length() as f64).sum();
        (sum(times) / covered) / (total / self.main.length() as f64)
    }

    /// The factor from a gain in the windows to that in the run. `None` if they cannot stand for it.
    pub fn scale_to_run(&self, times: &[Nanos], total: f64) -> Option<f64> {
        let is_fair = (1.0 / MAX_WINDOW_BIAS..MAX_WINDOW_BIAS).contains(&self.bias(times, total));
        is_fair.then(|| total / sum(times))
    }

    /// By how much the windows together end sooner with what `change` makes of the times.
    pub fn gain(&self, times: &[Nanos], change: impl FnOnce(&mut [Nanos])) -> f64 {
        let mut work = work::recorded(&self.graph);
        work::change(&mut work, times.to_vec(), change);
        self.gain_of(&Changes { work: Some(work), ..Changes::none(&self.calibration) })
    }

    /// The same without some kinds of obstruction, and with this `work` before each step if given.
    pub fn gain_of_curing(&self, cured: &[WaitKind], work: Option<Vec<Nanos>>) -> f64 {
        self.gain_of(&Changes { work, cured: cured.to_vec(), ..Changes::none(&self.calibration) })
    }

    fn gain_of(&self, changes: &Changes) -> f64 {
        let Sample { graph, calibration, .. } = self;
        let ends = changes.replay(graph, calibration);

        let mut recorded_ends = vec![Nanos::MIN; self.windows.len()];
        let mut new_ends = recorded_ends.clone();
        for (lane, end) in graph.lanes.iter().zip(ends).filter(|(lane, _)| lane.ends_the_run) {
            let window = lane.window as usize;
            recorded_ends[window] = recorded_ends[window].max(graph.step(lane.last_step()).leave);
            new_ends[window] = new_ends[window].max(end);
        }
        recorded_ends
            .into_iter()
            .zip(new_ends)
            .map(|(old, new)| old.saturating_sub(new) as f64)
            .sum()
    }
}

fn sum(times: &[Nanos]) -> f64 {
    times.iter().map(|&time| time as f64).sum()
}
