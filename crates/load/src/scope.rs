//! How much of an input one process loads.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use laggard_model::{Nanos, Process, Timeline};
use laggard_workers::Workers;

/// What to load. The default is all of the input, into this process, whatever that takes.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Scope {
    /// Leave out what is before this time, counted from the start of the run.
    pub from: Option<Nanos>,
    /// Leave out what is after this one.
    pub to: Option<Nanos>,
    /// The processes that share the ranks. Each gets a [`Run`](laggard_model::Run) with its own `processes`
    /// and `resources`, and the ids of all agree. Only the first has all the notices.
    pub workers: Workers,
    /// The bytes that this process has for its share and for the analysis of it.
    pub memory_budget: Option<u64>,
}

impl Scope {
    /// The room of a process that has so many ranks: those with none leave it theirs. This is
    /// collective.
    pub(crate) fn room_with(&self, ranks: usize) -> Option<u64> {
        let busy = self.workers.all_gather(ranks > 0).into_iter().filter(|&is| is).count().max(1);
        Some((self.memory_budget? / busy as u64).saturating_mul(self.workers.count() as u64))
    }
}

/// The input does not fit in [`Scope::memory_budget`].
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
            messages: timeline.sends.len() + timeline.receives.len(),
            collectives: timeline.collectives.len() + timeline.epochs.len(),
            team_events: timeline.team_events.len() + timeline.skipped.len(),
        }
    }

    /// Their bytes, with what the analysis adds where about every other operation waits.
    pub fn weight(self) -> u64 {
        (12 * self.segments + 72 * self.messages + 156 * self.collectives + 60 * self.team_events)
            as u64
    }
}

/// The [weight](Contents::weight) of a rank's threads.
pub(crate) fn weight_of(process: &Process) -> u64 {
    process.threads.iter().map(|thread| Contents::of(thread).weight()).sum()
}

/// Foresees, from the files that have been read so far, whether all will fit.
pub(crate) struct Budget {
    room: Option<u64>,
    /// What the ranks take whatever they did.
    fixed: u64,
    /// The bytes of the files: all, and those that have been read.
    size: u64,
    read: AtomicU64,
    weight: AtomicI64,
}

/// What has been put on a [`Budget`] for one rank.
#[derive(Default)]
pub(crate) struct Booked {
    read: u64,
    weight: u64,
}

impl Booked {
    pub fn weight(&self) -> u64 {
        self.weight
    }
}

impl Budget {
    /// The start of a file says little of the rest, so a forecast from under a quarter of the room
    /// counts only if it is so many times too large, and rests on so many bytes.
    const CLEARLY: u64 = 3;
    const SAMPLE: u64 = 4 << 20;

    pub fn new(room: Option<u64>, fixed: u64, size: u64) -> Budget {
        Budget { room, fixed, size, read: 0.into(), weight: 0.into() }
    }

    /// Notes that a rank has this `weight` now that so many of its bytes are `read`.
    pub fn book(&self, booked: &mut Booked, read: u64, weight: u64) -> Result<(), OverBudget> {
        let Some(room) = self.room else { return Ok(()) };
        let before = std::mem::replace(booked, Booked { read: read.max(booked.read), weight });
        let (more_read, more_weight) =
            (booked.read - before.read, weight as i64 - before.weight as i64);
        let read = self.read.fetch_add(more_read, Relaxed) + more_read;
        let weight = (self.weight.fetch_add(more_weight, Relaxed) + more_weight).max(0) as u64;
        let growth = (self.size as f64 / read.max(1) as f64).max(1.0);
        let need = self.fixed.saturating_add((weight as f64 * growth) as u64);
        let is_sure = weight > room / 4
            || weight > Self::SAMPLE.min(room / 16)
                && (need / Self::CLEARLY > room || self.fixed + weight > room);
        if need > room && is_sure { Err(OverBudget { need }) } else { Ok(()) }
    }
}

#[test]
fn a_dense_start_is_no_reason_to_refuse_but_a_dense_whole_soon_is() {
    const MB: u64 = 1 << 20;
    let (budget, mut file) = (Budget::new(Some(1000 * MB), 0, 1000 * MB), Booked::default());
    assert_eq!(budget.book(&mut file, 10 * MB, 20 * MB), Ok(()));
    assert_eq!(budget.book(&mut file, 500 * MB, 400 * MB), Ok(()));
    assert_eq!(budget.book(&mut file, 600 * MB, 900 * MB), Err(OverBudget { need: 1500 * MB }));
    let budget = Budget::new(Some(1000 * MB), 0, 1000 * MB);
    assert_eq!(budget.book(&mut <_>::default(), MB, 5 * MB), Err(OverBudget { need: 5000 * MB }));
}
