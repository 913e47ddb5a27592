//! Measures the way of a message between the two ranks of a job.

mod hooks;
mod injection;
mod latency;
mod link;
mod marks;
mod placement;
mod route;
mod sizes;
mod slots;
mod sum;
mod uct;

use std::path::Path;
use std::time::{Duration, Instant};

use laggard_mpi::{World, load_globally};

use crate::{Breakdown, Error, LogGp, Notice, Part};
use link::{Link, SMALL};
use marks::Mark;

/// The least measurement takes about 60 round trips.
const LONGEST_TRIP_NS: f64 = 250e6;

impl From<laggard_mpi::Error> for Error {
    fn from(error: laggard_mpi::Error) -> Error {
        Error(error.to_string())
    }
}

/// This process as a rank of the job that measures.
pub struct Pair {
    world: World,
}

impl Pair {
    /// Loads an MPI library and initialises it. A process can do so once.
    pub fn join(library: &Path) -> Result<Pair, Error> {
        let _ = load_globally(library)?;
        uct::watch();
        Ok(Pair { world: World::init(library)? })
    }

    /// This process's rank.
    pub fn rank(&self) -> u32 {
        self.world.rank()
    }

    /// The number of ranks, which must be two for a measurement.
    pub fn size(&self) -> u32 {
        self.world.size()
    }

    /// Measures for at most about so long, and gives rank 0 the result. Both ranks call it, and
    /// rank 0's limit counts. If that is `None`, nothing is measured.
    pub fn measure(&self, limit: Option<Duration>) -> Result<Option<Breakdown>, Error> {
        if self.size() != 2 {
            return Err(Error(format!("a breakdown needs 2 ranks, not {}", self.size())));
        }
        let mut link = Link {
            channel: self.world.channel(1 - self.rank())?,
            hooks: hooks::Hooks::find(),
            leads: self.rank() == 0,
            tick_ns: marks::tick_ns(),
            trip_ns: 0.0,
            start: Instant::now(),
            limit: limit.unwrap_or_default(),
        };
        if link.decide(limit.is_some().into()) == 0 {
            return Ok(None);
        }
        let mut result = Breakdown::default();
        (result.mpi_library, result.message_bytes) = (self.world.version().into(), SMALL as u64);
        result.hosts = placement::settle(&link, &mut result.notices);
        link.trip_ns = link.decide(warm_up(&link) as u64).max(1) as f64;
        if link.trip_ns > LONGEST_TRIP_NS {
            let (trip, limit) = (link.trip_ns / 1e6, LONGEST_TRIP_NS / 1e6);
            let error = Error(format!(
                "a round trip takes {trip:.0} ms, and the limit for a breakdown is {limit} ms; measure such a link with osu_latency"
            ));
            return if link.leads { Err(error) } else { Ok(None) };
        }
        measure_sums(&link, &mut result);
        measure_loggp(&link, &mut result);
        result.settle();
        Ok(link.leads.then_some(result))
    }

    /// Finalises MPI.
    pub fn leave(self) -> Result<(), Error> {
        Ok(self.world.finalize()?)
    }
}

/// Lets the library set up its connection and its fast paths, and gives a rough round trip.
fn warm_up(link: &Link) -> f64 {
    let (start, mut least) = (Instant::now(), link.small_trips(1));
    loop {
        least = least.min(link.small_trips(1));
        let trips = link.decide(if start.elapsed().as_millis() < 30 {
            (1e6 / least) as u64 + 1
        } else {
            0
        });
        if trips == 0 {
            return least;
        }
        least = least.min(link.small_trips(trips as usize));
    }
}

fn measure_sums(link: &Link, result: &mut Breakdown) {
    let route = latency::find_route(link);
    let has = |mark| route.0.has(mark);
    result.transport = match (has(Mark::UcpIn), uct::transport()) {
        (true, Some(name)) if name == "posix" || name == "sysv" => {
            "shared memory through UCX".into()
        }
        (true, Some(name)) if name == "tcp" => "TCP through UCX".into(),
        (true, Some(name)) => format!("{name} through UCX"),
        (true, None) => "UCX".into(),
        _ if has(Mark::WriteIn) && hooks::wrote_to_tcp() => "TCP".into(),
        _ if has(Mark::WriteIn) => "system calls".into(),
        _ if result.hosts[0] == result.hosts[1] => "shared memory or a local device".into(),
        _ => "a network without system calls".into(),
    };
    let (start, waited) = (Instant::now(), placement::waited_ns());
    let rounds = [latency::measure(link, route, 0.3), injection::measure(link, route, 0.5)];
    let waited = placement::waited_ns().saturating_sub(waited) as f64;
    let waited = link.exchange(100.0 * waited / start.elapsed().as_nanos() as f64);
    if !link.leads {
        return;
    }
    let notices = &mut result.notices;
    let shares_cpu = notices.iter().any(|notice| notice.distrust);
    [result.latency, result.injection] = rounds.map(|rounds| rounds.sum(notices));
    let rank = usize::from(waited[1] > waited[0]);
    if waited[rank] > 20.0 && !shares_cpu {
        let message = format!(
            "Rank {rank} waited for its CPU {:.0}% of the time, as other work runs there. Measure again on idle nodes.",
            waited[rank]
        );
        notices.push(Notice::doubt("busy", message));
    }
    if !shares_cpu {
        notices.extend(sum::doubt("latency", &result.latency));
        notices.extend(sum::doubt("injection", &result.injection));
    }
    notices.extend(route.notices());
}

fn measure_loggp(link: &Link, result: &mut Breakdown) {
    let (gap_ns, send_overhead_ns) = sizes::gap_and_overhead(link, 0.55);
    let mut sizes = sizes::Sizes::new(link);
    result.notices.extend(sizes.sweep(0.8));
    let (limit, notice) = sizes.eager_limit(1.0);
    result.notices.extend(notice);
    (result.eager_limit_bytes, result.sizes) = (limit, sizes.times);
    let receive_overhead_ns = result.latency.ns_of(Part::Completion).unwrap_or(0.0);
    result.loggp = Some(LogGp {
        latency_ns: (result.latency.observed_ns - send_overhead_ns - receive_overhead_ns).max(0.0),
        send_overhead_ns,
        receive_overhead_ns,
        gap_ns,
        gap_per_byte_ns: result.network().bytes_per_second.map(|rate| 1e9 / rate),
    });
}
