//! How long a whole message takes on links that it shares with others.
//!
//! Messages are booked in the order of their launch. Each fills the first free time on the first link of
//! its way, and on each further link from when its head gets there. So a link never idles while data wait
//! for it, and a message that is alone takes its time only once, as with switches that cut through.

use std::ops::Range;

use laggard_model::Nanos;

use crate::graph::{Graph, PacketKind, Route};
use crate::network::NetworkModel;
use crate::tcp::{FIRST_WINDOW_BYTES, MAX_WINDOW_BYTES, TRIPS_TO_CONNECT};

/// Flights that would arrive within this time of one another are kept in order. No
/// flight is quicker, or a reply could overtake what was sent along with its cause.
pub(crate) const MIN_FLIGHT_NANOS: Nanos = 16;
/// A link keeps this many gaps between its bookings, so that a booking takes a bounded time. Beyond
/// that, its earliest gap is closed.
const MAX_GAPS: usize = 64;

/// As a residual on the link: the flight does not wait for those before it.
pub(crate) const OVERTAKES: Nanos = -1;

/// The state of all links during one replay.
pub(crate) struct Links<'a> {
    graph: &'a Graph,
    network: &'a NetworkModel,
    calendars: Vec<Calendar>,
    /// For each route.
    connections: Vec<Connection>,
}

/// When a link is free.
#[derive(Clone)]
struct Calendar {
    /// From here on, for good.
    free: Nanos,
    /// Before that, in order.
    gaps: Vec<Range<Nanos>>,
}

impl Calendar {
    /// When the first and the last byte pass of a message that is there from `ready` on.
    #[inline]
    fn find(&self, ready: Nanos, mut length: Nanos) -> Range<Nanos> {
        let mut head = None;
        for gap in self.gaps.iter().filter(|gap| gap.end > ready) {
            let start = gap.start.max(ready);
            let head = *head.get_or_insert(start);
            if gap.end - start >= length {
                return head..start + length;
            }
            length -= gap.end - start;
        }
        let start = self.free.max(ready);
        head.unwrap_or(start)..start.saturating_add(length)
    }

    /// Takes all free time in a span. Nothing will be booked before `past`.
    #[inline]
    fn take(&mut self, span: Range<Nanos>, past: Nanos) {
        if !self.gaps.is_empty() {
            self.cut_gaps(&span, past);
        }
        if span.start > self.free.max(past) {
            self.gaps.push(self.free.max(past)..span.start);
        }
        self.free = self.free.max(span.end);
    }

    fn cut_gaps(&mut self, span: &Range<Nanos>, past: Nanos) {
        let around = self.gaps.iter().position(|gap| gap.start < span.start && span.end < gap.end);
        if let Some(index) = around {
            self.gaps.insert(index + 1, span.end..self.gaps[index].end);
        }
        self.gaps.retain_mut(|gap| {
            if gap.start < span.start {
                gap.end = gap.end.min(span.start);
            } else {
                gap.start = gap.start.max(span.end);
            }
            gap.end > gap.start.max(past)
        });
        self.gaps.drain(..self.gaps.len().saturating_sub(MAX_GAPS));
    }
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
    /// The time for which it occupies its narrowest link.
    pub occupancy: Nanos,
    /// How much of that delays it.
    pub own_delay: Nanos,
    /// How long it waits for the flights before it.
    pub queued: Nanos,
}

/// A flight on its way over the links.
#[derive(Clone, Copy)]
struct Passage {
    hosts: Route,
    launch: Nanos,
    bytes: f64,
    /// What is added to its time on each link.
    extra: Nanos,
}

impl<'a> Links<'a> {
    pub fn new(graph: &'a Graph, network: &'a NetworkModel) -> Self {
        let new =
            Connection { window: FIRST_WINDOW_BYTES, opened: Nanos::MIN, last_arrival: Nanos::MIN };
        let empty = Calendar { free: Nanos::MIN, gaps: Vec::new() };
        Links {
            graph,
            network,
            calendars: vec![empty; network.link_count(graph.hosts)],
            connections: vec![new; graph.routes.len()],
        }
    }

    /// Returns when a flight arrives. Flights must be booked in the order of their launch.
    /// `link_residual` says how much is taken off its time on the links.
    #[inline]
    pub fn book(
        &mut self,
        launch: Nanos,
        route: u32,
        bytes: f64,
        kind: PacketKind,
        link_residual: Nanos,
    ) -> Nanos {
        let passage = self.start(launch, route, bytes, kind);
        self.finish(passage, route, kind, link_residual)
    }

    /// The same, where the residual depends on how the flight would go without one.
    #[inline]
    pub fn plan_and_book(
        &mut self,
        launch: Nanos,
        route: u32,
        bytes: f64,
        kind: PacketKind,
        link_residual: impl FnOnce(FlightPlan) -> Nanos,
    ) -> Nanos {
        let passage = self.start(launch, route, bytes, kind);
        let whole = self.pass::<false>(passage);
        let empty = self.pass::<false>(Passage { bytes: 0.0, extra: 0, ..passage });
        let plan = FlightPlan {
            arrival: whole.saturating_add(self.flight_time(passage.bytes, kind)),
            occupancy: (passage.bytes * self.network.slowest_per_byte()) as Nanos + passage.extra,
            own_delay: whole - empty,
            queued: empty - passage.launch,
        };
        self.finish(passage, route, kind, link_residual(plan))
    }

    #[inline]
    fn start(&mut self, launch: Nanos, route: u32, bytes: f64, kind: PacketKind) -> Passage {
        let bytes = if kind == PacketKind::Answer { 0.0 } else { bytes };
        let passage = Passage { hosts: self.graph.routes[route as usize], launch, bytes, extra: 0 };
        if !self.network.starts_slowly {
            return passage;
        }
        let opened = &mut self.connections[route as usize & !1].opened;
        if *opened == Nanos::MIN {
            *opened = launch.saturating_add(self.network.latency.saturating_mul(TRIPS_TO_CONNECT));
        }
        let launch = launch.max(*opened);
        Passage { launch, extra: self.slow_start(route, bytes) as Nanos, ..passage }
    }

    #[inline]
    fn finish(&mut self, passage: Passage, route: u32, kind: PacketKind, residual: Nanos) -> Nanos {
        let flight = self.flight_time(passage.bytes, kind);
        if residual == OVERTAKES {
            return passage.launch.saturating_add(flight);
        }
        let passed = self.pass::<true>(Passage { extra: passage.extra - residual, ..passage });
        // Flights on a route arrive in their order, also those that take no time on the link.
        let last = &mut self.connections[route as usize].last_arrival;
        let arrival = passed.saturating_add(flight);
        let is_abreast = (last.saturating_sub(MIN_FLIGHT_NANOS)..=*last).contains(&arrival);
        *last = if is_abreast { last.saturating_add(1) } else { arrival };
        *last
    }

    #[inline]
    fn flight_time(&self, bytes: f64, kind: PacketKind) -> Nanos {
        let excess = self.network.excess(bytes, kind) as Nanos;
        self.network.latency.max(MIN_FLIGHT_NANOS).saturating_add(excess)
    }

    /// When the last byte has passed all links.
    #[inline]
    fn pass<const TAKES_THEM: bool>(&mut self, passage: Passage) -> Nanos {
        let network = self.network;
        let mut head = passage.launch;
        let mut tail = passage.launch;
        for link in (0..).map_while(|passed| network.link(passage.hosts, passed)) {
            let credit = (network.burst * link.per_byte) as Nanos;
            let length = ((passage.bytes * link.per_byte) as Nanos).saturating_add(passage.extra);
            let calendar = &mut self.calendars[link.number];
            let span = calendar.find(head.saturating_sub(credit), length.max(0));
            head = head.max(span.start);
            tail = tail.max(span.end);
            if TAKES_THEM && length > 0 {
                calendar.take(span, passage.launch.saturating_sub(credit));
            }
        }
        tail
    }

    /// The time for which a route stands idle, waiting for acknowledgements, during a flight.
    fn slow_start(&mut self, route: u32, bytes: f64) -> f64 {
        let window = &mut self.connections[route as usize].window;
        let round_trip = 2.0 * self.network.latency as f64;
        let mut left = bytes;
        let mut idle = 0.0;
        while left > *window && *window < MAX_WINDOW_BYTES {
            idle += (round_trip - *window * self.network.slowest_per_byte()).max(0.0);
            left -= *window;
            *window *= 2.0;
        }
        *window = window.max((2.0 * left).min(MAX_WINDOW_BYTES));
        idle
    }
}

#[test]
fn a_later_message_fills_the_gaps_that_earlier_ones_left() {
    let mut calendar = Calendar { free: Nanos::MIN, gaps: Vec::new() };
    let mut book = |ready, length| {
        let span = calendar.find(ready, length);
        calendar.take(span.clone(), 0);
        span
    };
    assert_eq!([book(100, 50), book(20, 10), book(0, 15)], [100..150, 20..30, 0..15]);
    // It gets 5 before the second, 70 after it, and the rest at the end.
    assert_eq!([book(0, 80), book(0, 1)], [15..155, 155..156]);
}
