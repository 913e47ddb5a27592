//! A running job as a file in Prometheus's text format, for node_exporter's textfile collector.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use laggard_load::LiveRank;
use laggard_model::resources::Metric;
use laggard_output::sanitise;
use serde_json::Value;

use super::subjects::identity;
use super::view::{JobStatus, View};
use crate::destination::{holds_data, replace_whole, starts_with};

/// How the file begins, by which it can be told from others.
const FILE_START: &str = "# Written by laggard watch\n";

/// The end of a [`Metric`]'s name, the base unit that Prometheus wants instead, and their ratio.
const UNITS: [(&str, &str, f64); 6] = [
    ("us", "seconds", 1e-6),
    ("percent", "ratio", 1e-2),
    ("mhz", "hertz", 1e6),
    ("millicelsius", "celsius", 1e-3),
    ("milliwatts", "watts", 1e-3),
    ("millijoules", "joules", 1e-3),
];

/// Rewrites the file at each update, until the job ends.
pub fn keep(mut view: View, interval: Duration, file: &Path) -> Result<()> {
    const REMEDY: &str = "give --prometheus the name of a new file, such as job.prom";
    let name = file.display();
    let is_replaceable = file.is_file() && (starts_with(file, FILE_START) || !holds_data(file));
    ensure!(is_replaceable || !file.exists(), "{name} exists and is not Laggard's; {REMEDY}");
    loop {
        view.update(&|_, _| {});
        let text = Families::of(&view).text();
        replace_whole(file, |out| out.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {name} ({REMEDY})"))?;
        if view.status != JobStatus::Running {
            return Ok(());
        }
        std::thread::sleep(interval);
    }
}

/// The samples of one name, by their labels.
struct Family {
    help: String,
    samples: BTreeMap<String, f64>,
}

/// By name. That of a counter ends in `_total`.
#[derive(Default)]
struct Families(BTreeMap<String, Family>);

impl Families {
    fn of(view: &View) -> Families {
        let mut all = Families::default();
        let (program, size) = view.live.job().unwrap_or_default();
        let job = [label("recording", &view.name()), label("program", program)].join(",");
        let is_running = view.status == JobStatus::Running;
        all.add("job_running", "1 until the job ends or stops writing.", &job, is_running.into());
        all.add("job_ranks", "The size of MPI_COMM_WORLD.", &job, size.into());
        for finding in &view.findings {
            let labels = format!("{job},{}", label("kind", finding.kind));
            let help = "The ranks that findings of this kind are about.";
            all.add("finding_ranks", help, &labels, finding.ranks.len() as f64);
        }
        view.live.ranks().iter().for_each(|rank| all.add_rank(rank, &job));
        all
    }

    fn add_rank(&mut self, rank: &LiveRank, job: &str) {
        let resources = &rank.resources;
        let own = format!("{job},rank=\"{}\",{}", resources.rank, label("host", &resources.host));
        let (mpi_seconds, mpi_calls) = rank.mpi();
        self.add("rank_seconds_total", "The time for which the rank has run.", &own, rank.age());
        self.add("mpi_seconds_total", "Its main thread's time in MPI.", &own, mpi_seconds);
        self.add("mpi_calls_total", "Its MPI calls.", &own, mpi_calls as f64);
        if let Some((call, Some(seconds))) = rank.call() {
            let labels = format!("{own},{}", label("call", call));
            self.add("mpi_current_call_seconds", "The age of the call it is in.", &labels, seconds);
        }
        for (metric, subject, value) in resources.figures() {
            // A code is no quantity.
            if metric == Metric::ThreadState {
                continue;
            }
            let Some(mut fields) = identity(resources, metric.group(), subject) else { continue };
            // A label that changes would begin a new series.
            fields.remove("state");
            let labels = fields.iter().filter_map(|(name, value)| match value {
                Value::Null => None,
                Value::String(text) => Some(label(name, text)),
                number => Some(label(name, &number.to_string())),
            });
            let labels: Vec<String> = std::iter::once(own.clone()).chain(labels).collect();
            let (name, factor) = name_and_factor(metric);
            let help = format!("{} of laggard watch --json, in base units.", metric.name());
            self.add(&name, &help, &labels.join(","), factor * value as f64);
        }
    }

    /// Values with the same name and labels add up.
    fn add(&mut self, name: &str, help: &str, labels: &str, value: f64) {
        let new = || Family { help: help.to_owned(), samples: BTreeMap::new() };
        let family = self.0.entry(format!("laggard_{name}")).or_insert_with(new);
        *family.samples.entry(labels.to_owned()).or_default() += value;
    }

    fn text(&self) -> String {
        let mut text = FILE_START.to_owned();
        for (name, Family { help, samples }) in &self.0 {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
            text.extend(
                samples.iter().map(|(labels, value)| format!("{name}{{{labels}}} {value}\n")),
            );
        }
        text
    }
}

fn name_and_factor(metric: Metric) -> (String, f64) {
    let name = metric.name().replace('.', "_");
    let (stem, unit) = name.rsplit_once('_').unwrap_or_default();
    let known = UNITS.into_iter().find(|&(own, ..)| own == unit);
    let (_, unit, factor) = known.unwrap_or((unit, unit, 1.0));
    (format!("{stem}_{unit}{}", if metric.is_counter() { "_total" } else { "" }), factor)
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", sanitise(value).replace('\\', r"\\").replace('"', "\\\""))
}
