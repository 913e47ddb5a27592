//! The document of `compare --json`.

use laggard_diagnose::comparison::{
    CauseChange, Comparison, Extrapolation, MemoryFigure, MemoryFit, RunFigures, Scaling,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::FindingRow;
use crate::notices::{self, ReportNotice};
use crate::wording;

/// The document of `compare --json`. "Before" is the first run and "after" the last.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Comparison")]
pub struct ComparisonReport {
    /// The runs, in the order given.
    pub runs: Vec<RunFigures>,
    /// How much longer the last run took than the first, in percent. Negative is faster.
    pub change_percent: Option<f64>,
    /// The parts of the run time, the largest change first. They add up to each run's time.
    pub causes: Vec<CauseChange>,
    /// The first run's findings that the last no longer has.
    pub findings_gone: Vec<FindingRow>,
    /// The last run's findings that the first did not have.
    pub findings_new: Vec<FindingRow>,
    /// With several rank counts, how the time changes with them.
    pub scaling: Option<Scaling>,
    /// With several rank counts, how the MPI library's memory does.
    pub mpi_memory: Vec<MemoryGrowth>,
    /// What makes the comparison doubtful.
    pub notices: Vec<ReportNotice>,
}

/// A straight line through one figure of the rank that has the most.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct MemoryGrowth {
    /// `peak_bytes` or `peak_heap_bytes`.
    #[schemars(with = "String")]
    pub figure: MemoryFigure,
    /// The line's value at no ranks.
    pub base_bytes: f64,
    /// Its slope: what each rank holds for each rank of the job.
    pub bytes_per_rank: f64,
    /// Half the width of the slope's 95% confidence interval. It needs three runs.
    pub bytes_per_rank_margin: Option<f64>,
    /// The figure at larger rank counts.
    pub extrapolations: Vec<Extrapolation>,
    /// Whether the growth is large enough to matter, or its extrapolation was asked for.
    pub is_notable: bool,
    /// What grows, what to do about it, and what the fit cannot know.
    pub remarks: Vec<String>,
}

impl From<Comparison> for ComparisonReport {
    fn from(comparison: Comparison) -> ComparisonReport {
        ComparisonReport {
            runs: comparison.runs,
            change_percent: comparison.change_percent,
            causes: comparison.causes,
            findings_gone: comparison.gone.iter().map(FindingRow::from).collect(),
            findings_new: comparison.new.iter().map(FindingRow::from).collect(),
            scaling: comparison.scaling,
            mpi_memory: comparison.memory.into_iter().map(MemoryGrowth::from).collect(),
            notices: comparison.notices.iter().map(notices::diagnose::word_of_comparison).collect(),
        }
    }
}

impl From<MemoryFit> for MemoryGrowth {
    fn from(fit: MemoryFit) -> MemoryGrowth {
        MemoryGrowth {
            figure: fit.figure,
            base_bytes: fit.base_bytes,
            bytes_per_rank: fit.bytes_per_rank,
            bytes_per_rank_margin: fit.bytes_per_rank_margin,
            extrapolations: fit.extrapolations,
            is_notable: fit.is_notable,
            remarks: fit.remarks.iter().map(wording::memory_growth::word).collect(),
        }
    }
}
