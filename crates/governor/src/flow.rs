//! The law on one TCP connection. Its signal is the round-trip time above the least one.

use std::time::Instant;

use laggard_host::{Socket, TcpState};

use crate::Moment;
use crate::law::{Control, Fabric, Observation};

/// Up to this much above the least, a round trip is the hosts' own noise.
const NOISE_SECONDS: f64 = 400e-6;
/// On a long path, the noise is this share of the least round trip instead.
const NOISE_SHARE: f64 = 0.125;
/// A queue this long gives the full signal.
const FULL_SIGNAL_QUEUE_SECONDS: f64 = 2e-3;
/// Any queue gives this signal, and so a real cut. Otherwise the link would stay at the edge of
/// congestion.
const MIN_SIGNAL: f64 = 0.1;
/// With fewer segments on the way, the receiver delays its acknowledgement, and the round-trip time
/// measures that and not the network.
const MIN_SEGMENTS_IN_FLIGHT: u32 = 4;
/// The weight that the rate of acknowledgements keeps from one reading to the next: it follows about
/// the last three.
const ACK_RATE_DECAY: f64 = 0.7;
/// A longer least round trip may be a queue that ungoverned senders keep full. No cluster is that far
/// across.
const STANDING_QUEUE_MICROSECONDS: u64 = 4000;
/// Beside such a queue, TCP takes about this many round trips to win its share, and it wins nothing
/// while it is paced.
const SETTLING_ROUND_TRIPS: u64 = 200;

/// The fields of an [`Observation`] that a round-trip time gives.
#[derive(Clone, Copy, Default)]
pub(crate) struct Congestion {
    pub signal: f64,
    pub queue: f64,
}

impl Congestion {
    /// All are seconds. `ack_delay` is how long a segment waits at the receiver, to be acknowledged
    /// together with later ones.
    pub fn of_round_trip(round_trip: f64, least: f64, ack_delay: f64) -> Congestion {
        let queue = round_trip - least - NOISE_SECONDS.max(NOISE_SHARE * least) - ack_delay;
        if queue > 0.0 {
            Congestion { signal: (MIN_SIGNAL + queue / FULL_SIGNAL_QUEUE_SECONDS).min(1.0), queue }
        } else {
            Congestion::default()
        }
    }
}

/// What a connection's limit did between two observations.
#[derive(Clone, Copy, Default)]
pub(crate) struct LimitEffect {
    pub is_limited: bool,
    /// The share of the time that the sender would have saved at its reference rate. Single periods
    /// scatter to both sides of 0.
    pub lost_share: f64,
}

impl LimitEffect {
    fn of(control: &Control, seen: &Observation) -> LimitEffect {
        let Some(reference) = control.reference() else { return LimitEffect::default() };
        let lost_share = 1.0 - seen.bytes / (reference * seen.seconds.max(1e-6));
        LimitEffect { is_limited: true, lost_share: if seen.is_busy { lost_share } else { 0.0 } }
    }
}

#[derive(Clone, Copy)]
struct FlowReading {
    time: Instant,
    state: TcpState,
}

/// One connection. Dropping it lifts its limit.
pub(crate) struct Flow {
    socket: Socket,
    pub control: Control,
    last_reading: Option<FlowReading>,
    /// The recent acknowledgements, and the seconds that they came in. A receiver that reads rarely
    /// sends few.
    recent_acks: f64,
    recent_seconds: f64,
    /// Whether the last reading showed a queue.
    was_queued: bool,
    /// While the socket is paced, the limit that it had before.
    own_limit: Option<u64>,
    /// Whether the kernel keeps to the limit. Otherwise sends must be spaced.
    pub is_paced: bool,
}

impl Flow {
    pub fn new(socket: Socket, sensitivity: f64, is_paced: bool) -> Flow {
        Flow {
            socket,
            control: Control::new(sensitivity, Fabric::Lossy),
            last_reading: None,
            recent_acks: 0.0,
            recent_seconds: 0.0,
            was_queued: false,
            own_limit: None,
            is_paced,
        }
    }

    /// The bytes that waited in the socket when it was last read.
    pub fn unsent(&self) -> f64 {
        self.last_reading.map_or(0.0, |reading| reading.state.unsent.into())
    }

    /// Observes and acts. `was_spaced` says that sends were held back since the last time. Gives
    /// `None` once the connection is closed.
    pub fn turn(&mut self, now: Moment, was_spaced: bool) -> Option<LimitEffect> {
        let state = self.socket.state()?;
        let Some(last) = self.last_reading.replace(FlowReading { time: now.instant, state }) else {
            return Some(LimitEffect::default());
        };
        let seen = self.observe(&last, &state, now, was_spaced);
        let effect = LimitEffect::of(&self.control, &seen);
        self.control = self.control.step(&seen);
        let least = u64::from(state.least_round_trip_us.unwrap_or(0));
        if least > STANDING_QUEUE_MICROSECONDS && state.busy_us < SETTLING_ROUND_TRIPS * least {
            self.control = self.control.on_trial(now.clock);
        }
        self.pace(self.control.limit().filter(|_| self.is_paced));
        Some(effect)
    }

    fn observe(
        &mut self,
        last: &FlowReading,
        state: &TcpState,
        now: Moment,
        was_spaced: bool,
    ) -> Observation {
        let seconds = (now.instant - last.time).as_secs_f64();
        let bytes = state.delivered.saturating_sub(last.state.delivered) as f64;

        let acks = state.segments_received.wrapping_sub(last.state.segments_received);
        self.recent_acks = ACK_RATE_DECAY * self.recent_acks + f64::from(acks);
        self.recent_seconds = ACK_RATE_DECAY * self.recent_seconds + seconds;
        let rate = self.control.limit().unwrap_or(bytes / seconds);
        let between_segments = f64::from(state.segment_bytes) / rate.max(1.0);
        let between_acks = self.recent_seconds / self.recent_acks.max(1.0);
        let ack_delay = between_segments.max(between_acks - between_segments);

        // A receiver that does not read also delays its acknowledgements, which is no congestion.
        let is_receiver_slow = state.window_limited_us > last.state.window_limited_us;
        let congestion = match state.least_round_trip_us {
            Some(least) if !is_receiver_slow => {
                let round_trip = f64::from(state.round_trip_us) / 1e6;
                Congestion::of_round_trip(round_trip, f64::from(least) / 1e6, ack_delay)
            }
            _ => Congestion::default(),
        };
        // A host that was slow for a moment lengthens one reading. A queue is still there at the next.
        let Congestion { signal, queue } =
            if self.was_queued { congestion } else { Congestion::default() };
        self.was_queued = congestion.signal > 0.0;

        let has_data = state.unsent > 0 || state.segments_in_flight >= MIN_SEGMENTS_IN_FLIGHT;
        // Spacing holds data back in the program, where the socket does not see it.
        let is_held_by_spacer = !self.is_paced && was_spaced && bytes > 0.0;
        let is_busy = (has_data && !is_receiver_slow) || is_held_by_spacer;
        Observation { seconds, clock: now.clock, bytes, is_busy, signal, queue }
    }

    /// Sets the kernel's pacing, never above the socket's own limit. `None` gives that one back.
    fn pace(&mut self, limit: Option<f64>) {
        let Some(limit) = limit else {
            // If that fails, as for lack of a descriptor, the next turn tries again.
            self.own_limit.take_if(|own| self.socket.set_pacing(*own));
            return;
        };
        self.own_limit = self.own_limit.or_else(|| self.socket.pacing());
        self.is_paced =
            self.own_limit.is_some_and(|own| self.socket.set_pacing(own.min(limit as u64).max(1)));
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.pace(None);
    }
}

#[test]
fn a_socket_gets_its_own_limit_back() {
    use std::os::fd::AsRawFd;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let socket = Socket::at(stream.as_raw_fd()).unwrap();
    assert!(socket.set_pacing(5000));
    let mut flow = Flow::new(socket, 0.0, true);
    let mut after = |limit| {
        flow.pace(limit);
        socket.pacing().unwrap()
    };
    assert_eq!([Some(1e3), Some(1e6), None, Some(2e3)].map(&mut after), [1000, 5000, 5000, 2000]);
    drop(flow);
    assert_eq!(socket.pacing(), Some(5000));
}
