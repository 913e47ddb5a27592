//! Problems on a host.

mod contention;
mod gpus;
mod memory_limit;
mod placement;
mod remedies;

use laggard_diagnose::rules::host::{HostFinding, Problem};

use super::Wording;

pub(super) fn word(finding: &HostFinding) -> Wording {
    let wording = match &finding.problem {
        Problem::CpuQuota(problem) => contention::cpu_quota(problem, finding),
        Problem::Oversubscription(problem) => contention::oversubscription(problem, finding),
        Problem::Interference(problem) => contention::interference(problem, finding),
        Problem::StealTime(problem) => contention::steal_time(problem, finding),
        Problem::LockContention(problem) => contention::locks(problem, finding),
        Problem::IdleCores(problem) => placement::idle_cores(problem, finding),
        Problem::SharedCores(problem) => placement::shared_cores(problem, finding),
        Problem::NumaSplit(problem) => placement::numa_split(problem, finding),
        Problem::Migration(problem) => placement::migration(problem, finding),
        Problem::MemoryLimit(problem) => memory_limit::word(problem, finding),
        Problem::SharedGpu(problem) => gpus::shared(problem, finding),
        Problem::IdleGpus(problem) => gpus::idle(problem, finding),
        Problem::DistantGpu(problem) => gpus::distant(problem, finding),
        Problem::GpuThrottling(problem) => gpus::throttled(problem, finding),
    };
    wording.advice(remedies::word(&finding.remedy, finding.setup))
}
