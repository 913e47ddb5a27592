//! The figures of a rank that change over time.

use laggard_model::Process;

use crate::Subject;

/// A running sum has at most about so many points.
const MOST_POINTS: usize = 1000;

/// A figure of one rank. Each value holds from its time, in seconds, until the next.
pub(crate) struct Counter {
    pub rank: u32,
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

/// The counters of the part's ranks, within its window.
pub(crate) fn all<'a>(subject: &'a Subject) -> impl Iterator<Item = Counter> + 'a {
    let [from, to] = [subject.part.from, subject.part.to].map(|time| Some(time? as f64 / 1e9));
    let (from, to) = (from.unwrap_or(0.0), to.unwrap_or(f64::INFINITY));
    let sent = subject.part.processes(subject.run).map(|process| sent_bytes(subject, process));
    sent.filter_map(move |mut counter| {
        let points = &mut counter.points;
        points.truncate(points.partition_point(|point| point.0 <= to));
        points.drain(..points.partition_point(|point| point.0 <= from).saturating_sub(1));
        let first = points.first_mut()?;
        first.0 = first.0.max(from);
        Some(counter)
    })
}

fn sent_bytes(subject: &Subject, process: &Process) -> Counter {
    let mut starts = Vec::new();
    for timeline in &process.threads {
        let sends = timeline.sends.iter().map(|send| (send.start, send.bytes));
        let collectives = timeline.collectives.iter().map(|c| (c.start, c.bytes_sent));
        starts.extend(sends.chain(collectives).map(|(at, bytes)| (timeline.enter(at), bytes)));
    }
    starts.sort_unstable();
    let mut sum = 0.0;
    let points = starts.chunks(starts.len() / MOST_POINTS + 1).map(|starts| {
        sum += starts.iter().map(|start| start.1 as f64).sum::<f64>();
        (subject.seconds(starts[starts.len() - 1].0), sum)
    });
    Counter { rank: process.rank.0, name: "sent_bytes".into(), points: points.collect() }
}
