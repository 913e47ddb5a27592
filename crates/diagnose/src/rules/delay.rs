//! A function that takes longer on some ranks, so that others wait for them.

use laggard_analysis::blame::Manner;
use laggard_analysis::seconds;
use laggard_model::SourceLine;
use laggard_model::resources::ThreadRole;
use laggard_predict::{Remedy, Saving, Savings, Work};

use super::{Candidate, Finding};
use crate::code::Function;
use crate::evidence::Evidence;
use crate::evidence::causes::Cause;
use crate::evidence::impact::Impact;

/// A function takes longer on some ranks, and others wait for them.
#[derive(Clone, Debug, PartialEq)]
pub struct Delay {
    /// The function that holds the excess.
    pub function: Function,
    /// Where it is.
    pub source: Option<SourceLine>,
    /// The function that calls it on its costliest path.
    pub caller: Option<Function>,
    /// How it acts.
    pub impact: Impact,
    /// The run time that balancing it would save, if it is work that another rank could do.
    pub saving: Option<Saving>,
    /// The longest that an OpenMP worker of the late ranks was without a CPU. A calling thread's own
    /// time without a CPU is in no function, but that of the workers which it waits for is.
    pub worker_preemption_seconds: f64,
    /// The number of ranks in the job.
    pub world_size: u32,
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let savings = Savings::new(evidence.run, evidence.calls.summary);
    let causes = evidence.causes.iter().filter(|cause| !cause.is_lack_of_cpu());
    causes
        .map(|cause| Candidate {
            finding: Finding::Delay(delay(evidence, cause, &savings)),
            ranks: cause.ranks.clone(),
            seconds: seconds(cause.cost),
        })
        .collect()
}

fn delay(evidence: &Evidence, cause: &Cause, savings: &Savings) -> Delay {
    let calls = &evidence.calls;
    let is_movable_work = cause.manner != Manner::Mpi && !cause.wait_kind.is_among_threads();
    // Unsampled code is named after the calls around it, which says more than its caller does.
    let caller = calls.caller(cause.path).filter(|_| cause.manner != Manner::Unsampled);
    let work = Work {
        paths: calls.paths_of(cause.subject),
        late_ranks: cause.ranks.clone(),
        peers: evidence.run.processes.iter().map(|process| process.rank.0).collect(),
    };
    Delay {
        function: Function::of_path(calls.tree, cause.path),
        source: calls.tree.source(cause.path).cloned(),
        caller: caller.map(|caller| Function::of_path(calls.tree, caller)),
        impact: Impact::of(calls, cause),
        saving: is_movable_work.then(|| savings.of(&work, Remedy::Balance)),
        worker_preemption_seconds: worker_preemption_seconds(evidence, &cause.ranks),
        world_size: evidence.run.world_size,
    }
}

fn worker_preemption_seconds(evidence: &Evidence, ranks: &[u32]) -> f64 {
    (evidence.hosts.iter().flat_map(|host| &host.busy))
        .filter(|thread| thread.facts.role == ThreadRole::OpenMp)
        .filter(|thread| ranks.binary_search(&thread.rank.rank).is_ok())
        .map(|thread| thread.runqueue_seconds)
        .fold(0.0, f64::max)
}
