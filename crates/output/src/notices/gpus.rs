//! What is not known of the GPUs.

use laggard_diagnose::GpuUnknown;

use super::ReportNotice;
use crate::words::count;

/// `hosts` are at least one.
pub(super) fn word(unknown: GpuUnknown, hosts: &[String]) -> ReportNotice {
    let place = match hosts.len() {
        1 => hosts[0].clone(),
        all => format!("{} and {}", hosts[0], count(all as u64 - 1, "other host")),
    };
    match unknown {
        GpuUnknown::Everything => ReportNotice::new(
            "gpus_not_read",
            format!(
                "Ranks on {place} were given GPUs that could not be read, so nothing is known of \
                 their use. `laggard doctor` on that node says why."
            ),
        ),
        GpuUnknown::Load => ReportNotice::new(
            "gpu_load_unknown",
            format!(
                "How busy the GPUs on {place} were is not known. Drivers do not say that of MIG \
                 instances or of AMD's partitions."
            ),
        ),
        GpuUnknown::Users => ReportNotice::new(
            "gpu_users_unknown",
            format!(
                "No rank was seen on a GPU of the job's on {place} that may have had work, so \
                 sharing and distance are not checked. A container or MPS can hide a GPU's users."
            ),
        ),
        GpuUnknown::Choice => ReportNotice::new(
            "gpu_choice_unknown",
            format!(
                "The variables that choose GPUs for ranks on {place} could not be matched with \
                 the GPUs there, so idle ones may go unreported."
            ),
        ),
    }
}
