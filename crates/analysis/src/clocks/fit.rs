//! How far one clock is ahead of another, judged by the fastest messages between them.

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;

/// A steeper trend is no clock's drift, but a receiver that falls behind.
const MOST_DRIFT: f64 = 2e-3;
/// Drift that adds up to less over the run is not told from a change in latency.
const LEAST_DRIFT: f64 = 5e3;
/// Clocks that contradict no message, and seem closer than this, may be better than the estimate.
const TRUSTED: f64 = 1e6;

/// A receive that takes longer than this was waiting.
const WAITING: f64 = 5e4;

/// One message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Sample {
    /// The receiver's time at its end, less the sender's at its start.
    pub transit: Nanos,
    pub sent: Nanos,
    /// How long the call that received it took.
    pub blocked: Nanos,
    /// The same in a collective, which all leave together whoever they waited for; otherwise 0.
    pub blocked_together: Nanos,
}

/// An offset that changes linearly with time.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Line {
    origin: Nanos,
    offset: Nanos,
    rate: f64,
}

impl Line {
    pub fn level(offset: Nanos) -> Self {
        Line { origin: 0, offset, rate: 0.0 }
    }

    pub fn is_zero(&self) -> bool {
        self.offset == 0 && self.rate == 0.0
    }

    pub fn at(&self, time: Nanos) -> Nanos {
        self.offset.saturating_add((self.rate * time.saturating_sub(self.origin) as f64) as Nanos)
    }

    /// Given this correction of one clock, that of a clock which is `ahead` of it.
    pub fn for_clock_ahead_by(&self, ahead: Line) -> Line {
        Line {
            origin: ahead.origin.saturating_add(ahead.offset),
            offset: self.at(ahead.origin).saturating_sub(ahead.offset),
            rate: (self.rate - ahead.rate) / (1.0 + ahead.rate),
        }
    }
}

/// The messages of one direction, as bounds from above: on the offset, or on its negative.
struct Bounds {
    /// Time and bound, in order of time.
    points: Vec<(f64, f64)>,
    blocked: f64,
    blocked_together: f64,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

impl Bounds {
    fn new(samples: &[Sample], point: impl Fn(&Sample) -> (Nanos, Nanos)) -> Self {
        let mut points: Vec<_> =
            samples.iter().map(point).map(|(t, b)| (t as f64, b as f64)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let usual = |time: fn(&Sample) -> Nanos| {
            1.0 + median(samples.iter().map(|s| time(s) as f64).collect())
        };
        Bounds {
            points,
            blocked: usual(|s| s.blocked),
            blocked_together: usual(|s| s.blocked_together),
        }
    }

    /// The tightest bound at time 0, under a drift.
    fn tightest(&self, rate: f64) -> f64 {
        self.points.iter().map(|(time, bound)| bound - rate * time).fold(f64::INFINITY, f64::min)
    }

    /// The slope of the line that lies closest below the points, and their usual distance from it.
    fn trend(&self) -> Option<(f64, f64)> {
        let slope = |a: (f64, f64), b: (f64, f64)| (b.1 - a.1) / (b.0 - a.0).max(1.0);
        let mut hull: Vec<(f64, f64)> = Vec::new();
        for &point in self.points.iter().filter(|_| self.points.len() >= 4) {
            while matches!(hull[..], [.., a, b] if slope(a, b) >= slope(b, point)) {
                hull.pop();
            }
            hull.push(point);
        }
        let middle = self.points.get(self.points.len() / 2)?.0;
        let edge = hull.windows(2).find(|edge| edge[1].0 >= middle)?;
        let rate = slope(edge[0], edge[1]);
        let floor = self.tightest(rate);
        let scatter =
            median(self.points.iter().map(|(t, bound)| bound - rate * t - floor).collect());
        (rate.abs() <= MOST_DRIFT).then_some((rate, scatter))
    }

    fn duration(&self) -> f64 {
        self.points.last().map_or(0.0, |last| last.0 - self.points[0].0)
    }
}

/// What the messages between this clock and another say of the other.
pub(super) struct Fit {
    /// How far it is ahead, at this clock's times.
    pub ahead: Line,
    /// How far that may be off.
    pub doubt: Nanos,
    /// Whether it steadily waits for this one.
    pub waits: bool,
}

/// `outward` are the messages to the other clock and `inward` those from it; one may be empty.
/// `guess` is how far it seems ahead without them. `waits_elsewhere` says that this clock steadily
/// waits for a third, so that its long receives, as in `MPI_Waitall`, say nothing of the other.
pub(super) fn fit(
    outward: &[Sample],
    inward: &[Sample],
    guess: Nanos,
    waits_elsewhere: bool,
) -> Fit {
    // Counting from one message keeps nanoseconds exact between clocks that are years apart.
    let arrival = |sample: &Sample| sample.sent.saturating_add(sample.transit);
    let (origin, base) = match (outward.first(), inward.first()) {
        (Some(sample), _) => (sample.sent, sample.transit),
        (_, Some(sample)) => (arrival(sample), sample.transit.saturating_neg()),
        _ => return Fit { ahead: Line::level(guess), doubt: Nanos::MAX, waits: false },
    };
    let above =
        Bounds::new(outward, |s| (s.sent.saturating_sub(origin), s.transit.saturating_sub(base)));
    let below = Bounds::new(inward, |s| {
        (arrival(s).saturating_sub(origin), s.transit.saturating_add(base))
    });
    let width = |rate: f64| above.tightest(rate) + below.tightest(-rate);

    // The drift shows best in the direction whose receivers were waiting.
    let trends = [(&above, 1.0), (&below, -1.0)].into_iter().filter_map(|(bounds, sign)| {
        let (rate, scatter) = bounds.trend()?;
        Some((sign * rate, scatter, rate.abs() * bounds.duration()))
    });
    let steadiest = trends.min_by(|a, b| a.1.total_cmp(&b.1));
    let rate = steadiest.map_or(0.0, |(rate, scatter, total)| {
        let is_clear = total > LEAST_DRIFT + 4.0 * scatter && width(rate) >= width(0.0).min(0.0);
        if is_clear || width(0.0) < width(rate).min(0.0) { rate } else { 0.0 }
    });

    // A receiver that blocked long was waiting, so its messages took little more than the latency
    // and the offset lies near their bound. The middle would halve every steady imbalance.
    let (highest, lowest) = (above.tightest(rate), -below.tightest(-rate));
    let (theirs, ours) =
        (above.blocked, if waits_elsewhere { below.blocked_together } else { below.blocked });
    let (lean, width) = (theirs / (theirs + ours), highest - lowest);
    let (offset, doubt) = if theirs.max(ours) < WAITING.min(width / 4.0) {
        ((guess.saturating_sub(base) as f64).max(lowest).min(highest), width)
    } else if width.is_finite() {
        (lowest + width * lean, width.abs() * lean.min(1.0 - lean))
    } else {
        (if inward.is_empty() { highest } else { lowest }, theirs.max(ours))
    };
    let is_consistent = (lowest..=highest).contains(&-(base as f64));
    let ahead = match rate == 0.0 && is_consistent && (base as f64 + offset).abs() < TRUSTED {
        true => Line::level(0),
        false => Line { origin, offset: base.saturating_add(offset as Nanos), rate },
    };
    Fit { ahead, doubt: (doubt as Nanos).saturating_add(1), waits: theirs > WAITING && lean > 0.9 }
}
