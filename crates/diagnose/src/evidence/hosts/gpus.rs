//! The GPUs of a host, which ranks used them, and what is not known of them.

use laggard_model::resources::{GpuFacts, Metric, Resources};
use laggard_model::{GpuNumber, ListedGpu, list_gpus};

use super::Host;
use super::visible_gpus::{self, Choice};

/// A GPU that is busy for less of the time is idle. Its driver alone keeps it slightly busy.
pub(crate) const MAX_IDLE_PERCENT: f64 = 2.0;

/// Who made a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuVendor {
    /// NVIDIA, or one that is not known.
    Nvidia,
    /// AMD.
    Amd,
    /// Intel.
    Intel,
}

impl GpuVendor {
    const ALL: [GpuVendor; 3] = [GpuVendor::Nvidia, GpuVendor::Amd, GpuVendor::Intel];

    pub(super) fn of(facts: &GpuFacts) -> GpuVendor {
        // These are the recording format's names.
        match &*facts.vendor {
            "amd" => GpuVendor::Amd,
            "intel" => GpuVendor::Intel,
            _ => GpuVendor::Nvidia,
        }
    }

    /// The environment variable that chooses among its GPUs.
    pub fn visible_devices_variable(self) -> &'static str {
        match self {
            GpuVendor::Nvidia => "CUDA_VISIBLE_DEVICES",
            GpuVendor::Amd => "ROCR_VISIBLE_DEVICES",
            GpuVendor::Intel => "ZE_AFFINITY_MASK",
        }
    }
}

/// What a finding calls a GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuName {
    /// Its number on the host.
    pub number: GpuNumber,
    /// Its card's PCI address.
    pub bus: String,
}

/// Something that is not known of a host's GPUs, so that a finding about them may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuUnknown {
    /// Ranks were given GPUs that nobody could read.
    Everything,
    /// A GPU of the job's does not say how busy it is.
    Load,
    /// A GPU of the job's may have had work, and no rank was seen on it.
    Users,
    /// A rank's variables could not be matched with GPUs.
    Choice,
}

/// A GPU over the run.
pub(crate) struct Gpu<'a> {
    pub listed: ListedGpu<'a>,
    /// The ranks that used it.
    pub ranks: Vec<&'a Resources>,
    /// The percentage of the time in which it had work.
    pub busy_percent: Option<f64>,
    /// Whether it is the job's to use.
    pub is_given: bool,
    /// Whether a process outside the job, or one that cannot be told, used it.
    has_other_users: bool,
}

/// All that is known of a host's GPUs.
#[derive(Default)]
pub(crate) struct HostGpus<'a> {
    /// Those of one vendor are next to each other.
    pub all: Vec<Gpu<'a>>,
    /// In order, each once.
    pub unknown: Vec<GpuUnknown>,
}

impl<'a> Host<'a> {
    pub fn gpus(&self) -> HostGpus<'a> {
        let listed = list_gpus(self.ranks.iter().copied()).into_iter();
        let all = listed.map(|listed| Gpu::new(listed, &self.ranks)).collect();
        let mut gpus = HostGpus { all, unknown: Vec::new() };
        for &rank in &self.ranks {
            let same_view = |other: &&&Resources| other.setup.gpu_view == rank.setup.gpu_view;
            match self.ranks.iter().filter(same_view).find(|other| !other.gpus.is_empty()) {
                Some(lister) => {
                    for vendor in GpuVendor::ALL {
                        gpus.note_given(rank, vendor, &lister.gpus);
                    }
                }
                None if rank.setup.gpu_view.is_some() && visible_gpus::is_told_of_any(rank) => {
                    gpus.unknown.push(GpuUnknown::Everything);
                }
                None => {}
            }
        }
        gpus.note_unknown_figures();
        gpus
    }
}

impl HostGpus<'_> {
    /// Whether the job worked on GPUs, or may have without being seen.
    pub fn may_be_used(&self) -> bool {
        !self.unknown.is_empty() || self.all.iter().any(|gpu| !gpu.ranks.is_empty())
    }

    /// Marks the vendor's GPUs that were given to a rank, which may use those in its `view`.
    fn note_given(&mut self, rank: &Resources, vendor: GpuVendor, view: &[GpuFacts]) {
        let mut visible = view.iter().filter(|facts| GpuVendor::of(facts) == vendor).peekable();
        if visible.peek().is_none() {
            return;
        }
        let visible = self.places_of(visible);
        let mut used = visible.clone();
        used.retain(|&place| self.all[place].has_rank(rank));
        let given = match visible_gpus::choice(rank, vendor, view) {
            Choice::These(named) => {
                let named = self.places_of(named.into_iter());
                self.fits_readings(&named, &used, &visible).then_some(named)
            }
            Choice::Unclear => None,
            Choice::None if self.are_all_meant(rank, &visible) => Some(visible),
            // A job that was told nothing of GPUs and uses none just happens to run beside them.
            Choice::None => Some(Vec::new()),
        };
        if given.is_none() && used.is_empty() {
            self.unknown.push(GpuUnknown::Choice);
        }
        for place in given.unwrap_or(used) {
            self.all[place].is_given = true;
        }
    }

    fn places_of<'b>(&self, gpus: impl Iterator<Item = &'b GpuFacts>) -> Vec<usize> {
        let identities: Vec<String> = gpus.map(GpuFacts::identity).collect();
        let places = 0..self.all.len();
        places.filter(|&at| identities.contains(&self.all[at].listed.facts.identity())).collect()
    }

    /// Whether a rank that no variable limits is meant to use all that it can.
    fn are_all_meant(&self, rank: &Resources, visible: &[usize]) -> bool {
        let mut gpus = visible.iter().map(|&place| &self.all[place]);
        rank.setup.environment.contains_key("SLURM_GPUS_ON_NODE")
            || gpus.any(|gpu| !gpu.ranks.is_empty())
    }

    /// A program can change its variables, and a runtime may count in another way. So what they name
    /// counts only if the rank was not seen elsewhere, and cannot be behind work that has no owner.
    fn fits_readings(&self, named: &[usize], used: &[usize], visible: &[usize]) -> bool {
        if !used.is_empty() {
            return used.iter().all(|place| named.contains(place));
        }
        let has_unowned_work = |gpu: &Gpu| gpu.is_busy() && gpu.listed.users().next().is_none();
        named.is_empty()
            || named.iter().any(|&place| !self.all[place].is_free())
            || !visible.iter().any(|&place| has_unowned_work(&self.all[place]))
    }

    fn note_unknown_figures(&mut self) {
        for gpu in &self.all {
            let is_unreadable = gpu.busy_percent.is_none() && !gpu.are_users_known();
            if gpu.busy_percent.is_none() && (gpu.is_given || is_unreadable) {
                self.unknown.push(GpuUnknown::Load);
            }
            if gpu.is_given && gpu.ranks.is_empty() && !gpu.is_free() {
                self.unknown.push(GpuUnknown::Users);
            }
        }
        self.unknown.sort_unstable();
        self.unknown.dedup();
    }
}

fn has_process(rank: &Resources, pid: u32) -> bool {
    rank.threads.values().any(|thread| thread.pid == pid)
}

impl<'a> Gpu<'a> {
    fn new(listed: ListedGpu<'a>, all_ranks: &[&'a Resources]) -> Gpu<'a> {
        let pids: Vec<u32> = listed.users().collect();
        let mut ranks = all_ranks.to_vec();
        ranks.retain(|rank| pids.iter().any(|&pid| has_process(rank, pid)));
        let is_of_rank = |&pid: &u32| ranks.iter().any(|rank| has_process(rank, pid));
        Gpu {
            listed,
            busy_percent: listed.mean(Metric::GpuBusy),
            is_given: false,
            has_other_users: !pids.iter().all(is_of_rank),
            ranks,
        }
    }

    pub fn vendor(&self) -> GpuVendor {
        GpuVendor::of(self.listed.facts)
    }

    pub fn name(&self) -> GpuName {
        GpuName { number: self.listed.number, bus: self.listed.facts.bus.clone() }
    }

    pub fn rank_numbers(&self) -> Vec<u32> {
        self.ranks.iter().map(|rank| rank.rank).collect()
    }

    pub fn has_rank(&self, rank: &Resources) -> bool {
        self.ranks.iter().any(|user| user.rank == rank.rank)
    }

    /// Whether it is known to have had work.
    pub fn is_busy(&self) -> bool {
        self.busy_percent.is_some_and(|percent| percent >= MAX_IDLE_PERCENT)
    }

    /// Whether it is known to have had none, from the job or from others.
    pub fn is_free(&self) -> bool {
        let is_idle = match self.busy_percent {
            Some(_) => !self.is_busy(),
            None => self.ranks.is_empty() && self.are_users_known(),
        };
        is_idle && !self.has_other_users
    }

    /// Whether it is a part of a card that the vendor's variable may not choose by a plain number.
    pub fn needs_special_choice(&self) -> bool {
        self.listed.number.part.is_some() && self.vendor() != GpuVendor::Amd
    }

    fn are_users_known(&self) -> bool {
        self.listed.series(Metric::GpuProcesses).is_some()
    }
}
