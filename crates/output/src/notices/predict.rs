//! Where a prediction or a sensitivity is unsound.

use laggard_model::describe_ranks;
use laggard_predict::Notice;

use super::{ReportNotice, analysis};

pub(crate) fn word(notice: &Notice) -> ReportNotice {
    match notice {
        Notice::Input(notice) => notice.into(),
        Notice::Analysis(notice) => analysis::word(notice),
        Notice::IncompleteInput => ReportNotice::new(
            "incomplete_input",
            "The input is incomplete, so the prediction is unsound: it covers only what was \
             recorded, and calls whose other side is missing keep their recorded time.",
        ),
        Notice::RacingWildcards(ranks) => ReportNotice::new(
            "wildcard_receives",
            format!(
                "Wildcard receives (MPI_ANY_SOURCE) on {} could match other messages after a \
                 change. The replay keeps the recorded matches, so the prediction may be unsound.",
                describe_ranks(ranks)
            ),
        ),
        Notice::IrregularSenders(ranks) => ReportNotice::new(
            "wildcard_receives",
            format!(
                "The trace does not say which receives were wildcards (MPI_ANY_SOURCE), but on {} \
                 the senders follow no pattern. The replay keeps the recorded matches, so the \
                 prediction may be unsound.",
                describe_ranks(ranks)
            ),
        ),
        Notice::CompletionOrder(ranks) => ReportNotice::new(
            "completion_order",
            format!(
                "On {}, calls like MPI_Waitany take whichever request ends first. The replay keeps \
                 the recorded order, which can overstate the run time.",
                describe_ranks(ranks)
            ),
        ),
        Notice::WorkBetweenPolls => ReportNotice::new(
            "polling",
            "The program works between tests for messages. That work keeps its length, which is \
             wrong if it only fills the time until they come.",
        ),
        Notice::OneSided => ReportNotice::new(
            "one_sided",
            "One-sided transfers and locks keep their recorded time, so the prediction is unsound \
             for them. Only fences and epochs are replayed.",
        ),
        Notice::CommunicatingThreads(ranks) => ReportNotice::new(
            "threads",
            format!(
                "Several threads communicate on {}, and the input does not say how they wait for \
                 one another. The prediction may be unsound.",
                describe_ranks(ranks)
            ),
        ),
        Notice::LatencyUnknown => ReportNotice::new(
            "latency_unknown",
            "No call waited for a small message, so the recorded latency is not known. The new one \
             is added to it, which can overstate the run time.",
        ),
        Notice::LatencyBelowZero => ReportNotice::new(
            "latency_below_zero",
            "The change takes off more than the latency that the run shows, so it was replayed \
             with none.",
        ),
        Notice::BandwidthUnknown => ReportNotice::new(
            "bandwidth_unknown",
            "No call waited for a large message, so their time on the link is not known and counts \
             as none. The job may hide less latency than predicted; give the link's rate with \
             --bandwidth.",
        ),
        Notice::CrossingMessages => ReportNotice::new(
            "crossing_messages",
            "Ranks send each other large messages over TCP. Where those cross on a full link, a \
             handshake can get behind the data, so that they take up to twice as long as predicted.",
        ),
        Notice::WeakCorrelation { correlation } => ReportNotice::new(
            "weak_correlation",
            format!(
                "Delivery time explains the run times poorly (r = {correlation:.2}). Something \
                 else differs between the runs, or the job hides part of the delay."
            ),
        ),
    }
}
