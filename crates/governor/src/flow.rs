//! The law on one TCP connection.

use std::time::Instant;

use laggard_host::{Socket, TcpState};

use crate::law::{Control, Fabric, Observation};
use crate::{Moment, Period};

/// Up to so many seconds above the least, a round trip is the hosts' own noise.
const NOISE: f64 = 400e-6;
/// A queue of so many seconds gives the full signal.
const FULL: f64 = 2e-3;
/// With fewer segments on the way, the receiver delays its acknowledgement, and the round-trip time
/// measures that and not the network.
const FEWEST_SEGMENTS: u32 = 4;
/// A least round trip of more microseconds may be a queue that ungoverned senders keep full.
const STANDING_US: u64 = 4000;
/// Beside one, TCP takes about so many round trips to win its share, and wins nothing while it is paced.
const SETTLING_TRIPS: u64 = 200;

/// The signal and the queue, from a round trip, the least one, and the `gap` for which a segment
/// waits at the receiver to be acknowledged with later ones.
pub(crate) fn congestion(round_trip: f64, least: f64, gap: f64) -> (f64, f64) {
    let queue = (round_trip - least - NOISE.max(least / 8.0) - gap).max(0.0);
    // Any queue is answered by a real cut, or the link would stay at the edge of congestion.
    (if queue > 0.0 { (0.1 + queue / FULL).min(1.0) } else { 0.0 }, queue)
}

/// One connection. Dropping it lifts its limit.
pub(crate) struct Flow {
    socket: Socket,
    pub control: Control,
    last: Option<(Instant, TcpState)>,
    /// The recent seconds, and the acknowledgements in them. A receiver that reads rarely sends few.
    answers: (f64, f64),
    was_queued: bool,
    /// While the socket is paced, the limit that it had before.
    own_limit: Option<u64>,
    /// Whether the kernel keeps to the limit. Otherwise sends must be spaced.
    pub is_paced: bool,
}

impl Flow {
    pub fn new(socket: Socket, sensitivity: f64, is_paced: bool) -> Flow {
        let control = Control::new(sensitivity, Fabric::Lossy);
        Flow {
            socket,
            control,
            last: None,
            answers: (0.0, 0.0),
            was_queued: false,
            own_limit: None,
            is_paced,
        }
    }

    /// The bytes that waited in the socket when it was last read.
    pub fn unsent(&self) -> f64 {
        self.last.map_or(0.0, |last| last.1.unsent.into())
    }

    /// Observes and acts. `was_spaced` says that sends were held back since the last time. Gives
    /// `None` once the connection is closed.
    pub fn turn(&mut self, now: Moment, was_spaced: bool) -> Option<Period> {
        let state = self.socket.state()?;
        let Some((then, before)) = self.last.replace((now.instant, state)) else {
            return Some(Period::default());
        };
        let bytes = state.delivered.saturating_sub(before.delivered) as f64;
        // A receiver that does not read also delays its acknowledgements.
        let is_receiver_slow = state.window_limited_us > before.window_limited_us;
        let seconds = (now.instant - then).as_secs_f64();
        let rate = self.control.limit().unwrap_or(bytes / seconds);
        let segment = f64::from(state.segment_bytes) / rate.max(1.0);
        let answers = f64::from(state.segments_received.wrapping_sub(before.segments_received));
        self.answers = (0.7 * self.answers.0 + seconds, 0.7 * self.answers.1 + answers);
        let gap = segment.max(self.answers.0 / self.answers.1.max(1.0) - segment);
        let (signal, queue) = match state.least_round_trip_us.filter(|_| !is_receiver_slow) {
            Some(least) => {
                congestion(f64::from(state.round_trip_us) / 1e6, f64::from(least) / 1e6, gap)
            }
            None => (0.0, 0.0),
        };
        // A host that was slow for a moment lengthens one reading. A queue is still there at the next.
        let was_queued = std::mem::replace(&mut self.was_queued, signal > 0.0);
        let (signal, queue) = if was_queued { (signal, queue) } else { (0.0, 0.0) };
        let has_data = state.unsent > 0 || state.segments_in_flight >= FEWEST_SEGMENTS;
        let is_busy = has_data && !is_receiver_slow || !self.is_paced && was_spaced && bytes > 0.0;
        let seen = Observation { seconds, clock: now.clock, bytes, is_busy, signal, queue };
        let period = Period::under(&self.control, &seen);
        self.control = self.control.step(&seen);
        let least = u64::from(state.least_round_trip_us.unwrap_or(0));
        if least > STANDING_US && state.busy_us < SETTLING_TRIPS * least {
            self.control = self.control.on_trial(now.clock);
        }
        self.pace(self.control.limit().filter(|_| self.is_paced));
        Some(period)
    }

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
