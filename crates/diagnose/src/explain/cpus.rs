//! What a lack of CPUs explains of the findings on calls.

use super::{Conclusion, Remark, Role};
use crate::evidence::amounts::first_max_by_key;
use crate::rules::Finding;
use crate::rules::delay::Delay;

/// Time without a CPU replaces a finding of which it accounts for this share, that is for most.
const MIN_SHARE_TO_REPLACE: f64 = 0.5;
/// It is mentioned beside a delay of which it may be this share.
const MIN_SHARE_TO_MENTION: f64 = 0.2;
/// Only the worst worker's time without a CPU is known, and the others add to it. So it accounts for
/// a delay that is this much larger.
const WORKER_PREEMPTION_TOLERANCE: f64 = 1.5;

pub(super) fn explain(conclusions: &mut Vec<Conclusion>) {
    give_reason_for_lateness(conclusions);
    let reasons: Vec<Conclusion> =
        conclusions.iter().filter(|own| own.role() == Role::ReasonForNoCpu).cloned().collect();
    if !reasons.is_empty() {
        conclusions.retain_mut(|conclusion| survives(conclusion, &reasons));
    }
}

/// The reason that covers the most of the late ranks takes the place of the finding without one.
fn give_reason_for_lateness(conclusions: &mut Vec<Conclusion>) {
    let Some(at) = conclusions.iter().position(|own| own.role() == Role::LateWithoutCpu) else {
        return;
    };
    let late = conclusions[at].clone();
    let covered = |own: &Conclusion| late.ranks.iter().filter(|&&rank| own.has_rank(rank)).count();
    let reasons = conclusions.iter_mut().filter(|own| own.role() == Role::ReasonForNoCpu);
    let best = first_max_by_key(reasons, |reason| covered(reason));
    if let Some(reason) = best.filter(|reason| covered(reason) > 0) {
        reason.remarks.push(Remark::MadeOthersWait { seconds: late.seconds });
        reason.seconds = reason.seconds.max(late.seconds);
        if late.saving_seconds() > reason.saving_seconds() {
            reason.gain = late.gain;
        }
        conclusions.remove(at);
    }
}

/// Whether a finding shows more than the lack of CPUs over again. One that may be due to it in part
/// gets a remark.
fn survives(conclusion: &mut Conclusion, reasons: &[Conclusion]) -> bool {
    let most_of_it = MIN_SHARE_TO_REPLACE * conclusion.seconds;
    match &conclusion.finding {
        Finding::ScatteredWaiting(_) => {
            reasons.iter().map(|reason| reason.seconds).sum::<f64>() < most_of_it
        }
        Finding::MpiTime(time) => time.preempted_seconds.is_none_or(|own| own < most_of_it),
        // A rank that gets a CPU only once the other waits seems to have waited for it.
        Finding::Obstruction(obstruction) => {
            obstruction.preempted_seconds < MIN_SHARE_TO_REPLACE * obstruction.direct_seconds
        }
        Finding::Delay(delay) => {
            let covers =
                |reason: &&Conclusion| conclusion.ranks.iter().all(|&r| reason.has_rank(r));
            let Some(reason) = reasons.iter().find(covers) else { return true };
            if delay.worker_preemption_seconds >= MIN_SHARE_TO_MENTION * conclusion.seconds {
                conclusion.remarks.push(Remark::AlsoLackedCpus);
            }
            conclusion.seconds > waiting_for_preempted_workers(delay, reason)
        }
        _ => true,
    }
}

/// The most waiting that the late ranks' OpenMP workers can have caused by lacking CPUs. Ranks that
/// lack CPUs too are as late, and so do not wait.
fn waiting_for_preempted_workers(delay: &Delay, reason: &Conclusion) -> f64 {
    let spared_ranks = (delay.world_size as usize).saturating_sub(reason.ranks.len());
    WORKER_PREEMPTION_TOLERANCE * delay.worker_preemption_seconds * spared_ranks as f64
}

/// Time without a CPU that fell on waiting, or on nothing that held the run up, is no loss.
pub(super) fn drop_harmless(conclusions: &mut Vec<Conclusion>) {
    conclusions.retain(|own| {
        own.role() != Role::ReasonForNoCpu || own.gain.is_none_or(|gain| gain.is_worthwhile())
    });
}
