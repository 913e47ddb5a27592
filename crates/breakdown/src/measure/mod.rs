//! Measures the path of a message between the two ranks of a job.
//!
//! A *mark* is a point that a message passes, such as the entry into UCP ([`marks`]). [`hooks`]
//! and [`uct`] put marks between the layers of the running library. The marks that this library's
//! messages really pass are their [`route`], and the way from one to the next is a *stretch*.
//!
//! Reading the clock slows a message, so a *pass*, a short burst of messages, times only one
//! stretch. A *round* has a pass for each stretch, one that shows what the timers cost ([`round`]),
//! and one with no inner timer, which gives the observed total.
//! [`latency`] and [`injection`] repeat rounds while there is time, and [`sum`]
//! compares the sum of the stretches with the total. [`sizes`] measures LogGP's parameters.

mod hooks;
mod injection;
mod latency;
mod link;
mod marks;
mod placement;
mod round;
mod route;
mod sizes;
mod slots;
mod sum;
mod uct;

use std::path::Path;
use std::time::{Duration, Instant};

use laggard_mpi::{World, load_globally};

use crate::{Breakdown, Error, LogGp, Notice, Part};
use link::{Link, SMALL_MESSAGE_BYTES};
use marks::Mark;
use route::Route;

/// The shortest measurement takes about 60 round trips, which is 15 s at this length.
const MAX_TRIP_NS: f64 = 250e6;
/// Long enough for a library to connect and to set up the fast paths that it keeps for busy peers.
const WARM_UP: Duration = Duration::from_millis(30);
/// The ranks agree on whether to go on warming up after each batch of this length.
const WARM_UP_BATCH_NS: f64 = 1e6;
/// A rank that waits for its CPU for more of the time than this is timing the scheduler.
const MAX_RUN_QUEUE_PERCENT: f64 = 20.0;

// When each measurement must end, as a share of the time limit. What one leaves, the next may use.
const LATENCY_DEADLINE: f64 = 0.3;
const INJECTION_DEADLINE: f64 = 0.5;
const GAP_DEADLINE: f64 = 0.55;
const SIZES_DEADLINE: f64 = 0.8;
const EAGER_LIMIT_DEADLINE: f64 = 1.0;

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

    /// Measures for at most about `limit`, and gives rank 0 the result. Both ranks call it, and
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
        let mut result = Breakdown {
            mpi_library: self.world.version().into(),
            message_bytes: SMALL_MESSAGE_BYTES as u64,
            ..Breakdown::default()
        };
        result.hosts = placement::bind_apart(&link, &mut result.notices);
        link.trip_ns = link.decide(warm_up(&link) as u64).max(1) as f64;
        if link.trip_ns > MAX_TRIP_NS {
            let trip = link.trip_ns / 1e6;
            let limit = MAX_TRIP_NS / 1e6;
            let error = Error(format!(
                "a round trip takes {trip:.0} ms, and the limit for a breakdown is {limit} ms; measure such a link with osu_latency"
            ));
            return if link.leads { Err(error) } else { Ok(None) };
        }
        measure_sums(&link, &mut result);
        measure_loggp(&link, &mut result);
        result.update_derived();
        Ok(link.leads.then_some(result))
    }

    /// Finalises MPI.
    pub fn leave(self) -> Result<(), Error> {
        Ok(self.world.finalize()?)
    }
}

/// Lets the library set up its connection and its fast paths, and gives a rough round trip.
fn warm_up(link: &Link) -> f64 {
    let start = Instant::now();
    let mut shortest_ns = link.small_trips(1);
    loop {
        shortest_ns = shortest_ns.min(link.small_trips(1));
        let is_warm = start.elapsed() >= WARM_UP;
        let trips =
            link.decide(if is_warm { 0 } else { (WARM_UP_BATCH_NS / shortest_ns) as u64 + 1 });
        if trips == 0 {
            return shortest_ns;
        }
        shortest_ns = shortest_ns.min(link.small_trips(trips as usize));
    }
}

/// What carries the messages, as far as their route shows it.
fn transport_name(route: Route, is_one_host: bool) -> String {
    let has = |mark| route.0.has(mark);
    match (has(Mark::UcpIn), uct::transport()) {
        (true, Some(name)) if name == "posix" || name == "sysv" => {
            "shared memory through UCX".into()
        }
        (true, Some(name)) if name == "tcp" => "TCP through UCX".into(),
        (true, Some(name)) => format!("{name} through UCX"),
        (true, None) => "UCX".into(),
        _ if has(Mark::WriteIn) && hooks::wrote_to_tcp() => "TCP".into(),
        _ if has(Mark::WriteIn) => "system calls".into(),
        _ if is_one_host => "shared memory or a local device".into(),
        _ => "a network without system calls".into(),
    }
}

/// Measures the latency and the injection, each as a sum of components.
fn measure_sums(link: &Link, result: &mut Breakdown) {
    let route = latency::find_route(link);
    result.transport = transport_name(route, result.hosts[0] == result.hosts[1]);
    let start = Instant::now();
    let waited_before_ns = placement::waited_ns();
    let latency = latency::measure(link, route, LATENCY_DEADLINE);
    let injection = injection::measure(link, route, INJECTION_DEADLINE);
    let waited_ns = placement::waited_ns().saturating_sub(waited_before_ns) as f64;
    let waited_percent = link.exchange(100.0 * waited_ns / start.elapsed().as_nanos() as f64);
    if !link.leads {
        return;
    }
    let notices = &mut result.notices;
    let shares_cpu = notices.iter().any(|notice| notice.distrust);
    result.latency = latency.sum(notices);
    result.injection = injection.sum(notices);
    let rank = usize::from(waited_percent[1] > waited_percent[0]);
    if waited_percent[rank] > MAX_RUN_QUEUE_PERCENT && !shares_cpu {
        let message = format!(
            "Rank {rank} waited for its CPU {:.0}% of the time, as other work runs there. Measure again on idle nodes.",
            waited_percent[rank]
        );
        notices.push(Notice::doubt("busy", message));
    }
    if !shares_cpu {
        notices.extend(sum::caveat("latency", &result.latency));
        notices.extend(sum::caveat("injection", &result.injection));
    }
    notices.extend(route.notices());
}

fn measure_loggp(link: &Link, result: &mut Breakdown) {
    let sizes::SendCosts { gap_ns, overhead_ns: send_overhead_ns } =
        sizes::send_costs(link, GAP_DEADLINE);
    let mut sizes = sizes::Sizes::new(link);
    result.notices.extend(sizes.sweep(SIZES_DEADLINE));
    let (limit, notice) = sizes.eager_limit(EAGER_LIMIT_DEADLINE);
    result.notices.extend(notice);
    result.eager_limit_bytes = limit;
    result.sizes = sizes.times;
    let receive_overhead_ns = result.latency.ns_of(Part::Completion).unwrap_or(0.0);
    result.loggp = Some(LogGp {
        latency_ns: (result.latency.observed_ns - send_overhead_ns - receive_overhead_ns).max(0.0),
        send_overhead_ns,
        receive_overhead_ns,
        gap_ns,
        gap_per_byte_ns: result.network().bytes_per_second.map(|rate| 1e9 / rate),
    });
}
