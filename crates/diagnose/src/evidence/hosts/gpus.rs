//! The GPUs of a host, and which ranks used them.

use laggard_model::resources::{GpuFacts, Metric, Resources, unpair};

use super::Host;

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
    /// The environment variable that chooses among its GPUs.
    pub fn visible_devices_variable(self) -> &'static str {
        match self {
            GpuVendor::Nvidia => "CUDA_VISIBLE_DEVICES",
            GpuVendor::Amd => "ROCR_VISIBLE_DEVICES",
            GpuVendor::Intel => "ZE_AFFINITY_MASK",
        }
    }
}

/// A GPU over the run.
pub(crate) struct Gpu<'a> {
    pub facts: &'a GpuFacts,
    /// Its subject in the readings.
    pub subject: u32,
    /// The ranks that used it.
    pub ranks: Vec<&'a Resources>,
    /// The percentage of the time in which it had work.
    pub busy_percent: Option<f64>,
    /// Whether a process outside the job, or one that cannot be told, used it.
    has_other_users: bool,
}

impl<'a> Host<'a> {
    /// Those of one vendor are next to each other.
    pub fn gpus(&self) -> Vec<Gpu<'a>> {
        self.reader.gpus.iter().zip(0..).map(|(facts, subject)| self.gpu(facts, subject)).collect()
    }

    fn gpu(&self, facts: &'a GpuFacts, subject: u32) -> Gpu<'a> {
        let uses = self.reader.all(Metric::GpuUse).map(|(pair, _)| unpair(pair));
        let pids: Vec<u32> = uses.filter(|&(_, gpu)| gpu == subject).map(|(pid, _)| pid).collect();
        let mut ranks = self.ranks.clone();
        ranks.retain(|rank| pids.iter().any(|&pid| has_process(rank, pid)));
        Gpu {
            facts,
            subject,
            busy_percent: self.reader.mean(Metric::GpuBusy, subject),
            has_other_users: pids
                .iter()
                .any(|&pid| !ranks.iter().any(|rank| has_process(rank, pid))),
            ranks,
        }
    }
}

fn has_process(rank: &Resources, pid: u32) -> bool {
    rank.threads.values().any(|thread| thread.pid == pid)
}

impl Gpu<'_> {
    pub fn vendor(&self) -> GpuVendor {
        // These are the recording format's names.
        match &*self.facts.vendor {
            "amd" => GpuVendor::Amd,
            "intel" => GpuVendor::Intel,
            _ => GpuVendor::Nvidia,
        }
    }

    pub fn rank_numbers(&self) -> Vec<u32> {
        self.ranks.iter().map(|rank| rank.rank).collect()
    }

    /// Whether it had no work, from the job or from others.
    pub fn is_free(&self) -> bool {
        let is_idle = match self.busy_percent {
            Some(percent) => percent < MAX_IDLE_PERCENT,
            None => self.ranks.is_empty(),
        };
        is_idle && !self.has_other_users
    }

    /// Whether the rank was told that it may use this GPU; `None` if it was told nothing.
    pub fn is_given_to(&self, rank: &Resources) -> Option<bool> {
        let environment = &rank.setup.environment;
        let for_hip =
            environment.get("HIP_VISIBLE_DEVICES").filter(|_| self.vendor() == GpuVendor::Amd);
        match environment.get(self.vendor().visible_devices_variable()).or(for_hip) {
            Some(list) => Some(list.split(',').any(|item| self.is_named_by(item))),
            None => environment.contains_key("SLURM_GPUS_ON_NODE").then_some(true),
        }
    }

    /// An item is an index, an index with a tile such as `0.1`, or the start of a UUID.
    fn is_named_by(&self, item: &str) -> bool {
        item.split('.').next() == Some(&self.facts.index.to_string())
            || item.starts_with("GPU-") && self.facts.uuid.starts_with(item)
    }
}
