//! The control law: from what was seen of a network path, the rate to keep to. It reads no clock and
//! does no I/O.
//!
//! # The core
//!
//! It is that of Netscope (Patke et al., ICS 2021), which extends DCTCP by the job's sensitivity `c`,
//! which says from 0 to 100 how much a delay in the network slows the job down.
//! At each observation, the congestion `signal`, from 0 to 1, is smoothed into `α`. The rate `R` is
//! then cut or raised:
//!
//! ```text
//! α ← (1 − g)·α + g·signal           with the weight g = 0.25
//! R ← R·(1 − α / (2 + c))            under congestion
//! R ← R + step                       otherwise
//! ```
//!
//! A stream, with `c = 0`, gives up as much as half of its rate at once. Ping-pong, with `c = 100`,
//! gives up 1%. The step and the floor of `R` are shares of the *reference*: the rate that the sender
//! is known to reach without a limit. So the law needs to know nothing of the link's speed.
//!
//! On TCP the step is small near the reference and large far from it, as in CUBIC, and grows with the weight
//! `w = 1 + min(c, 10) / 2`.
//!
//! `R` is cut at most once for each queueing delay, never while the queue drains, and not below 95% of
//! the recent throughput.
//!
//! The limit that is set is `R`, less what it takes to drain a standing queue of length `q`:
//!
//! ```text
//! limit = max(floor, R·(1 − clamp((q − 1 ms) / (w·25 ms), 0, 0.5)))
//! ```
//!
//! # When there is a limit
//!
//! | From | To | When |
//! |---|---|---|
//! | [`Phase::Free`] | [`Phase::Limited`] | The sender is steadily busy, and sees congestion |
//! | [`Phase::Limited`] | [`Phase::Free`] | It often has nothing to send, or `R` has outgrown what it can use |
//! | [`Phase::Limited`] | [`Phase::Competing`] | Holding back does not shorten the queue, so an ungoverned sender takes all that it gives up |
//! | [`Phase::Competing`] | either of the others | The wall clock reaches the next time to try again |
//!
//! `docs/governor.md` has the measurements behind these rules.

#[cfg(test)]
mod tests;

/// The `g` of the law. With it, `α` follows the signal within about four observations.
const SMOOTHING_WEIGHT: f64 = 0.25;

/// The least step, as a share of the reference for each second. It undoes a halving in a second.
const STEP_SHARE_PER_SECOND: f64 = 0.5;
/// On TCP, this share of the distance between `R` and the reference comes on top for each second, which is
/// half of it for each observation. So `R` is soon back after another job's burst, lingers where the link
/// was full before, and soon takes what a job that ended has left.
const DISTANCE_SHARE_PER_SECOND: f64 = 100.0;
/// A queue shows only after a few observations. This keeps a stream's overshoot in each to a sixteenth.
const MAX_STEP_SHARE_PER_SECOND: f64 = 12.0;
/// A job that keeps a link busy waits for a round trip every few milliseconds at most, and so has about
/// this sensitivity at most. With more weight it would only lengthen the queue for everyone.
const MAX_WEIGHTED_SENSITIVITY: f64 = 10.0;
/// After this long without congestion the link has room, and the step grows.
const CALM_SECONDS: f64 = 0.25;
/// It grows by this many times itself for each further second, so that no limit outlasts one.
const STEP_GROWTH_PER_SECOND: f64 = 20.0;
/// A rate of this many times what the sender reaches holds nothing back.
const SLACK_RATE_FACTOR: f64 = 1.5;

/// A sender is limited only after it was busy at this many observations in a row. One with pauses
/// does not fill the link, and its round trips measure delayed acknowledgements.
const MIN_BUSY_OBSERVATIONS: u32 = 10;
/// A sender whose data ran out this soon under a limit sends in bursts, and a limit only delays it.
const MAX_BURST_SECONDS: f64 = 0.3;
/// For this long afterwards, it is limited only if it stays busy for longer than a burst.
const BURST_MEMORY_SECONDS: f64 = 2.0;
/// The least signal at which a limit is set. Weaker ones come and go on an idle network.
const MIN_ONSET_SIGNAL: f64 = 0.2;
/// The first `R` over the reference, which may have been measured low.
const FIRST_RATE_FACTOR: f64 = 1.15;

/// Under congestion, what gets through is the sender's share of the link. A cut goes no lower than
/// this much of it, or the link would idle once its queue is gone.
const MIN_SHARE_OF_THROUGHPUT: f64 = 0.95;
/// A queue below this share of its last reading is draining, and needs no further cut.
const DRAINING_QUEUE_SHARE: f64 = 0.95;
/// On TCP, `R` keeps this share of the reference, so that it never starves beside ungoverned senders.
const LOSSY_FLOOR_SHARE: f64 = 0.3;
/// On InfiniBand, `R` loses at most this many times the deepest single cut, `1 / (2 + c)`.
const LOSSLESS_MAX_CUTS: f64 = 0.9;

/// A queue up to this long keeps the link full, and is left alone.
const TARGET_QUEUE_SECONDS: f64 = 0.001;
/// A stream drains the rest in about this time, which is five observations.
const DRAIN_SECONDS: f64 = 0.025;
/// Draining takes at most this share of `R`.
const MAX_DRAIN_SHARE: f64 = 0.5;

/// A queue that this long of holding back has not shortened is someone else's.
const GIVE_UP_SECONDS: f64 = 0.25;
/// A queue has given way if it falls below this share of its peak.
const YIELDED_QUEUE_SHARE: f64 = 0.6;
/// Time counts towards giving up in proportion to the signal, but at least this much. A short queue may
/// be that of a sensitive job, which gives way slowly.
const MIN_GIVE_UP_WEIGHT: f64 = 0.25;
/// If all who fill a queue hold back, it is gone within this time.
const TRIAL_SECONDS: f64 = 0.1;
/// Senders that have given up try again at multiples of this on the wall clock. So they try together
/// without communicating, and none takes another for ungoverned for long.
const RETRY_PERIOD_SECONDS: f64 = 2.0;

/// The time constants of the two mean rates: a few observations, and a few dozen.
const RECENT_RATE_SECONDS: f64 = 0.03;
const STEADY_RATE_SECONDS: f64 = 0.15;

/// How a network answers congestion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    /// It queues and drops, as under TCP. An ungoverned sender takes all that others leave.
    Lossy,
    /// It stops the senders, as InfiniBand does.
    Lossless,
}

/// What was seen of a path since the last observation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Observation {
    /// The length of that period.
    pub seconds: f64,
    /// The wall clock at its end, in seconds.
    pub clock: f64,
    /// The bytes that this sender got through.
    pub bytes: f64,
    /// Whether it has data on the way or waiting.
    pub is_busy: bool,
    /// Congestion, from 0 for none to 1.
    pub signal: f64,
    /// The seconds that data queues for, where that is known.
    pub queue: f64,
}

/// An exponentially weighted mean of the throughput.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct MeanRate {
    bytes: f64,
    seconds: f64,
}

impl MeanRate {
    fn add(&mut self, seen: &Observation, time_constant: f64) {
        let kept = (-seen.seconds / time_constant).exp();
        self.bytes = kept * self.bytes + seen.bytes;
        self.seconds = kept * self.seconds + seen.seconds;
    }

    fn bytes_per_second(self) -> f64 {
        if self.seconds > 0.0 { self.bytes / self.seconds } else { 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Free,
    Limited(Limit),
    /// Without a limit, since holding back did not help, until this time on the wall clock.
    Competing {
        until: f64,
    },
}

impl Phase {
    fn competing_from(clock: f64) -> Phase {
        Phase::Competing { until: (clock / RETRY_PERIOD_SECONDS).ceil() * RETRY_PERIOD_SECONDS }
    }
}

/// The state while there is a limit. Rates are bytes a second, and the rest are seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Limit {
    /// The `R` of the law.
    rate: f64,
    /// The rate before the limit, or the highest that was kept up since.
    reference: f64,
    /// The last reading of the queue.
    queue: f64,
    /// For how long there has been no congestion.
    calm_for: f64,
    /// How long it still takes until the last cut can show in the signal.
    next_cut_in: f64,
    /// The longest queue since it last gave way.
    peak_queue: f64,
    /// For how long it has not given way, although the sender held back as hard as it may.
    in_vain_for: f64,
}

/// The state of the law for one path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Control {
    /// The `c` of the law.
    sensitivity: f64,
    fabric: Fabric,
    phase: Phase,
    /// The `α` of the law.
    alpha: f64,
    /// A bit for each recent observation at which the sender was busy, the latest lowest.
    busy_history: u16,
    /// The seconds since it last had nothing to send.
    busy_for: f64,
    /// The seconds since it last had no limit.
    limited_for: f64,
    /// The seconds for which it still counts as one that sends in bursts.
    bursty_for: f64,
    recent_rate: MeanRate,
    steady_rate: MeanRate,
}

impl Control {
    /// A sender without a limit. A sensitivity below 0 counts as 0.
    pub fn new(sensitivity: f64, fabric: Fabric) -> Control {
        Control {
            sensitivity: sensitivity.max(0.0),
            fabric,
            phase: Phase::Free,
            alpha: 0.0,
            busy_history: 0,
            busy_for: 0.0,
            limited_for: 0.0,
            bursty_for: 0.0,
            recent_rate: MeanRate::default(),
            steady_rate: MeanRate::default(),
        }
    }

    /// The state after one more observation.
    #[must_use]
    pub fn step(mut self, seen: &Observation) -> Control {
        self.observe(seen);
        self.phase = match self.phase {
            // A sender that often has nothing to send does not fill the link.
            Phase::Limited(_) if self.busy_history.count_ones() < MIN_BUSY_OBSERVATIONS => {
                if self.limited_for < MAX_BURST_SECONDS && self.fabric == Fabric::Lossy {
                    self.bursty_for = BURST_MEMORY_SECONDS;
                }
                Phase::Free
            }
            Phase::Limited(limit) => self.adjust(limit, seen),
            // The range has a start too, since the clock may have been set back.
            Phase::Competing { until }
                if (until - RETRY_PERIOD_SECONDS..until).contains(&seen.clock) =>
            {
                self.phase
            }
            Phase::Free | Phase::Competing { .. } => self.limit_if_congested(seen),
        };
        self
    }

    /// For a sender that may never have seen the queue empty, and so cannot measure it: it holds back
    /// only for as long as governed senders need to empty a queue.
    #[must_use]
    pub(crate) fn on_trial(mut self, clock: f64) -> Control {
        if self.is_limited() && self.limited_for > TRIAL_SECONDS {
            self.phase = Phase::competing_from(clock);
        }
        self
    }

    /// The bytes a second to keep to, if any.
    pub fn limit(&self) -> Option<f64> {
        let Phase::Limited(limit) = self.phase else { return None };
        let excess_queue = limit.queue - TARGET_QUEUE_SECONDS;
        let drain_share =
            (excess_queue / (DRAIN_SECONDS * self.weight())).clamp(0.0, MAX_DRAIN_SHARE);
        Some((limit.rate * (1.0 - drain_share)).max(self.floor_share() * limit.reference))
    }

    /// While there is a limit, the bytes a second that the sender is known to reach without one.
    pub fn reference(&self) -> Option<f64> {
        let Phase::Limited(limit) = self.phase else { return None };
        Some(limit.reference)
    }

    /// The share of the [reference](Control::reference) that the limit never goes below.
    pub fn floor_share(&self) -> f64 {
        match self.fabric {
            Fabric::Lossy => LOSSY_FLOOR_SHARE,
            // No queue shows there that holding back is in vain, so only the floor protects the job.
            Fabric::Lossless => 1.0 - LOSSLESS_MAX_CUTS / (2.0 + self.sensitivity),
        }
    }

    /// Whether the sender is limited or was busy at one of the last two observations, and so must be
    /// observed closely.
    pub fn is_active(&self) -> bool {
        self.busy_history & 0b11 != 0 || self.is_limited()
    }

    /// The `w` of the law, which is 1 for a stream.
    fn weight(&self) -> f64 {
        1.0 + self.sensitivity.min(MAX_WEIGHTED_SENSITIVITY) / 2.0
    }

    /// The step, as a share of the reference for each second.
    fn step_share_per_second(&self, limit: &Limit) -> f64 {
        // Ports are read more rarely, and show no queue that would stop an overshoot early.
        if self.fabric == Fabric::Lossless {
            return STEP_SHARE_PER_SECOND;
        }
        let distance = (limit.rate / limit.reference - 1.0).abs();
        let share = STEP_SHARE_PER_SECOND * self.weight() + DISTANCE_SHARE_PER_SECOND * distance;
        share.min(MAX_STEP_SHARE_PER_SECOND) * self.weight().sqrt()
    }

    fn is_limited(&self) -> bool {
        matches!(self.phase, Phase::Limited(_))
    }

    /// Updates the means and the timers.
    fn observe(&mut self, seen: &Observation) {
        self.alpha += SMOOTHING_WEIGHT * (seen.signal - self.alpha);
        let was_busy = self.busy_history & 1 == 1;
        self.busy_history = self.busy_history << 1 | u16::from(seen.is_busy);
        if was_busy || self.is_limited() {
            self.recent_rate.add(seen, RECENT_RATE_SECONDS);
            self.steady_rate.add(seen, STEADY_RATE_SECONDS);
        } else {
            // A period that began idle would understate what the sender can do.
            self.recent_rate = MeanRate::default();
            self.steady_rate = MeanRate::default();
        }
        self.busy_for = if seen.is_busy { self.busy_for + seen.seconds } else { 0.0 };
        self.limited_for = if self.is_limited() { self.limited_for + seen.seconds } else { 0.0 };
        self.bursty_for -= seen.seconds;
    }

    fn limit_if_congested(&self, seen: &Observation) -> Phase {
        let reference = self.steady_rate.bytes_per_second();
        let may_be_burst = self.bursty_for > 0.0 && self.busy_for < MAX_BURST_SECONDS;
        let is_steadily_busy = self.busy_history.trailing_ones() >= MIN_BUSY_OBSERVATIONS;
        if may_be_burst || !is_steadily_busy || seen.signal < MIN_ONSET_SIGNAL || reference <= 0.0 {
            return Phase::Free;
        }
        Phase::Limited(Limit {
            rate: FIRST_RATE_FACTOR * reference,
            reference,
            queue: seen.queue,
            // The queue is drained first. What is then left says whether the rate is too high.
            next_cut_in: seen.queue / MAX_DRAIN_SHARE,
            ..Limit::default()
        })
    }

    fn adjust(&self, mut limit: Limit, seen: &Observation) -> Phase {
        limit.reference = limit.reference.max(self.steady_rate.bytes_per_second());
        let is_draining = seen.queue < DRAINING_QUEUE_SHARE * limit.queue;
        limit.queue = seen.queue;
        limit.next_cut_in -= seen.seconds;
        if seen.signal <= 0.0 {
            return raise(limit, self.step_share_per_second(&limit), seen);
        }

        limit.calm_for = 0.0;
        if !is_draining && limit.next_cut_in <= 0.0 {
            limit.rate = self.cut(limit.rate);
            limit.next_cut_in = seen.queue;
        }
        let floor = self.floor_share() * limit.reference;
        limit.rate = limit.rate.max(floor);

        let holds_back_fully = seen.signal >= 1.0 || limit.rate <= floor;
        limit.peak_queue = limit.peak_queue.max(seen.queue);
        // A queue that comes and goes is that of a job with bursts, which is worth protecting.
        let has_yielded = seen.queue < YIELDED_QUEUE_SHARE * limit.peak_queue;
        if self.fabric == Fabric::Lossy && holds_back_fully && !has_yielded {
            limit.in_vain_for += seen.seconds * seen.signal.max(MIN_GIVE_UP_WEIGHT);
        } else {
            limit.peak_queue = seen.queue;
            limit.in_vain_for = 0.0;
        }
        if limit.in_vain_for > GIVE_UP_SECONDS {
            return Phase::competing_from(seen.clock);
        }
        Phase::Limited(limit)
    }

    /// `R·(1 − α / (2 + c))`, kept near what gets through.
    fn cut(&self, rate: f64) -> f64 {
        let recent = self.recent_rate.bytes_per_second();
        let throughput = self.steady_rate.bytes_per_second().max(recent);
        // Cutting a rate that is far above the throughput would change nothing.
        let binding_rate = rate.min(SLACK_RATE_FACTOR * throughput);
        let cut_rate = binding_rate * (1.0 - self.alpha / (2.0 + self.sensitivity));
        cut_rate.max(rate.min(MIN_SHARE_OF_THROUGHPUT * recent))
    }
}

/// `R + step`. A limit that has long held nothing back is lifted.
fn raise(mut limit: Limit, step_share: f64, seen: &Observation) -> Phase {
    limit.calm_for += seen.seconds;
    limit.peak_queue = 0.0;
    limit.in_vain_for = 0.0;
    let growth = 1.0 + STEP_GROWTH_PER_SECOND * (limit.calm_for - CALM_SECONDS).max(0.0);
    limit.rate += step_share * growth * limit.reference * seen.seconds;
    if limit.calm_for > CALM_SECONDS && limit.rate > SLACK_RATE_FACTOR * limit.reference {
        return Phase::Free;
    }
    Phase::Limited(limit)
}
