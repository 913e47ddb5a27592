//! Follows threads. One that has not run since the last reading costs a single system call.

use std::collections::{BTreeMap, VecDeque};

use laggard_format::resources::{Metric, ThreadFacts, ThreadRole, ThreadState};
use laggard_host::{Machine, Task, Waiting, thread_cpu_time};

use crate::sheet::Sheet;

const MOST_THREADS: usize = 4096;
/// A thread that waited for a CPU for this share of a period shows contention.
const CONTENDED: f64 = 0.2;
/// The threads that are looked at for locks in one turn between readings.
const LOOKS_PER_TURN: usize = 2;

/// The circumstances of a reading.
pub struct Look<'a> {
    /// Microseconds since the first.
    pub time: u64,
    pub is_full: bool,
    pub role: &'a dyn Fn(u32) -> Option<ThreadRole>,
}

/// Time blocked is exact. How much of it was on locks is judged from looks at the blocked thread.
#[derive(Default)]
struct Locks {
    /// Since the last reading: the looks that found it blocked, and those of them on a lock.
    looks: (u32, u32),
    /// The share on locks when it was last seen blocked.
    share: Option<f64>,
    /// Blocked time from before it was first seen so.
    unjudged: u64,
    total: u64,
}

impl Locks {
    fn look(&mut self, task: &Task) -> Option<Waiting> {
        let waiting = task.waiting()?;
        self.looks = (self.looks.0 + 1, self.looks.1 + u32::from(waiting == Waiting::Lock));
        Some(waiting)
    }

    fn add(&mut self, blocked: u64) {
        if let (all @ 1.., on_lock) = std::mem::take(&mut self.looks) {
            self.share = Some(f64::from(on_lock) / f64::from(all));
        }
        self.unjudged += blocked;
        if let Some(share) = self.share {
            self.total += (std::mem::take(&mut self.unjudged) as f64 * share) as u64;
        }
    }
}

/// A thread at its last reading. Times are microseconds.
#[derive(Default)]
struct Thread {
    pid: Option<u32>,
    facts: Option<ThreadFacts>,
    running: u64,
    system: u64,
    waiting: u64,
    state: ThreadState,
    /// It has run since its switches were last read.
    is_stale: bool,
    locks: Locks,
}

#[derive(Default)]
pub struct Threads {
    threads: BTreeMap<u32, Thread>,
    /// The threads that have lately both run and been blocked, in the order of their next looks.
    suspects: VecDeque<u32>,
    time: u64,
}

impl Threads {
    /// Reads the threads of these processes, and says whether any lacked a CPU.
    pub fn read(
        &mut self,
        machine: &Machine,
        pids: &[Option<u32>],
        look: &Look,
        sheet: &mut Sheet,
    ) -> bool {
        let period = look.time - std::mem::replace(&mut self.time, look.time);
        let mut times = self.times(machine);
        // If all known threads are still there and the count is the same, none is new.
        let count = || machine.process(None).thread_count();
        if pids != [None] || count() != Some(times.iter().flatten().count() as u64) {
            for &pid in pids {
                for tid in machine.process(pid).threads() {
                    if self.threads.len() < MOST_THREADS {
                        self.threads.entry(tid).or_insert(Thread { pid, ..Thread::default() });
                    }
                }
            }
            times = self.times(machine);
        }
        let (mut times, mut is_contended) = (times.into_iter(), false);
        self.suspects.clear();
        self.threads.retain(|&tid, thread| {
            let Some(running) = times.next().flatten() else {
                sheet.put(Metric::ThreadState, tid, Some(ThreadState::Ended as u64));
                return false;
            };
            let (is_new, before) = (thread.facts.is_none(), (thread.running, thread.waiting));
            let has_run = is_new || running != thread.running;
            // A thread that is ready but has not run at all is starved, not idle.
            let is_active = has_run || thread.state == ThreadState::Running;
            if is_active || look.is_full && thread.is_stale {
                thread.running = running;
                thread.read(&machine.process(thread.pid).thread(tid), tid, look, sheet);
            }
            let (ran, waited) =
                (running.saturating_sub(before.0), thread.waiting.saturating_sub(before.1));
            let is_applications = thread.is_applications();
            is_contended |=
                is_applications && period > 0 && waited as f64 > CONTENDED * period as f64;
            // When in the period a new thread began is not known.
            let blocked = if is_new { 0 } else { period.saturating_sub(ran + waited) };
            thread.locks.add(blocked);
            if thread.locks.total > 0 {
                sheet.put(Metric::ThreadLock, tid, Some(thread.locks.total));
            }
            if is_applications && has_run && blocked > period / 10 {
                self.suspects.push_back(tid);
            }
            true
        });
        is_contended
    }

    /// Each thread's time on a CPU; `None` if it has ended.
    fn times(&self, machine: &Machine) -> Vec<Option<u64>> {
        let time = |(&tid, thread): (&u32, &Thread)| match thread.pid {
            None => thread_cpu_time(tid),
            pid => {
                let task = machine.process(pid).thread(tid);
                let coarse = || task.stat().map(|stat| stat.user + stat.system);
                task.schedule().map(|schedule| schedule.running).or_else(coarse)
            }
        };
        self.threads.iter().map(time).collect()
    }

    /// Looks at what a few of the threads that come and go are blocked on.
    pub fn look_for_locks(&mut self, machine: &Machine) {
        for _ in 0..self.suspects.len().min(LOOKS_PER_TURN) {
            let tid = self.suspects[0];
            self.suspects.rotate_left(1);
            if let Some(thread) = self.threads.get_mut(&tid) {
                thread.locks.look(&machine.process(thread.pid).thread(tid));
            }
        }
    }
}

impl Thread {
    fn is_applications(&self) -> bool {
        let role = self.facts.as_ref().map(|facts| facts.role);
        !matches!(role, Some(ThreadRole::Probe | ThreadRole::MpiHelper))
    }

    fn read(&mut self, task: &Task, tid: u32, look: &Look, sheet: &mut Sheet) {
        // Laggard's own thread has always run, and its files are not worth their cost each time.
        if !look.is_full && self.facts.as_ref().is_some_and(|facts| facts.role == ThreadRole::Probe)
        {
            return sheet.put(Metric::ThreadUser, tid, self.running.checked_sub(self.system));
        }
        let Some(stat) = task.stat() else { return };
        let waiting = task.schedule().map(|schedule| schedule.waiting);
        self.waiting = waiting.unwrap_or(0);
        self.state = match (!stat.is_running).then(|| self.locks.look(task)) {
            None => ThreadState::Running,
            Some(Some(Waiting::Lock)) => ThreadState::Lock,
            Some(Some(Waiting::Wake)) => ThreadState::Idle,
            Some(_) => ThreadState::Asleep,
        };
        // The sum is exact, while its division is counted in hundredths of a second.
        let share = stat.system as f64 / stat.user.saturating_add(stat.system).max(1) as f64;
        let system = ((self.running as f64 * share) as u64).min(self.running);
        self.system = system;
        sheet.put(Metric::ThreadUser, tid, Some(self.running - system));
        sheet.put(Metric::ThreadSystem, tid, Some(system));
        sheet.put(Metric::ThreadRunQueue, tid, waiting);
        sheet.put(Metric::ThreadCpu, tid, Some(stat.cpu.into()));
        sheet.put(Metric::ThreadState, tid, Some(self.state as u64));
        sheet.put(Metric::ThreadMinorFaults, tid, Some(stat.minor_faults));
        sheet.put(Metric::ThreadMajorFaults, tid, Some(stat.major_faults));

        let has_left =
            |facts: &ThreadFacts| facts.name != stat.name || !facts.cpus.contains(&stat.cpu);
        self.is_stale = !look.is_full && self.facts.as_ref().is_some_and(|facts| !has_left(facts));
        if self.is_stale {
            return;
        }
        let switches = task.switches();
        sheet.put(Metric::ThreadVoluntary, tid, switches.voluntary);
        sheet.put(Metric::ThreadInvoluntary, tid, switches.involuntary);
        sheet.put(Metric::ThreadMigrations, tid, switches.migrations);
        let pid = self.pid.unwrap_or_else(std::process::id);
        let role = match (look.role)(tid) {
            Some(role) => role,
            None if tid == pid => ThreadRole::Main,
            None if stat.name.starts_with("laggard") => ThreadRole::Probe,
            None => ThreadRole::Other,
        };
        let cpus = switches.cpus.unwrap_or_default();
        let facts = ThreadFacts { tid, pid, name: stat.name, role, cpus };
        if self.facts.as_ref() != Some(&facts) {
            sheet.facts.threads.push(facts.clone());
            self.facts = Some(facts);
        }
    }
}
