//! What is known of a running job, from the files that it has written so far.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use laggard_diagnose::diagnose_resources;
use laggard_host::Machine;
use laggard_load::{Live, LiveRank};
use laggard_model::resources::Reading;
use laggard_model::{ListedGpu, list_gpus};
use laggard_output::FindingRow;
use laggard_units::describe_seconds;

use super::rates::Rates;
use crate::destination::real_path;
use crate::job::hang_detector::{HangDetector, is_stalled};

/// Looking for a hang reads the whole recording, so it waits for a call of this length.
const MIN_STALL: Duration = Duration::from_secs(3);
/// A network file system can hold writes back, so a job is given up only after this long a silence.
const MAX_SILENCE: Duration = Duration::from_secs(60);
/// The same where its processes are known to be gone.
const MAX_SILENCE_AFTER_EXIT: Duration = Duration::from_secs(1);

/// Whether the job is still there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobStatus {
    Running,
    Ended,
    /// Its files have stopped growing.
    Silent,
}

/// What a rank is doing now.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RankActivity<'a> {
    /// It is in this MPI function.
    InCall(&'a str),
    Ended,
    OutsideMpi,
    /// Its calls are only counted.
    Unknown,
}

pub struct View {
    folder: PathBuf,
    pub live: Live,
    /// By rank.
    pub rates: BTreeMap<u32, Rates>,
    pub findings: Vec<FindingRow>,
    pub status: JobStatus,
    detector: HangDetector,
    /// The sum of the ranks' clocks, which changes whenever any of them writes.
    progress: f64,
    last_progress: Instant,
}

impl View {
    pub fn new(folder: &Path) -> View {
        View {
            folder: folder.to_owned(),
            live: Live::new(folder),
            rates: BTreeMap::new(),
            findings: Vec::new(),
            status: JobStatus::Running,
            detector: HangDetector::default(),
            progress: 0.0,
            last_progress: Instant::now(),
        }
    }

    /// Takes in what the job has written since the last time.
    pub fn update(&mut self, on_reading: &(dyn Fn(&LiveRank, &Reading) + Sync)) {
        self.live.update(on_reading);
        let ranks = self.live.ranks();
        for rank in ranks {
            self.rates.entry(rank.resources.rank).or_default().advance(rank);
        }

        let may_hang = ranks.iter().any(|rank| is_stalled(rank, MIN_STALL))
            || !ranks.is_empty() && ranks.iter().all(is_polling);
        self.detector.check(&self.folder, may_hang);
        let of_hosts = diagnose_resources(ranks.iter().map(|rank| &rank.resources));
        self.findings = self.detector.hang.iter().chain(&of_hosts).map(FindingRow::from).collect();

        let progress = ranks.iter().map(|rank| rank.age() + rank.resources.time as f64).sum();
        if progress != self.progress {
            self.progress = progress;
            self.last_progress = Instant::now();
        }
        self.status = self.find_status();
    }

    fn find_status(&self) -> JobStatus {
        let ranks = self.live.ranks();
        let has_all_ranks = self.live.job().is_some_and(|(_, size)| size as usize == ranks.len());
        let silence = self.last_progress.elapsed();
        if has_all_ranks && ranks.iter().all(|rank| rank.has_ended) {
            JobStatus::Ended
        } else if silence > MAX_SILENCE || silence > MAX_SILENCE_AFTER_EXIT && have_exited(ranks) {
            JobStatus::Silent
        } else {
            JobStatus::Running
        }
    }

    /// The name of the recording's folder.
    pub fn name(&self) -> String {
        real_path(&self.folder).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The program, its ranks and its age.
    pub fn title(&self) -> String {
        let Some((program, size)) = self.live.job() else { return "no rank can be read".into() };
        let ranks = self.live.ranks();
        let ages = ranks.iter().map(|rank| rank.age().max(rank.resources.time as f64 / 1e6));
        let state = match self.status {
            JobStatus::Running => "running",
            JobStatus::Ended => "ended",
            JobStatus::Silent => "stopped writing",
        };
        format!(
            "{program}, {} of {size} ranks, {state} at {}",
            ranks.len(),
            describe_seconds(ages.fold(0.0, f64::max))
        )
    }

    /// The GPUs of all hosts.
    pub fn gpus(&self) -> Vec<ListedGpu<'_>> {
        list_gpus(self.live.ranks().iter().map(|rank| &rank.resources))
    }
}

fn is_polling(rank: &LiveRank) -> bool {
    rank.call().is_some_and(|(_, seconds)| seconds.is_none())
}

/// Whether all these ranks ran on this machine, and their processes are gone.
fn have_exited(ranks: &[LiveRank]) -> bool {
    let machine = Machine::local();
    let host = machine.name().unwrap_or_default();
    ranks.iter().all(|rank| {
        rank.resources.host == host && !machine.process(Some(rank.resources.pid)).is_alive()
    })
}

impl<'a> RankActivity<'a> {
    pub fn of(rank: &'a LiveRank) -> RankActivity<'a> {
        match rank.call() {
            Some((call, _)) => RankActivity::InCall(call),
            None if rank.has_ended => RankActivity::Ended,
            None if rank.is_reduced() => RankActivity::Unknown,
            None => RankActivity::OutsideMpi,
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            RankActivity::InCall(call) => call,
            RankActivity::Ended => "ended",
            RankActivity::OutsideMpi => "outside MPI",
            RankActivity::Unknown => "unknown",
        }
    }
}
