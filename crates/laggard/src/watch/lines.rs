//! A running job as lines, for a log or for another program.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use laggard_load::LiveRank;
use laggard_model::resources::{Metric, Resources, ThreadState, unpair};
use laggard_output::{FindingRow, sanitise, write_json_line};
use laggard_units::{describe_bytes, describe_share};
use serde_json::{Map, Value, json};

use super::{Pace, Status, View, doing};

/// The most kinds of call that a heartbeat names.
const MOST_CALLS: usize = 3;

/// The findings that were not there at the last look.
#[derive(Default)]
struct News(BTreeSet<(&'static str, Vec<u32>)>);

impl News {
    fn among<'a>(&mut self, findings: &'a [FindingRow]) -> Vec<&'a FindingRow> {
        let key = |finding: &FindingRow| (finding.kind, finding.ranks.clone());
        let known = std::mem::replace(&mut self.0, findings.iter().map(key).collect());
        findings.iter().filter(|finding| !known.contains(&key(finding))).collect()
    }
}

/// Prints a line for each update, and one for each new finding, until the job ends.
pub fn heartbeat(mut view: View, interval: Duration) -> io::Result<()> {
    let (mut out, mut news) = (io::stdout(), News::default());
    loop {
        view.update(&|_, _| {});
        writeln!(out, "{}", sanitise(&summary(&view)))?;
        for finding in news.among(&view.findings) {
            writeln!(
                out,
                "  {}: {} Try: {}",
                finding.kind,
                sanitise(&finding.message),
                sanitise(&finding.advice)
            )?;
        }
        if view.status != Status::Running {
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
    let (ranks, paces) = (view.live.ranks(), || view.paces.values());
    let resident = ranks.iter().filter_map(|rank| rank.resources.last(Metric::Resident, 0u32));
    let busy = view
        .gpus()
        .filter_map(|(own, _, place)| Some(own.last(Metric::GpuBusy, place)? as f64 / 100.0));
    let mut counts = BTreeMap::<&str, usize>::new();
    ranks.iter().for_each(|rank| *counts.entry(doing(rank)).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|entry| std::cmp::Reverse(entry.1));
    let counts =
        counts.iter().take(MOST_CALLS).map(|(call, count)| match call.starts_with("MPI_") {
            true => format!("{count} in {call}"),
            false => format!("{count} {call}"),
        });
    let parts = [
        mean(paces().filter_map(|pace| pace.mpi))
            .map(|share| format!("MPI {}", describe_share(share))),
        mean(paces().filter_map(|pace| pace.cpus))
            .map(|cpus| format!("CPU {} a rank", describe_share(cpus))),
        resident
            .reduce(u64::saturating_add)
            .map(|bytes| format!("memory {}", describe_bytes(bytes))),
        mean(busy).map(|share| format!("GPU {}", describe_share(share))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().chain(counts).collect();
    format!("{}: {}", view.title(), parts.join(", "))
}

/// Prints a line for each sample of each rank, and one for each new finding, until the job ends.
pub fn json(mut view: View, interval: Duration) -> io::Result<()> {
    let (shared, mut news) = (Mutex::new((BTreeMap::<u32, Pace>::new(), Ok(()))), News::default());
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    loop {
        view.update(&|rank, _| {
            let (paces, result) = &mut *lock();
            let pace = paces.entry(rank.resources.rank).or_default();
            pace.advance(rank);
            if result.is_ok() {
                *result = write_json_line(&sample(rank, pace), &mut io::stdout());
            }
        });
        std::mem::replace(&mut lock().1, Ok(()))?;
        for finding in news.among(&view.findings) {
            write_json_line(&json!({"type": "finding", "finding": finding}), &mut io::stdout())?;
        }
        if view.status != Status::Running {
            return Ok(());
        }
        std::thread::sleep(interval);
    }
}

fn sample(rank: &LiveRank, pace: &Pace) -> Value {
    let (resources, call) = (&rank.resources, rank.call());
    let seconds = resources.time as f64 / 1e6;
    let mut line = json!({
        "type": "sample",
        "time": resources.setup.started as f64 / 1e9 + seconds,
        "seconds": seconds,
        "rank": resources.rank,
        "host": resources.host,
        "call": call.map(|call| call.0),
        "call_seconds": call.and_then(|call| call.1),
        "mpi_calls": rank.mpi().1,
        "mpi_share": pace.mpi,
        "busy_cpus": pace.cpus,
    });
    let mut subjects = BTreeMap::<(&str, u64), Map<String, Value>>::new();
    for (metric, subject, value) in resources.figures() {
        let (group, figure) = metric.name().split_once('.').unwrap_or_default();
        subjects.entry((group, subject)).or_default().insert(figure.into(), value.into());
    }
    for ((group, subject), mut figures) in subjects {
        if ["process", "cgroup", "node"].contains(&group) {
            line[group] = figures.into();
        } else if let Value::Object(identity) = identity(resources, group, subject) {
            figures.extend(identity);
            match &mut line[format!("{group}s")] {
                Value::Array(list) => list.push(figures.into()),
                none => *none = json!([figures]),
            }
        }
    }
    line
}

/// The fields that say what a subject is; null for one that is left out.
fn identity(resources: &Resources, group: &str, subject: u64) -> Value {
    let (index, (pid, device)) = (subject as usize, unpair(subject));
    match (group, resources.threads.get(&(subject as u32))) {
        ("thread", Some(thread)) => {
            let state = match resources.state(thread.tid) {
                ThreadState::Running => "running",
                ThreadState::Lock => "lock",
                ThreadState::Idle => "idle",
                ThreadState::Asleep => "asleep",
                ThreadState::Ended => return Value::Null,
            };
            json!({"tid": thread.tid, "name": thread.name, "role": thread.role, "state": state})
        }
        ("cpu", _) => json!({"cpu": subject}),
        ("neighbour", _) => {
            json!({"pid": pid, "name": resources.neighbours.get(&pid), "cpu": device})
        }
        ("sensor", _) => json!({"name": resources.sensors.get(index)}),
        ("gpu", _) => json!({"gpu": subject, "bus": resources.gpus.get(index).map(|gpu| &gpu.bus)}),
        ("gpu_user", _) => json!({"pid": pid, "gpu": device}),
        _ => Value::Null,
    }
}
