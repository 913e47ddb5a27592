//! Every sentence that Laggard says of a result, and the text, JSON and page that hold them.
//!
//! `wording` and `notices` put typed findings and notices into words, `documents` makes the JSON
//! documents of them, and the other modules lay those out. Nothing here reads a sentence to decide.

mod breakdown;
mod budget;
mod checkup;
mod comparison;
pub mod detail;
mod documents;
mod energy;
mod files;
mod jobs;
mod json;
mod layout;
mod mpi_memory;
mod notices;
mod page;
mod placement;
mod prediction;
mod sanitise;
mod sensitivity;
mod text;
mod variables;
mod wording;
mod words;

pub use breakdown::write_breakdown;
pub use checkup::{Check, CheckStatus, Checkup, write_checkup};
pub use comparison::write_comparison;
pub use documents::{
    CauseSum, ComparisonReport, FindingRow, JobFinding, JobRow, JobsReport, MemoryGrowth,
    PredictionReport, ProgramSum, Report, SensitivityReport, StackFrame, StoppedRanks,
};
pub use files::write_files;
pub use jobs::write_jobs;
pub use json::{write_json, write_json_line};
pub use mpi_memory::write_mpi_memory;
pub use notices::ReportNotice;
pub use page::{PAGE_START, write_page};
pub use placement::write_placement;
pub use prediction::write_prediction;
pub use sanitise::sanitise;
pub use sensitivity::write_sensitivity;
pub use text::write_text;
pub use variables::{ControlVariable, PerformanceVariable, Variables, write_variables};
pub use wording::Topic;
