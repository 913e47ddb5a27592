//! The run time that following a finding's advice would save.

use laggard_predict::{Saving, SavingBasis};

/// A remedy that saves less than this share of the run time is not worth anyone's effort.
const MIN_WORTHWHILE_SHARE: f64 = 0.02;

/// The run time that a remedy would save.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gain {
    /// How much.
    pub seconds: f64,
    /// The replay or the bound that gave it. `None` for an estimate from the time that was lost.
    pub basis: Option<SavingBasis>,
    /// Whether the real gain depends on something that the run does not show, and may be less.
    pub is_upper_bound: bool,
    /// The length of the run that it shortens.
    pub run_seconds: f64,
}

impl Gain {
    /// What a replay has found for a run of `run_seconds`.
    pub(crate) fn replayed(saving: Saving, run_seconds: f64) -> Gain {
        Gain {
            basis: Some(saving.basis),
            is_upper_bound: saving.basis == SavingBasis::CriticalPath,
            ..Gain::estimated(saving.seconds, run_seconds)
        }
    }

    /// A bound that no replay has checked.
    pub(crate) fn estimated(seconds: f64, run_seconds: f64) -> Gain {
        Gain {
            seconds: seconds.min(run_seconds).max(0.0),
            basis: None,
            is_upper_bound: true,
            run_seconds,
        }
    }

    /// Whether it is enough to advise the remedy.
    pub fn is_worthwhile(&self) -> bool {
        self.seconds > 0.0 && self.seconds >= MIN_WORTHWHILE_SHARE * self.run_seconds
    }

    /// The estimate for two losses on different ranks together.
    pub(crate) fn plus(self, other: Gain) -> Gain {
        Gain::estimated(self.seconds + other.seconds, self.run_seconds)
    }

    pub(crate) fn at_most(self) -> Gain {
        Gain { is_upper_bound: true, ..self }
    }
}
