//! Finds out which processes use which CPUs. One process a node does, once contention has shown.

use std::time::{Duration, Instant};

use laggard_format::resources::{Metric, pair};
use laggard_host::{Machine, Stat, thread_cpu_time};
use rustc_hash::FxHashMap;

use crate::reading::ReadingBuilder;

/// A search is followed by a pause this many times as long as the CPU time that it took, so searches
/// cost the job 0.01% of one CPU.
const PAUSE_TO_SEARCH_RATIO: u32 = 10_000;
/// While this process lacks no CPU itself, the pause is this many times longer still.
const UNCONTENDED_PAUSE_FACTOR: u32 = 5;
/// The first searches come without a pause, so that a short job gets its answer.
const UNPAUSED_SEARCHES: u32 = 2;
/// A process that uses less of a CPU than this is a daemon at rest, and is left out.
const MIN_CPU_SHARE: f64 = 0.03;
/// The most threads of one process that are looked at.
const MAX_THREADS: usize = 256;

#[derive(Default)]
struct ProcessUse {
    /// Its microseconds on CPUs at the last search.
    time: u64,
    /// Those since the first, on each CPU.
    on_cpus: FxHashMap<u32, u64>,
}

#[derive(Default)]
pub struct NeighbourSearch {
    seen: FxHashMap<u32, ProcessUse>,
    searches: u32,
    /// When the last search was, and the pause that is due after it.
    last: Option<(Instant, Duration)>,
}

impl NeighbourSearch {
    pub fn read(
        &mut self,
        machine: &Machine,
        is_contended: bool,
        is_last: bool,
        reading: &mut ReadingBuilder,
    ) {
        let factor = if is_contended { 1 } else { UNCONTENDED_PAUSE_FACTOR };
        let is_early = self.last.is_some_and(|(when, pause)| when.elapsed() < pause * factor);
        if is_early && !is_last && self.searches >= UNPAUSED_SEARCHES {
            return;
        }
        let began = own_cpu_time();
        let period = self.last.map(|(when, _)| when.elapsed());
        let mut before = std::mem::take(&mut self.seen);
        for pid in machine.processes() {
            let Some(stat) = machine.process(Some(pid)).stat() else { continue };
            let mut seen = before.remove(&pid).unwrap_or_default();
            let time = stat.user.saturating_add(stat.system);
            let used = time.saturating_sub(std::mem::replace(&mut seen.time, time));
            if period.is_some_and(|period| used as f64 > MIN_CPU_SHARE * period.as_micros() as f64)
            {
                let cpus = cpus_of(machine, pid, &stat);
                if seen.on_cpus.is_empty() {
                    reading.facts.neighbours.push((pid, stat.name));
                }
                for &cpu in &cpus {
                    let sum = seen.on_cpus.entry(cpu).or_default();
                    *sum = sum.saturating_add(used / cpus.len() as u64);
                    reading.put(Metric::Neighbour, pair(pid, cpu), Some(*sum));
                }
            }
            self.seen.insert(pid, seen);
        }
        self.searches += 1;
        let cost = Duration::from_micros(own_cpu_time().saturating_sub(began));
        self.last = Some((Instant::now(), cost * PAUSE_TO_SEARCH_RATIO));
    }
}

fn own_cpu_time() -> u64 {
    thread_cpu_time(0).unwrap_or(0)
}

/// Where a process's threads are running, or else where its first one last ran.
fn cpus_of(machine: &Machine, pid: u32, stat: &Stat) -> Vec<u32> {
    let process = machine.process(Some(pid));
    let threads = if stat.threads > 1 { process.threads() } else { Vec::new() };
    let stats = threads.into_iter().take(MAX_THREADS).filter_map(|tid| process.thread(tid).stat());
    let cpus: Vec<u32> = stats.filter(|stat| stat.is_running).map(|stat| stat.cpu).collect();
    if cpus.is_empty() { vec![stat.cpu] } else { cpus }
}
