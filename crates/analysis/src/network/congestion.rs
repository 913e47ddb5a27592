//! Whether congestion slowed a run, and by how much. Times are seconds.
//!
//! No signal proves it alone. TCP's round-trip time also rises with a job's own traffic, and on an
//! idle link by as long as a receiver delays its acknowledgements. So the calls must show the loss
//! too, and nothing that the job did itself may account for it.

use std::collections::BTreeMap;

use laggard_model::resources::{Metric, ThreadRole};
use laggard_model::{CollectiveOp, Process, Run};
use laggard_workers::Workers;

use super::series::{self, Series};
use crate::{Finding, Report, describe_bytes, describe_seconds, describe_share};

/// A loss is told of from this share of the run on, and from so many seconds.
const NOTABLE: f64 = 0.1;
const LEAST_LOSS: f64 = 0.1;
/// What the hosts' own software may take for a message.
const SOFTWARE: f64 = 30e-6;
/// No idle network inside a cluster has a longer round trip.
const LONGEST_IDLE: f64 = 1e-3;
/// The bytes a second of the slowest link that a job is assumed to use, and of memory.
const SLOWEST_LINK: f64 = 1.25e6;
const SLOWEST_COPY: f64 = 5e8;
/// With more connections than this, streams are not compared over time.
const MOST_COMPARED: usize = 1 << 12;

/// The calls whose time is not that of messages on their way.
const OTHER_CALLS: [&str; 11] = [
    "MPI_Init",
    "MPI_Finalize",
    "MPI_File",
    "MPI_Comm",
    "MPI_Win",
    "MPI_Cart",
    "MPI_Graph",
    "MPI_Dist",
    "MPI_Intercomm",
    "MPI_Ssend",
    "MPI_Abort",
];

/// By how much the run got longer, and how that is known.
struct Loss {
    seconds: f64,
    evidence: String,
    ranks: Vec<u32>,
    is_by_others: bool,
}

/// What the calls show.
struct Calls {
    /// The time of communication on the critical path.
    critical: f64,
    /// How much of that a lack of CPUs can account for.
    preempted: f64,
    /// How much of it messages may have lain there until the next poll.
    unnoticed: f64,
    /// The most [`crossings`] of a rank.
    crossings: f64,
}

pub(super) fn find(run: &Run, report: &Report, crossings: f64) -> Option<Finding> {
    run.resources.iter().find(|rank| !rank.signals.is_empty())?;
    let connections: Vec<Series> = run.resources.iter().flat_map(series::connections).collect();
    let (calls, length) = (Calls::of(run, report, crossings), report.efficiency.seconds);
    let losses = [
        slow_messages(run, &connections, &calls),
        slow_streams(run, &connections, &calls),
        stalled_ports(run, &calls),
    ];
    let losses = losses.into_iter().flatten();
    let loss = losses.max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let seconds =
        Some(loss.seconds.min(length)).filter(|&s| s >= LEAST_LOSS.max(NOTABLE * length))?;
    Some(Finding {
        kind: "congestion",
        message: format!(
            "{} made the run about {} longer, which is {} of it. {}",
            if loss.is_by_others { "Congestion by other traffic" } else { "A stalled network" },
            describe_seconds(seconds),
            describe_share(seconds / length),
            loss.evidence,
        ),
        advice: "Run on nodes that share fewer links, or at a quieter time. Where the jobs that fill the \
                 network are known, start them with `laggard govern`."
            .into(),
        ranks: loss.ranks,
        seconds: seconds * f64::from(report.run.ranks),
        ..Finding::default()
    })
}

/// A hint for a run whose time in MPI stays unexplained, if even its best round trip was long.
pub(super) fn distance(run: &Run) -> Option<String> {
    let connections = run.resources.iter().flat_map(series::connections);
    let least =
        low_median(connections.map(|series| series.least)).filter(|&least| least > LONGEST_IDLE)?;
    Some(format!(
        " Even the fastest TCP round trip took {}: the nodes are far apart, or a queue between them never emptied.",
        describe_seconds(least)
    ))
}

impl Calls {
    fn of(run: &Run, report: &Report, crossings: f64) -> Calls {
        let is_transfer = |name: &str| {
            name.starts_with("MPI_") && !OTHER_CALLS.iter().any(|other| name.starts_with(other))
        };
        let rows = report.critical_path.iter();
        let rows = rows.filter(|row| row.path.last().is_some_and(|name| is_transfer(name)));
        let waits = run.resources.iter().filter_map(|rank| {
            let main = rank.threads.values().find(|thread| thread.role == ThreadRole::Main)?;
            let waited = rank.growth(Metric::ThreadRunQueue, main.tid)? as f64 / 1e6;
            // Ranks that yield to each other while they spin wait often, but never for long.
            let switches = rank.growth(Metric::ThreadInvoluntary, main.tid).unwrap_or(0).max(1);
            Some(waited * f64::min(4.0 * crossings / switches as f64, 1.0))
        });
        // The critical path can pass from one rank that lacks a CPU to another.
        let mut waits: Vec<f64> = waits.collect();
        waits.sort_by(|a, b| b.total_cmp(a));
        let is_poll = |name: &str| {
            ["MPI_Test", "MPI_Iprobe", "MPI_Improbe"].iter().any(|poll| name.starts_with(poll))
        };
        let polls = report.calls.iter().filter(|row| is_poll(&row.function));
        let polls = polls.map(|row| row.count as f64).sum::<f64>() / f64::from(report.run.ranks);
        let polled = rows.clone().filter(|row| row.path.last().is_some_and(|name| is_poll(name)));
        let polled: f64 = polled.map(|row| row.seconds).sum();
        Calls {
            unnoticed: polled.min(crossings * report.efficiency.seconds / polls.max(1.0)),
            critical: rows.map(|row| row.seconds).sum(),
            preempted: waits.iter().take(2).sum(),
            crossings,
        }
    }
}

/// The lower of the middle values, so that of two ends of a connection both must agree.
fn low_median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}

fn ranks_of<'a>(connections: impl IntoIterator<Item = &'a Series>) -> Vec<u32> {
    let mut ranks: Vec<u32> = connections.into_iter().map(|series| series.rank).collect();
    ranks.dedup();
    ranks
}

/// The most [`crossings`] of any rank, if there are signals to weigh them against. This is collective.
pub(crate) fn most_crossings(run: &Run, workers: &Workers) -> f64 {
    let is_needed = workers.any(run.resources.iter().any(|rank| !rank.signals.is_empty()));
    let own = run.processes.iter().filter(|_| is_needed).map(|own| crossings(run, own));
    workers.all_gather(own.fold(0.0, f64::max)).into_iter().fold(0.0, f64::max)
}

/// How often a rank waited for a message to cross the network, at most.
fn crossings(run: &Run, process: &Process) -> f64 {
    let of_thread = |thread: &laggard_model::Timeline| {
        let receives = thread.receives.chunk_by(|a, b| a.completion == b.completion).count();
        let collectives = thread.collectives.iter().filter(|own| own.op != CollectiveOp::Init);
        let rounds = collectives.map(|collective| {
            let members =
                run.communicators.get(collective.comm.index()).map_or(0, |c| c.members.len());
            members.next_power_of_two().ilog2() as usize
        });
        receives + rounds.sum::<usize>()
    };
    process.threads.iter().map(of_thread).max().unwrap_or(0) as f64
}

/// Messages that took long though they were too small to fill any link.
fn slow_messages(run: &Run, connections: &[Series], calls: &Calls) -> Option<Loss> {
    let used = || connections.iter().filter(|series| series.readings.len() > 1);
    let mean_excess = |series: &Series| {
        let excess = series.spans().map(|(from, to, [_, end])| (to - from) * series.excess(&end));
        excess.sum::<f64>() / series.spans().map(|(from, to, _)| to - from).sum::<f64>()
    };
    let (least, excess) =
        (low_median(used().map(|s| s.least))?, low_median(used().map(mean_excess))?);
    let crossings = calls.crossings;

    // All of the job's bytes may have gone over one link, no faster than one connection was seen to.
    let rate = |(from, to, [a, b]): (f64, f64, [laggard_model::network::Connection; 2])| {
        b.delivered.saturating_sub(a.delivered) as f64 / (to - from)
    };
    // A job's own traffic does not lengthen its first round trip, so with a long one it is less suspect.
    let slowest = if least > LONGEST_IDLE { 10.0 * SLOWEST_LINK } else { SLOWEST_LINK };
    let link = used().flat_map(Series::spans).map(rate).fold(slowest, f64::max);
    let payload = |process: &Process| process.calls.iter().map(|call| call.bytes_sent as f64).sum();
    let copied = run.processes.iter().map(payload).fold(0.0, f64::max);
    let own = connections.iter().map(Series::bytes).sum::<f64>() / link + copied / SLOWEST_COPY;

    let beyond =
        |idle: f64| calls.critical - calls.unnoticed - own - crossings * (idle / 2.0 + SOFTWARE);
    let sure = beyond(least).min(crossings * excess);
    // The kernel measures the first round trip by itself, so no lack of CPUs lengthens the least.
    let is_preemption = least <= LONGEST_IDLE && beyond(least) < 1.3 * calls.preempted;
    if sure < NOTABLE * calls.critical || is_preemption {
        return None;
    }
    let mut evidence = format!(
        "TCP round trips took {} in the mean and {} at best, and the job's own {} do not account for that.",
        describe_seconds(least + excess),
        describe_seconds(least),
        describe_bytes(connections.iter().map(Series::bytes).sum::<f64>() as u64),
    );
    // An idle network gives the least round trip again and again, a standing queue only by chance.
    let readings = || used().flat_map(|own| own.readings.iter().map(|(_, at)| own.excess(at)));
    let idle = readings().filter(|&excess| excess < LONGEST_IDLE).count();
    let was_never_idle = least > LONGEST_IDLE && 4 * idle < readings().count();
    if was_never_idle {
        evidence += &format!(
            " The network seems never to have been idle; if it is that slow even then, the loss is {}.",
            describe_seconds(sure)
        );
    }
    let seconds = if was_never_idle { beyond(0.0).min(crossings * (least + excess)) } else { sure };
    Some(Loss { seconds, evidence, ranks: ranks_of(used()), is_by_others: true })
}

/// Times at which the same connections as before, all sending without pause into a queue, together
/// got less through.
fn slow_streams(run: &Run, connections: &[Series], calls: &Calls) -> Option<Loss> {
    let is_partial = run.resources.iter().flat_map(|rank| &rank.signals).any(|s| s.is_partial);
    if is_partial || connections.len() > MOST_COMPARED {
        return None;
    }
    let lead = connections.iter().max_by(|a, b| a.bytes().total_cmp(&b.bytes()))?;
    // For each set of streams, its spans: their length, the job's rate, and whether there was a queue.
    let mut phases = BTreeMap::<Vec<usize>, Vec<(f64, f64, bool)>>::new();
    for (from, to, ends) in lead.spans().filter(|span| lead.streams_at(span.0)) {
        let streams =
            (0..connections.len()).filter(|&i| connections[i].streams_at((from + to) / 2.0));
        let bytes: f64 = connections.iter().map(|own| own.bytes_at(to) - own.bytes_at(from)).sum();
        let is_queued = ends.iter().all(|end| lead.excess(end) > LONGEST_IDLE);
        phases.entry(streams.collect()).or_default().push((
            to - from,
            bytes / (to - from),
            is_queued,
        ));
    }
    let loss = |(streams, spans): (&Vec<usize>, &Vec<(f64, f64, bool)>)| {
        let best = spans.windows(2).map(|pair| pair[0].1.min(pair[1].1)).fold(0.0, f64::max);
        let slow = || spans.iter().filter(|span| span.2 && span.1 < 0.8 * best);
        let time: f64 = slow().map(|span| span.0).sum();
        let bytes: f64 = slow().map(|span| span.0 * span.1).sum();
        (time > 0.0).then(|| Loss {
            seconds: time - bytes / best,
            evidence: format!(
                "For {} the job's streams got {}/s through a queue, where at other times they got {}/s.",
                describe_seconds(time),
                describe_bytes((bytes / time) as u64),
                describe_bytes(best as u64),
            ),
            ranks: ranks_of(streams.iter().map(|&stream| &connections[stream])),
            is_by_others: true,
        })
    };
    let loss = phases.iter().filter_map(loss).max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let paced = run.resources.iter().filter_map(|rank| Some(rank.governed?.paced as f64 / 1e6));
    let seconds = (loss.seconds - paced.fold(0.0, f64::max)).min(calls.critical);
    (seconds > calls.preempted / 2.0).then_some(Loss { seconds, ..loss })
}

/// A port that had data and could not send it, while the run waited for communication.
fn stalled_ports(run: &Run, calls: &Calls) -> Option<Loss> {
    let nodes = run.resources.iter().filter_map(|rank| Some((rank, series::most_stalled(rank)?)));
    let (reader, (port, stalled)) = nodes.max_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
    let ranks = run.resources.iter().filter(|rank| rank.host == reader.host);
    Some(Loss {
        seconds: stalled.min(calls.critical),
        evidence: format!(
            "InfiniBand port {port} of {} had data and could not send it for about {}. Its counter does \
             not say whose traffic was in the way, which may be the job's own.",
            reader.host,
            describe_seconds(stalled),
        ),
        ranks: ranks.map(|rank| rank.rank).collect(),
        is_by_others: false,
    })
}
