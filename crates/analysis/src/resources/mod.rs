//! Whether the job used what it was given, and where it had to fight for it.

mod advice;
mod binding;
mod contention;
mod gpus;
mod join;
mod memory;
mod node;
mod rows;

use std::collections::BTreeMap;

use laggard_model::describe_ranks;
use laggard_model::resources::Resources;

pub(crate) use self::join::add_to;
use self::node::Host;
pub use self::rows::{CpuRow, GpuRow, NodeRow, RankRow, SensorRow, ThreadRow};
use crate::{Finding, describe_seconds};

/// In fewer seconds than this, a moment's noise looks like a pattern.
const SHORTEST_CONTENTION: f64 = 0.5;
/// What is merely wasteful is not worth a word in fewer seconds than this.
const SHORTEST_WASTE: f64 = 1.0;

/// A finding in one place. Those that call for the same fix are told as one.
struct Case {
    kind: &'static str,
    message: String,
    advice: String,
    ranks: Vec<u32>,
    seconds: f64,
}

/// Names sorted CPUs briefly: "CPU 3", "CPUs 0-7, 12".
pub fn describe_cpus(cpus: &[u32]) -> String {
    describe_ranks(cpus).replacen("rank", "CPU", 1)
}

/// The findings that need only the ranks' resources, the costliest first.
pub fn resource_findings<'a>(ranks: impl IntoIterator<Item = &'a Resources>) -> Vec<Finding> {
    find(&node::hosts(ranks), &[], true)
}

/// `felt` has the ranks whose time without a CPU made others wait. `is_all_else_well` says that
/// the run has no other finding.
fn find(hosts: &[Host], felt: &[u32], is_all_else_well: bool) -> Vec<Finding> {
    let mut cases = Vec::new();
    for host in hosts {
        let (before, gpus) = (cases.len(), gpus::survey(host));
        if host.span >= SHORTEST_CONTENTION || !felt.is_empty() {
            cases.extend(contention::find(host, felt));
        }
        let is_contended = cases.len() > before;
        // The advice on threads that share CPUs already names the free ones.
        let is_crowded = is_contended
            && host.confinements().iter().any(|own| own.threads.len() > own.cpus.len());
        cases.extend(memory::find(host));
        if host.span < SHORTEST_WASTE {
            continue;
        }
        cases.extend(gpus::find(host, &gpus));
        cases.extend([binding::locks(host), binding::split(host)].into_iter().flatten());
        // A job that works on GPUs has no need of all the cores that come with them.
        let may_idle = gpus.iter().any(|gpu| !gpu.ranks.is_empty());
        let is_well = is_all_else_well && cases.len() == before;
        let idle = || binding::idle(host, is_well).filter(|_| !may_idle);
        cases.extend(binding::shared_cores(host).or_else(|| idle().filter(|_| !is_crowded)));
        cases.extend(binding::restless(host).filter(|_| !is_contended));
    }
    merge(cases)
}

fn merge(mut cases: Vec<Case>) -> Vec<Finding> {
    cases.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let mut alike = BTreeMap::<_, Vec<&Case>>::new();
    cases.iter().for_each(|case| alike.entry((case.kind, &case.advice)).or_default().push(case));
    let tell = |cases: Vec<&Case>| {
        let mut ranks: Vec<u32> = cases.iter().flat_map(|case| &case.ranks).copied().collect();
        ranks.sort_unstable();
        ranks.dedup();
        let (worst, seconds) = (cases[0], cases.iter().map(|case| case.seconds).sum());
        let mut message = worst.message.clone();
        let others: Vec<u32> =
            ranks.iter().copied().filter(|rank| !worst.ranks.contains(rank)).collect();
        if !others.is_empty() {
            message += &format!(
                " The same goes for {}, for {} in all.",
                describe_ranks(&others),
                describe_seconds(seconds)
            );
        }
        Finding {
            kind: worst.kind,
            message,
            advice: worst.advice.clone(),
            ranks,
            seconds,
            ..Finding::default()
        }
    };
    let mut findings: Vec<Finding> = alike.into_values().map(tell).collect();
    findings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    findings
}
