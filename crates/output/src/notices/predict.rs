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
            "No call waited for a large message, so the run does not show its bandwidth. It is \
             taken from the kernel's estimate if there is one, and else as endless; the range goes \
             down to the lowest that the run allows. Give the link's rate with --bandwidth.",
        ),
        Notice::ShapedLink => ReportNotice::new(
            "shaped_link",
            "Short bursts passed the recorded link faster than long messages, as where a cloud or a \
             container limits its rate. The new link is taken to allow the same burst; the range \
             covers a larger one, and none.",
        ),
        Notice::OneMessageSize => ReportNotice::new(
            "bandwidth_doubtful",
            "The run does not show whether its link lets short bursts through faster than its \
             rate, so the fitted bandwidth may be above what it ever delivers. The range covers that.",
        ),
        Notice::UnexplainedTransfers => ReportNotice::new(
            "unexplained_transfers",
            "Calls with large messages took another time than the fitted bandwidth gives them, so \
             that may be more than the network ever delivered. The range covers that the \
             difference goes away, stays, or changes with the bandwidth.",
        ),
        Notice::CrossingMessages => ReportNotice::new(
            "crossing_messages",
            "Ranks send each other large messages over TCP. A handshake can get behind the data, \
             and from then on the two directions take turns. Whether that happens differs from \
             run to run, and the top of the range has it.",
        ),
        Notice::LongQueues => ReportNotice::new(
            "long_queues",
            "Several hosts send to one at once, and its queue gets longer than in the recording. \
             If the switch then drops packets, TCP stalls: the top of the range allows for twice \
             the time on the links, and timeouts can cost more.",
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
