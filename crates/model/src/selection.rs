//! The part of a run that the user selects: a window of time, and some of the ranks.

use std::ops::Range;

use laggard_units::RankList;

use crate::{Nanos, Process, Rank, Run};

/// What the user asked to see. The default is the whole run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Where the window opens, counted from the run's first event.
    pub from: Option<Nanos>,
    /// Where it closes, counted likewise.
    pub to: Option<Nanos>,
    /// The ranks, if not all.
    pub ranks: Option<RankList>,
}

/// Why a [`Selection`] holds nothing of a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EmptySelection {
    /// The window closes before it opens.
    #[error("the window is empty; give a --to that is later than --from")]
    Backwards,
    /// The run is over by then. The value is its length in seconds.
    #[error("the run lasts only {0:.6} s; give a --from before that, counted from its start")]
    TooLate(f64),
    /// The input has none of the ranks. The value is the run's number of ranks.
    #[error("the input holds none of these ranks; the run has {0}, counted from 0")]
    NoRanks(u32),
}

impl Run {
    /// From the first event of any thread to the last.
    pub fn span(&self) -> Range<Nanos> {
        let threads = || self.processes.iter().flat_map(|process| &process.threads);
        let start = threads().filter_map(|thread| thread.times.first()).min();
        let end = threads().filter_map(|thread| thread.times.last()).max();
        start.copied().unwrap_or(0)..end.copied().unwrap_or(0)
    }
}

impl Selection {
    /// Whether nothing was asked to be left out.
    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.ranks.is_none()
    }

    /// Whether the selection has this rank.
    pub fn has(&self, rank: Rank) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.contains(rank.0))
    }

    /// The run's ranks that are selected.
    pub fn processes<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a Process> + Clone {
        run.processes.iter().filter(|process| self.has(process.rank))
    }

    /// The window on the run's clock, which an analysis may have corrected.
    pub fn window(&self, run: &Run) -> Result<Range<Nanos>, EmptySelection> {
        let span = run.span();
        let from = self.from.unwrap_or(0);
        if self.to.is_some_and(|to| to <= from) {
            return Err(EmptySelection::Backwards);
        }
        if run.processes.is_empty() {
            return Ok(span);
        }
        if from > 0 && from >= span.end - span.start {
            return Err(EmptySelection::TooLate((span.end - span.start) as f64 / 1e9));
        }
        if self.processes(run).next().is_none() {
            return Err(EmptySelection::NoRanks(run.world_size));
        }
        let end = self.to.map_or(span.end, |to| span.start.saturating_add(to).min(span.end));
        Ok(span.start + from..end)
    }
}
