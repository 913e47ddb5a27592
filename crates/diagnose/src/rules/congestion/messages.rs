//! Messages that took long though they were too small to fill any link.
//!
//! With `n` crossings, a least round trip `r` and a mean queueing delay `q`, the loss is
//!
//! ```text
//! min(transfer − unnoticed − own traffic − n · (r / 2 + software),  n · q)
//! ```
//!
//! The first term is what the calls leave unexplained, and the second what the queues can explain.

use laggard_model::{Process, Run};
use laggard_statistics::low_median;

use super::transfer::CriticalTransfer;
use super::{Loss, Sign, ranks_of};
use crate::evidence::network::MAX_IDLE_ROUND_TRIP_SECONDS;
use crate::evidence::network::connections::History;

/// What the hosts' own software may take for a message over TCP.
const SOFTWARE_SECONDS: f64 = 30e-6;
/// The slowest link that a job is assumed to use: 10 Mbit/s.
const SLOWEST_LINK_BYTES_PER_SECOND: f64 = 1.25e6;
/// A job's own traffic does not lengthen its first round trip. So where even that is long, its
/// traffic is less suspect, and a link of 100 Mbit/s is assumed.
const SLOWEST_QUEUED_LINK_BYTES_PER_SECOND: f64 = 12.5e6;
/// The slowest that a library is assumed to copy memory.
const SLOWEST_COPY_BYTES_PER_SECOND: f64 = 5e8;
/// A smaller share of the time of communication is within the error of these assumptions.
const MIN_SHARE_OF_TRANSFER: f64 = 0.1;
/// The time without a CPU is a rough figure, so it accounts for a loss that is this much larger.
const PREEMPTION_TOLERANCE: f64 = 1.3;
/// An idle network gives the least round trip again and again, a standing queue only by chance: in
/// less than this share of the readings.
const MAX_IDLE_SHARE_OF_STANDING_QUEUE: f64 = 0.25;

pub(super) fn loss(
    run: &Run,
    connections: &[History],
    transfer: &CriticalTransfer,
) -> Option<Loss> {
    let used: Vec<&History> = connections.iter().filter(|own| own.readings.len() > 1).collect();
    let least = low_median(used.iter().map(|own| own.least_round_trip))?;
    let queueing = low_median(used.iter().map(|own| own.mean_queueing_delay()))?;
    let is_always_slow = least > MAX_IDLE_ROUND_TRIP_SECONDS;
    let own_bytes: f64 = connections.iter().map(History::bytes).sum();
    let own_traffic = own_bytes / link_rate(&used, is_always_slow) + copy_seconds(run);

    let crossings = transfer.crossings;
    let unexplained = |idle_round_trip: f64| {
        let on_idle_network = crossings * (idle_round_trip / 2.0 + SOFTWARE_SECONDS);
        transfer.seconds - transfer.unnoticed_seconds - own_traffic - on_idle_network
    };
    let sure_loss = unexplained(least).min(crossings * queueing);
    // The kernel measures the first round trip by itself, so no lack of CPUs lengthens the least.
    let is_preemption =
        !is_always_slow && unexplained(least) < PREEMPTION_TOLERANCE * transfer.preempted_seconds;
    if sure_loss < MIN_SHARE_OF_TRANSFER * transfer.seconds || is_preemption {
        return None;
    }

    // In a queue that never emptied, the least round trip is part of the loss too.
    let was_never_idle = is_always_slow && idle_share(&used) < MAX_IDLE_SHARE_OF_STANDING_QUEUE;
    let seconds = match was_never_idle {
        true => unexplained(0.0).min(crossings * (least + queueing)),
        false => sure_loss,
    };
    let sign = Sign::SlowMessages {
        mean_round_trip_seconds: least + queueing,
        least_round_trip_seconds: least,
        own_bytes: own_bytes as u64,
        loss_if_always_slow_seconds: was_never_idle.then_some(sure_loss),
    };
    Some(Loss { seconds, sign, ranks: ranks_of(used) })
}

/// All of the job's bytes may have gone over one link, no faster than one connection was seen to.
fn link_rate(connections: &[&History], is_always_slow: bool) -> f64 {
    let slowest = match is_always_slow {
        true => SLOWEST_QUEUED_LINK_BYTES_PER_SECOND,
        false => SLOWEST_LINK_BYTES_PER_SECOND,
    };
    let intervals = connections.iter().flat_map(|connection| connection.intervals());
    intervals.map(|own| own.delivered_bytes() / own.seconds()).fold(slowest, f64::max)
}

/// The longest that any rank may have taken to copy what it sent.
fn copy_seconds(run: &Run) -> f64 {
    let sent = |process: &Process| process.calls.iter().map(|call| call.bytes_sent as f64).sum();
    run.processes.iter().map(sent).fold(0.0, f64::max) / SLOWEST_COPY_BYTES_PER_SECOND
}

/// The share of the readings that show no queue.
fn idle_share(connections: &[&History]) -> f64 {
    let delays: Vec<f64> = (connections.iter())
        .flat_map(|own| own.readings.iter().map(|reading| own.queueing_delay(reading)))
        .collect();
    let idle = delays.iter().filter(|&&delay| delay < MAX_IDLE_ROUND_TRIP_SECONDS).count();
    idle as f64 / delays.len() as f64
}
