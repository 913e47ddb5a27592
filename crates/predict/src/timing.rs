//! The lengths of steps and hops: as recorded, and after a change.

use std::borrow::Cow;

use laggard_analysis::WaitKind;
use laggard_model::{Nanos, column, prefetch};

use crate::crowding::{CrowdedStep, LinkUsage};
use crate::engine::{self, NEVER, Timing};
use crate::graph::{
    FRUITLESS, Graph, Hop, KEEPS_POLLING, LOCAL_WORK, MPI, Node, PacketKind, RECEIVES, SENDS,
};
use crate::network::{Links, NetworkModel, OVERTAKES};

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
    fn new(network: &NetworkModel, latencies: u32, bytes: f32) -> Self {
        RoundsTime {
            link: (f64::from(bytes) * network.per_byte) as Nanos,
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
}

/// The pass that is held to the recorded times.
struct Calibrating<'a> {
    graph: &'a Graph,
    network: &'a NetworkModel,
    links: Links<'a>,
    link_usage: LinkUsage,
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
        };
        let mut recorded = Calibrating {
            graph,
            network,
            links: Links::new(graph, network),
            link_usage: LinkUsage::default(),
            result,
        };
        engine::run(graph, &mut recorded);
        let Calibrating { link_usage, mut result, .. } = recorded;
        result.crowded = link_usage.crowded_steps(graph, &result.step_residuals);
        result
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
    fn end(&mut self, hop: usize, start: Nanos, progress_time: Nanos) -> Nanos {
        let deadline = self.graph.deadlines[hop];
        let residual = &mut self.result.hop_residuals[hop];
        let lateness = |end: Nanos| end.saturating_sub(deadline).max(0);
        let end = match self.graph.hops[hop] {
            Hop::Join => start,
            Hop::Obstruction { length, .. } => start + length as Nanos,
            Hop::AwaitProgress { .. } => {
                residual.rest = lateness(progress_time);
                return if residual.rest > 0 { start } else { progress_time };
            }
            Hop::Drain => start - self.network.latency,
            Hop::Rounds { latencies, bytes } => {
                let RoundsTime { link, flight } = RoundsTime::new(self.network, latencies, bytes);
                let end = start.saturating_add(link).saturating_add(flight);
                residual.link = lateness(end).min(link);
                self.result.occupancy += link as f64;
                end - residual.link
            }
            Hop::Flight { route, bytes, kind } => {
                let mut occupancy = 0;
                let arrival = self.links.book(start, route, bytes.into(), kind, |plan| {
                    // An answer that gets behind data makes an exchange take turns, and keeps it so.
                    // That hangs on microseconds, so it is replayed only where it happened.
                    if kind == PacketKind::Answer {
                        let data = (MIN_DATA_TIME_SHARE * f64::from(bytes) * self.network.per_byte)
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
        residual.rest = lateness(end);
        end - residual.rest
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
}

impl Changes {
    pub fn none(calibration: &Calibration) -> Self {
        Changes { network: calibration.network.clone(), ..Changes::default() }
    }

    /// When each lane would end.
    pub fn replay(&self, graph: &Graph, calibration: &Calibration) -> Vec<Nanos> {
        let links = Links::new(graph, &self.network);
        let mut step_residuals = Cow::from(&calibration.step_residuals);
        let growth = self.network.per_byte / calibration.network.per_byte - 1.0;
        if growth != 0.0 && growth.is_finite() {
            for &CrowdedStep { step, time } in &calibration.crowded {
                let residual = &mut step_residuals.to_mut()[step as usize];
                *residual = residual.saturating_add((time as f64 * growth) as Nanos);
            }
        }
        engine::run(
            graph,
            &mut Replaying {
                graph,
                calibration,
                step_residuals: &step_residuals,
                changes: self,
                links,
            },
        )
    }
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
    fn end(&mut self, hop: usize, start: Nanos, progress_time: Nanos) -> Nanos {
        if self.changes.is_ideal && !self.outlasts_network(hop) {
            return start;
        }
        let network = &self.changes.network;
        let recorded = &self.calibration.network;
        let residual = self.calibration.hop_residuals[hop];
        match self.graph.hops[hop] {
            Hop::Join => start - residual.rest,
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
            Hop::Rounds { latencies, bytes } => {
                let RoundsTime { link, flight } = RoundsTime::new(network, latencies, bytes);
                let time =
                    (link - residual.link).max(0).saturating_add((flight - residual.rest).max(0));
                start.saturating_add(time)
            }
            Hop::Flight { route, bytes, kind } => {
                let arrival = self.links.book(start, route, bytes.into(), kind, |_| residual.link);
                // Where clocks are off by a latency, a message seems to arrive before it is sent.
                (arrival - residual.rest).max(start - recorded.latency)
            }
        }
    }
}
