//! From the rounds of a measurement to its sum, and to the reasons for doubting that.

use std::ops::Range;

use laggard_statistics::{interquartile_mean, mean_margin, quartiles};

use super::route::Stretch;
use crate::{Component, Notice, Part, Sum};

/// The margin of error comes from up to this many batches, each of at least this many rounds.
const MAX_BATCHES: usize = 10;
const MIN_BATCH_ROUNDS: usize = 3;
/// A sum whose error, or whose margin of error, is above this is not trusted.
const MAX_ERROR_PERCENT: f64 = 10.0;
/// An error with a smaller margin than this is no noise.
const STEADY_MARGIN_PERCENT: f64 = 5.0;
/// About the most that reading the clock inside a message's path adds to it.
const MAX_TIMER_EFFECT_NS: f64 = 40.0;
/// Quartiles that are further apart than this factor show that conditions changed.
const MAX_QUARTILE_RATIO: f64 = 1.5;

/// The time of one stretch in each round, where its marks were passed.
pub struct StretchTimes {
    pub stretch: Stretch,
    pub ns: Vec<Option<f64>>,
}

/// Each figure of a round comes from a pass of its own.
pub struct Rounds {
    pub observed: Vec<f64>,
    /// Consecutive, and together the whole way.
    pub parts: Vec<StretchTimes>,
    /// Whether they are UCX's layers.
    pub is_split: bool,
}

fn known(ns: &[Option<f64>]) -> Vec<f64> {
    ns.iter().flatten().copied().collect()
}

/// One component for each name, since a layer is passed on the way in and again on the way out.
fn components(all: &[StretchTimes]) -> Vec<Component> {
    let mut merged: Vec<StretchTimes> = Vec::new();
    for series in all {
        let Some(same) = merged.iter_mut().find(|old| old.stretch.name == series.stretch.name)
        else {
            merged.push(StretchTimes { stretch: series.stretch, ns: series.ns.clone() });
            continue;
        };
        for (sum, ns) in same.ns.iter_mut().zip(&series.ns) {
            *sum = sum.zip(*ns).map(|(a, b)| a + b);
        }
    }
    let component = |series: &StretchTimes| {
        let Stretch { name, layer, part, .. } = series.stretch;
        let values = known(&series.ns);
        let ns = interquartile_mean(&values);
        let quartiles_ns = Some(quartiles(&values));
        Component {
            name: name.into(),
            layer: layer.into(),
            part,
            ns,
            timed_ns: Some(ns),
            quartiles_ns,
        }
    };
    merged.iter().map(component).collect()
}

impl Rounds {
    /// The error in a range of the rounds.
    fn error(&self, range: Range<usize>) -> f64 {
        let time = |series: &StretchTimes| interquartile_mean(&known(&series.ns[range.clone()]));
        self.parts.iter().map(time).sum::<f64>() / interquartile_mean(&self.observed[range.clone()])
            - 1.0
    }

    pub fn sum(&self, notices: &mut Vec<Notice>) -> Sum {
        let mut components = components(&self.parts);
        components.sort_by_key(|component| component.part as u8);
        let observed_ns = interquartile_mean(&self.observed);
        let timed_ns: f64 = components.iter().filter_map(|component| component.timed_ns).sum();
        let flight = components.iter().position(|c| c.part == Part::Flight && c.ns < 0.0);
        if let Some([sender, flight]) = flight.and_then(|at| components.get_mut(at - 1..=at)) {
            let message = format!(
                "A message arrives {:.0} ns before the {} returns, so that much of the call is not on its way, and there is no flight to show.",
                -flight.ns, sender.name
            );
            notices.push(Notice::new("overlap", message));
            sender.ns += flight.ns;
            sender.quartiles_ns = sender.quartiles_ns.map(|both| both.map(|ns| ns + flight.ns));
        }
        for component in &mut components {
            component.ns = component.ns.max(0.0);
            component.quartiles_ns = component.quartiles_ns.map(|both| both.map(|ns| ns.max(0.0)));
        }
        // Neighbouring rounds are alike, so the margin comes from long batches of them.
        let rounds = self.observed.len();
        let batches = (self.observed.len() / MIN_BATCH_ROUNDS).min(MAX_BATCHES);
        let batch = |index| self.error(index * rounds / batches..(index + 1) * rounds / batches);
        let mut sum = Sum {
            observed_ns,
            quartiles_ns: quartiles(&self.observed),
            error_margin: mean_margin(&(0..batches).map(batch).collect::<Vec<_>>()),
            split_error: self.is_split.then(|| timed_ns / observed_ns - 1.0),
            rounds,
            components,
            ..Sum::default()
        };
        sum.add_up();
        sum
    }
}

/// The most serious reason not to trust a sum.
pub fn caveat(what: &str, sum: &Sum) -> Option<Notice> {
    const AGAIN: &str = "Measure again on idle nodes, with each rank bound to a core.";
    let error = 100.0 * sum.error;
    let excess_ns = sum.modelled_ns - sum.observed_ns;
    let [low, high] = sum.quartiles_ns;
    let (code, message) = match sum.error_margin.map(|margin| 100.0 * margin) {
        None => (
            "few_rounds",
            format!(
                "There was time for only {} of the 6 rounds that the {what} needs. Raise --time-limit.",
                sum.rounds
            ),
        ),
        Some(margin)
            if error.abs() > MAX_ERROR_PERCENT
                && margin < STEADY_MARGIN_PERCENT
                && (0.0..MAX_TIMER_EFFECT_NS).contains(&excess_ns) =>
        {
            (
                "sum_differs",
                format!(
                    "The components of the {what} exceed the observed total by {error:.0}%. That is {excess_ns:.0} ns, about what a timer disturbs, so they are rough; the total is not affected."
                ),
            )
        }
        Some(_) if error.abs() > MAX_ERROR_PERCENT => (
            "sum_differs",
            format!(
                "The components of the {what} miss the observed total by {error:+.0}%. {AGAIN}"
            ),
        ),
        Some(margin) if margin > MAX_ERROR_PERCENT => {
            ("noisy", format!("The error of the {what} is known only to ±{margin:.0}%. {AGAIN}"))
        }
        Some(_) if high > MAX_QUARTILE_RATIO * low => (
            "noisy",
            format!(
                "The {what} changed while it was measured: its quartiles are {low:.0} and {high:.0} ns. {AGAIN}"
            ),
        ),
        Some(_) => return None,
    };
    Some(Notice::doubt(code, message))
}

#[cfg(test)]
mod tests {
    use super::super::marks::Mark;
    use super::*;

    fn steady(part: Part, name: &'static str, ns: f64) -> StretchTimes {
        let stretch = Stretch { from: Mark::Send, to: Mark::Sent, part, name, layer: "" };
        StretchTimes { stretch, ns: vec![Some(ns); 30] }
    }

    /// Parts that add up to 100 ns plus the flight.
    fn sum(observed: impl Fn(usize) -> f64, flight: f64) -> (Sum, Vec<String>) {
        let post = Part::Post;
        let end = Part::Completion;
        let rounds = Rounds {
            observed: (0..30).map(observed).collect(),
            parts: vec![
                steady(post, "a", 5.0),
                steady(post, "b", 45.0),
                steady(post, "a", 10.0),
                steady(Part::Flight, "f", flight),
                steady(end, "c", 40.0),
            ],
            is_split: true,
        };
        let mut notices = Vec::new();
        let sum = rounds.sum(&mut notices);
        notices.extend(caveat("latency", &sum));
        (sum, notices.into_iter().map(|notice| notice.code).collect())
    }

    fn times(sum: &Sum) -> Vec<f64> {
        sum.components.iter().map(|component| component.ns).collect()
    }

    #[test]
    fn no_component_depends_on_the_observed_total() {
        let (right, notices) = sum(|round| if round == 7 { 9e6 } else { 200.0 }, 100.0);
        assert_eq!((times(&right), right.error), (vec![15.0, 45.0, 100.0, 40.0], 0.0));
        assert!(right.split_error == Some(0.0) && notices.is_empty());
        let (wrong, notices) = sum(|_| 400.0, 100.0);
        assert_eq!((times(&wrong), wrong.error), (times(&right), -0.5));
        assert_eq!(notices, ["sum_differs"]);
    }

    #[test]
    fn noise_and_overlap_are_named() {
        assert_eq!(sum(|round| if round < 15 { 120.0 } else { 280.0 }, 100.0).1, ["noisy"]);
        let (early, notices) = sum(|_| 95.0, -5.0);
        assert_eq!(times(&early), [15.0, 40.0, 0.0, 40.0]);
        assert_eq!(notices, ["overlap"]);
        assert_eq!(caveat("latency", &Sum::default()).unwrap().code, "few_rounds");
    }
}
