//! Threads that are blocked on locks for much of their time.

use laggard_model::resources::Metric;

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::{Host, from_micros, observed_seconds};

/// The time on locks is judged from few samples, so only this share of a thread's is trusted.
const MIN_BLOCKED_SHARE: f64 = 0.25;

/// Threads wait for one another's locks.
#[derive(Clone, Debug, PartialEq)]
pub struct LockContention {
    /// How many.
    pub threads: usize,
    /// For how long, summed over them.
    pub blocked_thread_seconds: f64,
}

pub(super) fn find(host: &Host) -> Option<HostFinding> {
    let mut ranks = Vec::new();
    let mut blocked = Vec::new();
    for rank in &host.ranks {
        let own: Vec<f64> = (rank.all(Metric::ThreadLock))
            .map(|(_, series)| from_micros(Some(series.last)))
            .filter(|&seconds| seconds >= MIN_BLOCKED_SHARE * observed_seconds(rank))
            .collect();
        // A single thread may just be parked on a lock until it is needed.
        if own.len() > 1 {
            ranks.push(rank.rank);
            blocked.extend(own);
        }
    }
    if ranks.is_empty() {
        return None;
    }
    let threads = blocked.len();
    let blocked_thread_seconds: f64 = blocked.iter().sum();
    let lost = blocked_thread_seconds * ranks.len() as f64 / threads as f64;
    let problem = Problem::LockContention(LockContention { threads, blocked_thread_seconds });
    Some(HostFinding::new(host, ranks, lost, problem, Remedy::HoldLocksLess))
}
