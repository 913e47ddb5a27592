//! A delay, and time asleep or formatting, that are in the same function. They are one cause.

use super::{Conclusion, Remark};
use crate::rules::Finding;
use crate::rules::delay::Delay;
use crate::rules::unproductive::Unproductive;
use crate::{Advice, Nature};

/// They are the same if delays have this share of the unproductive time.
const MIN_COMMON_SHARE: f64 = 0.5;
/// The delay says more if the other ranks have less than this share of the late ranks' time in it.
const MAX_OTHERS_SHARE: f64 = 0.5;

pub(super) fn explain(conclusions: &mut Vec<Conclusion>) {
    let is_unproductive = |own: &mut Conclusion| matches!(own.finding, Finding::Unproductive(_));
    for conclusion in conclusions.extract_if(.., is_unproductive).collect::<Vec<_>>() {
        let Finding::Unproductive(time) = &conclusion.finding else { continue };
        let telling =
            |own: &Conclusion| delay_in(time, own).is_some_and(|delay| says_more(delay, time));
        let told: f64 = (conclusions.iter().filter(|own| telling(own)))
            .filter_map(|own| Some(common_seconds(delay_in(time, own)?, time)))
            .sum();
        // Where sleeps stand for work, the imbalance among them is what the model is to show.
        let least = if time.stands_for_work { 0.0 } else { MIN_COMMON_SHARE * conclusion.seconds };
        if told <= least {
            conclusions.retain(|own| delay_in(time, own).is_none() || telling(own));
            conclusions.push(conclusion);
        } else if time.stands_for_work
            && let Some(first) = conclusions.iter_mut().find(|own| telling(own))
        {
            first.remarks.push(Remark::AllRanksSleep { gain_seconds: conclusion.saving_seconds() });
        }
    }
}

/// The finding's delay, if that is mostly this unproductive time.
fn delay_in<'a>(time: &Unproductive, conclusion: &'a Conclusion) -> Option<&'a Delay> {
    let Finding::Delay(delay) = &conclusion.finding else { return None };
    (time.manner == delay.impact.manner).then_some(delay)
}

fn common_seconds(delay: &Delay, time: &Unproductive) -> f64 {
    let common = time.paths.iter().filter(|(path, _)| delay.paths.binary_search(path).is_ok());
    common.map(|(_, seconds)| seconds).sum()
}

fn says_more(delay: &Delay, time: &Unproductive) -> bool {
    time.stands_for_work || delay.advice == Advice::CollectTogether || is_about_who(delay)
}

/// Whether it matters who spends the time, and not only that it is spent.
pub(super) fn is_about_who(delay: &Delay) -> bool {
    let impact = &delay.impact;
    matches!(delay.nature, Nature::Order | Nature::Role | Nature::Serial)
        || impact
            .others_seconds
            .is_some_and(|others| others < MAX_OTHERS_SHARE * impact.own_seconds)
}
