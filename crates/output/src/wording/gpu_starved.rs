//! GPUs that idle while the hosts do something else.

use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::gpu_starved::{GpuStarved, HostWork};
use laggard_units::{describe_seconds, describe_share};

use super::delay::name_ranks;
use super::places::describe_place;
use super::{Wording, gain};

/// A smaller share of the idle time that is passed on gets no sentence.
const MIN_PASSED_ON_SHARE: f64 = 0.1;

pub(super) fn word(starved: &GpuStarved, conclusion: &Conclusion) -> Wording {
    let (remedy, advice) = match starved.host_work {
        HostWork::SetUp => (
            "avoiding it",
            "This comes before the GPU's first work, and so counts for less in a longer run. If runs \
             are this short, do more in each.",
        ),
        HostWork::Computing => (
            "moving it to the GPU",
            "Move this work, or a larger part of it, to the GPU. Or launch the next kernels before \
             it, so that both run at once.",
        ),
        HostWork::GpuRuntime => (
            "avoiding it",
            "The time is in the GPU's runtime. Launch fewer and larger kernels, synchronise less \
             often, and allocate once.",
        ),
        HostWork::Communication => (
            "overlapping it",
            "Launch the kernels that need no new data before this call, so that they run while the \
             ranks communicate.",
        ),
        HostWork::Other => (
            "overlapping it",
            "Do this less often or in a background thread, or launch the next kernels before it.",
        ),
    };
    let is_passed_on = starved.passed_on_seconds >= MIN_PASSED_ON_SHARE * starved.idle_seconds;
    let passed_on = is_passed_on.then(|| {
        let seconds = describe_seconds(starved.passed_on_seconds);
        format!("{seconds} of that is on the GPUs of ranks that wait for it.")
    });
    Wording::new(format!(
        "GPUs idle for {} because of {} on {}{}.",
        describe_seconds(starved.idle_seconds),
        starved.place.function.name,
        name_ranks(&conclusion.ranks),
        gain::clause(remedy, conclusion),
    ))
    .details(passed_on)
    .detail(format!(
        "In all, the ranks leave their GPUs without work for {} of the time.",
        describe_share(starved.idle_share)
    ))
    .details(describe_place(&starved.place))
    .advice(advice)
    .at(&starved.place)
}
