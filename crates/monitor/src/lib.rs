//! Decides what to read of a machine and when, and turns that into chunks of a recording.
//!
//! A [`Monitor`] follows one rank from inside, or a program without MPI from outside. It keeps only
//! the last value of each figure, and the longer a run gets the less often it reads them.

mod neighbours;
mod node;
mod setup;
mod sheet;
mod threads;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::time::{Duration, Instant};

use laggard_format::resources::{Metric, ThreadRole};
use laggard_host::{CpuQuota, Machine, MemoryLimit};

use neighbours::Neighbours;
use node::NodeReader;
use sheet::Sheet;
use threads::Threads;

/// Calling [`Monitor::turn`] more often than this gains nothing.
pub const TURN: Duration = Duration::from_millis(200);

/// Whom a monitor follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The process that it is in.
    Own,
    /// Another process and all its descendants.
    Tree(u32),
}

/// How much a reading takes in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Depth {
    /// What a live view shows: the process's CPU time and memory, and the GPUs.
    Pulse,
    /// Also the threads that have run.
    Threads,
    /// Everything.
    Full,
}

/// The time from a reading at the age of `age` to the next of the same depth.
fn period(depth: Depth, age: Duration) -> Duration {
    let seconds = Duration::from_secs;
    match depth {
        Depth::Pulse => (age / 60).clamp(seconds(1), seconds(5)),
        Depth::Threads => (age / 30).max(age.min(seconds(3))).clamp(TURN, seconds(120)),
        Depth::Full => (age / 15).max((age * 3).min(seconds(15))).clamp(2 * TURN, seconds(300)),
    }
}

/// Reads resources over time.
pub struct Monitor {
    machine: Machine,
    target: Target,
    /// What the job's processes on one node compete for duties under.
    job: u64,
    started: Instant,
    /// The age at which a reading of each depth is due.
    due: [(Depth, Duration); 3],
    quota: Option<CpuQuota>,
    limit: Option<MemoryLimit>,
    /// The resident bytes when the memory under the limits was last read.
    resident: u64,
    sheet: Sheet,
    threads: Threads,
    node: Option<NodeReader>,
    neighbours: Option<Neighbours>,
}

impl Monitor {
    /// A monitor for one of the processes that record `job` in `folder`.
    pub fn new(machine: Machine, target: Target, folder: &Path, job: &str) -> Monitor {
        let mut hasher = DefaultHasher::new();
        (folder, job, target == Target::Own, machine.name()).hash(&mut hasher);
        let (job, mut sheet) = (hasher.finish(), Sheet::default());
        let (quota, limit) = (machine.cpu_quota(), machine.memory_limit());
        let node = claim(job, "node").then(|| NodeReader::new(&machine, &mut sheet));
        sheet.facts.setup = Some(setup::read(&machine, target, quota.as_ref(), limit.as_ref()));
        Monitor {
            started: Instant::now(),
            due: [Depth::Pulse, Depth::Threads, Depth::Full].map(|depth| (depth, Duration::ZERO)),
            resident: 0,
            threads: Threads::default(),
            neighbours: None,
            machine,
            target,
            job,
            quota,
            limit,
            sheet,
            node,
        }
    }

    /// Notes whether the process asked for `MPI_THREAD_MULTIPLE`.
    pub fn thread_multiple(mut self, is_asked: bool) -> Monitor {
        self.sheet.facts.setup.iter_mut().for_each(|setup| setup.is_thread_multiple = is_asked);
        self
    }

    /// Whether this is the one monitor of its job that reads the node's figures.
    pub fn reads_node(&self) -> bool {
        self.node.is_some()
    }

    /// Has the next turn read the threads, however thin the series has become.
    pub fn hurry(&mut self) {
        self.due
            .iter_mut()
            .filter(|due| due.0 == Depth::Threads)
            .for_each(|due| due.1 = Duration::ZERO);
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
        let due = self.due.iter().rfind(|due| is_last || due.1 <= age + TURN / 2);
        let Some(&(depth, _)) = due else {
            return self.threads.look_for_locks(&self.machine);
        };
        for due in self.due.iter_mut().filter(|due| due.0 <= depth) {
            due.1 = age
                + match self.target {
                    Target::Own => period(due.0, age),
                    // From outside there is no reading at the very end, so the last must be recent.
                    Target::Tree(_) => {
                        period(due.0, age).min(age / if due.0 == Depth::Full { 10 } else { 50 })
                    }
                };
        }
        let processes = match self.target {
            Target::Own => vec![None],
            Target::Tree(root) => self.machine.family(root).into_iter().map(Some).collect(),
        };
        let time = age.as_micros() as u64;
        if processes.is_empty() {
            return self.sheet.write(time, out);
        }
        let has_grown = self.read_processes(&processes, depth);
        if depth >= Depth::Threads {
            let look = threads::Look { time, is_full: depth == Depth::Full, role };
            let is_contended = self.threads.read(&self.machine, &processes, &look, &mut self.sheet);
            if is_contended && self.neighbours.is_none() && claim(self.job, "neighbours") {
                self.neighbours = Some(Neighbours::default());
            }
            if let Some(neighbours) = &mut self.neighbours {
                neighbours.read(&self.machine, is_contended, is_last, &mut self.sheet);
            }
        }
        if let Some(node) = &mut self.node {
            node.read(&self.machine, depth, has_grown, &mut self.sheet);
        }
        self.sheet.write(time, out);
    }

    /// Says whether their memory has grown, which is when that under a limit is read too.
    fn read_processes(&mut self, pids: &[Option<u32>], depth: Depth) -> bool {
        let (machine, sheet) = (&self.machine, &mut self.sheet);
        let processes = || pids.iter().map(|&pid| machine.process(pid));
        let sum = |figure: &dyn Fn(laggard_host::Task) -> Option<u64>| {
            processes().filter_map(figure).reduce(u64::saturating_add)
        };
        let resident = sum(&|process| process.resident());
        sheet.put(Metric::Resident, 0u32, resident);
        let cpu = match self.target {
            Target::Own => laggard_host::process_cpu_time(),
            Target::Tree(_) => {
                sum(&|process| process.stat().map(|stat| stat.user + stat.system + stat.children))
            }
        };
        sheet.put(Metric::ProcessCpu, 0u32, cpu);
        let resident = resident.unwrap_or(0);
        let has_grown = resident > self.resident.saturating_add(self.resident / 50);
        if has_grown || depth == Depth::Full {
            self.resident = resident;
            let in_use = self.limit.as_ref().and_then(|limit| machine.memory_in_use(limit));
            sheet.put(Metric::GroupMemory, 0u32, in_use);
        }
        if let Some(quota) = self.quota.as_ref().filter(|_| depth >= Depth::Threads) {
            let metrics = [Metric::QuotaPeriods, Metric::ThrottledPeriods, Metric::Throttled];
            for (metric, value) in
                metrics.into_iter().zip(machine.throttling(quota).into_iter().flatten())
            {
                sheet.put(metric, 0u32, Some(value));
            }
        }
        if depth == Depth::Full {
            sheet.put(Metric::PeakResident, 0u32, sum(&|process| process.peak_resident()));
            let traffic = processes().filter_map(|process| process.input_output());
            let traffic = traffic.reduce(|a, b| (a.0.saturating_add(b.0), a.1.saturating_add(b.1)));
            sheet.put(Metric::Read, 0u32, traffic.map(|traffic| traffic.0));
            sheet.put(Metric::Written, 0u32, traffic.map(|traffic| traffic.1));
            sheet.put(
                Metric::GroupKills,
                0u32,
                self.limit.as_ref().and_then(|limit| machine.kills_at(limit)),
            );
        }
        has_grown
    }
}

/// Whether this process is the job's first on its node to ask for a duty. The token is a socket's
/// abstract name, which needs no file and ends with the process. Nothing is ever read from it.
fn claim(job: u64, duty: &str) -> bool {
    let name = SocketAddr::from_abstract_name(format!("laggard-{job:016x}-{duty}"));
    match name.and_then(|name| UnixDatagram::bind_addr(&name)) {
        Ok(socket) => {
            // Never closed: a program that closes all descriptors may by then own the number.
            std::mem::forget(socket);
            true
        }
        // Where sockets are forbidden, reading twice is better than not at all.
        Err(error) => error.kind() != std::io::ErrorKind::AddrInUse,
    }
}

#[test]
fn a_day_takes_few_readings_and_a_second_takes_some() {
    let count = |depth, seconds| {
        let ages =
            std::iter::successors(Some(Duration::ZERO), |&age| Some(age + period(depth, age)));
        ages.take_while(|age| age.as_secs() < seconds).count()
    };
    assert!(count(Depth::Threads, 1) >= 4 && count(Depth::Threads, 86_400) < 1000);
    assert!(count(Depth::Full, 1) == 2 && count(Depth::Full, 86_400) < 400);
}

#[test]
fn one_monitor_of_a_job_gets_a_duty() {
    let job = u64::from(std::process::id());
    assert_eq!([claim(job, "a"), claim(job, "a"), claim(job, "b")], [true, false, true]);
}
