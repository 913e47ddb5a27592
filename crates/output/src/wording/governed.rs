//! What the governor cost.

use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::governed::Governed;
use laggard_model::describe_ranks;
use laggard_units::describe_seconds;

use super::Wording;

pub(super) fn word(governed: &Governed, conclusion: &Conclusion) -> Wording {
    let Governed::Limited(limited) = governed else {
        return Wording::new("The governor never held this run back.")
            .advice("It acts only while a rank keeps a congested link busy.");
    };
    let paced = (limited.paced_seconds > 0.0).then(|| {
        format!(
            "For {} the kernel paced sockets, which shows as time in MPI; that is measured against \
             the best rate that each reached, so it includes what other jobs would have taken \
             anyway.",
            describe_seconds(limited.paced_seconds)
        )
    });
    let spaced = (limited.spaced_seconds > 0.0).then(|| {
        format!(
            "For {} sends waited their turn, which made other ranks wait for {}.",
            describe_seconds(limited.spaced_seconds),
            describe_seconds(limited.waiting_seconds)
        )
    });
    Wording::new(format!(
        "The governor held {} back for about {}{}.",
        describe_ranks(&conclusion.ranks),
        describe_seconds(limited.paced_seconds + limited.spaced_seconds),
        if conclusion.ranks.len() > 1 { " in all" } else { "" },
    ))
    .detail(format!(
        "It limited the rate of sending during {} of the run, at a sensitivity of {}.",
        describe_seconds(limited.longest_seconds),
        (limited.sensitivity * 100.0).round() / 100.0,
    ))
    .details(paced)
    .details(spaced)
    .advice(
        "This time is not the program's: it keeps the network's queues short for other jobs. A \
         higher --sensitivity is held back less.",
    )
}
