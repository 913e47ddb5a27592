//! Keeps a rank to a rate by the time between its sends.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A shorter wait is carried over to the next send, since a sleep is no more exact than this.
const MIN_WAIT_NANOS: u64 = 100_000;
/// No send is held longer, whatever came before it, so that a limit never looks like a hang.
const MAX_WAIT_NANOS: u64 = 250_000_000;
/// A rank that has overslept may make up for this much.
const MAX_CREDIT_NANOS: u64 = 1_000_000;

/// Shared by a rank's threads. Each send waits for as long as the ones before it take at the limit, so
/// the first never waits. Times are nanoseconds on any one clock.
#[derive(Debug, Default)]
pub struct Spacer {
    /// The bits of an `f64`: the time of a byte at the limit, or 0 without a limit.
    nanos_per_byte: AtomicU64,
    /// When the next send may start.
    next_send: AtomicU64,
    sent: AtomicU64,
    held: AtomicU64,
}

impl Spacer {
    /// One without a limit.
    pub const fn new() -> Spacer {
        Spacer {
            nanos_per_byte: AtomicU64::new(0),
            next_send: AtomicU64::new(0),
            sent: AtomicU64::new(0),
            held: AtomicU64::new(0),
        }
    }

    /// Sets the bytes a second to keep to.
    pub fn set_limit(&self, limit: Option<f64>) {
        self.nanos_per_byte.store(limit.map_or(0.0, |limit| 1e9 / limit).to_bits(), Relaxed);
        if limit.is_none() {
            self.next_send.store(0, Relaxed);
        }
    }

    /// Whether there is a limit. Without one, the time need not be read.
    #[inline]
    pub fn is_limited(&self) -> bool {
        self.nanos_per_byte.load(Relaxed) != 0
    }

    /// How long a send must wait at `now`.
    pub fn wait(&self, now: u64) -> Option<u64> {
        let wait = self.next_send.load(Relaxed).saturating_sub(now).min(MAX_WAIT_NANOS);
        (wait >= MIN_WAIT_NANOS && self.is_limited()).then_some(wait)
    }

    /// Counts a send. `began` is its start, where there was a limit then.
    #[inline]
    pub fn charge(&self, bytes: u64, began: Option<u64>) {
        self.sent.fetch_add(bytes, Relaxed);
        if let Some(began) = began {
            let duration = self.time_at_limit(bytes as f64);
            let _ = self.next_send.fetch_update(Relaxed, Relaxed, |next_send| {
                let start = next_send.max(began.saturating_sub(MAX_CREDIT_NANOS));
                Some((start + duration).min(began + MAX_WAIT_NANOS))
            });
        }
    }

    /// Holds sends for as long as `bytes`, which still wait in the sockets, take at the limit.
    pub fn owe(&self, bytes: f64, now: u64) {
        self.next_send.fetch_max(now + self.time_at_limit(bytes), Relaxed);
    }

    fn time_at_limit(&self, bytes: f64) -> u64 {
        ((bytes * f64::from_bits(self.nanos_per_byte.load(Relaxed))) as u64).min(MAX_WAIT_NANOS)
    }

    /// Counts time that a send has waited.
    pub fn note_held(&self, nanoseconds: u64) {
        self.held.fetch_add(nanoseconds, Relaxed);
    }

    /// All bytes so far.
    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    /// All waiting so far.
    pub fn held(&self) -> u64 {
        self.held.load(Relaxed)
    }
}

#[test]
fn sends_keep_to_the_rate_and_none_waits_long() {
    let seconds_for = |limit, sizes: &[u64]| {
        let spacer = Spacer::new();
        let mut now = 1 << 40;
        spacer.set_limit(limit);
        for &bytes in sizes {
            now += spacer.wait(now).unwrap_or(0);
            spacer.charge(bytes, Some(now));
        }
        spacer.set_limit(None);
        assert_eq!(spacer.wait(now), None);
        (now - (1 << 40)) as f64 / 1e9
    };
    assert!((seconds_for(Some(1e6), &[10; 100_000]) - 1.0).abs() < 0.002);
    assert!((seconds_for(Some(1e6), &[100_000; 11]) - 1.0).abs() < 0.002);
    assert!(seconds_for(Some(1.0), &[u64::MAX / 4, 1]) <= 0.25);
    assert_eq!(seconds_for(None, &[1 << 30; 9]), 0.0);
}
