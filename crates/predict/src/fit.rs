//! The network that a run was recorded on, fitted to its messages.
//!
//! The latency `L` is the lower quartile of the times of the small messages that calls waited for. The
//! time of a byte, `G`, is the largest at which hardly any message would have arrived later than the
//! call that completed it returned.

use std::cmp::Ordering;

use laggard_model::Nanos;
use laggard_statistics::quantile;

use crate::engine::{self, NEVER, Timing};
use crate::graph::{Graph, Hop, Node, PacketKind};
use crate::network::NetworkModel;
use crate::protocol::{Protocol, SMALL_MESSAGE_BYTES};
use crate::timing::Calibration;

const SMALL_BYTES: f32 = SMALL_MESSAGE_BYTES as f32;
/// A call waited for a message if it lasted at least this share of the message's time.
const MIN_AWAITED_SHARE: f64 = 0.2;
/// The bounds of the search for the nanoseconds of a byte: 1 TB/s and 100 kB/s.
const MIN_PER_BYTE: f64 = 1e-3;
const MAX_PER_BYTE: f64 = 1e4;
/// They find it to 0.4%.
const BISECTIONS: usize = 12;
/// The link is as slow as it can be without this share of its time contradicting the recording.
const MAX_CONTRADICTED_SHARE: f64 = 0.01;
/// Time on links adds this share to a misfit, so that messages which nobody waited for are not taken
/// to have arrived just in time.
const OCCUPANCY_WEIGHT: f64 = 0.03;
/// A burst is one more parameter, so it must fit better by this factor.
const BURST_PENALTY: f64 = 1.1;
/// The bursts that are tried: those of the usual token buckets.
const BURST_BYTES: [f64; 3] = [8_192.0, 16_384.0, 32_768.0];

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
            Hop::Drain => return NEVER,
            Hop::AwaitProgress { .. }
                if progress_time > start && progress_time <= self.graph.deadlines[hop] =>
            {
                *path = LastPath { latencies: 0, ..*path };
                return progress_time;
            }
            Hop::AwaitProgress { .. } => {}
            Hop::Rounds { latencies, bytes } => {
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
}

/// `tries_bursts` asks for a closer fit, at four times the cost.
pub(crate) fn fit(graph: &Graph, protocol: Protocol, tries_bursts: bool) -> Fit {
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
        ..NetworkModel::default()
    };
    Fit {
        network: with_bandwidth(graph, network, tries_bursts),
        has_latency: latency.is_some(),
        mean_trip: (latencies > 0.0).then(|| time / latencies),
        awaited_messages: messages.len() as u64,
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

/// The network with the bandwidth that best explains the calls' times.
fn with_bandwidth(graph: &Graph, network: NetworkModel, tries_bursts: bool) -> NetworkModel {
    let largest = graph.hops.iter().map(Hop::bytes).fold(0.0, f32::max);
    if largest <= SMALL_BYTES {
        return network;
    }
    let mut best = network.clone();
    let mut least_misfit = misfit(graph, &network);
    let bursts = BURST_BYTES
        .into_iter()
        .filter(|&burst| tries_bursts && network.starts_slowly && burst < largest.into());
    for burst in [0.0].into_iter().chain(bursts) {
        let Some(tried) = slowest(graph, NetworkModel { burst, ..network.clone() }) else {
            continue;
        };
        let misfit = misfit(graph, &tried) * if burst > 0.0 { BURST_PENALTY } else { 1.0 };
        if misfit < least_misfit {
            least_misfit = misfit;
            best = tried;
        }
    }
    best
}

/// The network with the lowest bandwidth that the recording allows, if it sets a bound.
fn slowest(graph: &Graph, network: NetworkModel) -> Option<NetworkModel> {
    let contradicted_share = |per_byte: f64| {
        let tried = Calibration::new(graph, &NetworkModel { per_byte, ..network.clone() });
        contradicted_time(&tried) / tried.occupancy.max(1.0)
    };
    // Some messages contradict the model at any bandwidth.
    let allowed = contradicted_share(MIN_PER_BYTE) + MAX_CONTRADICTED_SHARE;
    let mut low = MIN_PER_BYTE;
    let mut high = MAX_PER_BYTE;
    for _ in 0..BISECTIONS {
        let middle = (low * high).sqrt();
        if contradicted_share(middle) > allowed {
            high = middle;
        } else {
            low = middle;
        }
    }
    (low > MIN_PER_BYTE && high < MAX_PER_BYTE).then_some(NetworkModel { per_byte: low, ..network })
}

/// The time on links that the model has, and that the recording has no room for.
fn contradicted_time(calibration: &Calibration) -> f64 {
    calibration.hop_residuals.iter().map(|residual| residual.link.max(0) as f64).sum()
}

/// The time that a network leaves unexplained.
fn misfit(graph: &Graph, network: &NetworkModel) -> f64 {
    let calibration = Calibration::new(graph, network);
    let steps = calibration.step_residuals.iter().zip(&graph.predecessor_counts);
    let after_hops: f64 = steps.filter(|&(_, &hops)| hops > 0).map(|(&time, _)| time as f64).sum();
    after_hops + contradicted_time(&calibration) + OCCUPANCY_WEIGHT * calibration.occupancy
}
