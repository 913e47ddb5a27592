//! How many segments a connection may have under way, as Linux's CUBIC decides while it loses none.
//!
//! The window starts at ten segments and doubles with each round trip, in *slow start*. That ends when
//! the path is full, and from then on the window grows by a twentieth a round trip. It grows only while the
//! sender uses it. The constants are the kernel's, from `tcp_cubic.c` and `tcp_output.c`.
//!
//! The kernel guesses when the path is full (HyStart). With data in both directions the guess hangs on
//! microseconds, and may leave one side twice the window of the other. So a replay can do either: guess as
//! the kernel does, or end slow start where the guess is meant to.

use laggard_model::Nanos;

use super::{FIRST_WINDOW_BYTES, MAX_WINDOW_BYTES, SEGMENT_BYTES, SEGMENTS_PER_ACKNOWLEDGEMENT};
use crate::network::NetworkModel;

const FIRST_SEGMENTS: u32 = FIRST_WINDOW_BYTES as u32 / SEGMENT_BYTES;
const MAX_SEGMENTS: u32 = MAX_WINDOW_BYTES as u32 / SEGMENT_BYTES;
/// Before the first loss, the window grows by one for this many acknowledged segments.
const SEGMENTS_PER_STEP: u32 = 20;
/// A smaller window stays in slow start: `hystart_low_window`.
const MIN_HYSTART_SEGMENTS: u32 = 16;
/// Acknowledgements that are no further apart are one train: `hystart_ack_delta_us`.
const MAX_TRAIN_GAP_NANOS: Nanos = 2_000_000;
/// What a train may be longer by, since acknowledgements are held back.
const TRAIN_ALLOWANCE_NANOS: Nanos = 1_000_000;
/// Slow start ends if the quickest of this many round trips has grown by an eighth, within these bounds.
const HYSTART_SAMPLES: u32 = 8;
const MIN_HYSTART_DELAY_NANOS: Nanos = 4_000_000;
const MAX_HYSTART_DELAY_NANOS: Nanos = 16_000_000;
/// The retransmission timeout is this much over a round trip. Each one spent idle halves the window.
const MIN_TIMEOUT_NANOS: Nanos = 200_000_000;

/// One round trip of slow start.
#[derive(Clone, Copy, Default)]
struct Round {
    /// It is over when more than this is acknowledged.
    last_byte: u64,
    start: Nanos,
    train_end: Nanos,
    samples: u32,
    least_round_trip: Nanos,
}

/// What an acknowledgement tells the sender.
pub(super) struct Acknowledgement {
    pub time: Nanos,
    pub segments: u32,
    pub round_trip: Nanos,
    /// The bytes that have arrived, and those that were sent, since the connection began.
    pub arrived: u64,
    pub sent: u64,
}

#[derive(Clone)]
pub(super) struct Window {
    pub segments: u32,
    /// Below this, it is in slow start.
    threshold: u32,
    /// The acknowledged segments that count towards the next step.
    credit: u32,
    uses_hystart: bool,
    least_round_trip: Nanos,
    round: Round,
    /// The most segments that were under way lately, whether the window held any back then, and the
    /// byte with whose arrival that is forgotten.
    most_used: u32,
    was_full: bool,
    usage_ends: u64,
}

impl Window {
    pub fn new(network: &NetworkModel) -> Window {
        let round_trip = 2.0 * network.latency as f64 + TRAIN_ALLOWANCE_NANOS as f64;
        let on_path = round_trip / (network.slowest_per_byte() * f64::from(SEGMENT_BYTES));
        // The acknowledgement that shows a train still counts.
        let full = (on_path as u32)
            .clamp(MIN_HYSTART_SEGMENTS + SEGMENTS_PER_ACKNOWLEDGEMENT, MAX_SEGMENTS);
        Window {
            segments: if network.starts_slowly { FIRST_SEGMENTS } else { MAX_SEGMENTS },
            threshold: if network.uses_hystart { MAX_SEGMENTS } else { full },
            uses_hystart: network.uses_hystart,
            credit: 0,
            least_round_trip: Nanos::MAX,
            round: Round::default(),
            most_used: 0,
            was_full: false,
            usage_ends: 0,
        }
    }

    /// Notes how much of it is in use, after the sender has sent all that it can.
    pub fn note_usage(&mut self, in_flight: u32, arrived: u64, sent: u64) {
        let is_full = in_flight >= self.segments;
        if arrived >= self.usage_ends || is_full || !self.was_full && in_flight > self.most_used {
            self.most_used = in_flight;
            self.was_full = is_full;
            self.usage_ends = sent;
        }
    }

    /// Shrinks it after a time in which nothing was sent.
    pub fn restart_after(&mut self, idle: Nanos) {
        let timeouts = idle / MIN_TIMEOUT_NANOS.saturating_add(self.least_round_trip);
        if timeouts > 0 {
            self.threshold = self.threshold.max(3 * self.segments / 4);
            self.segments = (self.segments >> timeouts.min(31)).max(FIRST_SEGMENTS);
        }
    }

    pub fn acknowledge(&mut self, ack: &Acknowledgement) {
        self.least_round_trip = self.least_round_trip.min(ack.round_trip);
        if self.uses_hystart && self.segments < self.threshold && self.is_path_full(ack) {
            self.threshold = self.segments;
        }
        if self.segments < self.threshold {
            if self.was_full || self.segments < 2 * self.most_used {
                self.segments = (self.segments + ack.segments).min(self.threshold);
            }
        } else if self.was_full {
            self.credit += ack.segments;
            self.segments = (self.segments + self.credit / SEGMENTS_PER_STEP).min(MAX_SEGMENTS);
            self.credit %= SEGMENTS_PER_STEP;
        }
    }

    /// HyStart: whether acknowledgements have come in a train for half a round trip, or a queue has formed.
    fn is_path_full(&mut self, ack: &Acknowledgement) -> bool {
        if ack.arrived > self.round.last_byte {
            self.round = Round {
                last_byte: ack.sent,
                start: ack.time,
                train_end: ack.time,
                samples: 0,
                least_round_trip: Nanos::MAX,
            };
        }
        if self.segments < MIN_HYSTART_SEGMENTS {
            return false;
        }
        let least = self.least_round_trip;
        let round = &mut self.round;
        if ack.time - round.train_end <= MAX_TRAIN_GAP_NANOS {
            round.train_end = ack.time;
        }
        round.least_round_trip = round.least_round_trip.min(ack.round_trip);
        round.samples += 1;
        let allowed_delay = (least / 8).clamp(MIN_HYSTART_DELAY_NANOS, MAX_HYSTART_DELAY_NANOS);
        round.train_end - round.start > least.saturating_add(TRAIN_ALLOWANCE_NANOS) / 2
            || round.samples > HYSTART_SAMPLES && round.least_round_trip - least > allowed_delay
    }
}
