//! Much waiting, with no one cause.

use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::scattered_waiting::ScatteredWaiting;
use laggard_units::{describe_seconds, describe_share};

use super::Wording;

pub(super) fn word(waiting: &ScatteredWaiting, conclusion: &Conclusion) -> Wording {
    let loss = format!(
        "{} ({} of all ranks' time) is lost to waiting that no other finding explains",
        describe_seconds(conclusion.seconds),
        describe_share(waiting.share)
    );
    if waiting.is_mostly_unexplained {
        Wording::new(format!("{loss}: most of it follows no extra work on any rank.")).advice(
            "The waiting may come from the latency of a chain of messages, or from time that was \
             not recorded. Shorten chains of dependent messages, or overlap them with computing.",
        )
    } else {
        Wording::new(format!("{loss}: it comes from many small delays, not from one function."))
            .advice(
                "Check that all ranks have about the same amount of data and a core of their own, \
                 and synchronise less often. `--json` lists every delay.",
            )
    }
}
