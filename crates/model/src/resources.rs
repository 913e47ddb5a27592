//! What a rank used of its machine: each series of readings, summarised as it is read.

use std::collections::BTreeMap;

use laggard_format::Malformed;
use laggard_format::chunk::from_json;
use laggard_format::meta;
pub use laggard_format::resources::{
    CpuFacts, GpuFacts, Metric, Node, Reading, Setup, ThreadFacts, ThreadRole, ThreadState, pair,
    unpair,
};
use serde::{Deserialize, Serialize};

use crate::Nanos;
use crate::history::History;
use crate::launch::LoadedLibraries;
use crate::network::{Governed, Signals};

/// The figures whose course is kept too.
const CHARTED: [Metric; 4] =
    [Metric::ProcessCpu, Metric::Resident, Metric::GpuBusy, Metric::GpuMemory];

/// One figure over time. Times are microseconds since the rank's first reading.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// When it was first read.
    pub since: u64,
    /// Its value then.
    pub first: u64,
    /// Its last value.
    pub last: u64,
    /// Its least.
    pub least: u64,
    /// Its greatest.
    pub peak: u64,
    /// When it was last given a value.
    changed: u64,
    /// The integral up to `changed`.
    area: f64,
}

impl Series {
    fn new(time: u64, value: u64) -> Series {
        Series {
            since: time,
            first: value,
            last: value,
            least: value,
            peak: value,
            changed: time,
            area: 0.0,
        }
    }

    fn add(&mut self, time: u64, value: u64) {
        self.area = self.area_until(time);
        self.changed = time;
        self.last = value;
        self.least = self.least.min(value);
        self.peak = self.peak.max(value);
    }

    /// The integral up to a time, until which the last value holds.
    fn area_until(&self, time: u64) -> f64 {
        self.area + self.last as f64 * (time - self.changed) as f64
    }
}

/// One rank's resources. Figures of the whole node are with the one rank that read them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Resources {
    /// The rank.
    pub rank: u32,
    /// Its host's name.
    pub host: String,
    /// Its process id.
    pub pid: u32,
    /// What it was given.
    pub setup: Setup,
    /// What it had loaded.
    pub libraries: LoadedLibraries,
    /// The node's hardware.
    pub node: Option<Node>,
    /// Its threads, by id.
    pub threads: BTreeMap<u32, ThreadFacts>,
    /// The names of other processes, by id.
    pub neighbours: BTreeMap<u32, String>,
    /// The names of the node's sensors.
    pub sensors: Vec<String>,
    /// The GPUs that it may use, if it listed them. [`list_gpus`](crate::list_gpus) joins those of all ranks.
    pub gpus: Vec<GpuFacts>,
    /// Microseconds from the first reading to the last.
    pub time: u64,
    /// The same to the last reading of threads.
    pub threads_time: u64,
    /// The signs of congestion that it saw, in order of time.
    pub signals: Vec<Signals>,
    /// What its governor did, if it had one.
    pub governed: Option<Governed>,
    /// The time of the first reading, in microseconds since the probe's start.
    start: Option<u64>,
    /// How long after the rank's first event the first reading was.
    first_reading_after: Nanos,
    /// By metric and subject, such as a thread's id or a GPU's index.
    series: BTreeMap<(Metric, u64), Series>,
    histories: BTreeMap<(Metric, u64), History>,
}

impl Resources {
    /// Those of a process, before any reading.
    pub fn of(process: &meta::Process) -> Resources {
        let rank = process.rank;
        let host = process.host.clone();
        let pid = process.pid;
        Resources { rank, host, pid, ..Resources::default() }
    }

    /// Takes in a chunk of facts.
    pub fn add_facts(&mut self, payload: &[u8]) -> Result<(), Malformed> {
        let facts: laggard_format::resources::Facts = from_json(payload)?;
        if let Some(setup) = facts.setup {
            self.setup = setup;
        }
        self.node = facts.node.or(self.node.take());
        self.threads.extend(facts.threads.into_iter().map(|thread| (thread.tid, thread)));
        self.neighbours.extend(facts.neighbours);
        self.sensors.extend(facts.sensors);
        self.gpus.extend(facts.gpus.into_iter().skip(self.gpus.len()));
        Ok(())
    }

    /// Takes in the next reading.
    pub fn add(&mut self, reading: &Reading) {
        let time =
            reading.time.saturating_sub(*self.start.get_or_insert(reading.time)).max(self.time);
        self.time = time;
        for &(metric, subject, value) in &reading.values {
            if matches!(metric, Metric::ThreadUser | Metric::ThreadSystem) {
                self.threads_time = time;
            }
            self.series
                .entry((metric, subject))
                .or_insert(Series::new(time, value))
                .add(time, value);
        }
        for metric in CHARTED {
            for (&key, series) in self.series.range((metric, 0)..=(metric, u64::MAX)) {
                // A load is kept as its integral, so that merged points give its mean.
                let value = if metric == Metric::GpuBusy {
                    series.area_until(time) as u64
                } else {
                    series.last
                };
                self.histories.entry(key).or_default().add(time, value);
            }
        }
    }

    /// Notes when the rank's first event was, in nanoseconds since 1970.
    pub fn set_first_event(&mut self, wall: i64) {
        let start = (self.start.unwrap_or(0) as i64).saturating_mul(1000);
        self.first_reading_after =
            self.setup.started.saturating_add(start).saturating_sub(wall).max(0);
    }

    /// Gives back the room that was kept for more.
    pub fn shrink_to_fit(&mut self) {
        // A map that is built at once has its nodes full.
        self.series = std::mem::take(&mut self.series).into_iter().collect();
        self.histories.values_mut().for_each(|history| history.points.shrink_to_fit());
        self.signals.shrink_to_fit();
    }

    /// Whether there is any reading.
    pub fn is_read(&self) -> bool {
        self.start.is_some()
    }

    /// One figure.
    pub fn series(&self, metric: Metric, subject: impl Into<u64>) -> Option<&Series> {
        self.series.get(&(metric, subject.into()))
    }

    /// The last value of a figure.
    pub fn last(&self, metric: Metric, subject: impl Into<u64>) -> Option<u64> {
        Some(self.series(metric, subject)?.last)
    }

    /// The last values of all figures, each with its metric and subject.
    pub fn figures(&self) -> impl Iterator<Item = (Metric, u64, u64)> {
        self.series.iter().map(|(&(metric, subject), series)| (metric, subject, series.last))
    }

    /// A metric of all its subjects.
    pub fn all(&self, metric: Metric) -> impl Iterator<Item = (u64, &Series)> {
        self.series
            .range((metric, 0)..=(metric, u64::MAX))
            .map(|(&(_, subject), series)| (subject, series))
    }

    /// How much a counter grew over the readings. One that appeared later, such as a new thread's,
    /// began at 0.
    pub fn growth(&self, metric: Metric, subject: impl Into<u64>) -> Option<u64> {
        let series = self.series(metric, subject)?;
        let is_of_thread = metric <= Metric::ThreadMajorFaults;
        let base = if is_of_thread && series.since > 0 { 0 } else { series.first };
        Some(series.last.saturating_sub(base))
    }

    /// The mean of a figure over time.
    pub fn mean(&self, metric: Metric, subject: impl Into<u64>) -> Option<f64> {
        let series = self.series(metric, subject)?;
        let length = self.time - series.since;
        Some(if length == 0 {
            series.last as f64
        } else {
            series.area_until(self.time) / length as f64
        })
    }

    /// A thread's state when it was last read.
    pub fn state(&self, tid: u32) -> ThreadState {
        use ThreadState::{Asleep, Ended, Idle, Lock, Running};
        let code = self.last(Metric::ThreadState, tid);
        [Lock, Idle, Asleep, Ended]
            .into_iter()
            .find(|&state| Some(state as u64) == code)
            .unwrap_or(Running)
    }
    /// The course of a figure, on the clock that has the rank's first event at this time.
    pub(crate) fn history_after(
        &self,
        first_event: Option<Nanos>,
        metric: Metric,
        subject: u32,
    ) -> impl Iterator<Item = (Nanos, f64)> + use<'_> {
        let start = first_event.map_or(0, |time| time.saturating_add(self.first_reading_after));
        let is_rate = matches!(metric, Metric::ProcessCpu | Metric::GpuBusy);
        let history = self.histories.get(&(metric, subject.into()));
        history.into_iter().flat_map(move |history| {
            history.points.iter().enumerate().filter_map(move |(index, point)| {
                let time = start.saturating_add((point.time as f64 * 1e3) as Nanos);
                Some((time, if is_rate { history.rate_at(index)? } else { point.value as f64 }))
            })
        })
    }
}
