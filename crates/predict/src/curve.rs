//! The run time against added latency.

use laggard_analysis::seconds;
use laggard_model::Nanos;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Replay;
use crate::timing::Changes;

/// The slowdowns for which a tolerance is given.
const SLOWDOWNS: [f64; 3] = [0.01, 0.02, 0.05];
/// The points after the first.
const POINTS: usize = 10;
/// A tolerance is refined until it is known this well, or for that many replays.
const PRECISION: f64 = 0.005;
const MAX_REFINEMENTS: usize = 12;
/// Replays at the same time. Each takes memory in proportion to the run.
const MAX_PARALLEL_REPLAYS: usize = 4;
/// The delay of a short queue on Ethernet, and the nanoseconds of a byte at 1 Gbit/s.
const ETHERNET_QUEUE_NANOS: Nanos = 1_000_000;
const GIGABIT_NANOS_PER_BYTE: f64 = 8.0;
/// A queue on a faster network is this many of its latencies long, but no shorter than jitter.
const LATENCIES_PER_QUEUE: Nanos = 20;
const MIN_QUEUE_NANOS: Nanos = 10_000;
/// A job that bears this latency, some days, bears any.
const MAX_TOLERANCE_NANOS: f64 = 1e15;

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

/// The result of one replay, in nanoseconds.
#[derive(Clone, Copy)]
struct Trial {
    added_latency: f64,
    run_time: f64,
}

/// The run time as a straight line over the delay of every message.
pub(crate) struct DelayLine {
    pub slope: f64,
    /// The run time, in nanoseconds, with no delay.
    pub undelayed: f64,
}

impl Replay<'_> {
    /// The run time for a range of added latencies, which costs some twenty replays.
    pub fn latency_curve(&self) -> LatencyCurve {
        let recorded = self.span.length() as f64;
        // No work hides a latency as long as the run, so the slope there is the steepest.
        let longest = recorded.clamp(1e3, 1e10);
        let steepest = (self.trial(longest).run_time - recorded) / longest;
        let mut trials = vec![Trial { added_latency: 0.0, run_time: recorded }];
        if steepest > 0.0 {
            // The series 1, 2, 5, 10, from its last step before the least slowdown can be reached.
            let first = SLOWDOWNS[0] * recorded / steepest;
            let series =
                (0..18).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
            let latencies: Vec<_> =
                series.filter(|&latency| latency > 0.4 * first).take(POINTS).collect();
            trials.extend(self.in_parallel(&latencies, |&latency| self.trial(latency)));
        }
        let tolerances = self.in_parallel(&SLOWDOWNS, |&slowdown| {
            let latency = self.tolerance(&trials, recorded * (1.0 + slowdown));
            Tolerance { slowdown, added_latency_seconds: latency.map(seconds) }
        });
        let points = trials.iter().map(|trial| CurvePoint {
            added_latency_seconds: seconds(trial.added_latency),
            seconds: seconds(trial.run_time),
        });
        LatencyCurve { recorded_seconds: seconds(recorded), points: points.collect(), tolerances }
    }

    /// The seconds of run time that a second of delay in every message costs, on connections that
    /// are already open and up to speed.
    pub fn slope(&self) -> f64 {
        let network = &self.fit.network;
        let queue = if self.protocol.is_tcp {
            ETHERNET_QUEUE_NANOS
        } else {
            (LATENCIES_PER_QUEUE * network.latency).clamp(MIN_QUEUE_NANOS, ETHERNET_QUEUE_NANOS)
        };
        self.line_up_to(queue, network.per_byte).slope
    }

    /// Here the recorded latency counts as delay too.
    ///
    /// In one host's memory, even a stream of megabytes is quicker than any delay. So a run that
    /// had no network is put on an ordinary one.
    pub(crate) fn delay_line(&self) -> DelayLine {
        let network = &self.fit.network;
        let DelayLine { slope, undelayed } = if self.threads.is_one_host {
            self.line_up_to(ETHERNET_QUEUE_NANOS, network.per_byte.max(GIGABIT_NANOS_PER_BYTE))
        } else {
            DelayLine { slope: self.slope(), undelayed: self.span.length() as f64 }
        };
        DelayLine { slope, undelayed: (undelayed - slope * network.latency as f64).max(0.0) }
    }

    /// The line through the run times with no added delay and with this one.
    fn line_up_to(&self, delay: Nanos, per_byte: f64) -> DelayLine {
        let mut changes = Changes::none(&self.calibration);
        changes.network.per_byte = per_byte;
        changes.network.starts_slowly = false;
        let undelayed = self.run_time(&changes) as f64;
        changes.network.latency += delay;
        let delayed = self.run_time(&changes) as f64;
        DelayLine { slope: ((delayed - undelayed) / delay as f64).max(0.0), undelayed }
    }

    fn trial(&self, added_latency: f64) -> Trial {
        let added_latency = added_latency.round();
        let mut changes = Changes::none(&self.calibration);
        changes.network.latency = changes.network.latency.saturating_add(added_latency as Nanos);
        Trial { added_latency, run_time: self.run_time(&changes) as f64 }
    }

    /// The added latency at which the run time reaches `limit`.
    fn tolerance(&self, trials: &[Trial], limit: f64) -> Option<f64> {
        let above =
            trials.iter().position(|trial| trial.run_time > limit).unwrap_or(trials.len() - 1);
        let mut low = trials[above.checked_sub(1)?];
        let mut high = trials[above];
        while high.run_time <= limit {
            if high.added_latency > MAX_TOLERANCE_NANOS {
                return None;
            }
            low = high;
            high = self.trial(10.0 * low.added_latency);
        }
        for turn in 0..MAX_REFINEMENTS {
            if high.added_latency - low.added_latency <= (PRECISION * high.added_latency).max(1.0) {
                break;
            }
            // At a bend, interpolation alone creeps up from one side.
            let trial = self.trial(match turn % 2 {
                0 => interpolate(low, high, limit),
                _ => low.added_latency.midpoint(high.added_latency),
            });
            if trial.run_time > limit {
                high = trial;
            } else {
                low = trial;
            }
            if (trial.run_time - limit).abs() <= PRECISION * (limit - trials[0].run_time) {
                break;
            }
        }
        Some(interpolate(low, high, limit))
    }

    fn in_parallel<T: Sync, R: Send>(&self, items: &[T], map: impl Fn(&T) -> R + Sync) -> Vec<R> {
        laggard_workers::map_on_threads(self.workers.min(MAX_PARALLEL_REPLAYS), items, map)
    }
}

/// The added latency at which the line through two trials has this run time.
fn interpolate(low: Trial, high: Trial, run_time: f64) -> f64 {
    let width = high.added_latency - low.added_latency;
    low.added_latency + width * (run_time - low.run_time) / (high.run_time - low.run_time)
}
