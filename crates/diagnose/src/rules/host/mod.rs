//! Whether the job used what it was given on each host, and where it had to fight for it.
//!
//! What a wasteful placement costs cannot be measured from one run, so each such finding holds the
//! assumption of its estimate.

pub mod cpu_contention;
pub mod cpu_quota;
pub mod distant_gpu;
pub mod gpu_throttling;
pub mod idle_cores;
pub mod idle_gpus;
pub mod lock_contention;
pub mod memory_limit;
pub mod migration;
pub mod numa_split;
pub mod shared_cores;
pub mod shared_gpu;
pub mod steal_time;

use super::{Candidate, Finding};
use crate::evidence::calls::Calls;
use crate::evidence::hosts::gpus::Gpu;
use crate::evidence::hosts::{GpuName, GpuVendor, Host, JobSetup};
use crate::evidence::no_cpu;

/// A problem on one host.
#[derive(Clone, Debug, PartialEq)]
pub struct HostFinding {
    /// The host's name.
    pub host: String,
    /// How its ranks were started.
    pub setup: JobSetup,
    /// The ranks concerned there, in order.
    pub ranks: Vec<u32>,
    /// The time that they lost, summed over ranks.
    pub seconds: f64,
    /// What is wrong.
    pub problem: Problem,
    /// What to do. Findings that have the same remedy are told as one.
    pub remedy: Remedy,
}

/// What is wrong on a host.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// A control group's CPU quota kept running out.
    CpuQuota(cpu_quota::CpuQuota),
    /// More of the job's own threads than CPUs.
    Oversubscription(cpu_contention::Oversubscription),
    /// Enough CPUs, but something else had them.
    Interference(cpu_contention::Interference),
    /// A hypervisor took CPUs away.
    StealTime(steal_time::StealTime),
    /// Cores had no work.
    IdleCores(idle_cores::IdleCores),
    /// Threads share a core beside free ones.
    SharedCores(shared_cores::SharedCores),
    /// A rank reaches over NUMA nodes.
    NumaSplit(numa_split::NumaSplit),
    /// Unbound threads keep moving.
    Migration(migration::Migration),
    /// Threads wait for one another's locks.
    LockContention(lock_contention::LockContention),
    /// Memory is nearly used up.
    MemoryLimit(memory_limit::MemoryLimit),
    /// Ranks share a GPU beside a free one.
    SharedGpu(shared_gpu::SharedGpu),
    /// GPUs had no work.
    IdleGpus(idle_gpus::IdleGpus),
    /// A rank's GPU is on another NUMA node.
    DistantGpu(distant_gpu::DistantGpu),
    /// Heat or a power limit slows a GPU.
    GpuThrottling(gpu_throttling::GpuThrottling),
}

/// What to do about a problem on a host. `threads` are the threads that each rank is to be bound
/// with, one to a core.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each variant's comment explains its fields")]
pub enum Remedy {
    /// Raise the CPU quota to this many `cpus`.
    RaiseQuota { cpus: usize },
    /// Start no more than `cores` ranks, where the host has `ranks`.
    FewerRanks { cores: usize, ranks: usize },
    /// There is one core a rank: use one thread, or start fewer ranks.
    FewerThreads { threads: usize },
    /// Bind each thread to a core of its own.
    CoreForEachThread { threads: usize },
    /// Bind each rank to a core of its own.
    CoreForEachRank,
    /// Stop the process of this `name`, or move it.
    StopProcess { name: String },
    /// Do not bind ranks to CPUs that others use, while cores are free.
    LeaveTakenCpus,
    /// Look at what else runs on the host, and bind the ranks if they have `unbound_threads`.
    InspectHost { unbound_threads: Option<usize> },
    /// Use a virtual machine with dedicated cores.
    DedicatedCores,
    /// Start as many ranks as there are `cores`, or more threads, or ask for fewer cores.
    UseAllCores { cores: usize, threads: usize },
    /// Bind to cores, and not to hardware threads.
    BindToCores { threads: usize },
    /// Keep each rank in one NUMA node.
    BindToNumaNode { threads: usize },
    /// Bind threads that are free to move.
    BindThreads { threads: usize },
    /// Hold locks for less time.
    HoldLocksLess,
    /// Ask for a higher memory limit.
    RaiseMemoryLimit,
    /// Put less on the node.
    UseLessNodeMemory,
    /// Give each rank a GPU of its own.
    GpuForEachRank { vendor: GpuVendor },
    /// Give each rank a MIG instance or a tile of its own.
    GpuPartForEachRank { vendor: GpuVendor },
    /// Have the program use GPUs at all.
    EnableGpus,
    /// Ask for fewer GPUs, or start a rank for each.
    UseAllGpus { vendor: GpuVendor },
    /// Put the host's ranks on these lists of `cpus`, one after the other.
    BindBesideGpu { cpus: Vec<Vec<u32>> },
    /// Give each rank the GPU nearest to its cores.
    ChooseNearestGpu,
    /// Use another node.
    AvoidHost,
}

/// Applies every rule to a host. Their order does not matter.
pub(super) fn find(host: &Host) -> Vec<HostFinding> {
    let mut findings = memory_limit::find(host);
    if host.can_show_contention() {
        findings.extend(cpu_contention::find(host));
        findings.extend(cpu_quota::find(host));
        findings.extend(steal_time::find(host));
    }
    if host.can_show_waste() {
        let gpus = host.gpus();
        findings.extend(idle_cores::find(host, &gpus));
        findings.extend(lock_contention::find(host));
        findings.extend(migration::find(host));
        findings.extend(numa_split::find(host));
        findings.extend(shared_cores::find(host));
        for of_vendor in gpus.all.chunk_by(|a, b| a.vendor() == b.vendor()) {
            findings.extend(distant_gpu::find(host, of_vendor));
            findings.extend(gpu_throttling::find(host, of_vendor));
            findings.extend(idle_gpus::find(host, of_vendor));
            findings.extend(shared_gpu::find(host, of_vendor));
        }
    }
    findings
}

/// Fits a host's finding into the time budget of a run with calls, and says what its remedy is worth.
pub(super) fn price(calls: &Calls, candidate: &mut Candidate) {
    let Finding::Host(finding) = &candidate.finding else { return };
    if finding.problem.takes_cpus() {
        let while_waiting = no_cpu::while_waiting(calls, &finding.ranks);
        candidate.seconds = (candidate.seconds - while_waiting).max(0.0);
        if no_cpu::is_masters_toll(calls, candidate.seconds) {
            candidate.seconds = 0.0;
        }
    }
    // Cores that may not be the job's promise nothing.
    let is_guess = matches!(&finding.problem, Problem::IdleCores(idle) if idle.is_guess);
    candidate.gain = (!is_guess).then(|| calls.gain_of_sparing(candidate.seconds));
}

impl HostFinding {
    fn new(host: &Host, ranks: Vec<u32>, seconds: f64, problem: Problem, remedy: Remedy) -> Self {
        let setup = host.setup();
        HostFinding { host: host.name.to_owned(), setup, ranks, seconds, problem, remedy }
    }
}

impl Problem {
    /// Whether it leaves threads that are ready to run without a CPU.
    pub(crate) fn takes_cpus(&self) -> bool {
        matches!(
            self,
            Problem::CpuQuota(_)
                | Problem::Oversubscription(_)
                | Problem::Interference(_)
                | Problem::StealTime(_)
        )
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Problem::CpuQuota(_) => "cpu_throttling",
            Problem::Oversubscription(_) | Problem::Interference(_) | Problem::StealTime(_) => {
                "cpu_contention"
            }
            Problem::IdleCores(_) => "idle_cpus",
            Problem::SharedCores(_) => "shared_cores",
            Problem::NumaSplit(_) => "numa_split",
            Problem::Migration(_) => "migration",
            Problem::LockContention(_) => "lock_contention",
            Problem::MemoryLimit(_) => "memory_limit",
            Problem::SharedGpu(_) => "shared_gpu",
            Problem::IdleGpus(_) => "idle_gpus",
            Problem::DistantGpu(_) => "distant_gpu",
            Problem::GpuThrottling(_) => "gpu_throttling",
        }
    }
}

fn gpu_names(gpus: &[&Gpu]) -> Vec<GpuName> {
    gpus.iter().map(|gpu| gpu.name()).collect()
}
