//! The network that a run was recorded on, fitted to its messages.

use std::cmp::Ordering;

use laggard_model::Nanos;

use super::engine::{self, NEVER, Timing};
use super::graph::{Cargo, Graph, Hop, Node};
use super::network::Network;
use super::protocol::{Protocol, quantile};
use super::timing::{Calibration, recorded_work};

/// Messages up to this size show the latency.
const SMALL: f32 = 1_024.0;
/// A call waited for a message if it lasted at least this share of the message's way.
const WAITED: f64 = 0.2;
/// The bounds of the search for the time of a byte, in nanoseconds, and its number of halvings.
const PER_BYTE: [f64; 2] = [1e-3, 1e4];
const HALVINGS: usize = 12;
/// The link is as slow as it can be without this share of its time contradicting the recording.
const CONTRADICTED: f64 = 0.01;
/// The bursts that are tried, in bytes.
const BURSTS: [f64; 3] = [8_192.0, 16_384.0, 32_768.0];

/// The way by which the last news reached a node, since it left a step.
#[derive(Clone, Copy, Default)]
struct Way {
    latencies: u32,
    /// Whether this or any other way to the node had a large message or a handshake.
    is_heavy: bool,
    /// Whether its last flight went from a higher host to a lower one.
    is_down: bool,
    connects: bool,
}

struct Sample {
    way: Way,
    /// From the last thing that had to happen first, until the call that needed it returned.
    time: Nanos,
    was_awaited: bool,
}

/// A pass on a network that takes no time, so that what remains of each call is its messages' time.
struct Survey<'a> {
    graph: &'a Graph,
    ways: Vec<Way>,
    /// For each route, whether it has been used; empty unless connections are made.
    connected: Vec<bool>,
    samples: Vec<Sample>,
}

impl Timing for Survey<'_> {
    fn work(&self, step: Node) -> Nanos {
        recorded_work(self.graph, step)
    }

    fn leave(&mut self, step: Node, enter: Nanos, ready: Nanos) -> Nanos {
        let (leave, way) = (self.graph.step(step).leave, self.ways[step as usize]);
        if ready != NEVER && way.latencies > 0 && !way.connects {
            let time = leave - ready;
            let was_awaited = (leave - enter) as f64 >= WAITED * time as f64;
            self.samples.push(Sample { way, time, was_awaited });
        }
        leave
    }

    fn end(&mut self, hop: usize, start: Nanos, heeded: Nanos) -> Nanos {
        let way = &mut self.ways[self.graph.steps.len() + hop];
        match self.graph.hops[hop] {
            Hop::Join => {}
            Hop::Drain => return NEVER,
            Hop::Heed { .. } if heeded > start && heeded <= self.graph.deadlines[hop] => {
                *way = Way { latencies: 0, ..*way };
                return heeded;
            }
            Hop::Heed { .. } => {}
            Hop::Rounds { latencies, bytes } => {
                way.latencies += latencies;
                way.is_heavy |= bytes > SMALL;
            }
            Hop::Flight { route, bytes, cargo } => {
                let hosts = self.graph.routes[route as usize];
                let connected = self.connected.get_mut(route as usize);
                way.connects |= connected.is_some_and(|it| !std::mem::replace(it, true));
                way.latencies += 1;
                way.is_heavy |= bytes > SMALL || cargo == Cargo::Request;
                way.is_down = hosts.from > hosts.to;
            }
        }
        start
    }

    fn follows(&mut self, from: Node, to: Node, order: Ordering) {
        let is_hop = self.graph.hop_index(from).is_some();
        let way = if is_hop { self.ways[from as usize] } else { Way::default() };
        let known = &mut self.ways[to as usize];
        let is_last = order.then(way.latencies.cmp(&known.latencies)).is_gt();
        let is_heavy = way.is_heavy || known.is_heavy;
        *known = Way { is_heavy, ..if is_last { way } else { *known } };
    }
}

/// What the messages of a run show of its network.
#[derive(Clone, Default)]
pub(super) struct Fit {
    pub network: Network,
    /// Whether small messages or the kernel showed the latency. If not, the latency counts as 0.
    pub has_latency: bool,
    /// The mean time of the messages that were waited for, for each latency in them, and their
    /// number.
    pub delivery: Option<(f64, u64)>,
}

/// `tries_bursts` asks for a closer fit, at four times the cost.
pub(super) fn fit(graph: &Graph, protocol: Protocol, tries_bursts: bool) -> Fit {
    let connected = vec![false; if protocol.is_tcp { graph.routes.len() } else { 0 }];
    let ways = vec![Way::default(); graph.needs.len()];
    let mut survey = Survey { graph, ways, connected, samples: Vec::new() };
    engine::run(graph, &mut survey);
    let mut samples = survey.samples;

    let latency = latency(&samples).or(protocol.kernel_latency);
    samples.retain(|sample| sample.was_awaited);
    let latencies: f64 = samples.iter().map(|sample| f64::from(sample.way.latencies)).sum();
    let time: f64 = samples.iter().map(|sample| sample.time as f64).sum();
    let network = Network {
        latency: latency.unwrap_or(0),
        starts_slowly: protocol.is_tcp,

        ..Network::default()
    };
    Fit {
        network: with_bandwidth(graph, network, tries_bursts),
        has_latency: latency.is_some(),
        delivery: (latencies > 0.0).then(|| (time / latencies, samples.len() as u64)),
    }
}

/// The mean over both directions, so that an error of the clocks cancels out.
fn latency(samples: &[Sample]) -> Option<Nanos> {
    let in_direction = |is_down: bool| {
        let each = |sample: &Sample| sample.time / Nanos::from(sample.way.latencies);
        let own = samples.iter().filter(|sample| sample.way.is_down == is_down);
        let shows = |sample: &&Sample| sample.was_awaited && !sample.way.is_heavy;
        let mut times: Vec<_> = own.clone().filter(shows).map(each).collect();
        let usual = quantile(&mut times, 0.25)?;
        // If other messages were as quick, these only queued behind them, or were preempted.
        let as_quick = own.filter(|sample| !shows(sample) && each(sample) <= usual + usual / 4);
        let mut others: Vec<_> = as_quick.map(each).collect();
        let is_shown = others.len() <= 2 * times.len();
        times.append(&mut others);
        quantile(&mut times, 0.25).filter(|_| is_shown).map(|time| time.min(usual))
    };
    match [false, true].map(in_direction) {
        [Some(up), Some(down)] => Some(up.midpoint(down)),
        [up, down] => up.or(down),
    }
}

/// The network with the bandwidth that best explains the calls' times.
fn with_bandwidth(graph: &Graph, network: Network, tries_bursts: bool) -> Network {
    let size = |hop: &Hop| match *hop {
        Hop::Flight { bytes, .. } | Hop::Rounds { bytes, .. } => bytes,
        _ => 0.0,
    };
    let largest = graph.hops.iter().map(size).fold(0.0, f32::max);
    if largest <= SMALL {
        return network;
    }
    let contradicted =
        |one: &Calibration| one.reliefs.iter().map(|r| r.link.max(0) as f64).sum::<f64>();
    let slowest = |burst: f64| {
        let share = |per_byte: f64| {
            let tried = Calibration::new(graph, &Network { per_byte, burst, ..network.clone() });
            contradicted(&tried) / tried.occupancy.max(1.0)
        };
        // Some messages contradict the model at any bandwidth.
        let [mut low, mut high] = PER_BYTE;
        let allowed = share(low) + CONTRADICTED;
        for _ in 0..HALVINGS {
            let per_byte = (low * high).sqrt();
            *if share(per_byte) > allowed { &mut high } else { &mut low } = per_byte;
        }
        let is_found = low > PER_BYTE[0] && high < PER_BYTE[1];
        is_found.then(|| Network { per_byte: low, burst, ..network.clone() })
    };
    // The time left unexplained. Time on links counts a little too, so that messages which nobody
    // waited for are not taken to have arrived just in time.
    let misfit = |network: &Network| {
        let one = Calibration::new(graph, network);
        let waiting = one.residuals.iter().zip(&graph.needs).filter(|step| *step.1 > 0);
        waiting.map(|step| *step.0 as f64).sum::<f64>() + contradicted(&one) + 0.03 * one.occupancy
    };
    let mut best = (misfit(&network), network.clone());
    let bursts = BURSTS
        .into_iter()
        .filter(|&burst| tries_bursts && network.starts_slowly && burst < largest.into());
    for burst in [0.0].into_iter().chain(bursts) {
        let Some(tried) = slowest(burst) else { continue };
        // A burst must earn its place.
        let misfit = misfit(&tried) * if burst > 0.0 { 1.1 } else { 1.0 };
        if misfit < best.0 {
            best = (misfit, tried);
        }
    }
    best.1
}
