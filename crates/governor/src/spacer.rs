//! Keeps a rank to a rate by the time between its sends.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A hold of fewer nanoseconds than this is carried over to the next send.
const SHORTEST: u64 = 100_000;
/// No send is held longer, whatever came before it.
const LONGEST: u64 = 250_000_000;
/// A rank that has overslept may make up for this much.
const CREDIT: u64 = 1_000_000;

/// Shared by a rank's threads. Each send waits until the ones before it are paid for, so the first
/// never waits. Times are nanoseconds on any one clock.
#[derive(Debug, Default)]
pub struct Spacer {
    /// The bits of an `f64`: the nanoseconds that a byte costs, or 0 without a limit.
    cost: AtomicU64,
    paid_at: AtomicU64,
    sent: AtomicU64,
    held: AtomicU64,
}

impl Spacer {
    /// One without a limit.
    pub const fn new() -> Spacer {
        let [cost, paid_at, sent, held] = [const { AtomicU64::new(0) }; 4];
        Spacer { cost, paid_at, sent, held }
    }

    /// Sets the bytes a second to keep to.
    pub fn set_limit(&self, limit: Option<f64>) {
        self.cost.store(limit.map_or(0.0, |limit| 1e9 / limit).to_bits(), Relaxed);
        if limit.is_none() {
            self.paid_at.store(0, Relaxed);
        }
    }

    /// Whether there is a limit. Without one, the time need not be read.
    #[inline]
    pub fn is_limited(&self) -> bool {
        self.cost.load(Relaxed) != 0
    }

    /// How long a send must wait at `now`.
    pub fn wait(&self, now: u64) -> Option<u64> {
        let wait = self.paid_at.load(Relaxed).saturating_sub(now).min(LONGEST);
        (wait >= SHORTEST && self.is_limited()).then_some(wait)
    }

    /// Counts a send. `began` is its start, where there was a limit then.
    #[inline]
    pub fn charge(&self, bytes: u64, began: Option<u64>) {
        self.sent.fetch_add(bytes, Relaxed);
        if let Some(began) = began {
            let cost = self.cost_of(bytes as f64);
            let later = |paid_at: u64| paid_at.max(began.saturating_sub(CREDIT)) + cost;
            let _ = self.paid_at.fetch_update(Relaxed, Relaxed, |paid_at| {
                Some(later(paid_at).min(began + LONGEST))
            });
        }
    }

    /// Holds sends until so many bytes, which still wait to go out, are paid for.
    pub fn owe(&self, bytes: f64, now: u64) {
        self.paid_at.fetch_max(now + self.cost_of(bytes), Relaxed);
    }

    fn cost_of(&self, bytes: f64) -> u64 {
        ((bytes * f64::from_bits(self.cost.load(Relaxed))) as u64).min(LONGEST)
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
        let (spacer, mut now) = (Spacer::new(), 1 << 40);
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
