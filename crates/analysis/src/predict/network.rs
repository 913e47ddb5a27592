//! How long a flight takes on links that it shares with others.

use laggard_model::Nanos;

use super::graph::{Cargo, Graph};

/// The one-way trips before a TCP connection of MPI carries data: the kernel's handshake, and then
/// the library's greeting.
pub(super) const CONNECTING: u32 = 4;
/// The bytes that a new TCP connection may have under way: ten segments.
const FIRST_WINDOW: f64 = 14_480.0;
/// Linux lets the window grow no further, unless it is tuned.
const LARGEST_WINDOW: f64 = 4_194_304.0;

/// A network. Times are nanoseconds.
#[derive(Clone, Debug, Default)]
pub(super) struct Network {
    /// From the start of a small send to the end of a receive that waits for it.
    pub latency: Nanos,
    pub per_byte: f64,
    /// So many bytes pass an idle link at once, as through a token bucket.
    pub burst: f64,
    /// Whether connections must be made, and their windows grow, as in TCP.
    pub starts_slowly: bool,
    /// The bytes that went ahead with a handshake.
    pub head: f64,
    /// By size, what a whole message takes beyond its latencies and its time on the link.
    pub excess: Vec<(f64, f64)>,
    /// The part of that which is a handshake, where there is one.
    pub handshake: f64,
}

impl Network {
    /// What the measured times of whole messages add to a flight.
    fn excess(&self, bytes: f64, cargo: Cargo) -> f64 {
        let (bytes, handshake) = match cargo {
            _ if self.excess.is_empty() => return 0.0,
            Cargo::Control => return 0.0,
            Cargo::Eager => (bytes, 0.0),
            Cargo::Rest => (bytes + self.head, self.handshake),
        };
        let above = self.excess.partition_point(|point| point.0 < bytes);
        let [low, high] =
            [above.saturating_sub(1), above.min(self.excess.len() - 1)].map(|at| self.excess[at]);
        let share = if high.0 > low.0 { (bytes - low.0) / (high.0 - low.0) } else { 0.0 };
        low.1 + share * (high.1 - low.1) - handshake
    }
}

/// How much sooner than the model a hop must end to agree with the recording.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Relief {
    /// Taken off its time on the link, which benefits those behind it too.
    pub link: Nanos,
    pub rest: Nanos,
}

/// The state of all links during one replay.
pub(super) struct Links<'a> {
    graph: &'a Graph,
    network: &'a Network,
    /// For each host, when its links out and in are free.
    free: Vec<[Nanos; 2]>,
    /// For each route: its window, and when it and its way back are connected.
    connections: Vec<(f64, Nanos)>,
}

/// A flight that has its place in the queues.
pub(super) struct Booking {
    pub arrival: Nanos,
    /// The time for which it occupies the link.
    pub occupancy: Nanos,
    /// When it would arrive over free links.
    pub earliest: Nanos,
}

impl<'a> Links<'a> {
    pub fn new(graph: &'a Graph, network: &'a Network) -> Self {
        let routes = if network.starts_slowly { graph.routes.len() } else { 0 };
        let connections = vec![(FIRST_WINDOW, Nanos::MIN); routes];
        Links { graph, network, free: vec![[Nanos::MIN; 2]; graph.hosts], connections }
    }

    /// Flights must be booked in the order of their launch. `relief` is taken off the link's time.
    #[inline]
    pub fn book(
        &mut self,
        launch: Nanos,
        route: u32,
        (bytes, cargo): (f64, Cargo),
        relief: Nanos,
    ) -> Booking {
        let network = self.network;
        let (mut launch, mut time) = (launch, bytes * network.per_byte);
        let hosts = self.graph.routes[route as usize];
        if network.starts_slowly {
            let connected = &mut self.connections[route as usize & !1].1;
            if *connected == Nanos::MIN {
                *connected =
                    launch.saturating_add(network.latency.saturating_mul(CONNECTING.into()));
            }
            launch = launch.max(*connected);
            time += self.slow_start(route, bytes);
        }
        let occupancy = (time as Nanos - relief).max(0);
        let credit = (network.burst * network.per_byte) as Nanos;
        let mut passed = launch;
        for (host, way) in [(hosts.from, 0), (hosts.to, 1)] {
            let free = &mut self.free[host as usize][way];
            *free = (*free).max(launch.saturating_sub(credit)).saturating_add(occupancy);
            passed = passed.max(*free);
        }
        let flight = network.latency.saturating_add(network.excess(bytes, cargo) as Nanos);
        Booking {
            arrival: passed.saturating_add(flight),
            occupancy,
            earliest: launch.saturating_add(flight),
        }
    }

    /// Frees the links of the flight that was booked last so much sooner.
    pub fn give_back(&mut self, route: u32, time: Nanos) {
        let hosts = self.graph.routes[route as usize];
        self.free[hosts.from as usize][0] -= time;
        self.free[hosts.to as usize][1] -= time;
    }

    /// The time for which a route stands idle, waiting for acknowledgements, during a flight.
    fn slow_start(&mut self, route: u32, bytes: f64) -> f64 {
        let window = &mut self.connections[route as usize].0;
        let (round_trip, mut left, mut idle) = (2.0 * self.network.latency as f64, bytes, 0.0);
        while left > *window && *window < LARGEST_WINDOW {
            idle += (round_trip - *window * self.network.per_byte).max(0.0);
            left -= *window;
            *window *= 2.0;
        }
        *window = window.max((2.0 * left).min(LARGEST_WINDOW));
        idle
    }
}
