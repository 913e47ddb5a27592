//! How long a flight takes on links that it shares with others.

use laggard_model::Nanos;

use crate::graph::{Graph, PacketKind, Route};

/// The one-way trips before a TCP connection of MPI carries data: the kernel's handshake, and then
/// the library's greeting.
const TRIPS_TO_CONNECT: u32 = 4;
/// The bytes that a new TCP connection may have under way: ten segments.
const FIRST_WINDOW_BYTES: f64 = 14_480.0;
/// Linux lets the window grow no further, unless it is tuned.
const MAX_WINDOW_BYTES: f64 = 4_194_304.0;

/// Flights that would arrive within this time of one another are kept in order. No
/// flight is quicker, or a reply could overtake what was sent along with its cause.
const MIN_FLIGHT_NANOS: Nanos = 16;

/// A network. Times are nanoseconds.
#[derive(Clone, Debug, Default)]
pub(crate) struct NetworkModel {
    /// `L`: from the start of a small send to the end of a receive that waits for it.
    pub latency: Nanos,
    /// `G`: the time of a byte on a link, and 0 if the run does not show it.
    pub per_byte: f64,
    /// The bytes that pass an idle link at once, as through a token bucket.
    pub burst: f64,
    /// Whether connections must be made, and their windows grow, as in TCP.
    pub starts_slowly: bool,
    /// By size, what a whole message takes beyond its latencies and its time on the link.
    pub excess: Vec<SizeExcess>,
    /// The part of that which is a handshake, where there is one.
    pub handshake: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SizeExcess {
    pub bytes: f64,
    pub time: f64,
}

impl NetworkModel {
    /// What the measured times of whole messages add to a flight.
    fn excess(&self, bytes: f64, kind: PacketKind) -> f64 {
        let handshake = match kind {
            _ if self.excess.is_empty() => return 0.0,
            PacketKind::Request | PacketKind::Answer => return 0.0,
            PacketKind::Eager => 0.0,
            PacketKind::Data => self.handshake,
        };
        let above = self.excess.partition_point(|point| point.bytes < bytes);
        let low = self.excess[above.saturating_sub(1)];
        let high = self.excess[above.min(self.excess.len() - 1)];
        let share = if high.bytes > low.bytes {
            (bytes - low.bytes) / (high.bytes - low.bytes)
        } else {
            0.0
        };
        low.time + share * (high.time - low.time) - handshake
    }
}

/// As a residual on the link: the flight does not wait for those before it.
pub(crate) const OVERTAKES: Nanos = -1;

/// The state of all links during one replay.
pub(crate) struct Links<'a> {
    graph: &'a Graph,
    network: &'a NetworkModel,
    /// For each host.
    free: Vec<FreeTimes>,
    /// For each route.
    connections: Vec<Connection>,
}

/// When a host's two links are free.
#[derive(Clone, Copy)]
struct FreeTimes {
    outbound: Nanos,
    inbound: Nanos,
}

#[derive(Clone, Copy)]
struct Connection {
    window: f64,
    /// When it and its way back are open. The first route of the two has this.
    opened: Nanos,
    last_arrival: Nanos,
}

/// A flight as the model has it, with no residual.
pub(crate) struct FlightPlan {
    pub arrival: Nanos,
    /// The time for which it occupies the link.
    pub occupancy: Nanos,
    /// How much of that delays it.
    pub own_delay: Nanos,
    /// How long it waits for the flights before it.
    pub queued: Nanos,
}

impl<'a> Links<'a> {
    pub fn new(graph: &'a Graph, network: &'a NetworkModel) -> Self {
        let new =
            Connection { window: FIRST_WINDOW_BYTES, opened: Nanos::MIN, last_arrival: Nanos::MIN };
        let connections = vec![new; graph.routes.len()];
        Links {
            graph,
            network,
            free: vec![FreeTimes { outbound: Nanos::MIN, inbound: Nanos::MIN }; graph.hosts],
            connections,
        }
    }

    /// Returns when a flight arrives. Flights must be booked in the order of their launch.
    /// `link_residual` says how much is taken off its time on the link.
    #[inline]
    pub fn book(
        &mut self,
        mut launch: Nanos,
        route: u32,
        bytes: f64,
        kind: PacketKind,
        link_residual: impl FnOnce(FlightPlan) -> Nanos,
    ) -> Nanos {
        let network = self.network;
        let bytes = if kind == PacketKind::Answer { 0.0 } else { bytes };
        let mut time = bytes * network.per_byte;
        if network.starts_slowly {
            let opened = &mut self.connections[route as usize & !1].opened;
            if *opened == Nanos::MIN {
                *opened =
                    launch.saturating_add(network.latency.saturating_mul(TRIPS_TO_CONNECT.into()));
            }
            launch = launch.max(*opened);
            time += self.slow_start(route, bytes);
        }
        let Route { from, to } = self.graph.routes[route as usize];
        let idle_since = launch.saturating_sub((network.burst * network.per_byte) as Nanos);
        let outbound_free = self.free[from as usize].outbound.max(idle_since);
        let inbound_free = self.free[to as usize].inbound.max(idle_since);
        // When its last byte has passed the links.
        let passed = |occupancy: Nanos| {
            launch.max(outbound_free.max(inbound_free).saturating_add(occupancy))
        };
        let flight = network
            .latency
            .max(MIN_FLIGHT_NANOS)
            .saturating_add(network.excess(bytes, kind) as Nanos);

        let whole = time as Nanos;
        let plan = FlightPlan {
            arrival: passed(whole).saturating_add(flight),
            occupancy: whole,
            own_delay: passed(whole) - passed(0),
            queued: passed(0) - launch,
        };
        let occupancy = match link_residual(plan) {
            OVERTAKES => return launch.saturating_add(flight),
            residual => (whole - residual).max(0),
        };
        self.free[from as usize].outbound = outbound_free.saturating_add(occupancy);
        self.free[to as usize].inbound = inbound_free.saturating_add(occupancy);
        // Flights on a route arrive in their order, also those that take no time on the link.
        let last = &mut self.connections[route as usize].last_arrival;
        let arrival = passed(occupancy).saturating_add(flight);
        let is_abreast = (last.saturating_sub(MIN_FLIGHT_NANOS)..=*last).contains(&arrival);
        *last = if is_abreast { last.saturating_add(1) } else { arrival };
        *last
    }

    /// The time for which a route stands idle, waiting for acknowledgements, during a flight.
    fn slow_start(&mut self, route: u32, bytes: f64) -> f64 {
        let window = &mut self.connections[route as usize].window;
        let round_trip = 2.0 * self.network.latency as f64;
        let mut left = bytes;
        let mut idle = 0.0;
        while left > *window && *window < MAX_WINDOW_BYTES {
            idle += (round_trip - *window * self.network.per_byte).max(0.0);
            left -= *window;
            *window *= 2.0;
        }
        *window = window.max((2.0 * left).min(MAX_WINDOW_BYTES));
        idle
    }
}
