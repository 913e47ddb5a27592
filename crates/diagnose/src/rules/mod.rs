//! The findings, and the rule behind each.
//!
//! A rule is one file with the data of its finding and a function `find` from the evidence to
//! candidates. It decides from the evidence alone. Whether its finding merely repeats another is
//! for `explain` to say, and how it reads is for the crate `output`.

pub mod balanced;
pub mod congestion;
pub mod deadlock;
pub mod delay;
pub mod file_io;
pub mod governed;
pub mod gpu_starved;
pub mod hang;
pub mod host;
pub mod lifetime;
pub mod load_imbalance;
pub mod memory;
pub mod mpi_time;
pub mod obstruction;
pub mod preemption;
pub mod scattered_waiting;
pub mod slow_transport;
pub mod threads;
pub mod too_short;
pub mod unproductive;
pub mod wrong_launcher;

use crate::code::Function;
use crate::evidence::Evidence;
use crate::evidence::hosts::Host;
use crate::evidence::stalls::WaitForGraph;
use crate::{Gain, When};

/// One thing that the user should know about the run.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// A function takes longer on some ranks, and others wait for them.
    Delay(delay::Delay),
    /// The threads of some ranks lose time.
    Threads(threads::IdleThreads),
    /// Ranks wait for others to make progress, or to give up a window lock.
    Obstruction(obstruction::Obstruction),
    /// Ranks were late because they had no CPU.
    Preemption(preemption::Preemption),
    /// There is much waiting, and no one cause.
    ScatteredWaiting(scattered_waiting::ScatteredWaiting),
    /// Much time in MPI is not waiting.
    MpiTime(mpi_time::MpiTime),
    /// The work is uneven, but nobody is seen to wait for that.
    LoadImbalance(load_imbalance::LoadImbalance),
    /// Ranks spend much of the run asleep or formatting text.
    Unproductive(unproductive::Unproductive),
    /// Ranks spend much of the run in file I/O, or others wait for one that does.
    FileIo(Box<file_io::FileIo>),
    /// Messages go over TCP where something faster is at hand.
    SlowTransport(slow_transport::SlowTransport),
    /// Each process of the launch ran by itself.
    WrongLauncher(wrong_launcher::WrongLauncher),
    /// Much of the job is before `MPI_Init` returns, or after `MPI_Finalize` begins.
    Lifetime(lifetime::SlowPhase),
    /// GPUs idle while the hosts run one function.
    GpuStarved(gpu_starved::GpuStarved),
    /// No loss stands out.
    Balanced(balanced::Balanced),
    /// The run is too short to judge.
    TooShort(too_short::TooShort),
    /// The job wastes a machine, or has to fight for it.
    Host(host::HostFinding),
    /// The MPI library holds much memory.
    Memory(memory::MemoryFinding),
    /// Queues in the network made the run longer.
    Congestion(congestion::Congestion),
    /// The run had a governor.
    Governed(governed::Governed),
    /// Ranks wait for one another for good.
    Deadlock(deadlock::Deadlock),
    /// Ranks have waited long for one that may yet come.
    Hang(hang::Hang),
}

/// What a rule gives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Candidate {
    pub finding: Finding,
    /// The ranks concerned, in order.
    pub ranks: Vec<u32>,
    /// The time lost, summed over ranks.
    pub seconds: f64,
    /// The run time that its remedy would save, if it has one that can be priced.
    pub gain: Option<Gain>,
}

/// Applies every rule. Their order does not matter.
pub(crate) fn apply(evidence: &Evidence) -> Vec<Candidate> {
    let mut candidates = apply_to_hosts(&evidence.hosts);
    candidates.iter_mut().for_each(|candidate| host::price(&evidence.calls, candidate));
    candidates.extend(evidence.wait_for_graph.as_ref().and_then(apply_to_stalls));
    candidates.extend(balanced::find(evidence));
    candidates.extend(congestion::find(evidence));
    candidates.extend(delay::find(evidence));
    candidates.extend(file_io::find(evidence));
    candidates.extend(governed::find(evidence));
    candidates.extend(gpu_starved::find(evidence));
    candidates.extend(lifetime::find(evidence));
    candidates.extend(load_imbalance::find(evidence));
    candidates.extend(memory::find(evidence));
    candidates.extend(mpi_time::find(evidence));
    candidates.extend(obstruction::find(evidence));
    candidates.extend(preemption::find(evidence));
    candidates.extend(scattered_waiting::find(evidence));
    candidates.extend(slow_transport::find(evidence));
    candidates.extend(threads::find(evidence));
    candidates.extend(too_short::find(evidence));
    candidates.extend(unproductive::find(evidence));
    candidates.extend(wrong_launcher::find(evidence));
    candidates
}

/// Applies the rules that need only the readings of hosts, as a running job has them.
pub(crate) fn apply_to_hosts(hosts: &[Host]) -> Vec<Candidate> {
    let findings = hosts.iter().flat_map(host::find);
    findings
        .map(|finding| Candidate {
            ranks: finding.ranks.clone(),
            seconds: finding.seconds,
            gain: None,
            finding: Finding::Host(finding),
        })
        .collect()
}

/// Applies the rules that need only the calls which never returned. At most one of them holds.
pub(crate) fn apply_to_stalls(graph: &WaitForGraph) -> Option<Candidate> {
    deadlock::find(graph).or_else(|| hang::find(graph))
}

impl Finding {
    /// Its stable name for scripts. Findings that a user would take for the same share one.
    pub fn kind(&self) -> &'static str {
        match self {
            Finding::Threads(threads) if threads.is_overhead() => "openmp_overhead",
            Finding::Delay(_) | Finding::Threads(_) => "delay",
            Finding::Obstruction(obstruction) => obstruction.kind(),
            Finding::Preemption(_) => "cpu_contention",
            Finding::ScatteredWaiting(_) => "scattered_waiting",
            Finding::MpiTime(_) => "mpi_time",
            Finding::LoadImbalance(_) => "load_imbalance",
            Finding::Unproductive(time) => time.kind(),
            Finding::FileIo(_) => "file_io",
            Finding::SlowTransport(_) => "slow_transport",
            Finding::WrongLauncher(_) => "wrong_launcher",
            Finding::Lifetime(phase) => phase.kind(),
            Finding::Balanced(balanced) if balanced.is_mostly_computing => "balanced",
            Finding::Balanced(_) => "small_losses",
            Finding::GpuStarved(_) => "gpu_starved",
            Finding::TooShort(_) => "too_short",
            Finding::Host(finding) => finding.problem.kind(),
            Finding::Memory(_) => "mpi_memory",
            Finding::Congestion(_) => "congestion",
            Finding::Governed(_) => "governed",
            Finding::Deadlock(_) => "deadlock",
            Finding::Hang(_) => "hang",
        }
    }

    /// The application's function that it is about.
    pub fn function(&self) -> Option<&Function> {
        match self {
            Finding::Delay(delay) => Some(&delay.place.function),
            Finding::Threads(threads) => Some(&threads.place.function),
            Finding::Obstruction(obstruction) => Some(&obstruction.place.function),
            Finding::MpiTime(time) => time.caller.as_ref(),
            Finding::Unproductive(time) => Some(&time.place.function),
            Finding::FileIo(io) => Some(&io.place.function),
            Finding::Lifetime(phase) => Some(&phase.place.function),
            Finding::LoadImbalance(imbalance) => Some(&imbalance.most_uneven.as_ref()?.function),
            Finding::GpuStarved(starved) => Some(&starved.place.function),
            Finding::Memory(finding) => finding.site()?.caller.as_ref(),
            Finding::Preemption(_)
            | Finding::ScatteredWaiting(_)
            | Finding::Balanced(_)
            | Finding::TooShort(_)
            | Finding::Host(_)
            | Finding::Congestion(_)
            | Finding::Governed(_)
            | Finding::SlowTransport(_)
            | Finding::WrongLauncher(_)
            | Finding::Deadlock(_)
            | Finding::Hang(_) => None,
        }
    }

    /// The stable name of its nature, if its kind has several.
    pub fn nature(&self) -> Option<&'static str> {
        match self {
            Finding::Delay(delay) => Some(delay.nature.code()),
            Finding::Threads(threads) => Some(threads.nature()),
            Finding::MpiTime(time) => time.nature(),
            Finding::FileIo(io) => io.nature(),
            Finding::Obstruction(obstruction) => obstruction.nature(),
            _ => None,
        }
    }

    /// When in the run it acts, where that is known.
    pub fn when(&self) -> Option<When> {
        match self {
            Finding::Delay(delay) => Some(delay.when),
            Finding::Threads(threads) => threads.when,
            Finding::Unproductive(time) => time.when,
            Finding::FileIo(io) => io.when,
            Finding::Lifetime(_) => Some(When::Once),
            _ => None,
        }
    }

    /// Whether it says that the job stands still.
    pub fn is_standstill(&self) -> bool {
        matches!(self, Finding::Deadlock(_) | Finding::Hang(_))
    }
}
