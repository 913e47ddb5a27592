//! The two ranks in step. Both run the same code, and rank 0 makes every decision.

use std::time::{Duration, Instant};

use laggard_mpi::Channel;
use serde::{Serialize, de::DeserializeOwned};

use super::hooks::Hooks;
use super::marks::now;

/// The size of a small message: one `double`.
pub const SMALL_MESSAGE_BYTES: usize = 8;
/// The tag of ping-pongs, and of the answers to streams.
pub const PING_TAG: i32 = 1;
/// The tag of messages that follow one another with no answer.
pub const STREAM_TAG: i32 = 2;
/// The tag of decisions and results.
const CONTROL_TAG: i32 = 3;

/// A pass lasts about this long, so that most passes meet no timer interrupt.
const PASS_NS: f64 = 200e3;
/// Bounds on the steps of a pass. A step that is longer than a pass goes alone.
const MIN_PASS_STEPS: usize = 4;
const MAX_PASS_STEPS: usize = 512;
/// Cold caches add nothing that shows in a step of this length.
const MAX_WARMED_STEP_NS: f64 = 5e6;

/// The steps of one pass: round trips, or windows of a stream.
#[derive(Clone, Copy)]
pub struct PassLength {
    pub timed: usize,
    /// They go first, and their time is not used.
    pub warm_up: usize,
}

impl PassLength {
    pub fn for_step(step_ns: f64) -> PassLength {
        let min_steps = if step_ns < PASS_NS { MIN_PASS_STEPS } else { 1 };
        let timed = ((PASS_NS / step_ns) as usize).clamp(min_steps, MAX_PASS_STEPS);
        let warm_up = if step_ns < MAX_WARMED_STEP_NS { timed.div_ceil(4) } else { 0 };
        PassLength { timed, warm_up }
    }

    /// Calls `steps` with the count of the warm-up, and then with that of the timed part.
    #[inline(always)]
    pub fn run<T>(self, steps: impl FnMut(usize) -> T) -> T {
        let [_, result] = [self.warm_up, self.timed].map(steps);
        result
    }
}

pub struct Link<'world> {
    pub channel: Channel<'world>,
    pub hooks: Hooks,
    /// Whether this is rank 0.
    pub leads: bool,
    pub tick_ns: f64,
    /// A rough round trip, the same on both ranks, for planning.
    pub trip_ns: f64,
    pub start: Instant,
    pub limit: Duration,
}

impl Link<'_> {
    /// Rank 0's number, on both ranks. Rank 0 does not wait.
    pub fn decide(&self, number: u64) -> u64 {
        let mut bytes = number.to_le_bytes();
        match self.leads {
            true => self.channel.send(&bytes, CONTROL_TAG),
            false => self.channel.receive(&mut bytes, CONTROL_TAG),
        }
        u64::from_le_bytes(bytes)
    }

    /// Whether work of this length would end by the deadline, which is a share of the time limit.
    pub fn has_time(&self, ns: f64, deadline: f64) -> bool {
        self.decide((ns <= self.ns_left(deadline)).into()) != 0
    }

    pub fn ns_left(&self, deadline: f64) -> f64 {
        deadline * self.limit.as_nanos() as f64 - self.start.elapsed().as_nanos() as f64
    }

    /// Repeats `round` once at least, `max_rounds` times at most, and while it ends by the deadline.
    pub fn repeat<T>(
        &self,
        max_rounds: usize,
        deadline: f64,
        mut round: impl FnMut(usize) -> T,
    ) -> Vec<T> {
        let mut results = Vec::new();
        let start = Instant::now();
        loop {
            results.push(round(results.len()));
            let mean_ns = start.elapsed().as_nanos() as f64 / results.len() as f64;
            if results.len() == max_rounds || !self.has_time(mean_ns, deadline) {
                return results;
            }
        }
    }

    /// The values of rank 0 and rank 1, on both.
    pub fn exchange<T: Serialize + DeserializeOwned>(&self, own: T) -> [T; 2] {
        let text = serde_json::to_vec(&own).expect("plain data can be written");
        let send = || {
            self.channel.send(&text.len().to_le_bytes(), CONTROL_TAG);
            self.channel.send(&text, CONTROL_TAG);
        };
        let receive = || {
            let mut length = [0; 8];
            self.channel.receive(&mut length, CONTROL_TAG);
            let mut text = vec![0; usize::from_le_bytes(length)];
            self.channel.receive(&mut text, CONTROL_TAG);
            serde_json::from_slice(&text).expect("both ranks run the same version of Laggard")
        };
        if self.leads {
            send();
            [own, receive()]
        } else {
            let other = receive();
            send();
            [other, own]
        }
    }

    /// The mean length of `trips` round trips, which only rank 0 knows.
    pub fn round_trips(&self, out: &[u8], back: &mut [u8], trips: usize) -> f64 {
        let start = now();
        for _ in 0..trips {
            if self.leads {
                self.channel.send(out, PING_TAG);
                self.channel.receive(back, PING_TAG);
            } else {
                self.channel.receive(back, PING_TAG);
                self.channel.send(out, PING_TAG);
            }
        }
        self.ns_since(start) / trips.max(1) as f64
    }

    pub fn small_trips(&self, trips: usize) -> f64 {
        self.round_trips(&[0; SMALL_MESSAGE_BYTES], &mut [0; SMALL_MESSAGE_BYTES], trips)
    }

    pub fn ns_since(&self, ticks: u64) -> f64 {
        now().saturating_sub(ticks) as f64 * self.tick_ns
    }
}
