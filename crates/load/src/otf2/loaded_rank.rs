//! One rank as the replay leaves it.

use laggard_model::{Nanos, PathId, Process, Rank, RegionId, TraceProblem};
use laggard_otf2::Error;

/// A rank, with what must be compared with the other ranks. It has no threads if it is missing.
pub(super) struct LoadedRank {
    pub(super) process: Process,
    pub(super) problems: Problems,
    /// The first fault in its files.
    pub(super) fault: Option<Box<Error>>,
    pub(super) holes: Holes,
    /// The root that its ProgramBegin record gave.
    pub(super) program: Option<PathId>,
    /// The functions that it called and that never had the records that they should.
    pub(super) without_records: Vec<RegionId>,
    /// Whether its local definitions map any ids to the global ones.
    pub(super) has_mappings: bool,
    /// How often the offset of its clock was measured.
    pub(super) clock_offsets: usize,
    /// The first fault in its local definitions.
    pub(super) local_fault: Option<Box<Error>>,
}

impl LoadedRank {
    pub(super) fn new(rank: Rank) -> Self {
        LoadedRank {
            process: Process { rank, ..Process::default() },
            problems: Problems::default(),
            fault: None,
            holes: Holes::NONE,
            program: None,
            without_records: Vec::new(),
            has_mappings: false,
            clock_offsets: 0,
            local_fault: None,
        }
    }
}

/// From when on a rank's operations of each kind may be incomplete.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Holes {
    pub(super) sends: Nanos,
    pub(super) receives: Nanos,
    pub(super) collectives: Nanos,
}

impl Holes {
    pub(super) const NONE: Holes =
        Holes { sends: Nanos::MAX, receives: Nanos::MAX, collectives: Nanos::MAX };

    pub(super) fn in_sends(&mut self, time: Nanos) {
        self.sends = self.sends.min(time);
    }

    pub(super) fn in_receives(&mut self, time: Nanos) {
        self.receives = self.receives.min(time);
    }

    pub(super) fn in_collectives(&mut self, time: Nanos) {
        self.collectives = self.collectives.min(time);
    }
}

/// How much of each problem one rank has. Most have none, and then take no memory.
#[derive(Default)]
pub(super) struct Problems(Vec<(TraceProblem, u64)>);

impl Problems {
    #[cold]
    pub(super) fn add(&mut self, problem: TraceProblem, amount: u64) {
        match self.0.iter_mut().find(|(known, _)| *known == problem) {
            Some((_, sum)) => *sum = sum.saturating_add(amount),
            None if amount > 0 => self.0.push((problem, amount)),
            None => {}
        }
    }

    pub(super) fn amount(&self, problem: TraceProblem) -> u64 {
        self.0.iter().find(|(known, _)| *known == problem).map_or(0, |&(_, amount)| amount)
    }

    pub(super) fn has(&self, problem: TraceProblem) -> bool {
        self.amount(problem) > 0
    }

    /// Whether the input does not hold all of the rank's events.
    pub(super) fn lose_events(&self) -> bool {
        use TraceProblem::{MissingRank, MissingThread, Truncated};
        [MissingRank, MissingThread, Truncated].into_iter().any(|problem| self.has(problem))
    }
}
