//! Follows threads. One that has not run since the last reading costs a single system call.

use std::collections::{BTreeMap, VecDeque};

use laggard_format::resources::{Metric, ThreadFacts, ThreadRole, ThreadState};
use laggard_host::{BlockedOn, Machine, Task, thread_cpu_time};

use crate::reading::ReadingBuilder;

/// The most threads that are followed, which bounds the cost of a reading.
const MAX_THREADS: usize = 4096;
/// A thread that waited for a CPU for this share of a period shows contention.
const MIN_CONTENDED_SHARE: f64 = 0.2;
/// The threads that are looked at for locks in one turn between readings.
const LOCK_SAMPLES_PER_TURN: usize = 2;
/// A thread that has run, and was blocked for more than a period over this, may be waiting for locks.
const PERIOD_TO_BLOCKED_RATIO: u64 = 10;

/// The circumstances of a reading.
pub struct ReadingContext<'a> {
    /// Microseconds since the first reading.
    pub time: u64,
    pub is_full: bool,
    pub role: &'a dyn Fn(u32) -> Option<ThreadRole>,
}

/// Time blocked is exact. How much of it was on locks is estimated from samples of the blocked thread.
#[derive(Default)]
struct LockTime {
    /// The samples since the last reading that found it blocked.
    blocked_samples: u32,
    /// Those of them that found it on a lock.
    lock_samples: u32,
    /// The share on locks when it was last seen blocked.
    share: Option<f64>,
    /// Blocked time from before the first such sample.
    unattributed: u64,
    total: u64,
}

impl LockTime {
    fn sample(&mut self, task: &Task) -> Option<BlockedOn> {
        let waiting = task.waiting()?;
        self.blocked_samples += 1;
        self.lock_samples += u32::from(waiting == BlockedOn::Lock);
        Some(waiting)
    }

    fn add(&mut self, blocked: u64) {
        let blocked_samples = std::mem::take(&mut self.blocked_samples);
        let lock_samples = std::mem::take(&mut self.lock_samples);
        if blocked_samples > 0 {
            self.share = Some(f64::from(lock_samples) / f64::from(blocked_samples));
        }
        self.unattributed += blocked;
        if let Some(share) = self.share {
            self.total += (std::mem::take(&mut self.unattributed) as f64 * share) as u64;
        }
    }
}

/// A thread at its last reading. Times are microseconds.
#[derive(Default)]
struct FollowedThread {
    pid: Option<u32>,
    facts: Option<ThreadFacts>,
    running: u64,
    system: u64,
    waiting: u64,
    state: ThreadState,
    /// It has run since its switches were last read.
    is_stale: bool,
    locks: LockTime,
}

#[derive(Default)]
pub struct ThreadReader {
    threads: BTreeMap<u32, FollowedThread>,
    /// The threads that have lately both run and been blocked, in the order of their next samples.
    lock_candidates: VecDeque<u32>,
    time: u64,
}

impl ThreadReader {
    /// Reads the threads of these processes, and says whether any lacked a CPU.
    pub fn read(
        &mut self,
        machine: &Machine,
        pids: &[Option<u32>],
        context: &ReadingContext,
        reading: &mut ReadingBuilder,
    ) -> bool {
        let period = context.time - std::mem::replace(&mut self.time, context.time);
        let mut times = self.times(machine);
        // If all known threads are still there and the count is the same, none is new.
        let count = || machine.process(None).thread_count();
        if pids != [None] || count() != Some(times.iter().flatten().count() as u64) {
            for &pid in pids {
                for tid in machine.process(pid).threads() {
                    if self.threads.len() < MAX_THREADS {
                        self.threads
                            .entry(tid)
                            .or_insert(FollowedThread { pid, ..FollowedThread::default() });
                    }
                }
            }
            times = self.times(machine);
        }
        let mut times = times.into_iter();
        let mut is_contended = false;
        self.lock_candidates.clear();
        self.threads.retain(|&tid, thread| {
            let Some(running) = times.next().flatten() else {
                reading.put(Metric::ThreadState, tid, Some(ThreadState::Ended as u64));
                return false;
            };
            let is_new = thread.facts.is_none();
            let running_before = thread.running;
            let waiting_before = thread.waiting;
            let has_run = is_new || running != thread.running;
            // A thread that is ready but has not run at all is starved, not idle.
            let is_active = has_run || thread.state == ThreadState::Running;
            if is_active || context.is_full && thread.is_stale {
                thread.running = running;
                thread.read(&machine.process(thread.pid).thread(tid), tid, context, reading);
            }
            let ran = running.saturating_sub(running_before);
            let waited = thread.waiting.saturating_sub(waiting_before);
            let is_applications = thread.is_applications();
            is_contended |= is_applications
                && period > 0
                && waited as f64 > MIN_CONTENDED_SHARE * period as f64;
            // When in the period a new thread began is not known.
            let blocked = if is_new { 0 } else { period.saturating_sub(ran + waited) };
            thread.locks.add(blocked);
            if thread.locks.total > 0 {
                reading.put(Metric::ThreadLock, tid, Some(thread.locks.total));
            }
            if is_applications && has_run && blocked > period / PERIOD_TO_BLOCKED_RATIO {
                self.lock_candidates.push_back(tid);
            }
            true
        });
        is_contended
    }

    /// Each thread's time on a CPU; `None` if it has ended.
    fn times(&self, machine: &Machine) -> Vec<Option<u64>> {
        let time = |(&tid, thread): (&u32, &FollowedThread)| match thread.pid {
            None => thread_cpu_time(tid),
            pid => {
                let task = machine.process(pid).thread(tid);
                let coarse = || task.stat().map(|stat| stat.user + stat.system);
                task.schedule().map(|schedule| schedule.running).or_else(coarse)
            }
        };
        self.threads.iter().map(time).collect()
    }

    /// Samples what a few of the threads that both run and block are blocked on.
    pub fn sample_locks(&mut self, machine: &Machine) {
        for _ in 0..self.lock_candidates.len().min(LOCK_SAMPLES_PER_TURN) {
            let tid = self.lock_candidates[0];
            self.lock_candidates.rotate_left(1);
            if let Some(thread) = self.threads.get_mut(&tid) {
                thread.locks.sample(&machine.process(thread.pid).thread(tid));
            }
        }
    }
}

impl FollowedThread {
    fn is_applications(&self) -> bool {
        let role = self.facts.as_ref().map(|facts| facts.role);
        !matches!(role, Some(ThreadRole::Probe | ThreadRole::MpiHelper))
    }

    fn read(
        &mut self,
        task: &Task,
        tid: u32,
        context: &ReadingContext,
        reading: &mut ReadingBuilder,
    ) {
        // Laggard's own thread has always run, and its files are not worth their cost each time.
        if !context.is_full
            && self.facts.as_ref().is_some_and(|facts| facts.role == ThreadRole::Probe)
        {
            return reading.put(Metric::ThreadUser, tid, self.running.checked_sub(self.system));
        }
        let Some(stat) = task.stat() else { return };
        let waiting = task.schedule().map(|schedule| schedule.waiting);
        self.waiting = waiting.unwrap_or(0);
        self.state = match (!stat.is_running).then(|| self.locks.sample(task)) {
            None => ThreadState::Running,
            Some(Some(BlockedOn::Lock)) => ThreadState::Lock,
            Some(Some(BlockedOn::Wake)) => ThreadState::Idle,
            Some(_) => ThreadState::Asleep,
        };
        // The sum is exact, while its division is counted in hundredths of a second.
        let share = stat.system as f64 / stat.user.saturating_add(stat.system).max(1) as f64;
        let system = ((self.running as f64 * share) as u64).min(self.running);
        self.system = system;
        reading.put(Metric::ThreadUser, tid, Some(self.running - system));
        reading.put(Metric::ThreadSystem, tid, Some(system));
        reading.put(Metric::ThreadRunQueue, tid, waiting);
        reading.put(Metric::ThreadCpu, tid, Some(stat.cpu.into()));
        reading.put(Metric::ThreadState, tid, Some(self.state as u64));
        reading.put(Metric::ThreadMinorFaults, tid, Some(stat.minor_faults));
        reading.put(Metric::ThreadMajorFaults, tid, Some(stat.major_faults));

        let has_changed =
            |facts: &ThreadFacts| facts.name != stat.name || !facts.cpus.contains(&stat.cpu);
        self.is_stale =
            !context.is_full && self.facts.as_ref().is_some_and(|facts| !has_changed(facts));
        if self.is_stale {
            return;
        }
        let switches = task.switches();
        reading.put(Metric::ThreadVoluntary, tid, switches.voluntary);
        reading.put(Metric::ThreadInvoluntary, tid, switches.involuntary);
        reading.put(Metric::ThreadMigrations, tid, switches.migrations);
        let pid = self.pid.unwrap_or_else(std::process::id);
        let role = match (context.role)(tid) {
            Some(role) => role,
            None if tid == pid => ThreadRole::Main,
            None if stat.name.starts_with("laggard") => ThreadRole::Probe,
            None => ThreadRole::Other,
        };
        let cpus = switches.cpus.unwrap_or_default();
        let facts = ThreadFacts { tid, pid, name: stat.name, role, cpus };
        if self.facts.as_ref() != Some(&facts) {
            reading.facts.threads.push(facts.clone());
            self.facts = Some(facts);
        }
    }
}
