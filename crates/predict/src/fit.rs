//! The network that a run was recorded on, fitted to its messages.
//!
//! The latency `L` is the lower quartile of the times of the small messages that calls waited for.
//! `bandwidth` finds the time of a byte.

use std::cmp::Ordering;

use laggard_model::{Nanos, Run};
use laggard_statistics::quantile;

use crate::bandwidth::{self, BandwidthFit, Doubt};
use crate::engine::{self, NEVER, Timing};
use crate::graph::{Graph, Hop, Node, PacketKind};
use crate::network::NetworkModel;
use crate::protocol::{Protocol, SMALL_MESSAGE_BYTES};

const SMALL_BYTES: f32 = SMALL_MESSAGE_BYTES as f32;
/// A call waited for a message if it lasted at least this share of the message's time.
const MIN_AWAITED_SHARE: f64 = 0.2;

/// The chain of hops through which a node's latest predecessor came, since it left a step.
#[derive(Clone, Copy, Default)]
struct LastPath {
    latencies: u32,
    /// Whether this or any other path to the node had a large message or a handshake.
    is_heavy: bool,
    /// Whether its last flight went from a higher host to a lower one.
    is_down: bool,
    /// Whether one of its flights had to open its connection.
    connects: bool,
}

struct MessageTime {
    path: LastPath,
    /// From the last thing that had to happen first, until the call that needed it returned.
    time: Nanos,
    was_awaited: bool,
}

/// A pass on a network that takes no time, so that what remains of each call is its messages' time.
struct Survey<'a> {
    graph: &'a Graph,
    paths: Vec<LastPath>,
    /// For each route, whether it has been used; empty unless connections are made.
    connected: Vec<bool>,
    messages: Vec<MessageTime>,
}

impl Timing for Survey<'_> {
    fn work(&self, step: Node) -> Nanos {
        self.graph.recorded_work(step)
    }

    fn leave(&mut self, step: Node, enter: Nanos, ready: Nanos) -> Nanos {
        let leave = self.graph.step(step).leave;
        let path = self.paths[step as usize];
        if ready != NEVER && path.latencies > 0 && !path.connects {
            let time = leave - ready;
            let was_awaited = (leave - enter) as f64 >= MIN_AWAITED_SHARE * time as f64;
            self.messages.push(MessageTime { path, time, was_awaited });
        }
        leave
    }

    fn end(&mut self, hop: usize, start: Nanos, progress_time: Nanos) -> Nanos {
        let path = &mut self.paths[self.graph.steps.len() + hop];
        match self.graph.hops[hop] {
            Hop::Join => {}
            Hop::Obstruction { length, .. } => {
                *path = LastPath { latencies: 0, ..*path };
                return start + length as Nanos;
            }
            Hop::Drain | Hop::Buffered { .. } => return NEVER,
            Hop::AwaitProgress { .. }
                if progress_time > start && progress_time <= self.graph.deadlines[hop] =>
            {
                *path = LastPath { latencies: 0, ..*path };
                return progress_time;
            }
            Hop::AwaitProgress { .. } => {}
            Hop::Rounds { latencies, bytes, .. } => {
                path.latencies += latencies;
                path.is_heavy |= bytes > SMALL_BYTES;
            }
            Hop::Flight { route, bytes, kind } => {
                let hosts = self.graph.routes[route as usize];
                let connected = self.connected.get_mut(route as usize);
                path.connects |= connected.is_some_and(|it| !std::mem::replace(it, true));
                path.latencies += 1;
                path.is_heavy |= bytes > SMALL_BYTES || kind == PacketKind::Request;
                path.is_down = hosts.from > hosts.to;
            }
        }
        start
    }

    fn follows(&mut self, from: Node, to: Node, order: Ordering) {
        let is_hop = self.graph.hop_index(from).is_some();
        let path = if is_hop { self.paths[from as usize] } else { LastPath::default() };
        let known = &mut self.paths[to as usize];
        let is_last = order.then(path.latencies.cmp(&known.latencies)).is_gt();
        let is_heavy = path.is_heavy || known.is_heavy;
        *known = LastPath { is_heavy, ..if is_last { path } else { *known } };
    }
}

/// What the messages of a run show of its network.
#[derive(Clone, Default)]
pub(crate) struct Fit {
    pub network: NetworkModel,
    /// Whether small messages or the kernel showed the latency. If not, the latency counts as 0.
    pub has_latency: bool,
    /// The mean time of the messages that were waited for, for each latency in them.
    pub mean_trip: Option<f64>,
    /// Their number.
    pub awaited_messages: u64,
    pub doubt: Option<Doubt>,
    /// Other networks that explain the run about as well.
    pub alternatives: Vec<NetworkModel>,
}

/// The network, as far as a change to the work depends on it.
pub(crate) fn roughly(graph: &Graph, protocol: Protocol) -> NetworkModel {
    bandwidth::roughly(graph, without_bandwidth(graph, protocol, NetworkModel::default()).network)
}

/// `fabric` has what is known of the network beforehand.
pub(crate) fn closely(graph: &Graph, protocol: Protocol, fabric: NetworkModel, run: &Run) -> Fit {
    let fit = without_bandwidth(graph, protocol, fabric);
    let BandwidthFit { network, doubt, alternatives } = bandwidth::closely(graph, fit.network, run);
    Fit { network, doubt, alternatives, ..fit }
}

fn without_bandwidth(graph: &Graph, protocol: Protocol, fabric: NetworkModel) -> Fit {
    let connected = vec![false; if protocol.is_tcp { graph.routes.len() } else { 0 }];
    let paths = vec![LastPath::default(); graph.predecessor_counts.len()];
    let mut survey = Survey { graph, paths, connected, messages: Vec::new() };
    engine::run(graph, &mut survey);
    let mut messages = survey.messages;

    let latency = latency(&messages).or(protocol.kernel_latency);
    messages.retain(|message| message.was_awaited);
    let latencies: f64 = messages.iter().map(|message| f64::from(message.path.latencies)).sum();
    let time: f64 = messages.iter().map(|message| message.time as f64).sum();
    let network = NetworkModel {
        latency: latency.unwrap_or(0),
        starts_slowly: protocol.is_tcp,
        goes_by_frames: protocol.goes_by_frames,
        ..fabric
    };
    Fit {
        network,
        has_latency: latency.is_some(),
        mean_trip: (latencies > 0.0).then(|| time / latencies),
        awaited_messages: messages.len() as u64,
        ..Fit::default()
    }
}

/// The mean over both directions, so that an error of the clocks cancels out.
fn latency(messages: &[MessageTime]) -> Option<Nanos> {
    match [false, true].map(|is_down| latency_in_direction(messages, is_down)) {
        [Some(up), Some(down)] => Some(up.midpoint(down)),
        [up, down] => up.or(down),
    }
}

fn latency_in_direction(messages: &[MessageTime], is_down: bool) -> Option<Nanos> {
    // The time of one trip, for the small messages that were waited for and for all others.
    let mut telling = Vec::new();
    let mut others = Vec::new();
    for message in messages.iter().filter(|message| message.path.is_down == is_down) {
        let is_telling = message.was_awaited && !message.path.is_heavy;
        let list = if is_telling { &mut telling } else { &mut others };
        list.push(message.time / Nanos::from(message.path.latencies));
    }
    let usual = quantile(&mut telling, 0.25)?;
    // If far more other messages were as quick, these only queued behind them, or were preempted.
    others.retain(|&time| time <= usual + usual / 4);
    if others.len() > 2 * telling.len() {
        return None;
    }
    telling.append(&mut others);
    quantile(&mut telling, 0.25).map(|time| time.min(usual))
}
