//! Memory that is close to a limit, or past it.

use laggard_diagnose::rules::host::HostFinding;
use laggard_diagnose::rules::host::memory_limit::{MemoryLimit, Scope};
use laggard_model::describe_ranks;
use laggard_units::{describe_bytes, describe_seconds, describe_share};

use crate::wording::Wording;

/// A shorter stall on memory is not worth a mention.
const MIN_STALL_SECONDS: f64 = 0.01;

pub(super) fn word(problem: &MemoryLimit, finding: &HostFinding) -> Wording {
    let usage = problem.usage;
    let limit = match usage.scope {
        Scope::Cgroup => "the cgroup's limit",
        Scope::Node => "the node's memory",
    };
    let kills =
        (usage.kills > 0).then(|| format!("Processes killed for lack of memory: {}.", usage.kills));
    let stall = (finding.seconds >= MIN_STALL_SECONDS).then(|| {
        format!("Tasks on the node stalled on memory for {}.", describe_seconds(finding.seconds))
    });
    Wording::new(format!(
        "Memory reached {} of {limit} for {} on {}: {} of {}.",
        describe_share(usage.share()),
        describe_ranks(&finding.ranks),
        finding.host,
        describe_bytes(usage.used_bytes),
        describe_bytes(usage.limit_bytes),
    ))
    .detail(format!(
        "The largest is rank {}, with {}.",
        problem.largest_rank,
        describe_bytes(problem.largest_bytes),
    ))
    .details(kills)
    .details(stall)
}
