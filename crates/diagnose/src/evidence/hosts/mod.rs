//! The ranks of one host, seen together: their busy threads, and the CPUs that those may use.

pub(crate) mod gpus;
pub(crate) mod quotas;
mod visible_gpus;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use laggard_model::launch::{Launcher, Scheduler};
use laggard_model::resources::{CpuFacts, Metric, Resources, ThreadFacts, ThreadRole};

pub use self::gpus::{GpuName, GpuUnknown, GpuVendor};
use super::amounts::sorted_ranks;

/// A thread that ran, or wanted to, for this share of the time needs a CPU.
const MIN_BUSY_SHARE: f64 = 0.1;
/// In a shorter run, a moment's noise looks like contention.
const MIN_SECONDS_FOR_CONTENTION: f64 = 0.5;
/// In a shorter run, what is merely wasteful is not worth a word.
const MIN_SECONDS_FOR_WASTE: f64 = 1.0;

/// What the words of a remedy depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobSetup {
    /// What started the ranks.
    pub launcher: Launcher,
    /// What gave them their nodes.
    pub scheduler: Option<Scheduler>,
    /// What starts their threads.
    pub threading: Threading,
}

/// What decides how many threads a rank has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Threading {
    /// There is no sign that it can have more than one.
    #[default]
    None,
    /// An OpenMP runtime.
    OpenMp,
    /// The program, or OpenBLAS, which it has loaded.
    MaybeOpenBlas,
    /// The program.
    Own,
}

/// A thread that needs a CPU.
pub(crate) struct BusyThread<'a> {
    pub rank: &'a Resources,
    pub facts: &'a ThreadFacts,
    pub running_seconds: f64,
    /// Its time ready to run, but without a CPU.
    pub runqueue_seconds: f64,
}

/// Busy threads that cannot leave a set of CPUs.
pub(crate) struct Confinement<'a> {
    pub cpus: &'a [u32],
    pub threads: Vec<&'a BusyThread<'a>>,
}

pub(crate) struct Host<'a> {
    pub name: &'a str,
    /// There is at least one.
    pub ranks: Vec<&'a Resources>,
    /// The rank that read the whole node, or any other if its file is missing.
    pub reader: &'a Resources,
    /// Rank by rank.
    pub busy: Vec<BusyThread<'a>>,
    pub topology: BTreeMap<u32, CpuFacts>,
    /// The time that the readings cover.
    pub seconds: f64,
    /// The ranks of the whole job whose time without a CPU made others wait, in order.
    pub late_ranks: Rc<[u32]>,
}

/// A counter of microseconds as seconds. One that was not read counts as none.
pub(crate) fn from_micros(microseconds: Option<u64>) -> f64 {
    microseconds.unwrap_or(0) as f64 / 1e6
}

/// The seconds that a rank's readings of threads cover.
pub(crate) fn observed_seconds(rank: &Resources) -> f64 {
    from_micros(Some(rank.threads_time))
}

pub(crate) fn main_thread(rank: &Resources) -> Option<&ThreadFacts> {
    rank.threads.values().find(|thread| thread.role == ThreadRole::Main)
}

/// A rank's most resident memory, in bytes.
pub(crate) fn peak_resident(rank: &Resources) -> Option<u64> {
    let peak = |metric| rank.series(metric, 0u32).map(|series| series.peak);
    peak(Metric::PeakResident).max(peak(Metric::Resident))
}

/// The ranks that these threads belong to, in order.
pub(crate) fn ranks_of(threads: &[&BusyThread]) -> Vec<u32> {
    sorted_ranks(threads.iter().map(|thread| thread.rank.rank))
}

/// The seconds that these threads' ranks lost for lack of a CPU. A rank goes at the pace of its
/// slowest thread.
pub(crate) fn lost_seconds(threads: &[&BusyThread]) -> f64 {
    let by_rank = threads.chunk_by(|a, b| a.rank.rank == b.rank.rank);
    by_rank.map(|own| own.iter().map(|thread| thread.runqueue_seconds).fold(0.0, f64::max)).sum()
}

/// The hosts of these ranks, in the order of their first ranks.
pub(crate) fn group<'a>(ranks: impl IntoIterator<Item = &'a Resources>) -> Vec<Host<'a>> {
    let mut by_name = BTreeMap::<&str, Vec<&Resources>>::new();
    for rank in ranks {
        by_name.entry(&rank.host).or_default().push(rank);
    }
    let mut hosts: Vec<Host> =
        by_name.into_iter().map(|(name, ranks)| Host::new(name, ranks)).collect();
    hosts.sort_by_key(|host| host.ranks[0].rank);
    hosts
}

impl<'a> BusyThread<'a> {
    /// `None` for a thread that needs no CPU, or is the probe's.
    fn new(rank: &'a Resources, facts: &'a ThreadFacts) -> Option<BusyThread<'a>> {
        let spent = |metric| from_micros(rank.growth(metric, facts.tid));
        let thread = BusyThread {
            rank,
            facts,
            running_seconds: spent(Metric::ThreadUser) + spent(Metric::ThreadSystem),
            runqueue_seconds: spent(Metric::ThreadRunQueue),
        };
        let is_busy = facts.role != ThreadRole::Probe
            && observed_seconds(rank) > 0.0
            && thread.demand() >= MIN_BUSY_SHARE;
        is_busy.then_some(thread)
    }

    /// The share of a CPU that it wanted.
    pub fn demand(&self) -> f64 {
        ((self.running_seconds + self.runqueue_seconds) / observed_seconds(self.rank)).min(1.0)
    }

    fn is_confined_to(&self, cpus: &[u32]) -> bool {
        let own = &self.facts.cpus;
        !own.is_empty() && own.iter().all(|cpu| cpus.binary_search(cpu).is_ok())
    }
}

impl<'a> Host<'a> {
    fn new(name: &'a str, ranks: Vec<&'a Resources>) -> Host<'a> {
        let reader = *ranks.iter().find(|rank| rank.node.is_some()).unwrap_or(&ranks[0]);
        let mut busy = Vec::new();
        for &rank in &ranks {
            busy.extend(rank.threads.values().filter_map(|facts| BusyThread::new(rank, facts)));
        }
        let cpus = reader.node.iter().flat_map(|node| &node.cpus);
        Host {
            name,
            reader,
            busy,
            topology: cpus.map(|cpu| (cpu.cpu, *cpu)).collect(),
            seconds: ranks.iter().map(|rank| observed_seconds(rank)).fold(0.0, f64::max),
            late_ranks: Rc::default(),
            ranks,
        }
    }

    /// Whether a lack of CPUs can be told from noise: the run is long enough, or ranks were late.
    pub fn can_show_contention(&self) -> bool {
        self.seconds >= MIN_SECONDS_FOR_CONTENTION || !self.late_ranks.is_empty()
    }

    /// Whether the run is long enough for a wasteful placement to matter.
    pub fn can_show_waste(&self) -> bool {
        self.seconds >= MIN_SECONDS_FOR_WASTE
    }

    /// Whether this rank's time without a CPU made others wait.
    pub fn is_late(&self, rank: u32) -> bool {
        self.late_ranks.binary_search(&rank).is_ok()
    }

    pub fn setup(&self) -> JobSetup {
        let first = self.ranks[0];
        JobSetup {
            launcher: first.launcher(),
            scheduler: first.scheduler(),
            threading: self.threading(),
        }
    }

    fn threading(&self) -> Threading {
        let has_workers = self.busy.iter().any(|thread| thread.facts.role == ThreadRole::OpenMp);
        let has_one_thread = self.threads_per_rank() == 1;
        let libraries = self.ranks[0].libraries;
        if has_workers || has_one_thread && libraries.has_openmp {
            Threading::OpenMp
        } else if libraries.has_openblas {
            Threading::MaybeOpenBlas
        } else if has_one_thread {
            Threading::None
        } else {
            Threading::Own
        }
    }

    pub fn rank_numbers(&self) -> Vec<u32> {
        self.ranks.iter().map(|rank| rank.rank).collect()
    }

    /// For each set of CPUs that a busy thread has, all that cannot leave it. Small sets come first.
    pub fn confinements(&self) -> Vec<Confinement<'_>> {
        let masks: BTreeSet<&[u32]> =
            self.busy.iter().map(|thread| &thread.facts.cpus[..]).collect();
        let mut confinements = Vec::new();
        for cpus in masks.into_iter().filter(|cpus| !cpus.is_empty()) {
            let threads = self.busy.iter().filter(|thread| thread.is_confined_to(cpus)).collect();
            confinements.push(Confinement { cpus, threads });
        }
        confinements.sort_by_key(|confinement| confinement.cpus.len());
        confinements
    }

    /// The cores that these CPUs are on.
    pub fn cores<'b>(&self, cpus: impl IntoIterator<Item = &'b u32>) -> BTreeSet<u32> {
        cpus.into_iter()
            .map(|cpu| self.topology.get(cpu).map_or(*cpu, |facts| facts.core))
            .collect()
    }

    /// The NUMA nodes that these CPUs are on.
    pub fn numa_nodes<'b>(&self, cpus: impl IntoIterator<Item = &'b u32>) -> BTreeSet<u32> {
        cpus.into_iter().filter_map(|cpu| self.topology.get(cpu)?.numa).collect()
    }

    /// The CPUs that a rank's work may run on.
    pub fn cpus_of(&self, rank: &Resources) -> BTreeSet<u32> {
        let busy = self.busy.iter().filter(|thread| thread.rank.rank == rank.rank);
        let threads = busy.map(|thread| thread.facts).chain(main_thread(rank));
        threads.flat_map(|thread| thread.cpus.iter().copied()).collect()
    }

    /// The seconds that a hypervisor took from the average one of a rank's CPUs.
    pub fn stolen_seconds(&self, rank: &Resources) -> f64 {
        let cpus = self.cpus_of(rank);
        let stolen = cpus.iter().map(|&cpu| from_micros(self.reader.growth(Metric::CpuSteal, cpu)));
        stolen.sum::<f64>() / cpus.len().max(1) as f64
    }

    /// The time in which a rank's main thread was ready to run, and the kernel or a hypervisor ran
    /// something else.
    pub fn main_thread_seconds_without_cpu(&self, rank: &Resources) -> Option<f64> {
        let runqueue = from_micros(rank.growth(Metric::ThreadRunQueue, main_thread(rank)?.tid));
        Some(runqueue + self.stolen_seconds(rank))
    }

    /// The CPUs that any of the job's threads may run on.
    pub fn bound_cpus(&self) -> BTreeSet<u32> {
        self.ranks
            .iter()
            .flat_map(|rank| rank.threads.values())
            .filter(|thread| !matches!(thread.role, ThreadRole::Probe | ThreadRole::MpiHelper))
            .flat_map(|thread| thread.cpus.iter().copied())
            .collect()
    }

    /// The CPUs that the launcher could have given the job.
    pub fn available_cpus(&self) -> BTreeSet<u32> {
        let mut cpus = self.bound_cpus();
        for setup in self.ranks.iter().map(|rank| &rank.setup) {
            let is_in_cgroup =
                |cpu: &&u32| setup.cpuset.is_empty() || setup.cpuset.binary_search(cpu).is_ok();
            let reach =
                if setup.launcher_cpus.is_empty() { &setup.cpuset } else { &setup.launcher_cpus };
            cpus.extend(reach.iter().filter(is_in_cgroup));
        }
        cpus
    }

    /// The cores of the [available CPUs](Self::available_cpus).
    pub fn available_cores(&self) -> BTreeSet<u32> {
        self.cores(&self.available_cpus())
    }

    /// Whether a scheduler has set the available CPUs aside for the job.
    pub fn is_reserved(&self) -> bool {
        let first = self.ranks[0];
        // Without a control group, a job on a shared node sees more than it was granted.
        first.scheduler().is_some()
            && first.granted_cpus().is_none_or(|count| count >= self.available_cores().len())
    }

    /// The available cores that were idle for most of the run.
    pub fn idle_cores(&self) -> BTreeSet<u32> {
        let mut busy_cpus = self.available_cpus();
        busy_cpus.retain(|&cpu| {
            from_micros(self.reader.growth(Metric::CpuIdle, cpu)) < self.seconds / 2.0
        });
        &self.available_cores() - &self.cores(&busy_cpus)
    }

    /// The busy threads, rank by rank.
    pub fn busy_by_rank(&self) -> impl Iterator<Item = &[BusyThread<'a>]> {
        self.busy.chunk_by(|a, b| a.rank.rank == b.rank.rank)
    }

    /// The most busy threads in any one rank.
    pub fn threads_per_rank(&self) -> usize {
        self.busy_by_rank().map(<[_]>::len).max().unwrap_or(1)
    }
}
