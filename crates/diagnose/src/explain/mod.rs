//! Which finding explains which, and which matters most. No other code relates one finding to another.
//!
//! One cause is to be told once. So a finding that only shows another over again is dropped, and
//! one that another explains in part gets a [`Remark`]. The steps go from the machine outwards:
//!
//! | Step | This | Explains this |
//! |---|---|---|
//! | `hosts` | A problem on a host | Lesser problems there; the same problem on other hosts |
//! | `cpus` | A reason for the lack of CPUs | Ranks that were late without a CPU; their delays; time in MPI |
//! | `memory` | A queue or a leak | Growth of no known cause on the same ranks |
//! | here | A deadlock or a hang | Time in MPI; idle cores |
//! | `network` | Congestion; the governor | Time in MPI; delays inside MPI |
//!
//! Each step gets the findings [ranked](rank), so the order of the rules has no effect.

mod cpus;
mod hosts;
mod memory;
mod network;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use laggard_analysis::blame::Manner;

use crate::rules::host::{Problem, Remedy};
use crate::rules::{Candidate, Finding};

/// A finding that is to be told, with what the other findings add to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    /// The finding. Of several that are told as one, the worst.
    pub finding: Finding,
    /// The ranks concerned, in order. For a delay, those that cause the bulk of it.
    pub ranks: Vec<u32>,
    /// The time lost, summed over ranks.
    pub seconds: f64,
    /// How it stands to other findings.
    pub remarks: Vec<Remark>,
}

/// How a finding stands to others.
#[derive(Clone, Debug, PartialEq)]
pub enum Remark {
    /// Other ranks have a problem with the same remedy.
    SameElsewhere {
        /// Those ranks.
        ranks: Vec<u32>,
        /// The loss of all together.
        total_seconds: f64,
    },
    /// This lack of CPUs made other ranks wait.
    MadeOthersWait {
        /// For how long.
        seconds: f64,
    },
    /// The late ranks also lacked CPUs, which may be part of their delay.
    AlsoLackedCpus,
    /// The run is balanced, but it has a problem with its machines.
    BesideHostProblems,
    /// No congestion explains this time in MPI, but the nodes are far apart.
    LongRoundTrip {
        /// The fastest round trip.
        seconds: f64,
    },
    /// A part of this is due to the network.
    PartlyDueTo {
        /// To what there.
        cause: NetworkCause,
        /// That part.
        seconds: f64,
    },
}

/// What makes communication slow, apart from the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NetworkCause {
    /// Queues in the network.
    Congestion,
    /// The governor.
    Governor,
}

/// The part that a finding plays here. Among findings that cost the same, it is also their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// The job stands still.
    Standstill,
    /// Why threads had no CPU.
    ReasonForNoCpu,
    /// Cores without work, which much else can explain.
    IdleCores,
    /// Any other problem on a host.
    HostProblem,
    /// A delay in the MPI library's own work, which a slow network explains.
    DelayInMpi,
    /// Any other delay.
    Delay,
    /// That ranks were late without a CPU, but not why they had none.
    LateWithoutCpu,
    /// Time in MPI or waiting, with no cause given.
    UnexplainedMpiTime,
    /// It explains nothing, and nothing explains it.
    Independent,
    /// The MPI library's memory.
    Memory,
    /// Why communication is slow.
    Network(NetworkCause),
}

impl Role {
    fn of(finding: &Finding) -> Role {
        match finding {
            Finding::Deadlock(_) | Finding::Hang(_) => Role::Standstill,
            Finding::Host(finding) => Role::of_host_problem(&finding.problem),
            Finding::Delay(delay) if delay.impact.manner == Manner::Mpi => Role::DelayInMpi,
            Finding::Delay(_) => Role::Delay,
            Finding::Preemption(_) => Role::LateWithoutCpu,
            Finding::ScatteredWaiting(_) | Finding::MpiTime(_) => Role::UnexplainedMpiTime,
            Finding::LoadImbalance(_) | Finding::Balanced(_) => Role::Independent,
            Finding::Memory(_) => Role::Memory,
            Finding::Congestion(_) => Role::Network(NetworkCause::Congestion),
            Finding::Governed(_) => Role::Network(NetworkCause::Governor),
        }
    }

    fn of_host_problem(problem: &Problem) -> Role {
        match problem {
            Problem::CpuQuota(_)
            | Problem::Oversubscription(_)
            | Problem::Interference(_)
            | Problem::StealTime(_) => Role::ReasonForNoCpu,
            Problem::IdleCores(_) => Role::IdleCores,
            Problem::SharedCores(_)
            | Problem::NumaSplit(_)
            | Problem::Migration(_)
            | Problem::LockContention(_)
            | Problem::MemoryLimit(_)
            | Problem::SharedGpu(_)
            | Problem::IdleGpus(_)
            | Problem::DistantGpu(_)
            | Problem::GpuThrottling(_) => Role::HostProblem,
        }
    }
}

/// The findings that are to be told, the most important first.
pub(crate) fn explain(candidates: Vec<Candidate>) -> Vec<Conclusion> {
    let steps = [
        hosts::drop_lesser_problems,
        hosts::merge_by_remedy,
        cpus::explain,
        memory::explain,
        explain_by_standstill,
        network::explain,
    ];
    let mut conclusions: Vec<Conclusion> = candidates.into_iter().map(Conclusion::from).collect();
    conclusions.sort_by(rank);
    for step in steps {
        step(&mut conclusions);
        conclusions.sort_by(rank);
    }
    conclusions
}

/// A standstill comes first, whatever it has cost so far, and then the costliest. Findings that
/// still tie are from one rule, and keep its order.
fn rank(a: &Conclusion, b: &Conclusion) -> Ordering {
    (b.finding.is_standstill().cmp(&a.finding.is_standstill()))
        .then(b.seconds.total_cmp(&a.seconds))
        .then(a.role().cmp(&b.role()))
        .then(a.finding.kind().cmp(b.finding.kind()))
        .then(a.remedy().cmp(&b.remedy()))
        .then(memory::order(&a.finding).cmp(&memory::order(&b.finding)))
}

/// In a job that stands still, ranks are in MPI and cores are idle as a matter of course.
fn explain_by_standstill(conclusions: &mut Vec<Conclusion>) {
    if conclusions.iter().any(|own| own.role() == Role::Standstill) {
        conclusions.retain(|own| !matches!(own.role(), Role::UnexplainedMpiTime | Role::IdleCores));
    }
}

impl Conclusion {
    fn role(&self) -> Role {
        Role::of(&self.finding)
    }

    fn remedy(&self) -> Option<&Remedy> {
        match &self.finding {
            Finding::Host(finding) => Some(&finding.remedy),
            _ => None,
        }
    }

    fn has_rank(&self, rank: u32) -> bool {
        self.ranks.binary_search(&rank).is_ok()
    }
}

impl From<Candidate> for Conclusion {
    fn from(Candidate { finding, ranks, seconds }: Candidate) -> Conclusion {
        Conclusion { finding, ranks, seconds, remarks: Vec::new() }
    }
}
