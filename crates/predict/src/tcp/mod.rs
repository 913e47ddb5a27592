//! Messages over TCP, frame by frame.
//!
//! A connection is one stream of bytes in each direction, and the messages are stretches of it. That
//! has effects which the time of a whole message does not show:
//!
//! - A [`window`] limits the segments under way, so a message takes several round trips on a long link.
//! - Acknowledgements queue behind the data of the other direction, and take some of its link.
//! - A handshake waits behind its own side's data, and arrives in the same frame as their end. That is how
//!   the two directions of an exchange come to take turns.
//! - A send is done when the socket's buffer has room for its rest, long before that arrives.
//!
//! Frames queue at each link in the order in which they get there, and none is lost.

mod window;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use laggard_model::Nanos;

use self::window::{Acknowledgement, Window};
use crate::graph::{Graph, Hop, PacketKind};
use crate::links::MIN_FLIGHT_NANOS;
use crate::network::NetworkModel;

/// The payload of a frame at Ethernet's usual MTU, and the headers of Ethernet, IP and TCP with time stamps.
pub(crate) const SEGMENT_BYTES: u32 = 1_448;
const HEADER_BYTES: u32 = 66;
pub(crate) const FRAME_BYTES: f64 = (SEGMENT_BYTES + HEADER_BYTES) as f64;
/// The share of a link's rate that those leave for the payload.
pub(crate) const PAYLOAD_SHARE: f64 = SEGMENT_BYTES as f64 / FRAME_BYTES;
/// About what an MPI library puts before a message, and all there is to a handshake.
const ENVELOPE_BYTES: u64 = 32;
/// The one-way trips before a connection of MPI carries data: the kernel's handshake, and then the
/// library's greeting. The side that accepts it can send one trip sooner.
pub(crate) const TRIPS_TO_CONNECT: Nanos = 4;
/// The bytes that a new connection may have under way: ten segments.
pub(crate) const FIRST_WINDOW_BYTES: f64 = 10.0 * SEGMENT_BYTES as f64;
/// Linux lets a socket's buffer, and so the window, grow no further unless it is tuned: `tcp_wmem`.
pub(crate) const MAX_WINDOW_BYTES: f64 = 4_194_304.0;
/// It sizes the buffer at six windows, of which it takes two fifths for its bookkeeping.
const WINDOWS_PER_BUFFER: f64 = 3.6;
/// A sender that found the buffer full is woken when it is down to this share: `sk_stream_is_writeable`.
const WRITABLE_SHARE: f64 = 2.0 / 3.0;
/// A receiver that has nothing to send acknowledges every second segment.
const SEGMENTS_PER_ACKNOWLEDGEMENT: u32 = 2;

/// A hop that ends when a stream has got so far.
#[derive(Clone, Copy)]
struct Awaited {
    hop: usize,
    byte: u64,
    /// What is added to its end.
    excess: Nanos,
}

#[derive(Clone, Copy)]
struct SentSegment {
    last_byte: u64,
    time: Nanos,
}

/// One direction of a connection. Bytes are counted from its start.
#[derive(Clone)]
struct Stream {
    /// From when it carries data, once a side has begun to connect.
    opened: Option<Nanos>,
    window: Window,
    written: u64,
    /// How much of that the socket has taken, and has sent.
    accepted: u64,
    sent: u64,
    last_sent: Nanos,
    in_flight: VecDeque<SentSegment>,
    /// What the sender knows to have arrived.
    acknowledged: u64,
    /// What has, and the segments among that which the receiver has not acknowledged yet.
    received: u64,
    untold_segments: u32,
    last_arrival: Nanos,
    messages: VecDeque<Awaited>,
    /// The sends that wait for room in the buffer.
    blocked: VecDeque<Awaited>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Frame {
    route: u32,
    /// None in a bare acknowledgement.
    payload: u32,
    /// How far it takes its own stream, and how far the other has arrived.
    last_byte: u64,
    acknowledges: u64,
    /// The number of links behind it, and when its end had passed them.
    passed: u8,
    tail: Nanos,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Opens { route: u32 },
    ReachesLink(Frame),
    Arrives(Frame),
}

/// A hop that is over, or whose end is now certain.
#[derive(Clone, Copy)]
pub(crate) struct Landing {
    pub hop: usize,
    pub time: Nanos,
}

/// The state of all connections during one replay.
pub(crate) struct Connections<'a> {
    graph: &'a Graph,
    network: &'a NetworkModel,
    /// For each route.
    streams: Vec<Stream>,
    /// For each link, when it is free.
    free: Vec<Nanos>,
    /// By their time, and then in the order in which they were made.
    events: BinaryHeap<Reverse<(Nanos, u64, Event)>>,
    event_count: u64,
    landings: VecDeque<Landing>,
    /// The longest that a frame has waited where the traffic of several hosts meets.
    pub longest_merge_queue: Nanos,
}

impl<'a> Connections<'a> {
    pub fn if_needed(graph: &'a Graph, network: &'a NetworkModel) -> Option<Self> {
        network.goes_by_frames.then(|| Connections::new(graph, network))
    }

    fn new(graph: &'a Graph, network: &'a NetworkModel) -> Self {
        let stream = Stream {
            opened: (!network.starts_slowly).then_some(Nanos::MIN),
            window: Window::new(network),
            written: 0,
            accepted: 0,
            sent: 0,
            last_sent: Nanos::MAX,
            in_flight: VecDeque::new(),
            acknowledged: 0,
            received: 0,
            untold_segments: 0,
            last_arrival: Nanos::MIN,
            messages: VecDeque::new(),
            blocked: VecDeque::new(),
        };
        Connections {
            graph,
            network,
            streams: vec![stream; graph.routes.len()],
            free: vec![Nanos::MIN; network.link_count(graph.hosts)],
            events: BinaryHeap::new(),
            event_count: 0,
            landings: VecDeque::new(),
            longest_merge_queue: 0,
        }
    }

    /// Starts a hop, if it is one of those that connections carry.
    pub fn launch(&mut self, hop: usize, now: Nanos) -> bool {
        match self.graph.hops[hop] {
            Hop::Flight { route, bytes, kind } => self.write(hop, now, route, bytes, kind),
            Hop::Buffered { route, flight } => self.await_room(hop, now, route, flight as usize),
            _ => return false,
        }
        true
    }

    /// Writes a flight into its stream. Its hop lands when it arrives.
    fn write(&mut self, hop: usize, now: Nanos, route: u32, bytes: f32, kind: PacketKind) {
        if self.streams[route as usize].opened.is_none() {
            self.connect(now, route);
        }
        let bytes = if kind == PacketKind::Answer { 0.0 } else { bytes };
        let excess = self.network.excess(bytes.into(), kind) as Nanos;
        let stream = &mut self.streams[route as usize];
        if self.network.starts_slowly && stream.sent == stream.written {
            stream.window.restart_after(now.saturating_sub(stream.last_sent));
        }
        let is_held_up = stream.accepted < stream.written;
        stream.written += ENVELOPE_BYTES + bytes as u64;
        stream.messages.push_back(Awaited { hop, byte: stream.written, excess });
        if !is_held_up {
            stream.fill_buffer();
        }
        self.send(now, route);
    }

    /// Has a hop land once the socket has taken all of a flight that was just written.
    fn await_room(&mut self, hop: usize, now: Nanos, route: u32, flight: usize) {
        let stream = &mut self.streams[route as usize];
        let message = stream.messages.iter().rfind(|message| message.hop == flight);
        let time = stream.opened.map_or(now, |opened| opened.max(now));
        match message.filter(|message| message.byte > stream.accepted) {
            Some(&message) => stream.blocked.push_back(Awaited { hop, ..message }),
            None => self.landings.push_back(Landing { hop, time }),
        }
    }

    /// Goes on until a hop lands, but no further than to this time.
    pub fn next_landing(&mut self, until: Nanos) -> Option<Landing> {
        while self.landings.is_empty() {
            let Reverse((now, _, event)) = *self.events.peek().filter(|next| next.0.0 <= until)?;
            self.events.pop();
            match event {
                Event::Opens { route } => self.send(now, route),
                Event::ReachesLink(frame) => self.forward(now, frame),
                Event::Arrives(frame) => self.receive(now, frame),
            }
        }
        self.landings.pop_front()
    }

    fn schedule(&mut self, time: Nanos, event: Event) {
        self.event_count += 1;
        self.events.push(Reverse((time, self.event_count, event)));
    }

    fn connect(&mut self, now: Nanos, route: u32) {
        for (route, trips) in [(route, TRIPS_TO_CONNECT), (route ^ 1, TRIPS_TO_CONNECT - 1)] {
            let opened = now.saturating_add(self.network.latency.saturating_mul(trips));
            self.streams[route as usize].opened = Some(opened);
            self.schedule(opened, Event::Opens { route });
        }
    }

    /// Sends as much of a stream as its window allows.
    fn send(&mut self, now: Nanos, route: u32) {
        let index = route as usize;
        if self.streams[index].opened.is_none_or(|opened| now < opened) {
            return;
        }
        let sent_before = self.streams[index].sent;
        while let Some(payload) = self.streams[index].next_segment(now) {
            self.emit(now, route, payload);
        }
        let stream = &mut self.streams[index];
        if stream.sent > sent_before {
            let in_flight = stream.in_flight.len() as u32;
            stream.window.note_usage(in_flight, stream.acknowledged, stream.sent);
        }
    }

    /// Every frame acknowledges what has come the other way.
    fn emit(&mut self, now: Nanos, route: u32, payload: u32) {
        let back = &mut self.streams[route as usize ^ 1];
        back.untold_segments = 0;
        let acknowledges = back.received;
        let last_byte = self.streams[route as usize].sent;
        self.forward(now, Frame { route, payload, last_byte, acknowledges, passed: 0, tail: now });
    }

    /// Takes a frame over its next links, up to one that it has to wait for.
    fn forward(&mut self, now: Nanos, mut frame: Frame) {
        let network = self.network;
        let hosts = self.graph.routes[frame.route as usize];
        let mut head = now;
        while let Some(link) = network.link(hosts, frame.passed) {
            if head > now {
                return self.schedule(head, Event::ReachesLink(frame));
            }
            let time_of = |bytes: f64| (bytes * PAYLOAD_SHARE * link.per_byte) as Nanos;
            let free = &mut self.free[link.number];
            let start = now.saturating_sub(time_of(network.burst)).max(*free);
            *free = start.saturating_add(time_of((frame.payload + HEADER_BYTES).into()));
            // The latency is that of a small message, and so has the time of the headers in it.
            frame.tail = frame.tail.max(start.saturating_add(time_of(frame.payload.into())));
            head = now.max(start);
            if frame.passed > 0 {
                self.longest_merge_queue = self.longest_merge_queue.max(head - now);
            }
            frame.passed += 1;
        }
        let arrival = frame.tail.saturating_add(network.latency.max(MIN_FLIGHT_NANOS));
        let stream = &mut self.streams[frame.route as usize];
        stream.last_arrival = stream.last_arrival.saturating_add(1).max(arrival);
        let arrival = stream.last_arrival;
        while let Some(message) = stream.messages.front().filter(|it| it.byte <= frame.last_byte) {
            // The messages of one frame are handled in their order.
            stream.last_arrival = stream.last_arrival.saturating_add(1);
            let time = stream.last_arrival.saturating_add(message.excess);
            self.landings.push_back(Landing { hop: message.hop, time });
            stream.messages.pop_front();
        }
        self.schedule(arrival, Event::Arrives(frame));
    }

    fn receive(&mut self, now: Nanos, frame: Frame) {
        let back = frame.route ^ 1;
        let stream = &mut self.streams[frame.route as usize];
        stream.received = stream.received.max(frame.last_byte);
        stream.untold_segments += u32::from(frame.payload > 0);
        let own = &mut self.streams[back as usize];
        own.acknowledge(now, frame.acknowledges);
        if (own.accepted - own.acknowledged) as f64 <= WRITABLE_SHARE * own.buffer_bytes() {
            own.fill_buffer();
        }
        while let Some(send) = own.blocked.front().filter(|send| send.byte <= own.accepted) {
            self.landings.push_back(Landing { hop: send.hop, time: now });
            own.blocked.pop_front();
        }
        self.send(now, back);
        if self.streams[frame.route as usize].untold_segments >= SEGMENTS_PER_ACKNOWLEDGEMENT {
            self.emit(now, back, 0);
        }
    }
}

impl Stream {
    fn buffer_bytes(&self) -> f64 {
        (WINDOWS_PER_BUFFER * f64::from(self.window.segments * SEGMENT_BYTES)).min(MAX_WINDOW_BYTES)
    }

    fn fill_buffer(&mut self) {
        let end = self.acknowledged + self.buffer_bytes() as u64;
        self.accepted = self.accepted.max(end.min(self.written));
    }

    /// The payload of a segment that may go now.
    fn next_segment(&mut self, now: Nanos) -> Option<u32> {
        let payload = (self.accepted - self.sent).min(SEGMENT_BYTES.into());
        if payload == 0 || self.in_flight.len() >= self.window.segments as usize {
            return None;
        }
        self.sent += payload;
        self.last_sent = now;
        self.in_flight.push_back(SentSegment { last_byte: self.sent, time: now });
        Some(payload as u32)
    }

    fn acknowledge(&mut self, time: Nanos, arrived: u64) {
        let count = self.in_flight.partition_point(|segment| segment.last_byte <= arrived);
        let Some(last) = self.in_flight.drain(..count).next_back() else { return };
        self.acknowledged = arrived;
        self.window.acknowledge(&Acknowledgement {
            time,
            segments: count as u32,
            round_trip: time.saturating_sub(last.time).max(0),
            arrived,
            sent: self.sent,
        });
    }
}
