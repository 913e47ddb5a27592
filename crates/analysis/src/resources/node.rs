//! The ranks of one host, seen together.

use std::collections::{BTreeMap, BTreeSet};

use laggard_model::resources::{CpuFacts, Metric, Resources, ThreadFacts, ThreadRole};

/// A thread that ran or wanted to for this share of the time needs a CPU.
const BUSY: f64 = 0.1;

/// A thread that needs a CPU. Times are seconds.
pub(super) struct Busy<'a> {
    pub rank: &'a Resources,
    pub facts: &'a ThreadFacts,
    pub running: f64,
    pub waiting: f64,
}

/// Busy threads that are all confined to the same CPUs.
pub(super) struct Confined<'a> {
    pub cpus: &'a [u32],
    pub threads: Vec<&'a Busy<'a>>,
}

pub(super) struct Host<'a> {
    pub name: &'a str,
    /// There is at least one.
    pub ranks: Vec<&'a Resources>,
    /// The rank that read the whole node, or any other if its file is missing.
    pub reader: &'a Resources,
    pub busy: Vec<Busy<'a>>,
    pub topology: BTreeMap<u32, CpuFacts>,
    /// The seconds that the readings cover.
    pub span: f64,
}

pub(super) fn seconds(microseconds: Option<u64>) -> f64 {
    microseconds.unwrap_or(0) as f64 / 1e6
}

/// The seconds that a rank's readings of threads cover.
pub(super) fn span(rank: &Resources) -> f64 {
    seconds(Some(rank.threads_time))
}

impl Busy<'_> {
    /// The share of a CPU that it wanted.
    pub fn demand(&self) -> f64 {
        ((self.running + self.waiting) / span(self.rank)).min(1.0)
    }
}

/// The ranks that these threads belong to, in order.
pub(super) fn ranks_of(threads: &[&Busy]) -> Vec<u32> {
    threads.iter().map(|thread| thread.rank.rank).collect::<BTreeSet<_>>().into_iter().collect()
}

pub(super) fn hosts<'a>(ranks: impl IntoIterator<Item = &'a Resources>) -> Vec<Host<'a>> {
    let mut by_name = BTreeMap::<&str, Vec<&Resources>>::new();
    ranks.into_iter().for_each(|rank| by_name.entry(&rank.host).or_default().push(rank));
    let mut hosts: Vec<Host> =
        by_name.into_iter().map(|(name, ranks)| Host::new(name, ranks)).collect();
    hosts.sort_by_key(|host| host.ranks[0].rank);
    hosts
}

impl<'a> Host<'a> {
    fn new(name: &'a str, ranks: Vec<&'a Resources>) -> Host<'a> {
        let reader = *ranks.iter().find(|rank| rank.node.is_some()).unwrap_or(&ranks[0]);
        let threads = ranks.iter().flat_map(|&rank| {
            rank.threads.values().map(move |facts| {
                let grown = |metric| seconds(rank.growth(metric, facts.tid));
                let running = grown(Metric::ThreadUser) + grown(Metric::ThreadSystem);
                Busy { rank, facts, running, waiting: grown(Metric::ThreadRunQueue) }
            })
        });
        let is_busy = |thread: &Busy| {
            thread.facts.role != ThreadRole::Probe
                && span(thread.rank) > 0.0
                && thread.demand() >= BUSY
        };
        let cpus = reader.node.iter().flat_map(|node| &node.cpus);
        Host {
            busy: threads.filter(is_busy).collect(),
            topology: cpus.map(|cpu| (cpu.cpu, *cpu)).collect(),
            span: ranks.iter().map(|rank| span(rank)).fold(0.0, f64::max),
            name,
            reader,
            ranks,
        }
    }

    pub fn rank_numbers(&self) -> Vec<u32> {
        self.ranks.iter().map(|rank| rank.rank).collect()
    }

    /// For each set of CPUs that a busy thread has, all that cannot leave it. Small sets come first.
    pub fn confinements(&self) -> Vec<Confined<'_>> {
        let masks: BTreeSet<&[u32]> =
            self.busy.iter().map(|thread| &thread.facts.cpus[..]).collect();
        let confine = |cpus: &'a [u32]| {
            let is_within = |thread: &&Busy| {
                let own = &thread.facts.cpus;
                !own.is_empty() && own.iter().all(|cpu| cpus.binary_search(cpu).is_ok())
            };
            Confined { cpus, threads: self.busy.iter().filter(is_within).collect() }
        };
        let mut all: Vec<_> =
            masks.into_iter().filter(|cpus| !cpus.is_empty()).map(confine).collect();
        all.sort_by_key(|confined| confined.cpus.len());
        all
    }

    /// The cores that these CPUs are on.
    pub fn cores<'b>(&self, cpus: impl IntoIterator<Item = &'b u32>) -> BTreeSet<u32> {
        cpus.into_iter()
            .map(|cpu| self.topology.get(cpu).map_or(*cpu, |facts| facts.core))
            .collect()
    }

    /// The NUMA nodes that they are on.
    pub fn numa_nodes<'b>(&self, cpus: impl IntoIterator<Item = &'b u32>) -> BTreeSet<u32> {
        cpus.into_iter().filter_map(|cpu| self.topology.get(cpu)?.numa).collect()
    }

    /// The CPUs that a rank's work may run on.
    pub fn cpus_of(&self, rank: &Resources) -> BTreeSet<u32> {
        let busy = self
            .busy
            .iter()
            .filter(|thread| thread.rank.rank == rank.rank)
            .map(|thread| thread.facts);
        let main = rank.threads.values().filter(|thread| thread.role == ThreadRole::Main).take(1);
        busy.chain(main).flat_map(|thread| thread.cpus.iter().copied()).collect()
    }

    /// The seconds that a hypervisor took from the average one of a rank's CPUs.
    pub fn stolen_from(&self, rank: &Resources) -> f64 {
        let cpus = self.cpus_of(rank);
        let stolen = cpus.iter().map(|&cpu| seconds(self.reader.growth(Metric::CpuSteal, cpu)));
        stolen.sum::<f64>() / cpus.len().max(1) as f64
    }

    /// The CPUs that any of the job's threads may run on.
    pub fn bound(&self) -> BTreeSet<u32> {
        let threads = self.ranks.iter().flat_map(|rank| rank.threads.values());
        let own = threads
            .filter(|thread| !matches!(thread.role, ThreadRole::Probe | ThreadRole::MpiHelper));
        own.flat_map(|thread| thread.cpus.iter().copied()).collect()
    }

    /// The CPUs that the launcher could have given it.
    pub fn available(&self) -> BTreeSet<u32> {
        let mut cpus = self.bound();
        for setup in self.ranks.iter().map(|rank| &rank.setup) {
            let is_in_group =
                |cpu: &&u32| setup.cpuset.is_empty() || setup.cpuset.binary_search(cpu).is_ok();
            let reach =
                if setup.launcher_cpus.is_empty() { &setup.cpuset } else { &setup.launcher_cpus };
            cpus.extend(reach.iter().filter(is_in_group));
        }
        cpus
    }

    /// Whether a scheduler has set those aside for the job.
    pub fn is_reserved(&self) -> bool {
        let setup = &self.ranks[0].setup;
        let is_batch = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"]
            .iter()
            .any(|name| setup.environment.contains_key(*name));
        let granted =
            setup.environment.get("SLURM_CPUS_ON_NODE").and_then(|count| count.parse().ok());
        // Without a control group, a job on a shared node sees more than it was granted.
        is_batch && granted.is_none_or(|count: usize| count >= self.cores(&self.available()).len())
    }

    /// The most busy threads in any one rank.
    pub fn threads_a_rank(&self) -> usize {
        let ranks = self.busy.chunk_by(|a, b| a.rank.rank == b.rank.rank);
        ranks.map(<[_]>::len).max().unwrap_or(1)
    }
}
