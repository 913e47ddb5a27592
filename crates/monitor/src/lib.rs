//! Decides what to read of a machine and when, and turns that into chunks of a recording.
//!
//! A [`Monitor`] follows one rank from inside, or a program without MPI from outside. It keeps only
//! the last value of each figure, and the longer a run gets the less often it reads them.

mod duty;
mod gpus;
mod neighbours;
mod node;
mod reading;
mod schedule;
mod setup;
mod threads;

use std::hash::{DefaultHasher, Hash, Hasher};

use std::path::Path;
use std::time::Instant;

use laggard_format::resources::{Metric, ThreadRole};
use laggard_host::{CpuQuota, Machine, MemoryLimit};

use duty::claim;
use gpus::GpuReader;
use neighbours::NeighbourSearch;
use node::NodeReader;
use reading::ReadingBuilder;
pub use schedule::TURN_INTERVAL;
use schedule::{ReadingDepth, ReadingSchedule};
use threads::ThreadReader;

/// Memory under a limit is read again once the resident bytes have grown by one part in this many.
const RESIDENT_TO_GROWTH_RATIO: u64 = 50;

/// Whom a monitor follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Monitored {
    /// The process that it is in.
    Own,
    /// Another process and all its descendants.
    Tree(u32),
}

/// Reads resources over time.
pub struct Monitor {
    machine: Machine,
    target: Monitored,
    /// The same for all of the job's processes on one node, which [`claim`] duties under it.
    job: u64,
    started: Instant,
    schedule: ReadingSchedule,
    quota: Option<CpuQuota>,
    limit: Option<MemoryLimit>,
    /// The resident bytes when the memory under the limits was last read.
    resident: u64,
    reading: ReadingBuilder,
    threads: ThreadReader,
    node: Option<NodeReader>,
    gpus: Option<GpuReader>,
    neighbours: Option<NeighbourSearch>,
}

impl Monitor {
    /// A monitor for one of the processes that record `job` in `folder`.
    pub fn new(machine: Machine, target: Monitored, folder: &Path, job: &str) -> Monitor {
        let mut hasher = DefaultHasher::new();
        (folder, job, target == Monitored::Own, machine.name()).hash(&mut hasher);
        let job = hasher.finish();
        let mut reading = ReadingBuilder::default();
        let quota = machine.cpu_quota();
        let limit = machine.memory_limit();
        let node = claim(job, "node").then(|| NodeReader::new(&machine, &mut reading));
        let mut setup = setup::read(&machine, target, quota.as_ref(), limit.as_ref());
        setup.gpu_view = gpus::view(&machine, &setup);
        let gpus = setup.gpu_view.and_then(|view| GpuReader::if_first(&machine, job, view));
        reading.facts.setup = Some(setup);
        Monitor {
            started: Instant::now(),
            schedule: ReadingSchedule::new(target != Monitored::Own),
            resident: 0,
            threads: ThreadReader::default(),
            neighbours: None,
            machine,
            target,
            job,
            quota,
            limit,
            reading,
            node,
            gpus,
        }
    }

    /// Notes whether the process asked for `MPI_THREAD_MULTIPLE`.
    pub fn thread_multiple(mut self, is_asked: bool) -> Monitor {
        self.reading.facts.setup.iter_mut().for_each(|setup| setup.is_thread_multiple = is_asked);
        self
    }

    /// Whether this is the one monitor of its job that reads the node's figures.
    pub fn reads_node(&self) -> bool {
        self.node.is_some()
    }

    /// Has the next turn read the threads, however rare readings have become.
    pub fn hurry(&mut self) {
        self.schedule.make_due(ReadingDepth::Threads);
    }

    /// Appends to `out` the chunks that are due, or with `is_last` those of a final reading.
    /// `role` tells what a thread is to the job, if the caller knows.
    pub fn turn(
        &mut self,
        is_last: bool,
        role: &dyn Fn(u32) -> Option<ThreadRole>,
        out: &mut Vec<u8>,
    ) {
        let age = self.started.elapsed();
        let Some(depth) = self.schedule.take_due(age, is_last) else {
            return self.threads.sample_locks(&self.machine);
        };
        let processes = match self.target {
            Monitored::Own => vec![None],
            Monitored::Tree(root) => self.machine.family(root).into_iter().map(Some).collect(),
        };
        let time = age.as_micros() as u64;
        if processes.is_empty() {
            return self.reading.write(time, out);
        }
        let has_grown = self.read_processes(&processes, depth);
        if depth >= ReadingDepth::Threads {
            let context =
                threads::ReadingContext { time, is_full: depth == ReadingDepth::Full, role };
            let is_contended =
                self.threads.read(&self.machine, &processes, &context, &mut self.reading);
            if is_contended && self.neighbours.is_none() && claim(self.job, "neighbours") {
                self.neighbours = Some(NeighbourSearch::default());
            }
            if let Some(neighbours) = &mut self.neighbours {
                neighbours.read(&self.machine, is_contended, is_last, &mut self.reading);
            }
        }
        if let Some(gpus) = &mut self.gpus {
            gpus.read(&self.machine, depth, &mut self.reading);
        }
        if let Some(node) = &mut self.node {
            node.read(&self.machine, depth, has_grown, &mut self.reading);
        }
        self.reading.write(time, out);
    }

    /// Says whether their memory has grown, which is when that under a limit is read too.
    fn read_processes(&mut self, pids: &[Option<u32>], depth: ReadingDepth) -> bool {
        let machine = &self.machine;
        let reading = &mut self.reading;
        let processes = || pids.iter().map(|&pid| machine.process(pid));
        let sum = |figure: &dyn Fn(laggard_host::Task) -> Option<u64>| {
            processes().filter_map(figure).reduce(u64::saturating_add)
        };
        let resident = sum(&|process| process.resident());
        reading.put(Metric::Resident, 0u32, resident);
        let cpu = match self.target {
            Monitored::Own => laggard_host::process_cpu_time(),
            Monitored::Tree(_) => {
                sum(&|process| process.stat().map(|stat| stat.user + stat.system + stat.children))
            }
        };
        reading.put(Metric::ProcessCpu, 0u32, cpu);
        let resident = resident.unwrap_or(0);
        let has_grown =
            resident > self.resident.saturating_add(self.resident / RESIDENT_TO_GROWTH_RATIO);
        if has_grown || depth == ReadingDepth::Full {
            self.resident = resident;
            let in_use = self.limit.as_ref().and_then(|limit| machine.memory_in_use(limit));
            reading.put(Metric::GroupMemory, 0u32, in_use);
        }
        if let Some(quota) = self.quota.as_ref().filter(|_| depth >= ReadingDepth::Threads) {
            let throttling = machine.throttling(quota);
            reading.put(Metric::QuotaPeriods, 0u32, throttling.map(|own| own.periods));
            reading.put(
                Metric::ThrottledPeriods,
                0u32,
                throttling.map(|own| own.throttled_periods),
            );
            reading.put(Metric::Throttled, 0u32, throttling.map(|own| own.throttled_us));
        }
        if depth == ReadingDepth::Full {
            reading.put(Metric::PeakResident, 0u32, sum(&|process| process.peak_resident()));
            let traffic = processes().filter_map(|process| process.input_output());
            let traffic = traffic.reduce(|a, b| (a.0.saturating_add(b.0), a.1.saturating_add(b.1)));
            let (read, written) = traffic.unzip();
            reading.put(Metric::Read, 0u32, read);
            reading.put(Metric::Written, 0u32, written);
            reading.put(
                Metric::GroupKills,
                0u32,
                self.limit.as_ref().and_then(|limit| machine.kills_at(limit)),
            );
        }
        has_grown
    }
}
