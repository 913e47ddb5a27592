//! Time that is the network's doing or the governor's, and so not the program's.

use super::{Conclusion, NetworkCause, Remark, Role};
use crate::code::FunctionKind;
use crate::rules::Finding;

/// A cause replaces its symptoms if it accounts for this share of them. Its estimate is cautious, so
/// the rest is likely its doing too.
const MIN_SHARE_TO_REPLACE: f64 = 0.6;
/// It is mentioned beside them from this share on.
const MIN_SHARE_TO_MENTION: f64 = 0.05;

pub(super) fn explain(conclusions: &mut Vec<Conclusion>) {
    let congestion = seconds_of(conclusions, NetworkCause::Congestion);
    let governor = seconds_of(conclusions, NetworkCause::Governor);
    if governor.is_some() {
        // Its own finding tells of the delay that its holds are.
        conclusions.retain(|own| !is_about_holds(&own.finding));
    }
    if let Some(seconds) = seconds_of(conclusions, NetworkCause::Transport) {
        explain_symptoms(conclusions, NetworkCause::Transport, seconds);
    }
    match congestion {
        Some(seconds) => explain_symptoms(conclusions, NetworkCause::Congestion, seconds),
        None => remark_on_distance(conclusions),
    }
    if let Some(seconds) = governor {
        explain_symptoms(conclusions, NetworkCause::Governor, seconds);
    }
}

fn seconds_of(conclusions: &[Conclusion], cause: NetworkCause) -> Option<f64> {
    let own = conclusions.iter().filter(|own| own.role() == Role::Network(cause));
    own.map(|own| own.seconds).reduce(|sum, more| sum + more)
}

fn is_about_holds(finding: &Finding) -> bool {
    finding.function().is_some_and(|function| function.kind == FunctionKind::GovernorHold)
}

fn is_symptom(conclusion: &Conclusion) -> bool {
    matches!(conclusion.role(), Role::UnexplainedMpiTime | Role::DelayInMpi)
        && conclusion.part_of().is_none()
}

/// Drops the findings that only show the `seconds` lost to a cause over again, or has them say so.
fn explain_symptoms(conclusions: &mut Vec<Conclusion>, cause: NetworkCause, seconds: f64) {
    let symptoms = conclusions.iter().filter(|own| is_symptom(own));
    let share = seconds / symptoms.map(|symptom| symptom.seconds).sum::<f64>();
    if share >= MIN_SHARE_TO_REPLACE {
        conclusions.retain(|own| !is_symptom(own));
    } else if share >= MIN_SHARE_TO_MENTION {
        for symptom in conclusions.iter_mut().filter(|own| is_symptom(own)) {
            symptom.remarks.push(Remark::PartlyDueTo { cause, seconds: share * symptom.seconds });
        }
    }
}

fn remark_on_distance(conclusions: &mut [Conclusion]) {
    for conclusion in conclusions {
        if let Finding::MpiTime(time) = &conclusion.finding
            && let Some(seconds) = time.long_round_trip_seconds
        {
            conclusion.remarks.push(Remark::LongRoundTrip { seconds });
        }
    }
}
