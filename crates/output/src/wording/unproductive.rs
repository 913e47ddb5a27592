//! Time asleep or formatting text.

use laggard_analysis::blame::Manner;
use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::unproductive::Unproductive;
use laggard_units::{describe_seconds, describe_share};

use super::advice::WRITE_BINARY;
use super::delay::{name_ranks, when};
use super::places::describe_place;
use super::{Wording, gain, python};

/// From this share on, the time is simply said to be in one function.
const ONE_FUNCTION_SHARE: f64 = 0.9;

pub(super) fn word(time: &Unproductive, conclusion: &Conclusion) -> Wording {
    let (doing, remedy, advice) = match time.manner {
        Manner::Sleeping => (
            "sleeping",
            "removing the sleep",
            "Remove or shorten the sleep. If it waits for something, block on that instead.",
        ),
        Manner::Python(own) => (python::doing(own), python::remedy(own), python::advice(own)),
        _ => ("formatting text on the CPU", "binary data", WRITE_BINARY),
    };
    let function = &time.place.function.name;
    let place = match time.function_share {
        ONE_FUNCTION_SHARE.. => format!(" in {function}"),
        share => format!(", {} of it in {function}", describe_share(share)),
    };
    let wording = Wording::new(format!(
        "{} ({} of all ranks' time) is spent {doing}{place}{}.",
        describe_seconds(conclusion.seconds),
        describe_share(time.share),
        gain::clause(remedy, conclusion),
    ))
    .detail(format!("That is on {}.", name_ranks(&conclusion.ranks)))
    .details(time.when.and_then(when).map(str::to_owned))
    .details(describe_place(&time.place))
    .advice(advice)
    .at(&time.place);
    Wording { spent: Some(time.manner), ..wording }
}
