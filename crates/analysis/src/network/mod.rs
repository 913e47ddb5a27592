//! Time that is the network's doing or the governor's, and so not the program's.

mod congestion;
mod governed;
mod series;
#[cfg(test)]
mod tests;

use laggard_model::Run;

pub(crate) use self::congestion::most_crossings;
use crate::{Finding, Report, describe_seconds};

/// Adds the findings. The report has its critical path and its other findings.
pub(crate) fn add_to(report: &mut Report, run: &Run, crossings: f64) {
    let congestion = congestion::find(run, report, crossings);
    for finding in report.findings.iter_mut().filter(|finding| finding.kind == "mpi_time") {
        finding.message.extend(congestion::distance(run).filter(|_| congestion.is_none()));
    }
    let governed = governed::find(run, report);
    let causes = [(congestion, "congestion"), (governed, "the governor")];
    for (finding, cause) in
        causes.into_iter().filter_map(|(finding, cause)| Some((finding?, cause)))
    {
        explain(report, finding.seconds, cause);
        // A hang stays first, whatever it has cost.
        let is_cheaper = |other: &Finding| {
            other.seconds < finding.seconds && !matches!(other.kind, "deadlock" | "hang")
        };
        let place = report.findings.iter().position(is_cheaper).unwrap_or(report.findings.len());
        report.findings.insert(place, finding);
    }
}

/// Drops the findings that only show `seconds` lost to a cause over again, or has them say so.
fn explain(report: &mut Report, seconds: f64, cause: &str) {
    let is_symptom = |finding: &Finding| {
        matches!(finding.kind, "mpi_time" | "scattered_waiting")
            || finding.kind == "delay" && finding.spent == Some("mpi")
    };
    let symptoms = report.findings.iter().filter(|finding| is_symptom(finding));
    let share = seconds / symptoms.map(|finding| finding.seconds).sum::<f64>();
    if share >= 0.6 {
        report.findings.retain(|finding| !is_symptom(finding));
    } else if share >= 0.05 {
        for finding in report.findings.iter_mut().filter(|finding| is_symptom(finding)) {
            let part = describe_seconds(share * finding.seconds);
            finding.message += &format!(" About {part} of it is due to {cause}.");
        }
    }
}
