//! Notices in words. Each crate that makes them has a file here.

mod analysis;
pub(crate) mod breakdown;
pub(crate) mod diagnose;
mod gpus;
mod load;
pub(crate) mod predict;

use schemars::JsonSchema;
use serde::Serialize;

/// Something that is missing, repaired or doubtful.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ReportNotice {
    /// A stable name for scripts.
    pub code: &'static str,
    /// What happened, and what it means for the result.
    pub message: String,
    /// Whether the view of MPI memory must show it too.
    #[serde(skip)]
    pub(crate) bears_on_mpi_memory: bool,
    /// Whether it says why functions have offsets for names.
    #[serde(skip)]
    pub(crate) explains_offsets: bool,
}

impl ReportNotice {
    /// A finding's function has an offset for a name.
    pub(crate) fn stripped_binary() -> ReportNotice {
        ReportNotice {
            explains_offsets: true,
            ..ReportNotice::new("stripped_binary", crate::wording::OFFSETS_HINT)
        }
    }

    /// A notice with this code and message.
    pub fn new(code: &'static str, message: impl Into<String>) -> ReportNotice {
        let message = message.into();
        ReportNotice { code, message, bears_on_mpi_memory: false, explains_offsets: false }
    }
}

impl From<&laggard_model::Notice> for ReportNotice {
    fn from(notice: &laggard_model::Notice) -> ReportNotice {
        ReportNotice {
            bears_on_mpi_memory: notice.bears_on_mpi_memory(),
            explains_offsets: notice.is_about_missing_symbols(),
            ..load::word(notice)
        }
    }
}
