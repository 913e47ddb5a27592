//! The run time against added latency, where the run is small enough to replay many times.

use laggard_analysis::Options;
use laggard_model::Run;
use laggard_predict::{Assumptions, Replay, Tolerance};

use super::{Chart, Detail, Line, Unit};
use crate::notices;

const MAX_SEGMENTS: usize = 2_000_000;
/// The curve ends at the first point with this slowdown, so that its bend can be seen.
const STEEPEST: f64 = 0.25;

/// How a run bears a slower network.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Latency {
    /// The added latency that slows it by a few percent.
    pub tolerances: Vec<Tolerance>,
    /// Why there is no curve, or where it is unsound.
    pub notes: Vec<String>,
}

impl Latency {
    pub(super) fn too_large() -> Latency {
        let note = "Replaying a run of this size takes a while: `laggard predict --curve` does.";
        Latency { tolerances: Vec::new(), notes: vec![note.to_owned()] }
    }
}

impl Detail {
    /// Adds the latency curve of a run that has several ranks and does not hang. That replays it
    /// some twenty times.
    pub fn add_latency(&mut self, run: &mut Run, options: &Options) {
        if run.processes.len() < 2 || self.standstill.is_some() || self.latency.is_some() {
            return;
        }
        let latency = self.latency.insert(Latency::default());
        let threads = run.processes.iter().flat_map(|process| &process.threads);
        if threads.map(|thread| thread.activities.len()).sum::<usize>() > MAX_SEGMENTS {
            *latency = Latency::too_large();
            return;
        }
        let replay = match Replay::new(run, options, &Assumptions::default()) {
            Ok(replay) => replay,
            Err(reason) => return latency.notes.push(format!("There is no curve: {reason}.")),
        };
        let curve = replay.latency_curve();
        latency
            .notes
            .extend(replay.notices().iter().map(|notice| notices::predict::word(notice).message));
        if curve.points.len() < 2 || curve.recorded_seconds <= 0.0 {
            return latency.notes.push("No message holds up the end of this run.".to_owned());
        }
        let slowdown = |seconds: f64| (seconds / curve.recorded_seconds - 1.0).max(0.0);
        let gentle = curve.points.iter().take_while(|point| slowdown(point.seconds) < STEEPEST);
        let points = curve.points.iter().take(gentle.count() + 1);
        let points = points.map(|p| [p.added_latency_seconds, 100.0 * slowdown(p.seconds)]);
        let points = points.map(|point| point.map(|value| value as f32)).collect();
        let line = Line { label: "slower by".to_owned(), points };
        latency.tolerances = curve.tolerances;
        self.latency_chart = Some(Chart {
            title: "Slowdown",
            axis: "added to every message",
            unit: Unit::Percent,
            lines: vec![line],
            band: Vec::new(),
            note: None,
        });
    }
}
