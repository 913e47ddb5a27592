//! Where a prediction or a sensitivity is unsound.

use laggard_predict::Notice;

use super::{ReportNotice, analysis};

pub(crate) fn word(notice: &Notice) -> ReportNotice {
    match notice {
        Notice::Input(notice) => notice.into(),
        Notice::Analysis(notice) => analysis::word(notice),
        Notice::Worded { code, message } => ReportNotice::new(code, message),
    }
}
