//! The two ranks in step. Both run the same code, and rank 0 makes every decision.

use std::time::{Duration, Instant};

use laggard_mpi::Channel;
use serde::{Serialize, de::DeserializeOwned};

use super::hooks::Hooks;
use super::marks::now;

/// The size of a small message.
pub const SMALL: usize = 8;
pub const PING: i32 = 1;
pub const STREAM: i32 = 2;
const CONTROL: i32 = 3;

pub struct Link<'world> {
    pub channel: Channel<'world>,
    pub hooks: Hooks,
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
            true => self.channel.send(&bytes, CONTROL),
            false => self.channel.receive(&mut bytes, CONTROL),
        }
        u64::from_le_bytes(bytes)
    }

    /// Whether work of this length would end within this share of the time limit.
    pub fn has_time(&self, ns: f64, share: f64) -> bool {
        self.decide((ns <= self.ns_left(share)).into()) != 0
    }

    pub fn ns_left(&self, share: f64) -> f64 {
        share * self.limit.as_nanos() as f64 - self.start.elapsed().as_nanos() as f64
    }

    /// Repeats `round` once at least, `most` times at most, and while it ends within that share.
    pub fn repeat<T>(&self, most: usize, share: f64, mut round: impl FnMut(usize) -> T) -> Vec<T> {
        let (mut results, start) = (Vec::new(), Instant::now());
        loop {
            results.push(round(results.len()));
            let mean_ns = start.elapsed().as_nanos() as f64 / results.len() as f64;
            if results.len() == most || !self.has_time(mean_ns, share) {
                return results;
            }
        }
    }

    /// The values of rank 0 and rank 1, on both.
    pub fn exchange<T: Serialize + DeserializeOwned>(&self, own: T) -> [T; 2] {
        let text = serde_json::to_vec(&own).expect("plain data can be written");
        let send = || {
            self.channel.send(&text.len().to_le_bytes(), CONTROL);
            self.channel.send(&text, CONTROL);
        };
        let receive = || {
            let mut length = [0; 8];
            self.channel.receive(&mut length, CONTROL);
            let mut text = vec![0; usize::from_le_bytes(length)];
            self.channel.receive(&mut text, CONTROL);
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

    /// The mean length of so many round trips, which only rank 0 knows.
    pub fn round_trips(&self, out: &[u8], back: &mut [u8], trips: usize) -> f64 {
        let start = now();
        for _ in 0..trips {
            if self.leads {
                self.channel.send(out, PING);
                self.channel.receive(back, PING);
            } else {
                self.channel.receive(back, PING);
                self.channel.send(out, PING);
            }
        }
        self.ns_since(start) / trips.max(1) as f64
    }

    pub fn small_trips(&self, trips: usize) -> f64 {
        self.round_trips(&[0; SMALL], &mut [0; SMALL], trips)
    }

    pub fn ns_since(&self, ticks: u64) -> f64 {
        now().saturating_sub(ticks) as f64 * self.tick_ns
    }

    /// How many steps of this length make a pass, and how many go before it to warm it up. A pass
    /// is short, so that most passes meet no interrupt.
    pub fn pass_length(step_ns: f64) -> (usize, usize) {
        let least = if step_ns < 200e3 { 4 } else { 1 };
        let steps = ((200e3 / step_ns) as usize).clamp(least, 512);
        (steps, if step_ns < 5e6 { steps.div_ceil(4) } else { 0 })
    }
}
