//! What the passes found missing, repaired or doubtful.

/// Something that the user must be told of the measurements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice {
    /// Messages lack their other side.
    UnmatchedMessages {
        /// Sends with no receive.
        sends: u64,
        /// Receives with no send.
        receives: u64,
        /// Pairs that were left out because they may be wrong.
        doubtful: u64,
        /// Pairs that were kept.
        matched: u64,
    },
    /// The other side of one-sided epochs is missing or in doubt.
    UnmatchedEpochs {
        /// How many.
        epochs: u64,
    },
    /// Collective operations could not be matched in full.
    UnmatchedCollectives {
        /// Those from which some ranks are missing.
        partial: u64,
        /// Those on whose number, sort or root the ranks disagree.
        contradictory: u64,
    },
    /// Times were changed, since the clocks contradicted the messages.
    ClockCorrected {
        /// The largest offset between clocks that was estimated, if any was.
        offset_seconds: Option<f64>,
        /// How many operations then still seemed to end before their other side began.
        violations: u64,
        /// By how much, at most.
        worst_violation_seconds: f64,
    },
    /// Detail was recorded only in windows, and waits and costs are scaled from those.
    ScaledFromWindows {
        /// How many there are.
        windows: usize,
        /// Their share of the run's main part.
        detailed_share: f64,
        /// The estimate of all waiting.
        waiting_seconds: f64,
        /// Half the width of its 95% confidence interval.
        uncertainty_seconds: f64,
        /// The time in MPI, by the exact totals, that the windows do not account for.
        missed_seconds: f64,
    },
}

impl Notice {
    /// Whether some of what one rank had to wait for from another is not known.
    pub fn hides_dependencies(&self) -> bool {
        match self {
            Notice::UnmatchedMessages { .. }
            | Notice::UnmatchedEpochs { .. }
            | Notice::UnmatchedCollectives { .. } => true,
            Notice::ClockCorrected { .. } | Notice::ScaledFromWindows { .. } => false,
        }
    }
}
