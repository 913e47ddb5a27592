//! The tables of threads and nodes. A figure that could not be read is `None`.

use std::collections::BTreeMap;

use laggard_model::resources::{CpuFacts, GpuFacts, Metric, Resources, ThreadRole};
use laggard_model::{GpuNumber, Run};
use schemars::JsonSchema;
use serde::Serialize;

use super::NodeEnergy;
use crate::evidence::hosts::gpus::Gpu;
use crate::evidence::hosts::{Host, from_micros, peak_resident};

/// Where the ranks ran, and what they used there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceTables {
    /// Each thread's use of CPUs, by rank and id.
    pub threads: Vec<ThreadRow>,
    /// Each host, and where the ranks sat on it.
    pub nodes: Vec<NodeRow>,
}

/// One thread, over its whole life.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct ThreadRow {
    /// Its rank.
    pub rank: u32,
    /// The kernel's id for it.
    pub tid: u32,
    /// Its name.
    pub name: String,
    /// What it is to the job.
    pub role: ThreadRole,
    /// The CPUs that it may run on.
    pub cpus: Vec<u32>,
    /// The one that it last ran on.
    pub last_cpu: Option<u64>,
    /// Time in its own code.
    pub user_seconds: f64,
    /// Time in the kernel.
    pub system_seconds: f64,
    /// Time ready to run, but without a CPU.
    pub runqueue_seconds: f64,
    /// Time blocked on locks, judged from samples.
    pub lock_seconds: f64,
    /// How often it gave up its CPU.
    pub voluntary_switches: Option<u64>,
    /// How often its CPU was taken.
    pub involuntary_switches: Option<u64>,
    /// How often it moved to another.
    pub migrations: Option<u64>,
    /// Page faults that needed no I/O.
    pub minor_faults: Option<u64>,
    /// Those that did.
    pub major_faults: Option<u64>,
}

/// One host, over the time of the readings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct NodeRow {
    /// Its name.
    pub host: String,
    /// The job's ranks there.
    pub ranks: Vec<RankRow>,
    /// Its hardware threads.
    pub cpus: Vec<CpuRow>,
    /// Its GPUs.
    pub gpus: Vec<GpuRow>,
    /// The energy that it drew.
    pub energy: NodeEnergy,
    /// Its sensors.
    pub sensors: Vec<SensorRow>,
    /// Its memory.
    pub memory_bytes: Option<u64>,
    /// The least of it that was available.
    pub least_available_bytes: Option<u64>,
    /// What its network ports received.
    pub received_bytes: Option<u64>,
    /// What they sent.
    pub sent_bytes: Option<u64>,
}

/// One rank's process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct RankRow {
    /// The rank.
    pub rank: u32,
    /// Its process id.
    pub pid: u32,
    /// The CPUs that its work may run on.
    pub cpus: Vec<u32>,
    /// Its threads that need a CPU.
    pub busy_threads: usize,
    /// The CPU time of all its threads.
    pub cpu_seconds: Option<f64>,
    /// Its most resident memory.
    pub peak_resident_bytes: Option<u64>,
    /// The limit of its control group.
    pub memory_limit_bytes: Option<u64>,
    /// What it read through system calls.
    pub read_bytes: Option<u64>,
    /// What it wrote.
    pub written_bytes: Option<u64>,
    /// Its MPI, OpenMP, GPU and scheduler settings.
    pub environment: BTreeMap<String, String>,
}

/// One hardware thread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct CpuRow {
    /// Where it is.
    #[serde(flatten)]
    pub place: CpuFacts,
    /// The rank and id of each busy thread that last ran on it.
    pub threads: Vec<(u32, u32)>,
    /// Its seconds in each state: `user`, `system`, `idle`, `iowait`, `irq` and `steal`.
    pub seconds: BTreeMap<&'static str, f64>,
    /// The share of those in which it had work.
    #[serde(skip)]
    pub busy_share: Option<f64>,
}

/// One GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct GpuRow {
    /// What it is.
    #[serde(flatten)]
    pub facts: GpuFacts,
    /// The ranks that used it.
    pub ranks: Vec<u32>,
    /// The share of the time in which it had work.
    pub busy: Option<f64>,
    /// The most memory in use.
    pub peak_memory_bytes: Option<u64>,
    /// Its mean clock.
    pub clock_mhz: Option<f64>,
    /// The mean power of its card.
    pub watts: Option<f64>,
    /// Its highest temperature.
    pub peak_celsius: Option<f64>,
    /// The share of the time in which heat or a power limit slowed it.
    pub throttled: Option<f64>,
}

/// One sensor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct SensorRow {
    /// Its chip or domain.
    pub name: String,
    /// `celsius` at the highest, `watts` on average, or `joules` in all.
    pub unit: &'static str,
    /// The figure.
    pub value: f64,
}

impl ResourceTables {
    pub(crate) fn new(run: &Run, hosts: &[Host]) -> ResourceTables {
        ResourceTables {
            threads: run.resources.iter().flat_map(threads).collect(),
            nodes: hosts.iter().map(node).collect(),
        }
    }
}

fn threads(rank: &Resources) -> impl Iterator<Item = ThreadRow> {
    rank.threads.values().map(|thread| {
        let last = |metric| rank.last(metric, thread.tid);
        ThreadRow {
            rank: rank.rank,
            tid: thread.tid,
            name: thread.name.clone(),
            role: thread.role,
            cpus: thread.cpus.clone(),
            last_cpu: last(Metric::ThreadCpu),
            user_seconds: from_micros(last(Metric::ThreadUser)),
            system_seconds: from_micros(last(Metric::ThreadSystem)),
            runqueue_seconds: from_micros(last(Metric::ThreadRunQueue)),
            lock_seconds: from_micros(last(Metric::ThreadLock)),
            voluntary_switches: last(Metric::ThreadVoluntary),
            involuntary_switches: last(Metric::ThreadInvoluntary),
            migrations: last(Metric::ThreadMigrations),
            minor_faults: last(Metric::ThreadMinorFaults),
            major_faults: last(Metric::ThreadMajorFaults),
        }
    })
}

fn node(host: &Host) -> NodeRow {
    let reader = host.reader;
    let sensors = reader.sensors.iter().zip(0..);
    let gpus = host.gpus().all;
    NodeRow {
        host: host.name.to_owned(),
        ranks: host.ranks.iter().map(|own| rank(host, own)).collect(),
        cpus: host.topology.values().map(|&place| cpu(host, place)).collect(),
        gpus: gpus.iter().map(gpu).collect(),
        energy: NodeEnergy::of(host, &gpus),
        sensors: sensors.filter_map(|(name, subject)| sensor(reader, name, subject)).collect(),
        memory_bytes: reader.node.as_ref().and_then(|node| node.memory),
        least_available_bytes: reader.series(Metric::Available, 0u32).map(|series| series.least),
        received_bytes: reader.growth(Metric::Received, 0u32),
        sent_bytes: reader.growth(Metric::Sent, 0u32),
    }
}

/// The readings are in thousandths of each unit.
fn sensor(reader: &Resources, name: &str, subject: u32) -> Option<SensorRow> {
    let peak = |metric| reader.series(metric, subject).map(|series| series.peak as f64);
    let figures = [
        ("celsius", peak(Metric::Temperature)),
        ("watts", reader.mean(Metric::Power, subject)),
        ("joules", peak(Metric::Energy)),
    ];
    figures.into_iter().find_map(|(unit, value)| {
        Some(SensorRow { name: name.to_owned(), unit, value: value? / 1e3 })
    })
}

fn rank(host: &Host, rank: &Resources) -> RankRow {
    let peak = |metric| rank.series(metric, 0u32).map(|series| series.peak);
    RankRow {
        rank: rank.rank,
        pid: rank.pid,
        cpus: host.cpus_of(rank).into_iter().collect(),
        busy_threads: host.busy.iter().filter(|thread| thread.rank.rank == rank.rank).count(),
        cpu_seconds: peak(Metric::ProcessCpu).map(|time| from_micros(Some(time))),
        peak_resident_bytes: peak_resident(rank),
        memory_limit_bytes: rank.setup.memory_limit.as_ref().map(|limit| limit.1),
        read_bytes: peak(Metric::Read),
        written_bytes: peak(Metric::Written),
        environment: rank.setup.environment.clone(),
    }
}

fn cpu(host: &Host, place: CpuFacts) -> CpuRow {
    let threads = host.busy.iter().filter(|thread| {
        thread.rank.last(Metric::ThreadCpu, thread.facts.tid) == Some(place.cpu.into())
    });
    let states = [
        ("user", Metric::CpuUser),
        ("system", Metric::CpuSystem),
        ("idle", Metric::CpuIdle),
        ("iowait", Metric::CpuIoWait),
        ("irq", Metric::CpuIrq),
        ("steal", Metric::CpuSteal),
    ];
    let micros = |metric| host.reader.growth(metric, place.cpu);
    let seconds: BTreeMap<&str, f64> = (states.into_iter())
        .filter_map(|(name, metric)| Some((name, from_micros(Some(micros(metric)?)))))
        .collect();
    let total: f64 = seconds.values().sum();
    let idle = from_micros(micros(Metric::CpuIdle)) + from_micros(micros(Metric::CpuIoWait));
    CpuRow {
        place,
        threads: threads.map(|thread| (thread.rank.rank, thread.facts.tid)).collect(),
        seconds,
        busy_share: (total > 0.0).then(|| 1.0 - idle / total),
    }
}

fn gpu(gpu: &Gpu) -> GpuRow {
    let listed = gpu.listed;
    let peak = |metric| listed.series(metric).map(|series| series.peak);
    let GpuNumber { card, part } = listed.number;
    GpuRow {
        facts: GpuFacts { index: card, part, ..listed.facts.clone() },
        ranks: gpu.rank_numbers(),
        busy: gpu.busy_percent.map(|percent| percent / 100.0),
        peak_memory_bytes: peak(Metric::GpuMemory),
        clock_mhz: listed.mean(Metric::GpuClock),
        watts: listed.mean(Metric::GpuPower).map(|milli| milli / 1e3),
        peak_celsius: peak(Metric::GpuTemperature).map(|milli| milli as f64 / 1e3),
        throttled: listed.mean(Metric::GpuThrottled),
    }
}
