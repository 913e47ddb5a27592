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
//! | `overlap` | A delay, or time asleep or formatting, whichever says more | The other, if it is in the same function |
//! | `files` | A habit of file I/O | The delay that it is to others |
//! | here | A rank that works before it sends | The work of the others, for which it then waits |
//! | here | No progress, or a window lock | The delays of the ranks that it has held up |
//! | `network` | Congestion; the governor; a slow transport | Time in MPI; delays inside MPI |
//! | `threads` | Threads that share a function badly; time asleep or in I/O | Ranks that wait for that function; threads that idle meanwhile |
//! | here | A wrong launcher | Idle cores; any verdict |
//! | here | Any loss that is worth a remedy | That the run is balanced |
//!
//! Each step gets the findings [ranked](rank), so the order of the rules has no effect.

mod cpus;
mod files;
mod hosts;
mod memory;
mod network;
mod overlap;
#[cfg(test)]
mod tests;
mod threads;

use std::cmp::Ordering;

use laggard_analysis::blame::Manner;

use crate::rules::balanced::Balanced;
use crate::rules::host::{Problem, Remedy};
use crate::rules::{Candidate, Finding};
use crate::{Advice, Gain};

/// A delay whose remedy saves more than this many times that of its cause is worth telling as well.
const MAX_SYMPTOM_TO_CAUSE_RATIO: f64 = 1.5;

/// A finding that is to be told, with what the other findings add to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    /// The finding. Of several that are told as one, the worst.
    pub finding: Finding,
    /// The ranks concerned, in order. For a delay, those that cause the bulk of it.
    pub ranks: Vec<u32>,
    /// The time lost, summed over ranks.
    pub seconds: f64,
    /// The run time that its remedy would save, if it has one that can be priced.
    pub gain: Option<Gain>,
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
    /// This much of it is the time of threads that idle while their rank's main thread is held up.
    ThreadsIdleToo {
        /// Summed over threads.
        seconds: f64,
    },
    /// This much of a loss among threads is the waiting of other ranks for those threads.
    IncludesOtherRanks {
        /// Summed over their threads.
        seconds: f64,
    },
    /// The late ranks also lacked CPUs, which may be part of their delay.
    AlsoLackedCpus,
    /// The late ranks later wait for those that they held up.
    WaitsInTurn {
        /// For how long.
        seconds: f64,
    },
    /// All ranks sleep in this delay's function.
    AllRanksSleep {
        /// The run time that no sleep at all would save.
        gain_seconds: f64,
    },
    /// This delay is the waiting that a finding on file I/O tells of, which has the remedy.
    PartOfFileIo,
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
    /// TCP, where something faster is at hand.
    Transport,
}

/// The part that a finding plays here. Among findings that cost the same, it is also their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// The job stands still.
    Standstill,
    /// The job is not the one that was meant.
    WrongLauncher,
    /// The verdict on a run that has no loss to tell.
    Verdict,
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
    /// Ranks that make no progress, or hold a window lock.
    Obstruction,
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
            Finding::Delay(_) | Finding::Threads(_) => Role::Delay,
            Finding::Obstruction(_) => Role::Obstruction,
            Finding::Preemption(_) => Role::LateWithoutCpu,
            Finding::ScatteredWaiting(_) | Finding::MpiTime(_) => Role::UnexplainedMpiTime,
            Finding::LoadImbalance(_) | Finding::Unproductive(_) | Finding::Lifetime(_) => {
                Role::Independent
            }
            Finding::FileIo(_) => Role::Independent,
            Finding::SlowTransport(_) => Role::Network(NetworkCause::Transport),
            Finding::WrongLauncher(_) => Role::WrongLauncher,
            Finding::Balanced(_) | Finding::TooShort(_) => Role::Verdict,
            Finding::GpuStarved(_) => Role::Independent,
            Finding::Memory(_) => Role::Memory,
            Finding::Congestion(_) => Role::Network(NetworkCause::Congestion),
            Finding::Governed(_) => Role::Network(NetworkCause::Governor),
        }
    }

    fn of_host_problem(problem: &Problem) -> Role {
        match problem {
            _ if problem.takes_cpus() => Role::ReasonForNoCpu,
            Problem::IdleCores(_) => Role::IdleCores,
            _ => Role::HostProblem,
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
        overlap::explain,
        files::explain,
        explain_by_obstruction,
        explain_by_order,
        network::explain,
        cpus::drop_harmless,
        threads::explain,
        explain_by_launcher,
        withdraw_verdict,
    ];
    let mut conclusions: Vec<Conclusion> = candidates.into_iter().map(Conclusion::from).collect();
    conclusions.sort_by(rank);
    for step in steps {
        step(&mut conclusions);
        conclusions.sort_by(rank);
    }
    conclusions
}

/// Shrinks the findings whose loss is an estimate, where all together would exceed the time budget.
/// Those on calls are measured, and have no second in common.
pub(crate) fn fit_to_budget(conclusions: &mut [Conclusion], total_seconds: f64) {
    let is_estimate = |own: &Conclusion| {
        matches!(own.finding, Finding::Host(_))
            || matches!(own.role(), Role::Network(_) | Role::WrongLauncher)
    };
    let all: f64 = conclusions.iter().map(|own| own.seconds).sum();
    let estimated: f64 =
        conclusions.iter().filter(|own| is_estimate(own)).map(|own| own.seconds).sum();
    if all > total_seconds && estimated > 0.0 {
        let scale = (1.0 - (all - total_seconds) / estimated).max(0.0);
        conclusions.iter_mut().filter(|own| is_estimate(own)).for_each(|own| own.seconds *= scale);
    }
}

/// A wrong launcher or a standstill comes first, whatever it has cost so far, and then what saves the most run time. Of
/// the findings that save nothing, the verdict comes first, and then the costliest. Findings that
/// still tie are from one rule, and keep its order.
fn rank(a: &Conclusion, b: &Conclusion) -> Ordering {
    ((b.role() == Role::WrongLauncher).cmp(&(a.role() == Role::WrongLauncher)))
        .then(b.finding.is_standstill().cmp(&a.finding.is_standstill()))
        .then(b.saving_seconds().total_cmp(&a.saving_seconds()))
        .then(a.part_of().is_some().cmp(&b.part_of().is_some()))
        .then((b.role() == Role::Verdict).cmp(&(a.role() == Role::Verdict)))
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

/// One copy of a program leaves the cores of the others unused, and is balanced as a matter of course.
fn explain_by_launcher(conclusions: &mut Vec<Conclusion>) {
    if conclusions.iter().any(|own| own.role() == Role::WrongLauncher) {
        conclusions.retain(|own| !matches!(own.role(), Role::IdleCores | Role::Verdict));
    }
}

/// Ranks that were held up then do alone what they could have done beside the others' work.
fn explain_by_obstruction(conclusions: &mut Vec<Conclusion>) {
    let is_obstruction = |own: &Conclusion| own.role() == Role::Obstruction;
    let obstructions = conclusions.iter().filter(|own| is_obstruction(own));
    let saving: f64 = obstructions.map(Conclusion::saving_seconds).sum();
    if saving == 0.0 {
        return;
    }
    let follows = |own: &mut Conclusion| {
        matches!(&own.finding, Finding::Delay(delay) if delay.follows_obstruction)
            && own.saving_seconds() <= MAX_SYMPTOM_TO_CAUSE_RATIO * saving
    };
    let seconds: f64 = conclusions.extract_if(.., follows).map(|own| own.seconds).sum();
    let first = conclusions.iter_mut().find(|own| is_obstruction(own));
    if let Some(first) = first.filter(|_| seconds > 0.0) {
        first.remarks.push(Remark::WaitsInTurn { seconds });
    }
}

/// Ranks that get their message late are late in turn. Sending first is what lets their work overlap.
fn explain_by_order(conclusions: &mut Vec<Conclusion>) {
    let has_advice = |own: &Conclusion, advice| matches!(&own.finding, Finding::Delay(delay) if delay.advice == advice);
    if !conclusions.iter().any(|own| has_advice(own, Advice::SendFirst)) {
        return;
    }
    let in_turn = conclusions.extract_if(.., |own| has_advice(own, Advice::Overlap));
    let seconds: f64 = in_turn.map(|own| own.seconds).sum();
    let first = conclusions.iter_mut().find(|own| has_advice(own, Advice::SendFirst));
    if let Some(first) = first.filter(|_| seconds > 0.0) {
        first.remarks.push(Remark::WaitsInTurn { seconds });
    }
}

/// A run is not called balanced beside a loss in the program, or a large one on its machines.
fn withdraw_verdict(conclusions: &mut Vec<Conclusion>) {
    let has_loss = |verdict: &Balanced| {
        conclusions.iter().any(|own| match own.finding {
            Finding::Host(_) => own.saving_seconds() >= verdict.max_host_loss_seconds,
            _ => own.saving_seconds() > 0.0 || own.role() == Role::UnexplainedMpiTime,
        })
    };
    let is_wrong =
        |own: &Conclusion| matches!(&own.finding, Finding::Balanced(verdict) if has_loss(verdict));
    if let Some(at) = conclusions.iter().position(is_wrong) {
        conclusions.remove(at);
    }
}

impl Conclusion {
    /// The run time that following its advice would save. It is 0 if that is not known, or too little
    /// to advise it.
    pub fn saving_seconds(&self) -> f64 {
        self.gain.filter(Gain::is_worthwhile).map_or(0.0, |gain| gain.seconds)
    }

    /// The kind of the finding that tells of the same cause and has its remedy, if there is one.
    pub fn part_of(&self) -> Option<&'static str> {
        self.remarks.contains(&Remark::PartOfFileIo).then_some("file_io")
    }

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
    fn from(Candidate { finding, ranks, seconds, gain }: Candidate) -> Conclusion {
        Conclusion { finding, ranks, seconds, gain, remarks: Vec::new() }
    }
}
