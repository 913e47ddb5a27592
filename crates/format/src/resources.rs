//! The use of resources over time: [`Reading`]s of numbers, and [`Facts`] about their subjects.
//!
//! A reading holds only the values that have changed, each in full, so it stands alone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Malformed;
use crate::wire::{self, Sink};

macro_rules! metrics {
    ($($(#[$doc:meta])* $code:literal => $variant:ident $name:literal,)*) => {
        /// What a value measures. Times are microseconds, sizes bytes, and counters run on from
        /// reading to reading. The subject is 0 unless the metric names one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Metric { $($(#[$doc])* $variant = $code,)* }

        impl Metric {
            fn from_code(code: u64) -> Option<Metric> {
                match code { $($code => Some(Metric::$variant),)* _ => None }
            }

            /// Its name for scripts, as `group.figure`. The figure's name ends in its unit.
            pub fn name(self) -> &'static str {
                match self { $(Metric::$variant => $name,)* }
            }
        }
    };
}

metrics! {
    /// A thread's time in its own code. The subject of thread metrics is the thread's id.
    1 => ThreadUser "thread.user_us",
    /// Its time in the kernel.
    2 => ThreadSystem "thread.system_us",
    /// Its time ready to run, but without a CPU.
    3 => ThreadRunQueue "thread.runqueue_us",
    /// Its time blocked on locks.
    4 => ThreadLock "thread.lock_us",
    /// The CPU that it last ran on.
    5 => ThreadCpu "thread.last_cpu",
    /// A [`ThreadState`].
    6 => ThreadState "thread.state",
    /// How often it gave up its CPU.
    7 => ThreadVoluntary "thread.voluntary_switches",
    /// How often its CPU was taken.
    8 => ThreadInvoluntary "thread.involuntary_switches",
    /// How often it moved to another CPU.
    9 => ThreadMigrations "thread.migrations",
    /// Its page faults that needed no I/O.
    10 => ThreadMinorFaults "thread.minor_faults",
    /// Those that did.
    11 => ThreadMajorFaults "thread.major_faults",
    /// The CPU time of the whole process.
    16 => ProcessCpu "process.cpu_us",
    /// Its resident memory.
    17 => Resident "process.resident_bytes",
    /// The most that this has been.
    18 => PeakResident "process.peak_resident_bytes",
    /// What it has read through system calls.
    19 => Read "process.read_bytes",
    /// What it has written.
    20 => Written "process.written_bytes",
    /// Memory that cannot be dropped, in the control group that limits it.
    24 => GroupMemory "cgroup.memory_bytes",
    /// Processes of that group that were killed for lack of memory.
    25 => GroupKills "cgroup.oom_kills",
    /// Periods of the CPU quota.
    26 => QuotaPeriods "cgroup.periods",
    /// Those in which it was used up.
    27 => ThrottledPeriods "cgroup.throttled_periods",
    /// The time for which the quota stopped CPUs, summed over them.
    28 => Throttled "cgroup.throttled_us",
    /// A CPU's time in programs. The subject of CPU metrics is the CPU's number.
    32 => CpuUser "cpu.user_us",
    /// Its time in the kernel.
    33 => CpuSystem "cpu.system_us",
    /// Its time with nothing to do.
    34 => CpuIdle "cpu.idle_us",
    /// The same while I/O was pending.
    35 => CpuIoWait "cpu.iowait_us",
    /// Its time in interrupts.
    36 => CpuIrq "cpu.irq_us",
    /// The time that a hypervisor took from it.
    37 => CpuSteal "cpu.steal_us",
    /// The node's memory that is free or can be freed.
    40 => Available "node.available_bytes",
    /// Time in which some task of the node waited for memory.
    41 => MemoryPressure "node.memory_pressure_us",
    /// The same for a CPU.
    42 => CpuPressure "node.cpu_pressure_us",
    /// The same for I/O.
    43 => IoPressure "node.io_pressure_us",
    /// Processes of the node that were killed for lack of memory.
    44 => NodeKills "node.oom_kills",
    /// What the node's network ports have received.
    45 => Received "node.received_bytes",
    /// What they have sent.
    46 => Sent "node.sent_bytes",
    /// A process's time on one CPU since contention showed. The subject is a [`pair`] of the two.
    48 => Neighbour "neighbour.cpu_us",
    /// A sensor's temperature. The subject of sensor metrics is its place in [`Facts::sensors`].
    52 => Temperature "sensor.millicelsius",
    /// A sensor's power.
    53 => Power "sensor.milliwatts",
    /// A sensor's energy since the first reading.
    54 => Energy "sensor.millijoules",
    /// How busy a GPU is. The subject of GPU metrics is its place in [`Facts::gpus`].
    56 => GpuBusy "gpu.busy_percent",
    /// Its memory in use.
    57 => GpuMemory "gpu.memory_bytes",
    /// Its clock.
    58 => GpuClock "gpu.clock_mhz",
    /// Its power.
    59 => GpuPower "gpu.milliwatts",
    /// Its temperature.
    60 => GpuTemperature "gpu.millicelsius",
    /// 1 while heat or a power limit slows it.
    61 => GpuThrottled "gpu.throttled",
    /// A process's memory on a GPU. The subject is a [`pair`] of the two.
    62 => GpuUse "gpu_user.memory_bytes",
    /// How many processes use a GPU. It is missing where the driver does not say.
    63 => GpuProcesses "gpu.processes",
}

impl Metric {
    /// What it is a figure of: the first part of its [name](Metric::name).
    pub fn group(self) -> &'static str {
        self.name().split('.').next().unwrap_or_default()
    }

    /// Whether it runs on from reading to reading. Otherwise it is a level.
    pub fn is_counter(self) -> bool {
        use Metric::*;
        let is_gpu_level = matches!(
            self,
            GpuBusy
                | GpuMemory
                | GpuClock
                | GpuPower
                | GpuTemperature
                | GpuThrottled
                | GpuUse
                | GpuProcesses
        );
        let is_memory_level = matches!(self, Resident | PeakResident | GroupMemory | Available);
        !(is_gpu_level
            || is_memory_level
            || matches!(self, ThreadCpu | ThreadState | Temperature | Power))
    }
}

/// The subject for a process together with a CPU or GPU.
pub fn pair(pid: u32, device: u32) -> u64 {
    u64::from(pid) << 16 | u64::from(device & 0xffff)
}

/// The process and the device of a [`pair`].
pub fn unpair(subject: u64) -> (u32, u32) {
    ((subject >> 16) as u32, (subject & 0xffff) as u32)
}

/// The values of [`Metric::ThreadState`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ThreadState {
    /// On a CPU or ready for one.
    #[default]
    Running = 0,
    /// Blocked on a lock.
    Lock = 1,
    /// Waiting to be woken, as in a pool of threads.
    Idle = 2,
    /// Blocked in a way that may end by itself: a sleep, I/O, a child process.
    Asleep = 3,
    /// It has ended.
    Ended = 4,
}

/// The values at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Microseconds since [`Setup::started`].
    pub time: u64,
    /// Each metric with its subject and value.
    pub values: Vec<(Metric, u64, u64)>,
}

impl Reading {
    /// The payload of its chunk.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut previous = 0u64;
        out.varint(self.time);
        for &(metric, subject, value) in &self.values {
            out.varint(metric as u64);
            out.varint(wire::zigzag(subject.wrapping_sub(previous) as i64));
            out.varint(value);
            previous = subject;
        }
        out
    }

    /// The reading in a payload, without the metrics that only a later Laggard knows.
    pub fn decode(mut payload: &[u8]) -> Result<Reading, Malformed> {
        let input = &mut payload;
        let time = wire::varint(input)?;
        let mut values = Vec::new();
        let mut subject = 0u64;
        while !input.is_empty() {
            let metric = Metric::from_code(wire::varint(input)?);
            subject = subject.wrapping_add_signed(wire::unzigzag(wire::varint(input)?));
            let value = wire::varint(input)?;
            values.extend(metric.map(|metric| (metric, subject, value)));
        }
        Ok(Reading { time, values })
    }
}

/// What has become known, or has changed, since the last chunk of facts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The process's circumstances.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<Setup>,
    /// The node, from the one process that reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    /// Threads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<ThreadFacts>,
    /// The ids and names of other processes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub neighbours: Vec<(u32, String)>,
    /// The names of all sensors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensors: Vec<String>,
    /// All GPUs that the process may use, each vendor's in its runtime's order. Later lists only add to
    /// the end. Those without readings are read by another process.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<GpuFacts>,
}

/// What a process was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// When the first reading was taken, in nanoseconds since 1970.
    pub started: i64,
    /// `openmpi`, `hydra`, `intel`, `slurm`, `pals`, `flux`, or empty for another launcher or none.
    pub launcher: String,
    /// The CPUs that its launcher may use.
    pub launcher_cpus: Vec<u32>,
    /// The CPUs of its control group.
    pub cpuset: Vec<u32>,
    /// The control group with the tightest CPU quota, and that quota in CPUs.
    pub cpu_quota: Option<(String, f64)>,
    /// The control group with the tightest memory limit, and that limit in bytes.
    pub memory_limit: Option<(String, u64)>,
    /// Whether it asked MPI to let several threads be in calls at once.
    pub is_thread_multiple: bool,
    /// The same for the processes of a node that may use the same GPUs and were told the same of them.
    /// One of those lists the [GPUs](Facts::gpus). `None` if it may use none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_view: Option<u32>,
    /// Its MPI, OpenMP, GPU and scheduler settings, from a fixed list of variables.
    pub environment: BTreeMap<String, String>,
}

/// A node's hardware.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    /// Its memory in bytes.
    pub memory: Option<u64>,
    /// Its hardware threads.
    pub cpus: Vec<CpuFacts>,
}

/// A hardware thread. A core or a cache is named by its lowest CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct CpuFacts {
    /// Its number.
    pub cpu: u32,
    /// Its core.
    pub core: u32,
    /// Its last-level cache.
    pub cache: Option<u32>,
    /// Its NUMA node.
    pub numa: Option<u32>,
    /// Its socket.
    pub socket: Option<u32>,
}

/// What a thread is to the job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum ThreadRole {
    /// The first of its process, or the one that initialised MPI.
    Main,
    /// An OpenMP runtime started it.
    #[serde(rename = "openmp")]
    OpenMp,
    /// `MPI_Init` started it.
    MpiHelper,
    /// It is Laggard's.
    Probe,
    /// Any other.
    #[default]
    #[serde(other)]
    Other,
}

/// A thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadFacts {
    /// The kernel's id for it.
    pub tid: u32,
    /// Its process.
    pub pid: u32,
    /// Its name.
    pub name: String,
    /// What it is to the job.
    pub role: ThreadRole,
    /// The CPUs that it may run on, in order.
    pub cpus: Vec<u32>,
}

/// A GPU, or a part of one that works by itself: a MIG instance, a partition or a tile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct GpuFacts {
    /// `nvidia`, `amd` or `intel`.
    pub vendor: String,
    /// The card's number among those of its vendor that the job may use.
    pub index: u32,
    /// Its number on a card that is divided.
    pub part: Option<u32>,
    /// Its product name.
    pub name: String,
    /// The vendor's unique id for it, if any.
    pub uuid: String,
    /// Its PCI address.
    pub bus: String,
    /// The NUMA node that it is attached to.
    pub numa: Option<u32>,
    /// Its memory in bytes.
    pub memory: Option<u64>,
}

impl GpuFacts {
    /// Text that is the same for all processes of a node, whatever numbers they know this GPU by.
    pub fn identity(&self) -> String {
        // A MIG instance's number depends on which others can be seen, and it has a UUID of its own.
        let part = self.part.filter(|_| self.vendor != "nvidia");
        format!("{} {} {part:?}", self.bus, self.uuid)
    }
}

#[test]
fn a_reading_survives_its_encoding_and_unknown_metrics_are_skipped() {
    let values = vec![(Metric::Neighbour, pair(4_000_000, 3), u64::MAX), (Metric::Resident, 0, 7)];
    let reading = Reading { time: 1_000_000, values };
    let mut bytes = reading.encode();
    bytes.extend([127, 0, 5]);
    assert_eq!(Reading::decode(&bytes), Ok(reading));
    assert_eq!(Reading::decode(&bytes[..bytes.len() - 1]), Err(Malformed));
}
