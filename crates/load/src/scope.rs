//! How much of an input one process loads.

use laggard_model::Nanos;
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
    /// Whether the timelines of a recording may be left [unread](laggard_model::Run::unread).
    pub slicing: Slicing,
}

/// When a recording is read in slices of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Slicing {
    /// Its timelines are needed whole.
    #[default]
    Never,
    /// If it is long, or does not fit in the memory budget.
    IfLong,
    /// Always, with about this many calls in each.
    Calls(u64),
}

impl Scope {
    /// The memory budget of a worker that has this many ranks. Idle workers leave it theirs. This
    /// is collective.
    pub(crate) fn budget_for(&self, ranks: usize) -> Option<u64> {
        let with_ranks = self.workers.sum(u64::from(ranks > 0)).max(1);
        Some((self.memory_budget? / with_ranks).saturating_mul(self.workers.count() as u64))
    }
}
