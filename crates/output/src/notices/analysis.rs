//! What the passes could not match, and what they corrected.

use laggard_analysis::Notice;
use laggard_units::{describe_seconds, describe_share};

use super::ReportNotice;
use crate::words::count;

pub(super) fn word(notice: &Notice) -> ReportNotice {
    match *notice {
        Notice::UnmatchedMessages { sends, receives, doubtful, matched } => {
            unmatched_messages(sends, receives, doubtful, matched)
        }
        Notice::UnmatchedEpochs { epochs } => ReportNotice::new(
            "unmatched_epochs",
            format!(
                "The other side is missing or in doubt for {}. Any waiting there counts as time \
                 in MPI.",
                count(epochs, "one-sided epoch")
            ),
        ),
        Notice::UnmatchedCollectives { partial, contradictory } => {
            unmatched_collectives(partial, contradictory)
        }
        Notice::ClockCorrected { offset_seconds, violations, worst_violation_seconds } => {
            clock_corrected(offset_seconds, violations, worst_violation_seconds)
        }
        Notice::ScaledFromWindows {
            windows,
            detailed_share,
            waiting_seconds,
            uncertainty_seconds,
            missed_seconds,
        } => {
            let mut message = format!(
                "Waits, their causes and the messages are scaled from {windows} windows that hold {} of \
                 the run. All waiting is {} ± {} (95% confidence), and --json has the same for each \
                 delay. What acts only between the windows is not seen.",
                describe_share(detailed_share),
                describe_seconds(waiting_seconds),
                describe_seconds(uncertainty_seconds)
            );
            if missed_seconds > uncertainty_seconds {
                message += &format!(
                    " The totals show {} more in MPI than the windows account for, which may be waiting too.",
                    describe_seconds(missed_seconds)
                );
            }
            ReportNotice::new("scaled_from_windows", message)
        }
    }
}

fn unmatched_messages(sends: u64, receives: u64, doubtful: u64, matched: u64) -> ReportNotice {
    let mut parts = Vec::new();
    if sends > 0 {
        parts.push(format!("{} with no receive", count(sends, "send")));
    }
    if receives > 0 {
        parts.push(format!("{} with no send", count(receives, "receive")));
    }
    if doubtful > 0 {
        parts.push(format!("{} whose pairing that puts in doubt", count(doubtful, "message")));
    }
    let message = format!(
        "The input has {} (against {matched} matched). Any waiting for them counts as time in MPI \
         and has no cause, so waiting is understated.",
        parts.join(", ")
    );
    ReportNotice::new("unmatched_messages", message)
}

fn unmatched_collectives(partial: u64, contradictory: u64) -> ReportNotice {
    let mut sentences = Vec::new();
    if partial > 0 {
        sentences.push(format!(
            "Some ranks are missing from {}. Waiting for those ranks counts as time in MPI.",
            count(partial, "collective operation")
        ));
    }
    if contradictory > 0 {
        sentences.push(format!(
            "The ranks disagree on the number, sort or root of {}. Any waiting there counts as \
             time in MPI.",
            count(contradictory, "collective operation")
        ));
    }
    ReportNotice::new("unmatched_collectives", sentences.join(" "))
}

fn clock_corrected(offset: Option<f64>, violations: u64, worst_violation: f64) -> ReportNotice {
    let mut sentences = Vec::new();
    if let Some(offset) = offset {
        sentences.push(format!(
            "The ranks' clocks were up to {} apart; the offsets were estimated from messages.",
            describe_seconds(offset)
        ));
    }
    if violations > 0 {
        sentences.push(format!(
            "{} seemed to end before the other side began, by up to {}, so times were shifted.",
            count(violations, "operation"),
            describe_seconds(worst_violation)
        ));
    }
    sentences.push("Waits as short as the clocks' error are uncertain.".to_owned());
    ReportNotice::new("clock_corrected", sentences.join(" "))
}
