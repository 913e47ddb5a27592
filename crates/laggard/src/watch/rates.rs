//! How fast a running rank's totals have lately grown.

use laggard_load::LiveRank;
use laggard_model::resources::Metric;

/// One rank's rates between its last two readings.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    /// The share of its time in MPI.
    pub mpi_share: Option<f64>,
    /// The CPUs that it kept busy.
    pub busy_cpus: Option<f64>,
    mpi_time: TimedTotal,
    cpu_time: TimedTotal,
}

/// A total, and the time at which it was read, in one unit.
#[derive(Clone, Copy, Default)]
struct TimedTotal {
    total: f64,
    time: f64,
}

impl TimedTotal {
    /// Takes a new reading, and gives the rate since the last one if any time has passed.
    fn advance(&mut self, now: TimedTotal) -> Option<f64> {
        // The clock starts anew where the ranks take over from the script that started them.
        let before = if now.time < self.time { TimedTotal::default() } else { *self };
        if now.time <= before.time {
            return None;
        }
        *self = now;
        Some(((now.total - before.total) / (now.time - before.time)).max(0.0))
    }
}

impl Rates {
    pub fn advance(&mut self, rank: &LiveRank) {
        let (mpi_seconds, _) = rank.mpi();
        if let Some(share) =
            self.mpi_time.advance(TimedTotal { total: mpi_seconds, time: rank.age() })
        {
            self.mpi_share = Some(share.min(1.0));
        }
        let cpu_time = TimedTotal {
            total: rank.resources.growth(Metric::ProcessCpu, 0u32).unwrap_or(0) as f64,
            time: rank.resources.time as f64,
        };
        self.busy_cpus = self.cpu_time.advance(cpu_time).or(self.busy_cpus);
    }
}
