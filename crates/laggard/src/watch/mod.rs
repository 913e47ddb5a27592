//! A running job as `laggard watch` sees it, on a [screen] or in [lines].

pub mod lines;
pub mod screen;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use laggard_diagnose::diagnose_resources;
use laggard_host::Machine;
use laggard_load::{Live, LiveRank};
use laggard_model::resources::{GpuFacts, Metric, Reading, Resources};
use laggard_output::FindingRow;
use laggard_units::describe_seconds;

use crate::job::hang_detector::{HangDetector, is_stalled};

/// From a call of this length on, a hang is looked for.
const STALL: Duration = Duration::from_secs(3);
/// A network file system can hold writes back, so a job is given up only after this long a silence.
const SILENCE: Duration = Duration::from_secs(60);
/// The same where its processes are known to be gone.
const SILENCE_OF_THE_DEAD: Duration = Duration::from_secs(1);

/// How fast a rank's totals have lately grown.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// The share of its time in MPI.
    pub mpi: Option<f64>,
    /// The CPUs that it kept busy.
    pub cpus: Option<f64>,
    /// Each total with its time, when it was last taken.
    marks: [(f64, f64); 2],
}

impl Pace {
    fn advance(&mut self, rank: &LiveRank) {
        let resources = &rank.resources;
        let rate = |mark: &mut (f64, f64), now: (f64, f64)| {
            // The clock starts anew where the ranks take over from the script that started them.
            let before = if now.1 < mark.1 { (0.0, 0.0) } else { *mark };
            (now.1 > before.1).then(|| {
                *mark = now;
                ((now.0 - before.0) / (now.1 - before.1)).max(0.0)
            })
        };
        let cpu = resources.growth(Metric::ProcessCpu, 0u32).unwrap_or(0);
        self.mpi = rate(&mut self.marks[0], (rank.mpi().0, rank.age()))
            .map(|share| share.min(1.0))
            .or(self.mpi);
        self.cpus = rate(&mut self.marks[1], (cpu as f64, resources.time as f64)).or(self.cpus);
    }
}

/// Whether the job is still there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Running,
    Ended,
    /// Its files have stopped growing.
    Silent,
}

pub struct View {
    folder: PathBuf,
    pub live: Live,
    pub paces: BTreeMap<u32, Pace>,
    pub findings: Vec<FindingRow>,
    pub status: Status,
    detector: HangDetector,
    /// The sum of the ranks' ages, and when that last changed.
    progress: (f64, Instant),
}

impl View {
    pub fn new(folder: &Path) -> View {
        View {
            folder: folder.to_owned(),
            live: Live::new(folder),
            paces: BTreeMap::new(),
            findings: Vec::new(),
            status: Status::Running,
            detector: HangDetector::default(),
            progress: (0.0, Instant::now()),
        }
    }

    /// Takes in what the job has written since the last time.
    pub fn update(&mut self, on_reading: &(dyn Fn(&LiveRank, &Reading) + Sync)) {
        self.live.update(on_reading);
        let ranks = self.live.ranks();
        ranks
            .iter()
            .for_each(|rank| self.paces.entry(rank.resources.rank).or_default().advance(rank));

        let is_polling = |rank: &LiveRank| rank.call().is_some_and(|call| call.1.is_none());
        let is_still = ranks.iter().any(|rank| is_stalled(rank, STALL))
            || !ranks.is_empty() && ranks.iter().all(is_polling);
        self.detector.look(&self.folder, is_still);
        let of_hosts = diagnose_resources(ranks.iter().map(|rank| &rank.resources));
        self.findings = self.detector.hang.iter().chain(&of_hosts).map(FindingRow::from).collect();

        let progress = ranks.iter().map(|rank| rank.age() + rank.resources.time as f64).sum();
        if progress != self.progress.0 {
            self.progress = (progress, Instant::now());
        }
        let (machine, silence) = (Machine::local(), self.progress.1.elapsed());
        let host = machine.name().unwrap_or_default();
        let is_dead = |rank: &LiveRank| {
            rank.resources.host == host && !machine.process(Some(rank.resources.pid)).is_alive()
        };
        let is_whole = self.live.job().is_some_and(|job| job.1 as usize == ranks.len());
        self.status = if is_whole && ranks.iter().all(|rank| rank.has_ended) {
            Status::Ended
        } else if silence > SILENCE || silence > SILENCE_OF_THE_DEAD && ranks.iter().all(is_dead) {
            Status::Silent
        } else {
            Status::Running
        };
    }

    /// The program, its ranks and its age.
    pub fn title(&self) -> String {
        let Some((program, size)) = self.live.job() else { return "no rank can be read".into() };
        let ranks = self.live.ranks();
        let age = ranks.iter().map(|rank| rank.age().max(rank.resources.time as f64 / 1e6));
        let state = match self.status {
            Status::Running => "running",
            Status::Ended => "ended",
            Status::Silent => "stopped writing",
        };
        format!(
            "{program}, {} of {size} ranks, {state} at {}",
            ranks.len(),
            describe_seconds(age.fold(0.0, f64::max))
        )
    }

    /// Each GPU with the resources that hold its figures, and its subject there.
    pub fn gpus(&self) -> impl Iterator<Item = (&Resources, &GpuFacts, u32)> {
        let all = self.live.ranks().iter().map(|rank| &rank.resources);
        all.flat_map(|own| own.gpus.iter().zip(0..).map(move |(gpu, place)| (own, gpu, place)))
    }
}

/// The call that a rank is in, or what else is to be said of it.
fn doing(rank: &LiveRank) -> &str {
    match rank.call() {
        Some((call, _)) => call,
        None if rank.has_ended => "ended",
        None if rank.is_reduced() => "unknown",
        None => "outside MPI",
    }
}
