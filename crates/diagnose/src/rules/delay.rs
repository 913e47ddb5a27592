//! A function that takes longer on some ranks, so that others wait for them.

use laggard_analysis::WaitKind;
use laggard_analysis::teams::teams;
use laggard_model::PathId;
use laggard_model::resources::ThreadRole;
use laggard_predict::Work;

use super::{Candidate, Finding};
use crate::code::Place;
use crate::evidence::calls::Calls;
use crate::evidence::causes::excess::Excess;
use crate::evidence::impact::Impact;
use crate::evidence::{AssessedCause, Evidence};
use crate::{Advice, Gain, Nature, When};

/// A delay follows from an obstruction if curing that leaves less than this share of its gain.
const MAX_SHARE_LEFT_BY_CURE: f64 = 0.3;

/// A function takes longer on some ranks, and others wait for them.
#[derive(Clone, Debug, PartialEq)]
pub struct Delay {
    /// The function that holds the excess.
    pub place: Place,
    /// The share of the waiting that is due to it. The rest is due to functions that are late alike.
    pub function_share: f64,
    /// The call paths that it stands for, in the order of their ids.
    pub paths: Vec<PathId>,
    /// What kind of cause it is.
    pub nature: Nature,
    /// When it acts.
    pub when: When,
    /// What to do.
    pub advice: Advice,
    /// If the advice is to avoid the work: the gain of spreading it evenly instead.
    pub gain_of_balancing: Option<Gain>,
    /// How it acts.
    pub impact: Impact,
    /// The longest that an OpenMP worker of the late ranks was without a CPU. A calling thread's own
    /// time without a CPU is in no function, but that of the workers which it waits for is.
    pub worker_preemption_seconds: f64,
    /// The idling of the threads of the ranks that wait.
    pub idle_thread_seconds: f64,
    /// Whether it matters only as long as some ranks wait for progress or for a window lock.
    pub follows_obstruction: bool,
    /// The number of ranks in the job.
    pub world_size: u32,
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let causes = evidence.causes.iter().filter(|own| !own.cause.is_lack_of_cpu());
    causes
        .map(|own| Candidate {
            finding: Finding::Delay(delay(evidence, own)),
            ranks: own.assessment.ranks.clone(),
            seconds: own.assessment.seconds,
            gain: Some(own.assessment.gain),
        })
        .collect()
}

fn delay(evidence: &Evidence, assessed: &AssessedCause) -> Delay {
    let AssessedCause { cause, assessment } = assessed;
    let calls = &evidence.calls;
    let mut paths = cause.excess.paths.clone();
    paths.sort_unstable();
    Delay {
        place: cause.level.place(&calls.functions),
        function_share: calls.functions.share_in(cause.level.function, &paths, &calls.costs.totals),
        idle_thread_seconds: assessment.seconds * idle_threads_per_waiter(calls, &cause.excess),
        paths,
        nature: assessment.nature,
        when: assessment.when,
        advice: assessment.advice,
        gain_of_balancing: assessment.gain_of_balancing,
        impact: assessed.impact(calls),
        worker_preemption_seconds: worker_preemption_seconds(evidence, &cause.excess.ranks),
        follows_obstruction: follows_obstruction(evidence, assessed),
        world_size: evidence.run.world_size,
    }
}

fn follows_obstruction(evidence: &Evidence, assessed: &AssessedCause) -> bool {
    let calls = &evidence.calls;
    let cured: Vec<WaitKind> = calls.obstructed.iter().map(|own| own.curable.kind).collect();
    if cured.is_empty() {
        return false;
    }
    let work = Work {
        paths: calls.functions.mask(&assessed.cause.excess.paths),
        late_ranks: assessed.assessment.ranks.clone(),
        peers: assessed.assessment.peers.clone(),
    };
    let share_left = evidence.savings.share_left_after(&cured, &work);
    share_left.is_some_and(|share| share < MAX_SHARE_LEFT_BY_CURE)
}

/// How many threads with a core of their own idle beside each main thread that waits for a delay.
fn idle_threads_per_waiter(calls: &Calls, excess: &Excess) -> f64 {
    let workers: u32 = teams(calls.run).map(|(_, team)| team.threads - 1).sum();
    let with_cores: u32 = teams(calls.run).map(|(_, team)| team.cores - 1).sum();
    let idle = calls.idle_costs.total(&excess.paths) / excess.cost.max(1.0);
    idle * f64::from(with_cores) / f64::from(workers.max(1))
}

fn worker_preemption_seconds(evidence: &Evidence, ranks: &[u32]) -> f64 {
    (evidence.hosts.iter().flat_map(|host| &host.busy))
        .filter(|thread| thread.facts.role == ThreadRole::OpenMp)
        .filter(|thread| ranks.binary_search(&thread.rank.rank).is_ok())
        .map(|thread| thread.runqueue_seconds)
        .fold(0.0, f64::max)
}
