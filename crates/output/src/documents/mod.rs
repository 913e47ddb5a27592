//! The JSON documents: the results of the other crates, with all that is typed there put into words.
//!
//! The text and the page are written from these too. The comments on their fields are the
//! descriptions that `laggard schema` prints, and fields that serde skips are for layout only.

mod comparison;
mod finding;
mod jobs;
mod prediction;
mod report;
mod sensitivity;
mod stopped;

pub use comparison::{ComparisonReport, MemoryGrowth};
pub use finding::FindingRow;
pub use jobs::{CauseSum, JobFinding, JobRow, JobsReport, ProgramSum};
pub use prediction::PredictionReport;
pub use report::Report;
pub use sensitivity::SensitivityReport;
pub use stopped::{StackFrame, StoppedRanks};
