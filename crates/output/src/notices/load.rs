//! What loading found.

use laggard_model::Notice;

use super::ReportNotice;

pub(super) fn word(notice: &Notice) -> ReportNotice {
    ReportNotice::new(notice.code, &notice.message)
}
