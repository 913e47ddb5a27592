//! The lengths of steps and hops: as recorded, and after a change.

use std::borrow::Cow;

use laggard_model::{Nanos, column, prefetch};

use super::crowding::Busy;
use super::engine::{self, NEVER, Timing};
use super::graph::{Cargo, FIXED, Graph, Hop, IN_VAIN, MPI, Node, RECEIVES, SENDS};
use super::network::{Links, Network, OVERTAKES, Relief};

/// An answer can have queued only if that left its data this share of their time on the link.
const HELD_BACK: f64 = 0.8;

#[inline]
pub(super) fn recorded_work(graph: &Graph, step: Node) -> Nanos {
    graph.step(step).enter - graph.step(step - 1).leave
}

#[inline]
fn rounds(network: &Network, latencies: u32, bytes: f32) -> [Nanos; 2] {
    let link = (f64::from(bytes) * network.per_byte) as Nanos;
    [link, network.latency.saturating_mul(latencies.into())]
}

/// By how much the recording differs from the model on the recorded network.
pub(super) struct Calibration {
    pub network: Network,
    /// For each step, how long it went on after its enter and its hops.
    pub residuals: Vec<Nanos>,
    /// For a hop that heeds, any relief means that it did not have to.
    pub reliefs: Vec<Relief>,
    /// The steps whose residual was partly spent behind other traffic on their host's links, in
    /// order, and for how long. That part changes with the bandwidth.
    pub crowded: Vec<(Node, Nanos)>,
    /// The time that all hops would spend on links, without their relief.
    pub occupancy: f64,
}

struct Recorded<'a> {
    graph: &'a Graph,
    network: &'a Network,
    links: Links<'a>,
    busy: Busy,
    result: Calibration,
}

impl Calibration {
    pub fn new(graph: &Graph, network: &Network) -> Self {
        let result = Calibration {
            network: network.clone(),
            residuals: column::filled(0, graph.steps.len()),
            reliefs: column::filled(Relief::default(), graph.hops.len()),
            crowded: Vec::new(),
            occupancy: 0.0,
        };
        let mut recorded = Recorded {
            graph,
            network,
            links: Links::new(graph, network),
            busy: Busy::default(),
            result,
        };
        engine::run(graph, &mut recorded);
        let Recorded { busy, mut result, .. } = recorded;
        result.crowded = busy.during(graph, &result.residuals);
        result
    }
}

impl Timing for Recorded<'_> {
    #[inline]
    fn work(&self, step: Node) -> Nanos {
        recorded_work(self.graph, step)
    }

    #[inline]
    fn leave(&mut self, step: Node, enter: Nanos, ready: Nanos) -> Nanos {
        let leave = self.graph.step(step).leave;
        self.result.residuals[step as usize] = leave - enter.max(ready);
        leave
    }

    #[inline]
    fn end(&mut self, hop: usize, start: Nanos, heeded: Nanos) -> Nanos {
        let (deadline, relief) = (self.graph.deadlines[hop], &mut self.result.reliefs[hop]);
        let over = |end: Nanos| end.saturating_sub(deadline).max(0);
        let end = match self.graph.hops[hop] {
            Hop::Join => start,
            Hop::Heed { .. } => {
                relief.rest = over(heeded);
                return if relief.rest > 0 { start } else { heeded };
            }
            Hop::Drain => start - self.network.latency,
            Hop::Rounds { latencies, bytes } => {
                let [link, flight] = rounds(self.network, latencies, bytes);
                let end = start.saturating_add(link).saturating_add(flight);
                relief.link = over(end).min(link);
                self.result.occupancy += link as f64;
                end - relief.link
            }
            Hop::Flight { route, bytes, cargo } => {
                let mut occupancy = 0;
                let arrival = self.links.book(start, route, (bytes.into(), cargo), |offer| {
                    // An answer that gets behind data makes an exchange take turns, and keeps it so.
                    // That hangs on microseconds, so it is replayed only where it happened.
                    if cargo == Cargo::Answer {
                        let data = (HELD_BACK * f64::from(bytes) * self.network.per_byte) as Nanos;
                        let is_held = offer.queued > data / 8 && over(offer.arrival + data) == 0;
                        relief.link = if is_held { 0 } else { OVERTAKES };
                        return relief.link;
                    }
                    self.result.occupancy += offer.occupancy as f64;
                    relief.link = over(offer.arrival).min(offer.spare);
                    occupancy = offer.spare - relief.link;
                    relief.link
                });
                self.busy.add(self.graph.routes[route as usize], arrival - occupancy..arrival);
                arrival
            }
        };
        relief.rest = over(end);
        end - relief.rest
    }
}

/// What a replay changes. Times are nanoseconds.
#[derive(Clone, Default)]
pub(super) struct Changes {
    pub network: Network,
    /// For each step, the new work before it.
    pub work: Option<Vec<Nanos>>,
    /// Added to every MPI call.
    pub overhead: Nanos,
    /// Added to a sender's and a receiver's own time, but not to the latency, which includes them.
    pub send_overhead: Nanos,
    pub receive_overhead: Nanos,
    /// Communication takes no time at all.
    pub is_ideal: bool,
}

struct Changed<'a> {
    graph: &'a Graph,
    calibration: &'a Calibration,
    residuals: &'a [Nanos],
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
        let mut residuals = Cow::from(&calibration.residuals);
        let growth = self.network.per_byte / calibration.network.per_byte - 1.0;
        for &(step, time) in
            calibration.crowded.iter().filter(|_| growth != 0.0 && growth.is_finite())
        {
            let residual = &mut residuals.to_mut()[step as usize];
            *residual = residual.saturating_add((time as f64 * growth) as Nanos);
        }
        engine::run(
            graph,
            &mut Changed { graph, calibration, residuals: &residuals, changes: self, links },
        )
    }
}

impl Changed<'_> {
    /// More overhead holds back a send, so there it comes first; elsewhere it follows the waiting.
    #[inline]
    fn overhead_before(&self, step: Node) -> Nanos {
        let is_first = self.changes.overhead > 0 && self.graph.step(step).is(SENDS);
        if is_first { self.changes.overhead } else { 0 }
    }
}

impl Timing for Changed<'_> {
    #[inline]
    fn expect_step(&self, step: usize) {
        prefetch(self.residuals, step);
    }

    #[inline]
    fn expect_hop(&self, hop: usize) {
        prefetch(&self.calibration.reliefs, hop);
    }

    #[inline]
    fn work(&self, step: Node) -> Nanos {
        let work = match &self.changes.work {
            Some(work) => work[step as usize],
            None => recorded_work(self.graph, step),
        };
        work.saturating_add(self.overhead_before(step))
    }

    #[inline]
    fn leave(&mut self, node: Node, enter: Nanos, ready: Nanos) -> Nanos {
        let (step, changes) = (self.graph.step(node), self.changes);
        let mut residual = self.residuals[node as usize];
        if !step.is(MPI) {
            return enter.max(ready).saturating_add(residual);
        }
        if changes.is_ideal && !step.is(FIXED) {
            return enter.max(ready);
        }
        if changes.overhead != 0 && !step.is(IN_VAIN) {
            residual =
                residual.saturating_add(changes.overhead - self.overhead_before(node)).max(0);
        }
        let mut own = residual;
        for (flag, added) in [(SENDS, changes.send_overhead), (RECEIVES, changes.receive_overhead)]
        {
            own = own.saturating_add(if step.is(flag) { added } else { 0 });
        }
        enter.saturating_add(own.max(0)).max(ready.saturating_add(residual))
    }

    #[inline]
    fn end(&mut self, hop: usize, start: Nanos, heeded: Nanos) -> Nanos {
        if self.changes.is_ideal {
            return start;
        }
        let (network, recorded) = (&self.changes.network, &self.calibration.network);
        let relief = self.calibration.reliefs[hop];
        match self.graph.hops[hop] {
            Hop::Join => start - relief.rest,
            Hop::Heed { .. } => {
                if relief.rest > 0 {
                    start
                } else {
                    heeded
                }
            }
            // The relief is the time for the bytes that the sender's side had buffered.
            Hop::Drain if recorded.per_byte > 0.0 && recorded.per_byte != network.per_byte => {
                let buffered = relief.rest as f64 * network.per_byte / recorded.per_byte;
                start.saturating_sub(network.latency).saturating_sub(buffered as Nanos)
            }
            // Where that is not known, a socket is taken to buffer all.
            Hop::Drain if network.starts_slowly && recorded.per_byte != network.per_byte => NEVER,
            Hop::Drain => start - network.latency - relief.rest,
            Hop::Rounds { latencies, bytes } => {
                let [link, flight] = rounds(network, latencies, bytes);
                let time =
                    (link - relief.link).max(0).saturating_add((flight - relief.rest).max(0));
                start.saturating_add(time)
            }
            Hop::Flight { route, bytes, cargo } => {
                let arrival = self.links.book(start, route, (bytes.into(), cargo), |_| relief.link);
                // Where clocks are off by a latency, a message seems to arrive before it is sent.
                (arrival - relief.rest).max(start - recorded.latency)
            }
        }
    }
}
