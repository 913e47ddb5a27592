//! How a finding stands to others.

use laggard_analysis::blame::Manner;
use laggard_diagnose::{Conclusion, NetworkCause, Remark};
use laggard_model::describe_ranks;
use laggard_units::describe_seconds;

use super::Wording;
use crate::words::capitalise;

pub(super) fn add(wording: &mut Wording, remark: &Remark, conclusion: &Conclusion) {
    let sentence = match remark {
        Remark::SameElsewhere { ranks, total_seconds } => format!(
            "The same goes for {}, for {} in all.",
            describe_ranks(ranks),
            describe_seconds(*total_seconds)
        ),
        Remark::MadeOthersWait { seconds } => {
            wording.spent = Some(Manner::Preempted);
            format!("That made other ranks wait for {}.", describe_seconds(*seconds))
        }
        Remark::ThreadsIdleToo { seconds } => {
            format!(
                "{} of the loss is that of threads which idle meanwhile.",
                describe_seconds(*seconds)
            )
        }
        Remark::IncludesOtherRanks { seconds } => {
            format!("The ranks that wait for them add {}.", describe_seconds(*seconds))
        }
        Remark::AlsoLackedCpus => format!(
            "{} also lacked CPUs, which may be part of it: fix that first.",
            capitalise(&describe_ranks(&conclusion.ranks))
        ),
        Remark::WaitsInTurn { seconds } => format!(
            "The ranks that it holds up are then late in turn, for {} more of waiting.",
            describe_seconds(*seconds)
        ),
        Remark::AllRanksSleep { gain_seconds } => format!(
            "All ranks sleep for most of the run; with no sleep at all it would be {} shorter.",
            describe_seconds(*gain_seconds)
        ),
        Remark::PartOfFileIo => {
            wording.advice = "Follow the advice on this function's file I/O.".into();
            "This is the waiting that the finding on file I/O tells of.".into()
        }
        Remark::LongRoundTrip { seconds } => format!(
            "Even the fastest TCP round trip took {}: the nodes are far apart, or a queue between \
             them never emptied.",
            describe_seconds(*seconds)
        ),
        Remark::PartlyDueTo { cause, seconds } => {
            let cause = match cause {
                NetworkCause::Congestion => "congestion",
                NetworkCause::Governor => "the governor",
                NetworkCause::Transport => "TCP",
            };
            format!("About {} of it is due to {cause}.", describe_seconds(*seconds))
        }
    };
    wording.details.push(sentence);
}
