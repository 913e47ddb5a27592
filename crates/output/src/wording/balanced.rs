//! A run in which no loss stands out.

use laggard_diagnose::rules::balanced::Balanced;
use laggard_units::describe_share;

use super::Wording;

pub(super) fn word(balanced: &Balanced) -> Wording {
    let verdict = match balanced.is_mostly_computing {
        true => "The run is balanced",
        false => "No single loss stands out, though small ones add up",
    };
    let spots: Vec<String> = (balanced.hot_spots.iter())
        .map(|(spot, share)| format!("{} in {}", describe_share(*share), spot.function))
        .collect();
    let headline = match spots.is_empty() {
        true => format!("{verdict}."),
        false => format!("{verdict}; of all ranks' time, it spends {}.", spots.join(", ")),
    };
    let master = balanced.idle_master.map(|rank| {
        format!("Rank {rank} serves the others and idles by design: at most its core is lost.")
    });
    let threads = balanced.has_unjudged_threads.then(|| {
        "That is among the ranks: how well each uses its threads was not measured.".to_owned()
    });
    let first = balanced.hot_spots.first().map(|(spot, _)| &spot.function[..]);
    let advice = match first {
        Some(function) => format!(
            "Moving work between ranks will gain little. Make {function} faster or call it less \
             often, or use more ranks."
        ),
        None => "To go faster, speed up the computation itself or use more ranks.".to_owned(),
    };
    Wording::new(headline)
        .details(threads)
        .detail(format!("Waiting takes {}.", describe_share(balanced.waiting_share)))
        .details(master)
        .advice(advice)
}
