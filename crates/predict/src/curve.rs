//! The run time against added latency.

use laggard_analysis::seconds;
use laggard_model::Nanos;
use schemars::JsonSchema;
use serde::Serialize;

use super::Replay;
use super::timing::Changes;

const SLOWDOWNS: [f64; 3] = [0.01, 0.02, 0.05];
/// The points after the first.
const POINTS: usize = 10;
/// A tolerance is refined until it is known this well, or for so many replays.
const PRECISION: f64 = 0.005;
const MOST_REFINEMENTS: usize = 12;
/// Replays at the same time. Each takes memory in proportion to the run.
const MOST_AT_ONCE: usize = 4;
/// The delay of a short queue on Ethernet, and the nanoseconds of a byte at 1 Gbit/s.
const QUEUE: Nanos = 1_000_000;
const GIGABIT: f64 = 8.0;

/// How the run time grows with the latency.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct LatencyCurve {
    /// The run time with none added.
    pub recorded_seconds: f64,
    /// From no added latency upwards.
    pub points: Vec<CurvePoint>,
    /// For slowdowns of 1%, 2% and 5%.
    pub tolerances: Vec<Tolerance>,
}

/// One point of a [`LatencyCurve`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct CurvePoint {
    /// Added to every message.
    pub added_latency_seconds: f64,
    /// The run time.
    pub seconds: f64,
}

/// How much added latency a job bears.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Tolerance {
    /// The share by which the run time may grow.
    pub slowdown: f64,
    /// The latency that causes it. `None` if none does.
    pub added_latency_seconds: Option<f64>,
}

/// Added latency and run time, in nanoseconds.
type Point = (f64, f64);

impl Replay<'_> {
    /// The run time for a range of added latencies, which costs some twenty replays.
    pub fn latency_curve(&self) -> LatencyCurve {
        let recorded = self.span.length() as f64;
        // No work hides a latency as long as the run, so the slope there is the steepest.
        let longest = recorded.clamp(1e3, 1e10);
        let steepest = (self.delayed(longest) - recorded) / longest;
        let mut points = vec![(0.0, recorded)];
        if steepest > 0.0 {
            let first = SLOWDOWNS[0] * recorded / steepest;
            let series =
                (0..18).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
            let latencies: Vec<_> =
                series.filter(|&latency| latency > 0.4 * first).take(POINTS).collect();
            points
                .extend(self.in_parallel(&latencies, |&latency| (latency, self.delayed(latency))));
        }
        let tolerances = self.in_parallel(&SLOWDOWNS, |&slowdown| Tolerance {
            slowdown,
            added_latency_seconds: self
                .tolerance(&points, recorded * (1.0 + slowdown))
                .map(seconds),
        });
        let point = |(latency, time)| CurvePoint {
            added_latency_seconds: seconds(latency),
            seconds: seconds(time),
        };
        LatencyCurve {
            recorded_seconds: seconds(recorded),
            points: points.into_iter().map(point).collect(),
            tolerances,
        }
    }

    /// The seconds of run time that a second of delay in every message costs, on connections that
    /// are already open and up to speed.
    pub fn slope(&self) -> f64 {
        // Long enough to outlast jitter, and no longer than a queue is on a network of this speed.
        let queue = (20 * self.fit.network.latency).clamp(10_000, QUEUE);
        self.line(if self.protocol.is_tcp { QUEUE } else { queue }, self.fit.network.per_byte).0
    }

    /// The slope, and the seconds that the run would take with no delay.
    ///
    /// In one host's memory, even a stream of megabytes is quicker than any delay. So a run that
    /// had no network is put on an ordinary one.
    pub(crate) fn delay_line(&self) -> (f64, f64) {
        let network = &self.fit.network;
        let (slope, time) = match self.threads.is_one_host {
            true => self.line(QUEUE, network.per_byte.max(GIGABIT)),
            false => (self.slope(), self.span.length() as f64),
        };
        (slope, seconds((time - slope * network.latency as f64).max(0.0)))
    }

    /// The slope up to a delay, and the run time without it.
    fn line(&self, delay: Nanos, per_byte: f64) -> (f64, f64) {
        let time = |delay: Nanos| {
            let mut changes = Changes::none(&self.calibration);
            changes.network.latency += delay;
            (changes.network.per_byte, changes.network.starts_slowly) = (per_byte, false);
            self.run_time(&changes) as f64
        };
        let undelayed = time(0);
        (((time(delay) - undelayed) / delay as f64).max(0.0), undelayed)
    }

    fn delayed(&self, latency: f64) -> f64 {
        let mut changes = Changes::none(&self.calibration);
        changes.network.latency = changes.network.latency.saturating_add(latency.round() as Nanos);
        self.run_time(&changes) as f64
    }

    /// The added latency at which the run time reaches `limit`.
    fn tolerance(&self, points: &[Point], limit: f64) -> Option<f64> {
        let above = points.iter().position(|point| point.1 > limit).unwrap_or(points.len() - 1);
        let (mut low, mut high) = (points[above.checked_sub(1)?], points[above]);
        while high.1 <= limit {
            if high.0 > 1e15 {
                return None;
            }
            (low, high) = (high, (10.0 * high.0, self.delayed(10.0 * high.0)));
        }
        let between =
            |low: Point, high: Point| low.0 + (high.0 - low.0) * (limit - low.1) / (high.1 - low.1);
        for turn in 0..MOST_REFINEMENTS {
            if high.0 - low.0 <= (PRECISION * high.0).max(1.0) {
                break;
            }
            // At a bend, interpolation alone creeps up from one side.
            let latency = if turn % 2 == 0 { between(low, high) } else { low.0.midpoint(high.0) };
            let point = (latency.round(), self.delayed(latency));
            *if point.1 > limit { &mut high } else { &mut low } = point;
            if (point.1 - limit).abs() <= PRECISION * (limit - points[0].1) {
                break;
            }
        }
        Some(between(low, high))
    }

    fn in_parallel<T: Sync, R: Send>(&self, items: &[T], map: impl Fn(&T) -> R + Sync) -> Vec<R> {
        laggard_workers::map_on_threads(self.workers.min(MOST_AT_ONCE), items, map)
    }
}
