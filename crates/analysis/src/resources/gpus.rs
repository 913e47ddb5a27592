//! GPUs that are idle, shared by accident, far from their ranks, or slowed.

use laggard_model::describe_ranks;
use laggard_model::resources::{GpuFacts, Metric, Resources, unpair};

use super::node::Host;
use super::{Case, advice};
use crate::words::capitalise;
use crate::{describe_seconds, describe_share};

/// A GPU that is busy for less than this percentage of the time is idle.
const IDLE: f64 = 2.0;
/// The share of its time that a rank is taken to lose when its transfers cross NUMA nodes.
const DISTANCE_LOSS: f64 = 0.05;
/// A throttled GPU counts as slow below this share of its highest clock.
const SLOW_CLOCK: f64 = 0.8;

/// A GPU over the run.
pub(super) struct Used<'a> {
    pub facts: &'a GpuFacts,
    /// Its subject in the readings.
    pub place: u32,
    pub ranks: Vec<&'a Resources>,
    /// Whether a process outside the job, or one that cannot be told, used it.
    has_strangers: bool,
    pub busy: Option<f64>,
}

pub(super) fn survey<'a>(host: &Host<'a>) -> Vec<Used<'a>> {
    let reader = host.reader;
    let survey = |(facts, place): (&'a GpuFacts, u32)| {
        let users = reader.all(Metric::GpuUse).map(|(subject, _)| unpair(subject));
        let pids: Vec<u32> = users.filter(|user| user.1 == place).map(|user| user.0).collect();
        let owns =
            |rank: &Resources, pid: &u32| rank.threads.values().any(|thread| thread.pid == *pid);
        let ranks: Vec<_> = host
            .ranks
            .iter()
            .copied()
            .filter(|rank| pids.iter().any(|pid| owns(rank, pid)))
            .collect();
        let has_strangers = pids.iter().any(|pid| !ranks.iter().any(|rank| owns(rank, pid)));
        Used { facts, place, ranks, has_strangers, busy: reader.mean(Metric::GpuBusy, place) }
    };
    reader.gpus.iter().zip(0..).map(survey).collect()
}

impl Used<'_> {
    pub fn rank_numbers(&self) -> Vec<u32> {
        self.ranks.iter().map(|rank| rank.rank).collect()
    }

    fn is_free(&self) -> bool {
        !self.has_strangers && self.busy.map_or(self.ranks.is_empty(), |busy| busy < IDLE)
    }

    /// The variable that chooses among its vendor's GPUs.
    fn variable(&self) -> &'static str {
        match &*self.facts.vendor {
            "amd" => "ROCR_VISIBLE_DEVICES",
            "intel" => "ZE_AFFINITY_MASK",
            _ => "CUDA_VISIBLE_DEVICES",
        }
    }

    /// Whether the rank was told that it may use this GPU; `None` if it was told nothing.
    fn is_given_to(&self, rank: &Resources) -> Option<bool> {
        let variables = &rank.setup.environment;
        let also = variables.get("HIP_VISIBLE_DEVICES").filter(|_| self.facts.vendor == "amd");
        let Some(list) = variables.get(self.variable()).or(also) else {
            return variables.contains_key("SLURM_GPUS_ON_NODE").then_some(true);
        };
        Some(list.split(',').any(|item| {
            item.split('.').next() == Some(&self.facts.index.to_string())
                || item.starts_with("GPU-") && self.facts.uuid.starts_with(item)
        }))
    }
}

fn name(gpus: &[&Used]) -> String {
    let numbers: Vec<u32> = gpus.iter().map(|gpu| gpu.facts.index).collect();
    describe_ranks(&numbers).replacen("rank", "GPU", 1)
}

pub(super) fn find(host: &Host, gpus: &[Used]) -> Vec<Case> {
    let vendors = gpus.chunk_by(|a, b| a.facts.vendor == b.facts.vendor);
    let of_vendor = |gpus| {
        [
            shared(host, gpus).or_else(|| idle(host, gpus)),
            distant(host, gpus),
            throttled(host, gpus),
        ]
    };
    vendors.flat_map(of_vendor).flatten().collect()
}

fn shared(host: &Host, gpus: &[Used]) -> Option<Case> {
    let free: Vec<&Used> = gpus.iter().filter(|gpu| gpu.is_free()).collect();
    let crowded = gpus.iter().filter(|gpu| !gpu.is_free()).max_by_key(|gpu| gpu.ranks.len());
    let gpu = crowded.filter(|gpu| gpu.ranks.len() > 1 && !free.is_empty())?;
    let (ranks, busy) = (gpu.rank_numbers(), gpu.busy.unwrap_or(100.0) / 100.0);
    let spread = ranks.len().min(free.len() + 1) as f64;
    let lost = busy * host.span * (1.0 - 1.0 / spread) * ranks.len() as f64;
    Some(Case {
        kind: "shared_gpu",
        message: format!(
            "{} share {} on {}, while {} had no work. It was busy for {} of the time, so spreading the work could save up to {}.",
            capitalise(&describe_ranks(&ranks)),
            name(&[gpu]),
            host.name,
            name(&free),
            describe_share(busy),
            describe_seconds(lost),
        ),
        advice: format!(
            "Give each rank a GPU of its own: {}.",
            advice::one_gpu_each(host, gpu.variable())
        ),
        seconds: lost,
        ranks,
    })
}

fn idle(host: &Host, gpus: &[Used]) -> Option<Case> {
    // A job that was told nothing of GPUs and uses none just happens to run beside them.
    let uses_some = gpus.iter().any(|gpu| !gpu.ranks.is_empty());
    let is_given =
        |gpu: &&Used| host.ranks.iter().any(|rank| gpu.is_given_to(rank).unwrap_or(uses_some));
    let given: Vec<&Used> = gpus.iter().filter(is_given).collect();
    let idle: Vec<&Used> =
        given.iter().copied().filter(|gpu| gpu.is_free() && gpu.busy.is_some()).collect();
    let variable = idle.first()?.variable();
    Some(Case {
        kind: "idle_gpus",
        message: format!(
            "The job leaves {} of its {} GPUs on {} idle, which wastes {} of GPU time. Busy for under {IDLE}% of the time: {}.",
            idle.len(),
            given.len(),
            host.name,
            describe_seconds(idle.len() as f64 * host.span),
            name(&idle),
        ),
        advice: match idle.len() == given.len() {
            true => {
                "Check that the program is built for GPUs and is told to use them, or ask for none."
                    .into()
            }
            false => format!(
                "Ask for fewer, or start one rank for each GPU and {}.",
                advice::one_gpu_each(host, variable)
            ),
        },
        ranks: host.rank_numbers(),
        seconds: host.span * host.ranks.len() as f64 * idle.len() as f64 / given.len() as f64,
    })
}

fn distant(host: &Host, gpus: &[Used]) -> Option<Case> {
    let gpu_of = |rank: &Resources| {
        let mut own = gpus.iter().filter(|gpu| gpu.ranks.iter().any(|user| user.rank == rank.rank));
        own.next().filter(|_| own.next().is_none()).and_then(|gpu| Some((gpu, gpu.facts.numa?)))
    };
    let far = host.ranks.iter().filter_map(|rank| {
        let ((gpu, numa), nodes) = (gpu_of(rank)?, host.numa_nodes(&host.cpus_of(rank)));
        let own = *nodes.first().filter(|_| !nodes.contains(&numa))?;
        Some((rank.rank, own, gpu, numa))
    });
    let far: Vec<_> = far.collect();
    let &(rank, own, gpu, numa) = far.first()?;
    let mut cores = host.cores(&host.available());
    let near = host.ranks.iter().map(|rank| {
        let numa = gpu_of(rank)?.1;
        let core = cores.iter().copied().find(|core| host.numa_nodes([core]).contains(&numa))?;
        cores.take(&core)
    });
    let advice = match near.collect::<Option<Vec<u32>>>() {
        Some(cpus) => format!("Bind each rank to the NUMA node of its GPU: use {}.", advice::bind_to_list(host, &cpus)),
        None => "Give each rank the GPU nearest to its cores (`srun --gpu-bind=closest`), or ask for cores beside the GPUs.".into(),
    };
    let ranks: Vec<u32> = far.iter().map(|entry| entry.0).collect();
    let lost = DISTANCE_LOSS * host.span * ranks.len() as f64;
    Some(Case {
        kind: "distant_gpu",
        message: format!(
            "The GPU is on another NUMA node for {} on {}. Rank {rank} runs on node {own} and uses {} on node {numa}. If slower transfers take {} of the time, that costs {}.",
            describe_ranks(&ranks),
            host.name,
            name(&[gpu]),
            describe_share(DISTANCE_LOSS),
            describe_seconds(lost),
        ),
        advice,
        seconds: lost,
        ranks,
    })
}

fn throttled(host: &Host, gpus: &[Used]) -> Option<Case> {
    // Running at its power limit is a busy GPU's ordinary state, so it counts only with a slow clock.
    let is_slowed = |gpu: &&Used| {
        let mean = |metric| host.reader.mean(metric, gpu.place).unwrap_or(0.0);
        let top =
            host.reader.series(Metric::GpuClock, gpu.place).map_or(0.0, |clock| clock.peak as f64);
        !gpu.ranks.is_empty()
            && mean(Metric::GpuThrottled) >= 0.5
            && mean(Metric::GpuClock) < SLOW_CLOCK * top
    };
    let slowed: Vec<&Used> = gpus.iter().filter(is_slowed).collect();
    let mut ranks: Vec<u32> = slowed.iter().flat_map(|gpu| gpu.rank_numbers()).collect();
    ranks.sort_unstable();
    ranks.dedup();
    let place = slowed.first()?.place;
    let (mean, top) = (
        host.reader.mean(Metric::GpuClock, place)?,
        host.reader.series(Metric::GpuClock, place)?.peak,
    );
    let lost = (1.0 - mean / top as f64) * host.span * ranks.len() as f64;
    Some(Case {
        kind: "gpu_throttling",
        message: format!(
            "Heat or a power limit slows {} on {} for most of the run. The clock averaged {mean:.0} of {top} MHz, which costs up to {}.",
            name(&slowed),
            host.name,
            describe_seconds(lost),
        ),
        advice: "Use another node (`sbatch --exclude`), and tell its administrators.".into(),
        seconds: lost,
        ranks,
    })
}
