//! Times at which the same connections as before, all sending without pause into a queue, together
//! got less through.

use std::collections::BTreeMap;

use laggard_model::Run;

use super::transfer::CriticalTransfer;
use super::{Loss, Sign, ranks_of};
use crate::evidence::network::MAX_IDLE_ROUND_TRIP_SECONDS;
use crate::evidence::network::connections::{History, Interval};

/// Comparing more connections than this over time would take too long.
const MAX_CONNECTIONS: usize = 1 << 12;
/// TCP's rate varies by itself, so only one below this share of the best counts as slow.
const MAX_SLOW_RATE_SHARE: f64 = 0.8;
/// The loss must exceed this share of the time without a CPU, which slows streams too.
const MIN_SHARE_OF_PREEMPTION: f64 = 0.5;

/// What all of the job's connections did in one interval.
struct Throughput {
    seconds: f64,
    bytes_per_second: f64,
    is_queued: bool,
}

pub(super) fn loss(
    run: &Run,
    connections: &[History],
    transfer: &CriticalTransfer,
) -> Option<Loss> {
    let mut signals = run.resources.iter().flat_map(|rank| &rank.signals);
    if signals.any(|signals| signals.is_partial) || connections.len() > MAX_CONNECTIONS {
        return None;
    }
    // The busiest connection's readings divide the run into intervals.
    let busiest = connections.iter().max_by(|a, b| a.bytes().total_cmp(&b.bytes()))?;
    // By the indices of the connections that stream, since only like can be compared with like.
    let mut phases = BTreeMap::<Vec<usize>, Vec<Throughput>>::new();
    for interval in busiest.intervals().filter(|own| busiest.streams_at(own.start.time)) {
        let middle = (interval.start.time + interval.end.time) / 2.0;
        let streams = (0..connections.len()).filter(|&own| connections[own].streams_at(middle));
        let throughput = throughput(connections, busiest, interval);
        phases.entry(streams.collect()).or_default().push(throughput);
    }
    let losses = phases.iter().filter_map(|(streams, intervals)| {
        let ranks = ranks_of(streams.iter().map(|&stream| &connections[stream]));
        loss_in_phase(intervals, ranks)
    });
    let loss = losses.max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;

    // What the governor took is not the network's doing.
    let paced = run.resources.iter().filter_map(|rank| Some(rank.governed?.paced as f64 / 1e6));
    let seconds = (loss.seconds - paced.fold(0.0, f64::max)).min(transfer.seconds);
    (seconds > MIN_SHARE_OF_PREEMPTION * transfer.preempted_seconds)
        .then_some(Loss { seconds, ..loss })
}

fn throughput(connections: &[History], busiest: &History, interval: Interval) -> Throughput {
    let Interval { start, end } = interval;
    let bytes: f64 =
        connections.iter().map(|own| own.bytes_at(end.time) - own.bytes_at(start.time)).sum();
    let least_delay = busiest.queueing_delay(&start).min(busiest.queueing_delay(&end));
    Throughput {
        seconds: interval.seconds(),
        bytes_per_second: bytes / interval.seconds(),
        is_queued: least_delay > MAX_IDLE_ROUND_TRIP_SECONDS,
    }
}

/// How much sooner the slow intervals would have ended at the phase's best rate.
fn loss_in_phase(intervals: &[Throughput], ranks: Vec<u32>) -> Option<Loss> {
    // A rate counts as the best only if it lasted for two intervals.
    let lasting =
        intervals.windows(2).map(|two| two[0].bytes_per_second.min(two[1].bytes_per_second));
    let best = lasting.fold(0.0, f64::max);
    let slow = (intervals.iter())
        .filter(|own| own.is_queued && own.bytes_per_second < MAX_SLOW_RATE_SHARE * best);
    let seconds: f64 = slow.clone().map(|own| own.seconds).sum();
    let bytes: f64 = slow.map(|own| own.seconds * own.bytes_per_second).sum();
    (seconds > 0.0).then(|| Loss {
        seconds: seconds - bytes / best,
        sign: Sign::SlowStreams {
            seconds,
            bytes_per_second: (bytes / seconds) as u64,
            best_bytes_per_second: best as u64,
        },
        ranks,
    })
}
