//! Foresees whether a run will fit in the memory budget, so that loading can refuse early.
//!
//! With `read` of the files' `size` bytes read, and `used` bytes taken by what they held,
//!
//! ```text
//! need = fixed + used · size / read
//! ```

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use laggard_model::{Process, Timeline};

// The bytes of each thing in a timeline, with what the analysis adds where about every other
// operation waits.
const BYTES_PER_SEGMENT: usize = 12;
const BYTES_PER_MESSAGE: usize = 72;
const BYTES_PER_COLLECTIVE: usize = 156;
const BYTES_PER_GPU_WORK: usize = 80;
const BYTES_PER_TEAM_EVENT: usize = 60;

/// The start of a file says little of the rest. A forecast is trusted once the budget over this is
/// used.
const BUDGET_TO_TRUSTED_RATIO: u64 = 4;
/// Before that, it must be this many times the budget.
const MIN_EARLY_EXCESS_FACTOR: u64 = 3;
/// It must also rest on this many used bytes, or on a small budget over the ratio.
const MIN_EVIDENCE_BYTES: u64 = 4 << 20;
const BUDGET_TO_EVIDENCE_RATIO: u64 = 16;

/// The input does not fit in [`Scope::memory_budget`](crate::Scope::memory_budget).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the analysis would need about {need} bytes of memory")]
#[non_exhaustive]
pub struct OverBudget {
    /// About how many bytes this process would need.
    pub need: u64,
}

/// The numbers of things in a timeline that take memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contents {
    pub segments: usize,
    pub messages: usize,
    pub collectives: usize,
    pub team_events: usize,
}

impl Contents {
    pub fn of(timeline: &Timeline) -> Contents {
        Contents {
            segments: timeline.times.len(),
            messages: timeline.sends.len()
                + timeline.receives.len()
                + timeline.accesses.len()
                + timeline.locks.len(),
            collectives: timeline.collectives.len() + timeline.epochs.len(),
            team_events: timeline.team_events.len() + timeline.skipped.len(),
        }
    }

    /// What they take to hold and to analyse.
    pub fn estimated_bytes(self) -> u64 {
        (BYTES_PER_SEGMENT * self.segments
            + BYTES_PER_MESSAGE * self.messages
            + BYTES_PER_COLLECTIVE * self.collectives
            + BYTES_PER_TEAM_EVENT * self.team_events) as u64
    }
}

/// What a rank's threads take to hold and to analyse.
pub(crate) fn estimated_bytes(process: &Process) -> u64 {
    let on_gpus: usize = process.gpu_streams.iter().map(|stream| stream.work.len()).sum();
    let threads = process.threads.iter().map(|thread| Contents::of(thread).estimated_bytes());
    threads.sum::<u64>() + (BYTES_PER_GPU_WORK * on_gpus) as u64
}

/// The forecast for all ranks of one worker. All its numbers are bytes.
pub(crate) struct MemoryForecast {
    budget: Option<u64>,
    /// What the ranks take whatever they did.
    fixed: u64,
    size: u64,
    read: AtomicU64,
    used: AtomicI64,
}

/// What a [`MemoryForecast`] has been told of one rank.
#[derive(Default)]
pub(crate) struct RankUsage {
    pub read: u64,
    pub used: u64,
}

impl MemoryForecast {
    pub fn new(budget: Option<u64>, fixed: u64, size: u64) -> MemoryForecast {
        MemoryForecast { budget, fixed, size, read: 0.into(), used: 0.into() }
    }

    /// Notes that a rank has `used` so much, now that so much of its files is `read`.
    pub fn update(&self, rank: &mut RankUsage, read: u64, used: u64) -> Result<(), OverBudget> {
        let Some(budget) = self.budget else { return Ok(()) };
        let more_read = read.saturating_sub(rank.read);
        let more_used = used as i64 - rank.used as i64;
        *rank = RankUsage { read: rank.read + more_read, used };
        let all_read = self.read.fetch_add(more_read, Relaxed) + more_read;
        let all_used = (self.used.fetch_add(more_used, Relaxed) + more_used).max(0) as u64;

        let growth = (self.size as f64 / all_read.max(1) as f64).max(1.0);
        let need = self.fixed.saturating_add((all_used as f64 * growth) as u64);
        let has_evidence = all_used > MIN_EVIDENCE_BYTES.min(budget / BUDGET_TO_EVIDENCE_RATIO);
        let is_plain = need / MIN_EARLY_EXCESS_FACTOR > budget || self.fixed + all_used > budget;
        let is_trusted = all_used > budget / BUDGET_TO_TRUSTED_RATIO || has_evidence && is_plain;
        if need > budget && is_trusted { Err(OverBudget { need }) } else { Ok(()) }
    }
}

#[test]
fn a_dense_start_is_no_reason_to_refuse_but_a_dense_whole_soon_is() {
    const MB: u64 = 1 << 20;
    let forecast = MemoryForecast::new(Some(1000 * MB), 0, 1000 * MB);
    let mut rank = RankUsage::default();
    assert_eq!(forecast.update(&mut rank, 10 * MB, 20 * MB), Ok(()));
    assert_eq!(forecast.update(&mut rank, 500 * MB, 400 * MB), Ok(()));
    assert_eq!(forecast.update(&mut rank, 600 * MB, 900 * MB), Err(OverBudget { need: 1500 * MB }));
    let forecast = MemoryForecast::new(Some(1000 * MB), 0, 1000 * MB);
    let mut rank = RankUsage::default();
    assert_eq!(forecast.update(&mut rank, MB, 5 * MB), Err(OverBudget { need: 5000 * MB }));
}
