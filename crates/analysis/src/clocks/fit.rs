//! Estimates how far one clock is ahead of another, from the fastest messages between them. The
//! [parent module](super) has the formulas.

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use laggard_statistics::high_median;

/// No quartz is off by more. A steeper trend is a receiver that falls behind.
const MAX_DRIFT: f64 = 2e-3;
/// A drift is believed if it adds up to this much over the run, which a change of latency does not,
/// and to this many times the scatter of the messages on top.
const MIN_TOTAL_DRIFT_NANOS: f64 = 5e3;
const MIN_TOTAL_DRIFT_PER_SCATTER: f64 = 4.0;
/// With fewer messages, a trend has no scatter to be judged by.
const MIN_MESSAGES_FOR_DRIFT: usize = 4;
/// Clocks that contradict no message and seem closer than this are left alone. They are probably kept
/// in step by NTP or PTP, and better than the estimate.
const MAX_TRUSTED_OFFSET_NANOS: f64 = 1e6;
/// A receive that takes longer than this was waiting, and not just copying.
const MIN_WAITING_NANOS: f64 = 5e4;
/// A clock waits steadily for another if it has more than this share of both's time in receives.
const STEADY_WAITING_SHARE: f64 = 0.9;

/// One message between two clocks. The fastest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Transit {
    /// The receiver's time at its end, less the sender's at its start.
    pub time: Nanos,
    /// Its start, on the sender's clock.
    pub sent: Nanos,
    /// How long the call that received it took.
    pub blocked: Nanos,
    /// The same if that was a collective, and otherwise 0.
    pub blocked_in_collective: Nanos,
}

impl Transit {
    /// Its end, on the receiver's clock.
    fn arrival(&self) -> Nanos {
        self.sent.saturating_add(self.time)
    }
}

/// An offset that changes linearly with time.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Offset {
    /// The time at which it is `initial`.
    epoch: Nanos,
    initial: Nanos,
    drift: f64,
}

impl Offset {
    pub fn constant(offset: Nanos) -> Self {
        Offset { epoch: 0, initial: offset, drift: 0.0 }
    }

    pub fn is_zero(&self) -> bool {
        self.initial == 0 && self.drift == 0.0
    }

    pub fn at(&self, time: Nanos) -> Nanos {
        self.initial.saturating_add((self.drift * time.saturating_sub(self.epoch) as f64) as Nanos)
    }

    /// If this corrects one clock: the correction of a clock that is `ahead` of that one, in its own
    /// times.
    pub fn for_clock_ahead_by(&self, ahead: Offset) -> Offset {
        Offset {
            epoch: ahead.epoch.saturating_add(ahead.initial),
            initial: self.at(ahead.epoch).saturating_sub(ahead.initial),
            drift: (self.drift - ahead.drift) / (1.0 + ahead.drift),
        }
    }
}

/// What one message says: at `time`, the offset is at most `limit`.
#[derive(Clone, Copy)]
struct Bound {
    time: f64,
    limit: f64,
}

impl Bound {
    fn slope_to(self, later: Bound) -> f64 {
        (later.limit - self.limit) / (later.time - self.time).max(1.0)
    }
}

/// The messages of one direction. Outward ones bound the offset, and inward ones its negative.
struct Direction {
    /// In the order of time.
    bounds: Vec<Bound>,
    /// The medians of the fields of [`Transit`], plus one so that a ratio of them exists.
    blocked: f64,
    blocked_in_collective: f64,
}

/// A line that lies close below the bounds of one direction.
struct Trend {
    slope: f64,
    /// The median distance of the bounds from it.
    scatter: f64,
    /// How much it changes over the run.
    total: f64,
}

impl Direction {
    fn new(transits: &[Transit], bound: impl Fn(&Transit) -> Bound) -> Self {
        let mut bounds: Vec<_> = transits.iter().map(bound).collect();
        bounds.sort_by(|a, b| a.time.total_cmp(&b.time));
        let usual = |field: fn(&Transit) -> Nanos| {
            1.0 + high_median(transits.iter().map(|transit| field(transit) as f64)).unwrap_or(0.0)
        };
        Direction {
            bounds,
            blocked: usual(|transit| transit.blocked),
            blocked_in_collective: usual(|transit| transit.blocked_in_collective),
        }
    }

    /// The tightest limit at time 0, under a drift. It is infinite without messages.
    fn tightest(&self, drift: f64) -> f64 {
        let limits = self.bounds.iter().map(|bound| bound.limit - drift * bound.time);
        limits.fold(f64::INFINITY, f64::min)
    }

    /// The edge of the bounds' lower convex hull that spans their middle. Unlike least squares, it
    /// ignores slow messages, which say nothing of the clocks.
    fn trend(&self) -> Option<Trend> {
        if self.bounds.len() < MIN_MESSAGES_FOR_DRIFT {
            return None;
        }
        let mut hull: Vec<Bound> = Vec::new();
        for &bound in &self.bounds {
            while matches!(hull[..], [.., a, b] if a.slope_to(b) >= b.slope_to(bound)) {
                hull.pop();
            }
            hull.push(bound);
        }
        let middle = self.bounds[self.bounds.len() / 2].time;
        let edge = hull.windows(2).find(|edge| edge[1].time >= middle)?;
        let slope = edge[0].slope_to(edge[1]);
        let floor = self.tightest(slope);
        let distances = self.bounds.iter().map(|bound| bound.limit - slope * bound.time - floor);
        let duration = self.bounds.last()?.time - self.bounds[0].time;
        let trend =
            Trend { slope, scatter: high_median(distances)?, total: slope.abs() * duration };
        (slope.abs() <= MAX_DRIFT).then_some(trend)
    }
}

/// The drift of the other clock against this one, or 0 if the messages do not clearly show any.
fn estimate_drift(outward: &Direction, inward: &Direction) -> f64 {
    // It shows best in the direction whose receivers were waiting, which scatters least.
    let inward_trend = inward.trend().map(|trend| Trend { slope: -trend.slope, ..trend });
    let trends = outward.trend().into_iter().chain(inward_trend);
    let Some(trend) = trends.min_by(|a, b| a.scatter.total_cmp(&b.scatter)) else { return 0.0 };

    // The room between the two bounds. It is negative if they contradict each other.
    let room = |drift: f64| outward.tightest(drift) + inward.tightest(-drift);
    let room_with = room(trend.slope);
    let room_without = room(0.0);
    let is_clear =
        trend.total > MIN_TOTAL_DRIFT_NANOS + MIN_TOTAL_DRIFT_PER_SCATTER * trend.scatter;
    let does_no_harm = room_with >= room_without.min(0.0);
    let eases_contradiction = room_without < room_with.min(0.0);
    if (is_clear && does_no_harm) || eases_contradiction { trend.slope } else { 0.0 }
}

/// What the messages between this clock and another say of the other.
pub(super) struct ClockEstimate {
    /// How far it is ahead, at this clock's times.
    pub ahead: Offset,
    /// By how much that may be off.
    pub uncertainty: Nanos,
    /// Whether it steadily waits for this clock.
    pub waits_steadily: bool,
}

/// `outward` are the messages to the other clock and `inward` those from it; either may be empty.
/// `guess` is how far it seems ahead without them.
///
/// `waits_for_third` says that this clock steadily waits for a third one. Its long receives, as in
/// `MPI_Waitall`, then say nothing of the other. Its collectives still do, since all leave those
/// together whoever they waited for.
pub(super) fn estimate(
    outward: &[Transit],
    inward: &[Transit],
    guess: Nanos,
    waits_for_third: bool,
) -> ClockEstimate {
    // Times count from the first message and offsets from its transit, so that floats keep
    // nanoseconds even between clocks that are years apart.
    let (epoch, base) = match (outward.first(), inward.first()) {
        (Some(first), _) => (first.sent, first.time),
        (None, Some(first)) => (first.arrival(), first.time.saturating_neg()),
        (None, None) => {
            let ahead = Offset::constant(guess);
            return ClockEstimate { ahead, uncertainty: Nanos::MAX, waits_steadily: false };
        }
    };
    let outward = Direction::new(outward, |transit| Bound {
        time: transit.sent.saturating_sub(epoch) as f64,
        limit: transit.time.saturating_sub(base) as f64,
    });
    let inward = Direction::new(inward, |transit| Bound {
        time: transit.arrival().saturating_sub(epoch) as f64,
        limit: transit.time.saturating_add(base) as f64,
    });
    let drift = estimate_drift(&outward, &inward);
    let upper = outward.tightest(drift);
    let lower = -inward.tightest(-drift);
    let width = upper - lower;

    let other_blocked = outward.blocked;
    let own_blocked = if waits_for_third { inward.blocked_in_collective } else { inward.blocked };
    let longer_blocked = other_blocked.max(own_blocked);
    let other_share = other_blocked / (other_blocked + own_blocked);
    let (offset, uncertainty) = if longer_blocked < MIN_WAITING_NANOS.min(width / 4.0) {
        // Nobody waited, so neither bound need be near the truth.
        ((guess.saturating_sub(base) as f64).max(lower).min(upper), width)
    } else if width.is_finite() {
        (lower + width * other_share, width.abs() * other_share.min(1.0 - other_share))
    } else if inward.bounds.is_empty() {
        (upper, longer_blocked)
    } else {
        (lower, longer_blocked)
    };

    let may_be_zero = drift == 0.0 && (lower..=upper).contains(&-(base as f64));
    let ahead = if may_be_zero && (base as f64 + offset).abs() < MAX_TRUSTED_OFFSET_NANOS {
        Offset::constant(0)
    } else {
        Offset { epoch, initial: base.saturating_add(offset as Nanos), drift }
    };
    ClockEstimate {
        ahead,
        uncertainty: (uncertainty as Nanos).saturating_add(1),
        waits_steadily: other_blocked > MIN_WAITING_NANOS && other_share > STEADY_WAITING_SHARE,
    }
}
