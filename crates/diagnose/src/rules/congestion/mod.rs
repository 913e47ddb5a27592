//! Whether congestion slowed a run, and by how much. Times are seconds.
//!
//! No signal proves it alone. TCP's round-trip time also rises with a job's own traffic, and on an
//! idle link by as long as a receiver delays its acknowledgements. So the calls must show the loss
//! too (`transfer`), and nothing that the job did itself may account for it. Three signs each give
//! an estimate of how much longer the run got, and the largest counts.

mod messages;
mod streams;
#[cfg(test)]
mod tests;
mod transfer;

use laggard_model::Run;

use self::transfer::CriticalTransfer;
use super::{Candidate, Finding};
use crate::Gain;
use crate::evidence::Evidence;
use crate::evidence::network::connections::{self, History};
use crate::evidence::network::{has_signals, most_stalled_port};

/// The estimates are rough, so a loss is told of only from this share of the run on…
const MIN_LOSS_SHARE: f64 = 0.1;
/// …and when it is longer than the time between two readings.
const MIN_LOSS_SECONDS: f64 = 0.1;

/// Queues in the network made the run longer.
#[derive(Clone, Debug, PartialEq)]
pub struct Congestion {
    /// By how much.
    pub added_seconds: f64,
    /// That as a share of the run.
    pub share: f64,
    /// How that is known.
    pub sign: Sign,
}

/// What shows that the network was congested.
#[derive(Clone, Debug, PartialEq)]
pub enum Sign {
    /// Messages took long, though they were too small to fill any link.
    SlowMessages {
        /// The mean TCP round trip.
        mean_round_trip_seconds: f64,
        /// The fastest.
        least_round_trip_seconds: f64,
        /// All that the job itself sent.
        own_bytes: u64,
        /// If the network seems never to have been idle: the smaller loss that holds if it is that
        /// slow even then.
        loss_if_always_slow_seconds: Option<f64>,
    },
    /// The job's streams got less through a queue than at other times.
    SlowStreams {
        /// For how long.
        seconds: f64,
        /// Their rate then.
        bytes_per_second: u64,
        /// Their best rate.
        best_bytes_per_second: u64,
    },
    /// A port of a fast network had data and could not send it. That may be due to the job's own traffic.
    StalledPort {
        /// Its host.
        host: String,
        /// Its name.
        port: String,
        /// For how long.
        seconds: f64,
    },
}

/// One estimate of how much longer the run got.
struct Loss {
    seconds: f64,
    sign: Sign,
    ranks: Vec<u32>,
}

pub(super) fn find(evidence: &Evidence) -> Option<Candidate> {
    let run = evidence.run;
    if !has_signals(run) {
        return None;
    }
    let run_seconds = evidence.calls.efficiency.seconds;
    let critical_path = &evidence.calls.summary.delays.critical_path;
    let transfer =
        CriticalTransfer::of(run, critical_path, run_seconds, evidence.traffic.crossings);
    judge(run, &transfer, run_seconds)
}

fn judge(run: &Run, transfer: &CriticalTransfer, run_seconds: f64) -> Option<Candidate> {
    let connections = connections::of_run(run);
    let losses = [
        messages::loss(run, &connections, transfer),
        streams::loss(run, &connections, transfer),
        loss_at_ports(run, transfer),
    ];
    let loss = losses.into_iter().flatten().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let added_seconds = loss.seconds.min(run_seconds);
    (added_seconds >= MIN_LOSS_SECONDS.max(MIN_LOSS_SHARE * run_seconds)).then(|| Candidate {
        finding: Finding::Congestion(Congestion {
            added_seconds,
            share: added_seconds / run_seconds,
            sign: loss.sign,
        }),
        ranks: loss.ranks,
        seconds: added_seconds * f64::from(run.world_size),
        gain: Some(Gain::estimated(added_seconds, run_seconds)),
    })
}

/// A port that had data and could not send it, while the run waited for communication.
fn loss_at_ports(run: &Run, transfer: &CriticalTransfer) -> Option<Loss> {
    let ports = run.resources.iter().filter_map(most_stalled_port);
    let port = ports.max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let on_host = run.resources.iter().filter(|rank| rank.host == port.host);
    Some(Loss {
        seconds: port.seconds.min(transfer.seconds),
        sign: Sign::StalledPort {
            host: port.host.to_owned(),
            port: port.name.to_owned(),
            seconds: port.seconds,
        },
        ranks: on_host.map(|rank| rank.rank).collect(),
    })
}

/// The ranks of connections that are in the order of their ranks.
fn ranks_of<'a>(connections: impl IntoIterator<Item = &'a History>) -> Vec<u32> {
    let mut ranks: Vec<u32> = connections.into_iter().map(|connection| connection.rank).collect();
    ranks.dedup();
    ranks
}
