//! A running job as lines, for a log or for another program.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use laggard_load::LiveRank;
use laggard_model::resources::Metric;
use laggard_output::{FindingRow, sanitise, write_json_line};
use laggard_units::{describe_bytes, describe_share};
use serde_json::{Map, Value, json};

use super::rates::Rates;
use super::subjects::identity;
use super::view::{JobStatus, RankActivity, View};

/// A heartbeat that names more states than this no longer fits on a line.
const MAX_STATES: usize = 3;

/// The findings that were not there at the last look.
#[derive(Default)]
struct NewFindings(BTreeSet<(&'static str, Vec<u32>)>);

impl NewFindings {
    fn among<'a>(&mut self, findings: &'a [FindingRow]) -> Vec<&'a FindingRow> {
        let key = |finding: &FindingRow| (finding.kind, finding.ranks.clone());
        let known = std::mem::replace(&mut self.0, findings.iter().map(key).collect());
        findings.iter().filter(|finding| !known.contains(&key(finding))).collect()
    }
}

/// Prints a line for each update, and one for each new finding, until the job ends.
pub fn heartbeat(mut view: View, interval: Duration) -> io::Result<()> {
    let mut out = io::stdout();
    let mut new_findings = NewFindings::default();
    loop {
        view.update(&|_, _| {});
        writeln!(out, "{}", sanitise(&summary(&view)))?;
        for finding in new_findings.among(&view.findings) {
            writeln!(
                out,
                "  {}: {} Try: {}",
                finding.kind,
                sanitise(&finding.message),
                sanitise(&finding.advice)
            )?;
        }
        if view.status != JobStatus::Running {
            return Ok(());
        }
        std::thread::sleep(interval);
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

fn summary(view: &View) -> String {
    let ranks = view.live.ranks();
    let mpi_share = mean(view.rates.values().filter_map(|rates| rates.mpi_share));
    let busy_cpus = mean(view.rates.values().filter_map(|rates| rates.busy_cpus));
    let resident = ranks.iter().filter_map(|rank| rank.resources.last(Metric::Resident, 0u32));
    let resident = resident.reduce(u64::saturating_add);
    let gpu_percent =
        mean(view.gpus().iter().filter_map(|gpu| Some(gpu.series(Metric::GpuBusy)?.last as f64)));

    let mut parts = Vec::new();
    parts.extend(mpi_share.map(|share| format!("MPI {}", describe_share(share))));
    parts.extend(busy_cpus.map(|cpus| format!("CPU {} a rank", describe_share(cpus))));
    parts.extend(resident.map(|bytes| format!("memory {}", describe_bytes(bytes))));
    parts.extend(gpu_percent.map(|percent| format!("GPU {}", describe_share(percent / 100.0))));
    for (state, count) in count_states(ranks).into_iter().take(MAX_STATES) {
        parts.push(match state {
            RankActivity::InCall(call) => format!("{count} in {call}"),
            _ => format!("{count} {}", state.name()),
        });
    }
    format!("{}: {}", view.title(), parts.join(", "))
}

/// Each state with the number of ranks in it, the commonest first.
fn count_states(ranks: &[LiveRank]) -> Vec<(RankActivity<'_>, usize)> {
    let mut counts = BTreeMap::<RankActivity, usize>::new();
    for rank in ranks {
        *counts.entry(RankActivity::of(rank)).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts
}

/// Prints samples as the threads that read the ranks' files come upon them.
#[derive(Default)]
struct SamplePrinter {
    rates: BTreeMap<u32, Rates>,
    /// The first failure to print, after which nothing more is.
    error: Option<io::Error>,
}

impl SamplePrinter {
    fn print(&mut self, rank: &LiveRank) {
        let rates = self.rates.entry(rank.resources.rank).or_default();
        rates.advance(rank);
        if self.error.is_none() {
            self.error = write_json_line(&sample(rank, rates), &mut io::stdout()).err();
        }
    }
}

/// Prints a line for each sample of each rank, and one for each new finding, until the job ends.
pub fn json(mut view: View, interval: Duration) -> io::Result<()> {
    let printer = Mutex::new(SamplePrinter::default());
    let lock = || printer.lock().unwrap_or_else(PoisonError::into_inner);
    let mut new_findings = NewFindings::default();
    loop {
        view.update(&|rank, _| lock().print(rank));
        if let Some(error) = lock().error.take() {
            return Err(error);
        }
        for finding in new_findings.among(&view.findings) {
            write_json_line(&json!({"type": "finding", "finding": finding}), &mut io::stdout())?;
        }
        if view.status != JobStatus::Running {
            return Ok(());
        }
        std::thread::sleep(interval);
    }
}

fn sample(rank: &LiveRank, rates: &Rates) -> Value {
    let resources = &rank.resources;
    let call = rank.call();
    let (_, mpi_calls) = rank.mpi();
    let seconds = resources.time as f64 / 1e6;
    let mut line = json!({
        "type": "sample",
        "time": resources.setup.started as f64 / 1e9 + seconds,
        "seconds": seconds,
        "rank": resources.rank,
        "host": resources.host,
        "call": call.map(|(name, _)| name),
        "call_seconds": call.and_then(|(_, seconds)| seconds),
        "mpi_calls": mpi_calls,
        "mpi_share": rates.mpi_share,
        "busy_cpus": rates.busy_cpus,
    });
    let mut subjects = BTreeMap::<(&str, u64), Map<String, Value>>::new();
    for (metric, subject, value) in resources.figures() {
        let (group, figure) = metric.name().split_once('.').unwrap_or_default();
        subjects.entry((group, subject)).or_default().insert(figure.into(), value.into());
    }
    for ((group, subject), mut figures) in subjects {
        let Some(identity) = identity(resources, group, subject) else { continue };
        if identity.is_empty() {
            line[group] = figures.into();
        } else {
            figures.extend(identity);
            match &mut line[format!("{group}s")] {
                Value::Array(list) => list.push(figures.into()),
                none => *none = json!([figures]),
            }
        }
    }
    line
}
