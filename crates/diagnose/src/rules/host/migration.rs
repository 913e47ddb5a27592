//! Unbound threads that keep moving between CPUs.

use laggard_model::resources::Metric;

use super::{HostFinding, Problem, Remedy};
use crate::evidence::hosts::{BusyThread, Host, observed_seconds, ranks_of};

/// The time that it is assumed to take to warm the caches of another CPU.
pub const ASSUMED_SECONDS_PER_MOVE: f64 = 100e-6;
/// Fewer moves than this cost less than half a percent of the time.
const MIN_MOVES_PER_SECOND: f64 = 50.0;
/// Threads move often while a job starts, so a shorter run is judged as if it were this long.
const MIN_JUDGED_SECONDS: f64 = 2.0;

/// Unbound threads keep moving.
#[derive(Clone, Debug, PartialEq)]
pub struct Migration {
    /// How often, all together.
    pub moves: u64,
}

pub(super) fn find(host: &Host) -> Option<HostFinding> {
    let threads: Vec<&BusyThread> =
        host.busy.iter().filter(|thread| keeps_moving(host, thread)).collect();
    let moves = threads.iter().map(|thread| moves_of(thread)).reduce(u64::saturating_add)?;
    let lost = moves as f64 * ASSUMED_SECONDS_PER_MOVE;
    let remedy = Remedy::BindThreads { threads: host.threads_per_rank() };
    let problem = Problem::Migration(Migration { moves });
    Some(HostFinding::new(host, ranks_of(&threads), lost, problem, remedy))
}

fn moves_of(thread: &BusyThread) -> u64 {
    thread.rank.growth(Metric::ThreadMigrations, thread.facts.tid).unwrap_or(0)
}

fn keeps_moving(host: &Host, thread: &BusyThread) -> bool {
    let seconds = observed_seconds(thread.rank).max(MIN_JUDGED_SECONDS);
    host.cores(&thread.facts.cpus).len() > 1
        && moves_of(thread) as f64 >= MIN_MOVES_PER_SECOND * seconds
}
