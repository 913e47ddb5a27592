//! The control law: from what was seen of a path, the rate to keep to. It reads no clock and does
//! no I/O.
//!
//! Its core is Netscope's: `α ← (1 − g)α + g·signal`; under congestion `R ← R(1 − α / (2 + c))` for
//! a sensitivity `c`, and otherwise `R` rises by a step. The rest decides when there is an `R`.

#[cfg(test)]
mod tests;

/// The `g` of the law.
const GAIN: f64 = 0.25;
/// The step: this share of the reference rate a second.
const SLOPE: f64 = 0.5;
/// After so many seconds without congestion there is room, and the step grows.
const CALM: f64 = 0.25;
/// A sender is limited only once it has been busy at so many observations in a row.
const STREAK: u32 = 10;
/// A sender whose data ran out within the first of these seconds under a limit sends in bursts.
/// For the second, it is limited again only if it stays busy for longer.
const BURST: (f64, f64) = (0.3, 2.0);
/// The least signal at which a sender is limited.
const ONSET: f64 = 0.2;
/// The first limit over the rate so far, which may have been measured low.
const HEADROOM: f64 = 1.15;
/// Under congestion, what gets through is the sender's share of the link. A cut goes no lower than
/// this much of it, or the link would idle once its queue is gone.
const DEEPEST: f64 = 0.9;
/// What a queue has over the first of these seconds is drained in about the second, on top of the cuts.
const DRAIN: (f64, f64) = (0.001, 0.025);
/// A queue that holding back has not shortened in so many seconds is someone else's.
const PATIENCE: f64 = 0.25;
/// If all who fill a queue hold back, it is gone within so many seconds.
const TRIAL: f64 = 0.1;
/// Senders that have given up try again at multiples of this on the wall clock. So they try
/// together, without a word to each other, and none takes another for ungoverned for long.
const RETRY: f64 = 2.0;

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

/// A rate in which the past fades.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Mean {
    bytes: f64,
    seconds: f64,
}

impl Mean {
    fn add(self, seen: &Observation, memory: f64) -> Mean {
        let kept = (-seen.seconds / memory).exp();
        Mean { bytes: kept * self.bytes + seen.bytes, seconds: kept * self.seconds + seen.seconds }
    }

    fn rate(self) -> f64 {
        if self.seconds > 0.0 { self.bytes / self.seconds } else { 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Free,
    Holding(Hold),
    /// Holding back did not help, so the sender competes until this time on the wall clock.
    Competing(f64),
}

impl Phase {
    fn competing(clock: f64) -> Phase {
        Phase::Competing((clock / RETRY).ceil() * RETRY)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Hold {
    /// The `R` of the law.
    rate: f64,
    /// The rate without a limit, or the highest kept up since.
    reference: f64,
    queue: f64,
    /// Seconds without congestion.
    calm: f64,
    /// Seconds until the last cut can show in the signal.
    blind: f64,
    /// The longest queue since it last gave way, and for how long it has stood.
    longest: f64,
    stuck: f64,
}

/// The state of the law for one path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Control {
    sensitivity: f64,
    fabric: Fabric,
    phase: Phase,
    alpha: f64,
    /// A bit for each recent observation at which the sender was busy, the latest lowest.
    busy: u16,
    /// The seconds since it last had nothing to send, and since it last had no limit.
    busy_for: f64,
    held_for: f64,
    /// The seconds for which it still counts as one that sends in bursts.
    bursty_for: f64,
    recent: Mean,
    steady: Mean,
}

impl Control {
    /// A sender without a limit. A sensitivity below 0 counts as 0.
    pub fn new(sensitivity: f64, fabric: Fabric) -> Control {
        let (recent, steady, sensitivity) =
            (Mean::default(), Mean::default(), sensitivity.max(0.0));
        Control {
            sensitivity,
            fabric,
            phase: Phase::Free,
            alpha: 0.0,
            busy: 0,
            busy_for: 0.0,
            held_for: 0.0,
            bursty_for: 0.0,
            recent,
            steady,
        }
    }

    /// The state after one more observation.
    #[must_use]
    pub fn step(mut self, seen: &Observation) -> Control {
        self.alpha += GAIN * (seen.signal - self.alpha);
        let was_busy = self.busy & 1 == 1;
        self.busy = self.busy << 1 | u16::from(seen.is_busy);
        (self.recent, self.steady) = match was_busy || self.reference().is_some() {
            true => (self.recent.add(seen, 0.03), self.steady.add(seen, 0.15)),
            false => Default::default(),
        };
        self.busy_for = if seen.is_busy { self.busy_for + seen.seconds } else { 0.0 };
        self.held_for = self.reference().map_or(0.0, |_| self.held_for + seen.seconds);
        self.bursty_for -= seen.seconds;
        self.phase = match self.phase {
            // A sender that often has nothing to send does not fill the link.
            Phase::Holding(_) if self.busy.count_zeros() > u16::BITS - STREAK => {
                if self.held_for < BURST.0 && self.fabric == Fabric::Lossy {
                    self.bursty_for = BURST.1;
                }
                Phase::Free
            }
            Phase::Holding(hold) => self.hold(hold, seen),
            // The clock may have been set back.
            Phase::Competing(until) if (until - RETRY..until).contains(&seen.clock) => self.phase,
            _ => self.engage(seen),
        };
        self
    }

    /// The state of a sender that may have come to a standing queue, and so cannot measure it. It holds
    /// back only for as long as governed senders need to empty the queue.
    #[must_use]
    pub(crate) fn on_trial(mut self, clock: f64) -> Control {
        if self.reference().is_some() && self.held_for > TRIAL {
            self.phase = Phase::competing(clock);
        }
        self
    }

    /// The bytes a second to keep to, if any.
    pub fn limit(&self) -> Option<f64> {
        let Phase::Holding(hold) = self.phase else { return None };
        let drained = hold.rate * (1.0 - ((hold.queue - DRAIN.0) / DRAIN.1).clamp(0.0, 0.5));
        Some(drained.max(self.floor_share() * hold.reference))
    }

    /// While there is a limit, the bytes a second that the sender is known to reach without one.
    pub fn reference(&self) -> Option<f64> {
        let Phase::Holding(hold) = self.phase else { return None };
        Some(hold.reference)
    }

    /// The share of the [reference](Control::reference) that the limit never goes below.
    pub fn floor_share(&self) -> f64 {
        match self.fabric {
            Fabric::Lossy => 0.3,
            // With no queue to show that holding back is in vain, only the floor keeps a share.
            Fabric::Lossless => 1.0 - 0.9 / (2.0 + self.sensitivity),
        }
    }

    /// Whether the sender was lately busy or is limited, and so must be observed closely.
    pub fn is_active(&self) -> bool {
        self.busy & 0b11 != 0 || self.reference().is_some()
    }

    fn engage(&self, seen: &Observation) -> Phase {
        let reference = self.steady.rate();
        let is_burst = self.bursty_for > 0.0 && self.busy_for < BURST.0;
        if is_burst || self.busy.trailing_ones() < STREAK || seen.signal < ONSET || reference <= 0.0
        {
            return Phase::Free;
        }
        let (rate, queue) = (HEADROOM * reference, seen.queue);
        // The queue is drained first: what is left then says whether the rate is too high.
        let blind = 2.0 * queue;
        Phase::Holding(Hold { rate, reference, queue, blind, ..Hold::default() })
    }

    fn hold(&self, mut hold: Hold, seen: &Observation) -> Phase {
        hold.reference = hold.reference.max(self.steady.rate());
        let is_draining = seen.queue < 0.95 * std::mem::replace(&mut hold.queue, seen.queue);
        hold.blind -= seen.seconds;
        if seen.signal <= 0.0 {
            (hold.calm, hold.longest, hold.stuck) = (hold.calm + seen.seconds, 0.0, 0.0);
            let haste = 1.0 + 20.0 * (hold.calm - CALM).max(0.0);
            hold.rate += SLOPE * haste * hold.reference * seen.seconds;
            let is_idle_limit = hold.calm > CALM && hold.rate > 1.5 * hold.reference;
            return if is_idle_limit { Phase::Free } else { Phase::Holding(hold) };
        }
        hold.calm = 0.0;
        if !is_draining && hold.blind <= 0.0 {
            let cut = self.alpha / (2.0 + self.sensitivity);
            let cut = hold.rate.min(1.5 * self.steady.rate().max(self.recent.rate())) * (1.0 - cut);
            hold.rate = cut.max(hold.rate.min(DEEPEST * self.recent.rate()));
            hold.blind = seen.queue;
        }
        let floor = self.floor_share() * hold.reference;
        hold.rate = hold.rate.max(floor);

        let is_trying = self.fabric == Fabric::Lossy && (seen.signal >= 1.0 || hold.rate <= floor);
        hold.longest = hold.longest.max(seen.queue);
        // A queue that comes and goes is that of a job with bursts, which is worth protecting.
        if !is_trying || seen.queue < 0.6 * hold.longest {
            (hold.longest, hold.stuck) = (seen.queue, 0.0);
        } else {
            // A short queue may be that of a sensitive job, which gives way slowly.
            hold.stuck += seen.seconds * seen.signal.max(0.25);
        }
        match hold.stuck > PATIENCE {
            true => Phase::competing(seen.clock),
            false => Phase::Holding(hold),
        }
    }
}
