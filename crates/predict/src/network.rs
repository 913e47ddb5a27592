//! How long a flight takes on links that it shares with others.

use laggard_model::Nanos;

use super::graph::{Cargo, Graph, Route};

/// The one-way trips before a TCP connection of MPI carries data: the kernel's handshake, and then
/// the library's greeting.
const CONNECTING: u32 = 4;
/// The bytes that a new TCP connection may have under way: ten segments.
const FIRST_WINDOW: f64 = 14_480.0;
/// Linux lets the window grow no further, unless it is tuned.
const LARGEST_WINDOW: f64 = 4_194_304.0;

/// Flights that would arrive within so many nanoseconds of one another are kept in order. No
/// flight is quicker, or a reply could overtake what was sent along with its cause.
const ABREAST: Nanos = 16;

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

    /// By size, what a whole message takes beyond its latencies and its time on the link.
    pub excess: Vec<(f64, f64)>,
    /// The part of that which is a handshake, where there is one.
    pub handshake: f64,
}

impl Network {
    /// What the measured times of whole messages add to a flight.
    fn excess(&self, bytes: f64, cargo: Cargo) -> f64 {
        let handshake = match cargo {
            _ if self.excess.is_empty() => return 0.0,
            Cargo::Request | Cargo::Answer => return 0.0,
            Cargo::Eager => 0.0,
            Cargo::Data => self.handshake,
        };
        let above = self.excess.partition_point(|point| point.0 < bytes);
        let [low, high] =
            [above.saturating_sub(1), above.min(self.excess.len() - 1)].map(|at| self.excess[at]);
        let share = if high.0 > low.0 { (bytes - low.0) / (high.0 - low.0) } else { 0.0 };
        low.1 + share * (high.1 - low.1) - handshake
    }
}

/// As a relief on the link: the flight does not wait for those before it.
pub(super) const OVERTAKES: Nanos = -1;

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
    /// For each route.
    connections: Vec<Connection>,
}

#[derive(Clone, Copy)]
struct Connection {
    window: f64,
    /// When it and its way back are open. The first route of the two has this.
    opened: Nanos,
    last_arrival: Nanos,
}

/// A flight as it would be with no relief.
pub(super) struct Offer {
    pub arrival: Nanos,
    /// The time for which it occupies the link.
    pub occupancy: Nanos,
    /// How much of that delays it.
    pub spare: Nanos,
    /// How long it waits for the flights before it.
    pub queued: Nanos,
}

impl<'a> Links<'a> {
    pub fn new(graph: &'a Graph, network: &'a Network) -> Self {
        let new = Connection { window: FIRST_WINDOW, opened: Nanos::MIN, last_arrival: Nanos::MIN };
        let connections = vec![new; graph.routes.len()];
        Links { graph, network, free: vec![[Nanos::MIN; 2]; graph.hosts], connections }
    }

    /// Returns when a flight arrives. Flights must be booked in the order of their launch.
    /// `relief` says how much is taken off its time on the link.
    #[inline]
    pub fn book(
        &mut self,
        mut launch: Nanos,
        route: u32,
        (bytes, cargo): (f64, Cargo),
        relief: impl FnOnce(Offer) -> Nanos,
    ) -> Nanos {
        let network = self.network;
        let bytes = if cargo == Cargo::Answer { 0.0 } else { bytes };
        let mut time = bytes * network.per_byte;
        if network.starts_slowly {
            let opened = &mut self.connections[route as usize & !1].opened;
            if *opened == Nanos::MIN {
                *opened = launch.saturating_add(network.latency.saturating_mul(CONNECTING.into()));
            }
            launch = launch.max(*opened);
            time += self.slow_start(route, bytes);
        }
        let Route { from, to } = self.graph.routes[route as usize];
        let idle_since = launch.saturating_sub((network.burst * network.per_byte) as Nanos);
        let free = [self.free[from as usize][0], self.free[to as usize][1]]
            .map(|free| free.max(idle_since));
        let passed = |occupancy: Nanos| launch.max(free[0].max(free[1]).saturating_add(occupancy));
        let flight =
            network.latency.max(ABREAST).saturating_add(network.excess(bytes, cargo) as Nanos);

        let whole = time as Nanos;
        let (arrival, spare) = (passed(whole).saturating_add(flight), passed(whole) - passed(0));
        let occupancy =
            match relief(Offer { arrival, occupancy: whole, spare, queued: passed(0) - launch }) {
                OVERTAKES => return launch.saturating_add(flight),
                relief => (whole - relief).max(0),
            };
        self.free[from as usize][0] = free[0].saturating_add(occupancy);
        self.free[to as usize][1] = free[1].saturating_add(occupancy);
        // Flights on a route arrive in their order, also those that take no time on the link.
        let last = &mut self.connections[route as usize].last_arrival;
        let arrival = passed(occupancy).saturating_add(flight);
        let is_abreast = (last.saturating_sub(ABREAST)..=*last).contains(&arrival);
        *last = if is_abreast { last.saturating_add(1) } else { arrival };
        *last
    }

    /// The time for which a route stands idle, waiting for acknowledgements, during a flight.
    fn slow_start(&mut self, route: u32, bytes: f64) -> f64 {
        let window = &mut self.connections[route as usize].window;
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
