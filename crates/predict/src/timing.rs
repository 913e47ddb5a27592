//! The lengths of steps and hops: as recorded, and after a change.

use std::borrow::Cow;

use laggard_analysis::WaitKind;
use laggard_model::{Nanos, column, prefetch};
use laggard_statistics::quantile;

use crate::crowding::{CrowdedStep, LinkUsage};
use crate::engine::{self, NEVER, Timing};
use crate::graph::{
    FRUITLESS, Graph, Hop, KEEPS_POLLING, LOCAL_WORK, MPI, Node, PacketKind, RECEIVES, SENDS,
};
use crate::links::{Links, OVERTAKES};
use crate::network::NetworkModel;
use crate::tcp::{Connections, FIRST_WINDOW_BYTES, Landing};

/// An answer can have queued only if that left its data this share of their time on the link.
const MIN_DATA_TIME_SHARE: f64 = 0.8;
/// And only if it queued for longer than that time over this.
const DATA_TO_QUEUEING_RATIO: Nanos = 8;

/// The two parts of the time of a [`Hop::Rounds`].
struct RoundsTime {
    link: Nanos,
    flight: Nanos,
}

impl RoundsTime {
    #[inline]
    fn new(network: &NetworkModel, latencies: u32, bytes: f32, loads_fabric: bool) -> Self {
        let per_byte = if loads_fabric {
            network.per_byte_across_fabric()
        } else {
            network.slowest_per_byte()
        };
        RoundsTime {
            link: (f64::from(bytes) * per_byte) as Nanos,
            flight: network.latency.saturating_mul(latencies.into()),
        }
    }
}

/// `r(h)`: how much sooner than in the model a hop must end to agree with the recording.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HopResidual {
    /// Taken off its time on the link, which benefits those behind it too.
    pub link: Nanos,
    /// Taken off its arrival. A hop that awaits progress has some if the recording shows that the
    /// message went on without a call of that rank, and then it does not wait in a replay either.
    pub rest: Nanos,
}

/// By how much the recording differs from the model on the recorded network.
pub(crate) struct Calibration {
    pub network: NetworkModel,
    /// `r(i)`: for each step, how long it went on after its enter and its hops.
    pub step_residuals: Vec<Nanos>,
    /// For each hop.
    pub hop_residuals: Vec<HopResidual>,
    /// The steps whose residual was partly spent behind other traffic on their host's links.
    /// That part changes with the bandwidth.
    pub crowded: Vec<CrowdedStep>,
    /// The time that all hops would spend on links, without their residuals.
    pub occupancy: f64,
    /// By how much messages would have arrived before tests that found them missing.
    pub too_early: f64,
    /// See [`Connections::longest_merge_queue`].
    pub longest_merge_queue: Nanos,
}

/// The pass that is held to the recorded times.
struct Calibrating<'a> {
    graph: &'a Graph,
    network: &'a NetworkModel,
    links: Links<'a>,
    connections: Option<Connections<'a>>,
    link_usage: LinkUsage,
    /// For each hop, if any test failed.
    ends: Vec<Nanos>,
    result: Calibration,
}

impl Calibration {
    pub fn new(graph: &Graph, network: &NetworkModel) -> Self {
        let result = Calibration {
            network: network.clone(),
            step_residuals: column::filled(0, graph.steps.len()),
            hop_residuals: column::filled(HopResidual::default(), graph.hops.len()),
            crowded: Vec::new(),
            occupancy: 0.0,
            too_early: 0.0,
            longest_merge_queue: 0,
        };
        let mut recorded = Calibrating {
            graph,
            network,
            links: Links::new(graph, network),
            connections: Connections::if_needed(graph, network),
            link_usage: LinkUsage::default(),
            ends: vec![NEVER; if graph.missed.is_empty() { 0 } else { graph.hops.len() }],
            result,
        };
        engine::run(graph, &mut recorded);
        let Calibrating { link_usage, connections, ends, mut result, .. } = recorded;
        result.longest_merge_queue = connections.map_or(0, |all| all.longest_merge_queue);
        for of_test in graph.missed.chunk_by(|a, b| a.test == b.test) {
            let last = of_test.iter().map(|missed| ends[missed.hop as usize]).max();
            if let Some(last) = last.filter(|&last| last != NEVER) {
                result.too_early += (graph.step(of_test[0].test).enter - last).max(0) as f64;
            }
        }
        result.crowded = link_usage.crowded_steps(graph, &result.step_residuals);
        result
    }

    /// The same without the residuals of large messages, which then take the model's time alone.
    pub fn without_transfers(mut self, graph: &Graph) -> Calibration {
        let needs_calls = self.progress_needs_calls(graph);
        // For each node, the most time on links that a chain of hops has before it. Hops are made in order.
        let mut link_times = vec![0; graph.predecessor_counts.len()];
        for (index, (hop, residual)) in graph.hops.iter().zip(&mut self.hop_residuals).enumerate() {
            let node = graph.steps.len() + index;
            let bytes = match *hop {
                Hop::Buffered { flight, .. } => graph.hops[flight as usize].bytes(),
                _ => hop.bytes(),
            };
            if bytes > FIRST_WINDOW_BYTES as f32 {
                link_times[node] += (f64::from(bytes) * self.network.slowest_per_byte()) as Nanos;
            }
            let time = link_times[node];
            let is_dropped = match hop {
                Hop::AwaitProgress { .. } => needs_calls,
                Hop::Flight { kind: PacketKind::Request | PacketKind::Answer, .. } => true,
                _ => time > 0,
            };
            if is_dropped {
                residual.rest = 0;
            }
            for &next in graph.successors(node as Node) {
                let known = &mut link_times[next as usize];
                *known =
                    if graph.hop_index(next).is_some() { time.max(*known) } else { *known + time };
            }
        }
        let heavy = |&(step, _): &(usize, &mut Nanos)| {
            link_times[step] > 0 && !graph.steps[step].is(LOCAL_WORK)
        };
        let mut all: Vec<_> = self.step_residuals.iter_mut().enumerate().filter(heavy).collect();
        let mut values: Vec<_> = all.iter().map(|(_, residual)| **residual).collect();
        let usual = quantile(&mut values, 0.25).unwrap_or(0);
        for (step, residual) in &mut all {
            **residual = (**residual - link_times[*step]).max(usual).min(**residual);
        }
        self
    }

    /// Whether most handshakes went on only in calls, as they do without a thread for progress.
    fn progress_needs_calls(&self, graph: &Graph) -> bool {
        let hops = graph.hops.iter().zip(&self.hop_residuals);
        let waits = hops.filter(|(hop, _)| matches!(hop, Hop::AwaitProgress { .. }));
        waits.map(|(_, residual)| if residual.rest > 0 { -1 } else { 1 }).sum::<i64>() >= 0
    }

    /// By how much flights would have arrived after the calls that they ended.
    pub fn late_flights(&self, graph: &Graph) -> f64 {
        let hops = graph.hops.iter().zip(&self.hop_residuals);
        let flights = hops.filter(|(hop, _)| matches!(hop, Hop::Flight { .. }));
        flights.map(|(_, residual)| residual.rest as f64).sum()
    }
}

impl Timing for Calibrating<'_> {
    #[inline]
    fn work(&self, step: Node) -> Nanos {
        self.graph.recorded_work(step)
    }

    #[inline]
    fn leave(&mut self, step: Node, enter: Nanos, ready: Nanos) -> Nanos {
        let leave = self.graph.step(step).leave;
        self.result.step_residuals[step as usize] = leave - enter.max(ready);
        leave
    }

    #[inline]
    fn launch(&mut self, hop: usize, start: Nanos) -> bool {
        self.connections.as_mut().is_some_and(|all| all.launch(hop, start))
    }

    #[inline]
    fn next_landing(&mut self, until: Nanos) -> Option<Landing> {
        let Landing { hop, time } = self.connections.as_mut()?.next_landing(until)?;
        Some(Landing { hop, time: self.hold_to_deadline(hop, time) })
    }

    #[inline]
    fn end(&mut self, hop: usize, start: Nanos, progress_time: Nanos) -> Nanos {
        let deadline = self.graph.deadlines[hop];
        let residual = &mut self.result.hop_residuals[hop];
        let lateness = |end: Nanos| end.saturating_sub(deadline).max(0);
        let end = match self.graph.hops[hop] {
            Hop::Join | Hop::Buffered { .. } => start,
            Hop::Obstruction { length, .. } => start + length as Nanos,
            Hop::AwaitProgress { .. } => {
                residual.rest = lateness(progress_time);
                return if residual.rest > 0 { start } else { progress_time };
            }
            Hop::Drain => start - self.network.latency,
            Hop::Rounds { latencies, bytes, loads_fabric } => {
                let RoundsTime { link, flight } =
                    RoundsTime::new(self.network, latencies, bytes, loads_fabric);
                let end = start.saturating_add(link).saturating_add(flight);
                residual.link = lateness(end).min(link);
                self.result.occupancy += link as f64;
                end - residual.link
            }
            Hop::Flight { route, bytes, kind } => {
                let mut occupancy = 0;
                let arrival = self.links.plan_and_book(start, route, bytes.into(), kind, |plan| {
                    // An answer that gets behind data makes an exchange take turns, and keeps it so.
                    // That hangs on microseconds, so it is replayed only where it happened.
                    if kind == PacketKind::Answer {
                        let data = (MIN_DATA_TIME_SHARE
                            * f64::from(bytes)
                            * self.network.slowest_per_byte())
                            as Nanos;
                        let is_held = plan.queued > data / DATA_TO_QUEUEING_RATIO
                            && lateness(plan.arrival + data) == 0;
                        residual.link = if is_held { 0 } else { OVERTAKES };
                        return residual.link;
                    }
                    self.result.occupancy += plan.occupancy as f64;
                    residual.link = lateness(plan.arrival).min(plan.own_delay);
                    occupancy = plan.own_delay - residual.link;
                    residual.link
                });
                self.link_usage
                    .add(self.graph.routes[route as usize], arrival - occupancy..arrival);
                arrival
            }
        };
        self.hold_to_deadline(hop, end)
    }
}

impl Calibrating<'_> {
    #[inline]
    fn hold_to_deadline(&mut self, hop: usize, end: Nanos) -> Nanos {
        let rest = end.saturating_sub(self.graph.deadlines[hop]).max(0);
        self.result.hop_residuals[hop].rest = rest;
        if let Some(noted) = self.ends.get_mut(hop) {
            *noted = end;
        }
        end - rest
    }
}

/// What a replay changes. Times are nanoseconds.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    pub network: NetworkModel,
    /// For each step, the new work before it.
    pub work: Option<Vec<Nanos>>,
    /// Added to every MPI call.
    pub overhead: Nanos,
    /// Added to a sender's and a receiver's own time, but not to the latency, which includes them.
    pub send_overhead: Nanos,
    pub receive_overhead: Nanos,
    /// The network takes no time at all. What the library does on a rank's own CPU stays.
    pub is_ideal: bool,
    /// The [obstructions](WaitKind::is_obstruction) that no longer occur.
    pub cured: Vec<WaitKind>,
}

/// The pass that runs freely.
struct Replaying<'a> {
    graph: &'a Graph,
    calibration: &'a Calibration,
    step_residuals: &'a [Nanos],
    changes: &'a Changes,
    links: Links<'a>,
    connections: Option<Connections<'a>>,
}

impl Changes {
    pub fn none(calibration: &Calibration) -> Self {
        Changes { network: calibration.network.clone(), ..Changes::default() }
    }

    /// When each lane would end.
    pub fn replay(&self, graph: &Graph, calibration: &Calibration) -> Vec<Nanos> {
        self.outcome(graph, calibration).ends
    }

    pub fn outcome(&self, graph: &Graph, calibration: &Calibration) -> Outcome {
        let mut step_residuals = Cow::from(&calibration.step_residuals);
        let growth = self.network.slowest_per_byte() / calibration.network.slowest_per_byte() - 1.0;
        if growth != 0.0 && growth.is_finite() {
            for &CrowdedStep { step, time } in &calibration.crowded {
                let residual = &mut step_residuals.to_mut()[step as usize];
                *residual = residual.saturating_add((time as f64 * growth) as Nanos);
            }
        }
        let mut replaying = Replaying {
            graph,
            calibration,
            step_residuals: &step_residuals,
            changes: self,
            links: Links::new(graph, &self.network),
            connections: Connections::if_needed(graph, &self.network).filter(|_| !self.is_ideal),
        };
        let ends = engine::run(graph, &mut replaying);
        let longest_merge_queue = replaying.connections.map_or(0, |all| all.longest_merge_queue);
        Outcome { ends, longest_merge_queue }
    }
}

/// What a replay gives.
pub(crate) struct Outcome {
    /// For each lane.
    pub ends: Vec<Nanos>,
    /// See [`Connections::longest_merge_queue`].
    pub longest_merge_queue: Nanos,
}

impl Replaying<'_> {
    /// Whether a hop takes its time on an ideal network too.
    fn outlasts_network(&self, hop: usize) -> bool {
        let local = &self.graph.local_hops;
        let next = local.get(local.partition_point(|hops| hops.end <= hop));
        matches!(self.graph.hops[hop], Hop::Obstruction { .. })
            || next.is_some_and(|hops| hops.contains(&hop))
    }

    /// More overhead holds back a send, so there it comes first; elsewhere it follows the waiting.
    #[inline]
    fn overhead_before(&self, step: Node) -> Nanos {
        let is_first = self.changes.overhead > 0 && self.graph.step(step).is(SENDS);
        if is_first { self.changes.overhead } else { 0 }
    }
}

impl Timing for Replaying<'_> {
    #[inline]
    fn prefetch_step(&self, step: usize) {
        prefetch(self.step_residuals, step);
    }

    #[inline]
    fn prefetch_hop(&self, hop: usize) {
        prefetch(&self.calibration.hop_residuals, hop);
    }

    #[inline]
    fn work(&self, step: Node) -> Nanos {
        let work = match &self.changes.work {
            Some(work) => work[step as usize],
            None => self.graph.recorded_work(step),
        };
        work.saturating_add(self.overhead_before(step))
    }

    #[inline]
    fn leave(&mut self, node: Node, enter: Nanos, ready: Nanos) -> Nanos {
        let step = self.graph.step(node);
        let changes = self.changes;
        let mut residual = self.step_residuals[node as usize];
        if !step.is(MPI) {
            return enter.max(ready).saturating_add(residual);
        }
        if changes.is_ideal && !step.is(LOCAL_WORK | KEEPS_POLLING) {
            return enter.max(ready);
        }
        if changes.overhead != 0 && !step.is(FRUITLESS) {
            residual =
                residual.saturating_add(changes.overhead - self.overhead_before(node)).max(0);
        }
        let mut own = residual;
        if step.is(SENDS) {
            own = own.saturating_add(changes.send_overhead);
        }
        if step.is(RECEIVES) {
            own = own.saturating_add(changes.receive_overhead);
        }
        enter.saturating_add(own.max(0)).max(ready.saturating_add(residual))
    }

    #[inline]
    fn launch(&mut self, hop: usize, start: Nanos) -> bool {
        self.connections.as_mut().is_some_and(|all| all.launch(hop, start))
    }

    #[inline]
    fn next_landing(&mut self, until: Nanos) -> Option<Landing> {
        let Landing { hop, time } = self.connections.as_mut()?.next_landing(until)?;
        Some(Landing { hop, time: time - self.calibration.hop_residuals[hop].rest })
    }

    #[inline]
    fn end(&mut self, hop: usize, start: Nanos, progress_time: Nanos) -> Nanos {
        if self.changes.is_ideal && !self.outlasts_network(hop) {
            return start;
        }
        let network = &self.changes.network;
        let recorded = &self.calibration.network;
        let residual = self.calibration.hop_residuals[hop];
        match self.graph.hops[hop] {
            Hop::Join | Hop::Buffered { .. } => start - residual.rest,
            Hop::Obstruction { kind, .. } if self.changes.cured.contains(&kind) => NEVER,
            Hop::Obstruction { length, .. } => start + length as Nanos - residual.rest,
            Hop::AwaitProgress { .. } if self.changes.cured.contains(&WaitKind::NoProgress) => {
                start
            }
            Hop::AwaitProgress { .. } if residual.rest > 0 => start,
            Hop::AwaitProgress { .. } => progress_time,
            // The residual is the time for the bytes that the sender's side had buffered.
            Hop::Drain if recorded.per_byte > 0.0 && recorded.per_byte != network.per_byte => {
                let buffered = residual.rest as f64 * network.per_byte / recorded.per_byte;
                start.saturating_sub(network.latency).saturating_sub(buffered as Nanos)
            }
            // Where that is not known, a socket is taken to buffer all.
            Hop::Drain if network.starts_slowly && recorded.per_byte != network.per_byte => NEVER,
            Hop::Drain => start - network.latency - residual.rest,
            Hop::Rounds { latencies, bytes, loads_fabric } => {
                let RoundsTime { link, flight } =
                    RoundsTime::new(network, latencies, bytes, loads_fabric);
                let time =
                    (link - residual.link).max(0).saturating_add((flight - residual.rest).max(0));
                start.saturating_add(time)
            }
            Hop::Flight { route, bytes, kind } => {
                let arrival = self.links.book(start, route, bytes.into(), kind, residual.link);
                // Where clocks are off by a latency, a message seems to arrive before it is sent.
                (arrival - residual.rest).max(start - recorded.latency)
            }
        }
    }
}
