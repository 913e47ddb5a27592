//! Records the signs of congestion, and the governor's account.

use std::time::{Duration, Instant, UNIX_EPOCH};

use laggard_format::chunk::{self, Kind};
use laggard_format::network::{Connection, Governed, Signals};
use laggard_host::{Machine, Port, Socket};

use super::{governor, sockets};

/// The most connections of a rank that are followed.
const MAX_CONNECTIONS: usize = 16;

/// The background thread's state for this.
pub struct SignalReader {
    started: Instant,
    /// The ages at which the connections and the ports are next read.
    due: Duration,
    ports_due: Duration,
    cursor: u64,
    /// Each with the bytes that it had delivered.
    connections: Vec<(Socket, u64)>,
    is_partial: bool,
    ports: Option<(Machine, Vec<Port>)>,
    governed: Option<Governed>,
}

impl SignalReader {
    /// One rank of a node reads the ports of its `fabric`.
    pub fn new(fabric: Option<Machine>) -> SignalReader {
        let ports = fabric.map(|machine| {
            let ports = machine.fabric_ports();
            (machine, ports)
        });
        SignalReader {
            started: Instant::now(),
            due: Duration::ZERO,
            ports_due: Duration::ZERO,
            cursor: 0,
            connections: Vec::new(),
            is_partial: false,
            ports,
            governed: None,
        }
    }

    /// Appends the chunks that are due. The longer a run gets, the rarer they are.
    pub fn turn(&mut self, is_last: bool, out: &mut Vec<u8>) {
        let age = self.started.elapsed();
        if age < self.due && !is_last {
            return;
        }
        self.due = age + age / 100;
        let mut signals = Signals { connections: self.read_connections(), ..Signals::default() };
        if let Some((machine, ports)) =
            self.ports.as_ref().filter(|_| is_last || age >= self.ports_due)
        {
            self.ports_due = age + age.min(Duration::from_secs(5)).max(age / 30);
            for port in ports {
                match port.stalled_seconds(machine) {
                    Some(seconds) => {
                        signals.ports.push((port.name.clone(), (seconds * 1e6) as u64))
                    }
                    None => signals.stopped_ports.push(port.name.clone()),
                }
            }
        }
        if signals != Signals::default() {
            signals.time = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
            signals.is_partial = self.is_partial;
            chunk::put(out, Kind::Signals, 0, &chunk::to_json(&signals));
        }
        let governed = governor::account();
        if std::mem::replace(&mut self.governed, governed) != governed {
            chunk::put(out, Kind::Governed, 0, &chunk::to_json(&governed));
        }
    }

    fn read_connections(&mut self) -> Vec<Connection> {
        self.connections
            .extend(sockets::since(&mut self.cursor).into_iter().map(|socket| (socket, 0)));
        let mut read = Vec::new();
        let mut seen = 0;
        self.connections.retain_mut(|(socket, delivered)| {
            if seen >= MAX_CONNECTIONS {
                return true;
            }
            let Some(state) = socket.state() else { return false };
            seen += 1;
            let has_sent = std::mem::replace(delivered, state.delivered) != state.delivered;
            read.extend(state.least_round_trip_us.filter(|_| has_sent).map(|least| Connection {
                id: socket.cookie,
                round_trip: state.round_trip_us,
                least_round_trip: least,
                delivered: state.delivered,
                busy: state.busy_us.saturating_sub(state.window_limited_us),
                in_flight: state.segments_in_flight,
                delivery_rate: state.delivery_rate,
            }));
            true
        });
        self.is_partial = self.connections.len() > seen;
        if self.is_partial {
            // Those that are silent make room for others.
            let is_silent = |socket: &Socket| read.iter().all(|read| read.id != socket.cookie);
            let silent: Vec<_> =
                self.connections.extract_if(..seen, |(socket, _)| is_silent(socket)).collect();
            self.connections.extend(silent);
        }
        read
    }
}
