//! Uneven work that nobody was seen to wait for.

use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::load_imbalance::LoadImbalance;
use laggard_model::describe_ranks;
use laggard_units::{describe_seconds, describe_share};

use super::Wording;

pub(super) fn word(imbalance: &LoadImbalance, conclusion: &Conclusion) -> Wording {
    let wording = Wording::new(format!(
        "The work is uneven: the busiest rank is outside MPI for {} of the time, the average rank \
         for {}.",
        describe_share(imbalance.busiest_share),
        describe_share(imbalance.mean_share),
    ))
    .detail(format!("The most work is on {}.", describe_ranks(&conclusion.ranks)))
    .detail(match &imbalance.most_uneven {
        Some(uneven) => format!(
            "The largest difference is in {}: {} more than on the average rank.",
            uneven.function.name,
            describe_seconds(uneven.excess_seconds)
        ),
        None => "The input does not show which function holds it.".to_owned(),
    })
    .naming(conclusion.finding.function());

    if !imbalance.may_hide_waiting {
        wording
            .detail(
                "The others spend the difference in MPI calls whose other side had begun, as when \
                 a large message moves only while both sides are in MPI.",
            )
            .advice(
                "Spread that work more evenly. Calling MPI_Test during it, or the library's \
                 progress thread, would at least let the others go on.",
            )
    } else if imbalance.most_uneven.is_some() {
        wording.advice(
            "Spread that work more evenly. A recording in full detail shows who waits for it.",
        )
    } else {
        wording.advice("Record the job in full detail with `laggard run` to find the function.")
    }
}
