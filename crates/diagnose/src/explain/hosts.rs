//! Problems on hosts among themselves.

use std::collections::BTreeMap;

use super::{Conclusion, Remark, Role};
use crate::Gain;
use crate::evidence::amounts::sorted_ranks;
use crate::rules::Finding;
use crate::rules::host::{Problem, Remedy};

/// Drops the problems that another on the same host explains.
pub(super) fn drop_lesser_problems(conclusions: &mut Vec<Conclusion>) {
    let calls_show_loss = conclusions.iter().any(is_loss_in_calls);
    let mut by_host = BTreeMap::<String, Vec<Problem>>::new();
    for conclusion in conclusions.iter() {
        if let Finding::Host(finding) = &conclusion.finding {
            by_host.entry(finding.host.clone()).or_default().push(finding.problem.clone());
        }
    }
    conclusions.retain(|conclusion| {
        let Finding::Host(finding) = &conclusion.finding else { return true };
        // Cores that may not be the job's are worth a word only if all else is well.
        let is_guess = matches!(&finding.problem, Problem::IdleCores(idle) if idle.is_guess);
        let is_explained = by_host[&finding.host].iter().any(|own| explains(own, &finding.problem));
        !(is_explained || is_guess && calls_show_loss)
    });
}

fn is_loss_in_calls(conclusion: &Conclusion) -> bool {
    let is_about_calls = match conclusion.role() {
        Role::DelayInMpi
        | Role::Delay
        | Role::LateWithoutCpu
        | Role::Obstruction
        | Role::UnexplainedMpiTime
        | Role::Independent => true,
        Role::Standstill
        | Role::Verdict
        | Role::ReasonForNoCpu
        | Role::IdleCores
        | Role::HostProblem
        | Role::Memory
        | Role::WrongLauncher
        | Role::Network(_) => false,
    };
    is_about_calls && conclusion.seconds != 0.0
}

/// Whether `cause` makes `effect`, on the same host, not worth telling.
fn explains(cause: &Problem, effect: &Problem) -> bool {
    let takes_cpus = cause.takes_cpus();
    match (cause, effect) {
        (Problem::SharedGpu(shared), Problem::IdleGpus(idle)) => shared.vendor == idle.vendor,
        (Problem::SharedCores(_), Problem::IdleCores(_)) => true,
        (Problem::IdleCores(_) | Problem::Migration(_), Problem::IdleCores(_)) => false,
        // The advice on threads that share CPUs already names the free ones.
        (_, Problem::IdleCores(idle)) => {
            idle.is_guess || takes_cpus && idle.has_oversubscribed_cpus
        }
        // The scheduler moves threads that lack a CPU.
        (_, Problem::Migration(_)) => takes_cpus,
        _ => false,
    }
}

/// Tells the problems that have the same remedy as one, with the figures of the costliest.
pub(super) fn merge_by_remedy(conclusions: &mut Vec<Conclusion>) {
    let mut by_remedy = BTreeMap::<Remedy, Vec<Conclusion>>::new();
    for conclusion in std::mem::take(conclusions) {
        match conclusion.remedy() {
            Some(remedy) => by_remedy.entry(remedy.clone()).or_default().push(conclusion),
            None => conclusions.push(conclusion),
        }
    }
    conclusions.extend(by_remedy.into_values().map(merge));
}

/// `alike` are ranked, and at least one.
fn merge(mut alike: Vec<Conclusion>) -> Conclusion {
    let ranks = sorted_ranks(alike.iter().flat_map(|own| own.ranks.iter().copied()));
    let seconds = alike.iter().map(|own| own.seconds).sum();
    let gain = alike.iter().filter_map(|own| own.gain).reduce(Gain::plus);
    let mut worst = alike.swap_remove(0);
    let others: Vec<u32> = ranks.iter().copied().filter(|&rank| !worst.has_rank(rank)).collect();
    if !others.is_empty() {
        worst.remarks.push(Remark::SameElsewhere { ranks: others, total_seconds: seconds });
    }
    Conclusion { ranks, seconds, gain, ..worst }
}
