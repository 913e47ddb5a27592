//! The forward pass over a graph.
//!
//! Lanes run ahead until they need a hop that has not ended. Only flights, which queue on links,
//! and the answering of handshakes go in the order of time. The pass knows only the order of things.
//! Their lengths come from a [`Timing`], so the same pass serves to fit, to calibrate and to replay.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use laggard_model::{Nanos, column, prefetch};

use crate::graph::{FRUITLESS, Graph, Hop, KEEPS_POLLING, Node, PROGRESS, PacketKind};
use crate::tcp::Landing;

/// The time of a node that has no predecessor.
pub(crate) const NEVER: Nanos = Nanos::MIN;

/// Each lane walks along its own stretch of every column. With many lanes those are more stretches
/// than the processor follows by itself, so it is told of the node this far ahead.
const PREFETCH_DISTANCE: usize = 12;

/// What gives the nodes their lengths.
pub(crate) trait Timing {
    /// The work between a step and the one before it.
    fn work(&self, step: Node) -> Nanos;

    /// When a step ends, given its enter and the end of its last hop.
    fn leave(&mut self, step: Node, enter: Nanos, ready: Nanos) -> Nanos;

    /// When a hop ends that began at `start`. For one that awaits progress, `progress_time` is when
    /// its lane next makes some.
    fn end(&mut self, hop: usize, start: Nanos, progress_time: Nanos) -> Nanos;

    /// Takes a hop whose end depends on what is sent later, in place of [`Timing::end`].
    #[inline]
    fn launch(&mut self, _hop: usize, _start: Nanos) -> bool {
        false
    }

    /// The next of those hops whose end is certain by this time.
    #[inline]
    fn next_landing(&mut self, _until: Nanos) -> Option<Landing> {
        None
    }

    /// Says that a step will soon be asked about.
    #[inline]
    fn prefetch_step(&self, _step: usize) {}

    /// The same for a hop.
    #[inline]
    fn prefetch_hop(&self, _hop: usize) {}

    /// Tells how a predecessor's time compares with the latest that a node has had so far.
    #[inline]
    fn follows(&mut self, _from: Node, _to: Node, _order: Ordering) {}
}

#[derive(Clone, Copy)]
struct LaneState {
    step: Node,
    entered: Nanos,
    is_blocked: bool,
    /// The search for a step that makes progress goes on from here. Those before it are over.
    first_unpassed: Node,
    /// Its last test that found all done by the tests before it, and so did not look for news.
    idle_test: Option<Node>,
}

/// The bits that [`Pass::queued`] has, below the two of a priority.
const SEQUENCE_BITS: u32 = 30;

/// A hop in the queue. Its time, priority, sequence number and node are packed into one number, which
/// compares without a branch.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueuedHop(i128);

impl QueuedHop {
    fn new(time: Nanos, hop: Hop, sequence: u32, node: Node) -> Self {
        // A call first answers the requests that it knows of, then sends, and then looks for more.
        // An answer behind the other side's data must wait for it.
        let priority: u32 = match hop {
            Hop::Flight { kind: PacketKind::Answer | PacketKind::Data, .. } => 0,
            Hop::Flight { .. } => 1,
            _ => 2,
        };
        let turn = priority << SEQUENCE_BITS | sequence;
        QueuedHop(i128::from(time) << 64 | i128::from(turn) << 32 | i128::from(node))
    }

    fn node(&self) -> Node {
        self.0 as Node
    }

    fn time(&self) -> Nanos {
        (self.0 >> 64) as Nanos
    }
}

struct Pass<'a, T> {
    graph: &'a Graph,
    timing: &'a mut T,
    /// For each node, the end of its last predecessor; for a step that is past, its leave.
    times: Vec<Nanos>,
    /// For each node, the number of predecessors that it still waits for.
    missing: Vec<u32>,
    lanes: Vec<LaneState>,
    /// Nodes that can go on at once.
    ready: Vec<Node>,
    queue: BinaryHeap<Reverse<QueuedHop>>,
    /// Counts the hops that were queued, so that those of equal time and priority keep their order.
    queued: u32,
}

/// Returns when each lane ends.
pub(crate) fn run(graph: &Graph, timing: &mut impl Timing) -> Vec<Nanos> {
    let position = |step: Node| LaneState {
        step,
        entered: graph.step(step).enter,
        is_blocked: false,
        first_unpassed: step,
        idle_test: None,
    };
    let mut pass = Pass {
        graph,
        timing,
        times: column::filled(NEVER, graph.predecessor_counts.len()),
        missing: column::collect(graph.predecessor_counts.iter().copied()),
        lanes: graph.lanes.iter().map(|lane| position(lane.steps.start)).collect(),
        ready: Vec::new(),
        queue: BinaryHeap::new(),
        queued: 0,
    };
    let hops = graph.steps.len()..graph.predecessor_counts.len();
    pass.ready
        .extend(hops.filter(|&hop| graph.predecessor_counts[hop] == 0).map(|hop| hop as Node));
    for (lane, own) in graph.lanes.iter().enumerate() {
        pass.announce(own.steps.start, pass.lanes[lane].entered);
        pass.advance(lane);
    }
    pass.run_until_stuck();
    // Only calls that take no time, on clocks too coarse to order them, can wait for one another.
    for (lane, own) in graph.lanes.iter().enumerate() {
        while pass.lanes[lane].step < own.steps.end {
            pass.missing[pass.lanes[lane].step as usize] = 0;
            pass.advance(lane);
            pass.run_until_stuck();
        }
    }
    graph.lanes.iter().map(|lane| pass.times[lane.steps.end as usize - 1]).collect()
}

impl<T: Timing> Pass<'_, T> {
    /// Goes on until nothing can.
    fn run_until_stuck(&mut self) {
        loop {
            while let Some(node) = self.ready.pop() {
                match self.graph.hop_index(node) {
                    Some(hop) => self.end(node, hop),
                    None => self.advance(self.graph.step(node).lane as usize),
                }
            }
            let until = self.queue.peek().map_or(Nanos::MAX, |Reverse(hop)| hop.time());
            if let Some(Landing { hop, time }) = self.timing.next_landing(until) {
                self.announce((self.graph.steps.len() + hop) as Node, time);
                continue;
            }
            let Some(node) = self.queue.pop().map(|Reverse(hop)| hop.node()) else { return };
            self.end(node, node as usize - self.graph.steps.len());
        }
    }

    #[inline]
    fn prefetch_after(&self, node: usize) {
        prefetch(&self.times, node + PREFETCH_DISTANCE);
        prefetch(&self.missing, node + PREFETCH_DISTANCE);
        self.graph.prefetch_edges(node, PREFETCH_DISTANCE);
    }

    #[inline]
    fn end(&mut self, node: Node, hop: usize) {
        self.prefetch_after(node as usize);
        prefetch(&self.graph.hops, hop + PREFETCH_DISTANCE);
        self.timing.prefetch_hop(hop + PREFETCH_DISTANCE);
        let start = self.times[node as usize];
        let end = match self.graph.hops[hop] {
            _ if start == NEVER => NEVER,
            Hop::AwaitProgress { lane } => {
                let progress_time = self.next_progress(lane as usize, start);
                self.timing.end(hop, start, progress_time)
            }
            _ if self.timing.launch(hop, start) => return,
            _ => self.timing.end(hop, start, start),
        };
        self.announce(node, end);
    }

    /// Tells a node's successors that it was entered, or has ended.
    #[inline]
    fn announce(&mut self, from: Node, time: Nanos) {
        for &node in self.graph.successors(from) {
            let missing = &mut self.missing[node as usize];
            let latest = &mut self.times[node as usize];
            if *missing == 0 {
                continue;
            }
            self.timing.follows(from, node, time.cmp(latest));
            *latest = time.max(*latest);
            *missing -= 1;
            if *missing > 0 {
                continue;
            }
            match self.graph.hop_index(node).map(|hop| self.graph.hops[hop]) {
                Some(
                    hop @ (Hop::Flight { .. } | Hop::Buffered { .. } | Hop::AwaitProgress { .. }),
                ) => {
                    self.queued = (self.queued + 1) % (1 << SEQUENCE_BITS);
                    self.queue.push(Reverse(QueuedHop::new(*latest, hop, self.queued, node)));
                }
                Some(_) => self.ready.push(node),
                None => {
                    let lane = &mut self.lanes[self.graph.step(node).lane as usize];
                    if lane.step == node && std::mem::take(&mut lane.is_blocked) {
                        self.ready.push(node);
                    }
                }
            }
        }
    }

    /// Runs a lane until it must wait.
    #[inline]
    fn advance(&mut self, lane: usize) {
        let LaneState { mut step, mut entered, .. } = self.lanes[lane];
        let end = self.graph.lanes[lane].steps.end;
        self.lanes[lane].is_blocked = false;
        while self.missing[step as usize] == 0 {
            self.prefetch_after(step as usize);
            prefetch(&self.graph.steps, step as usize + PREFETCH_DISTANCE);
            self.timing.prefetch_step(step as usize + PREFETCH_DISTANCE);
            let ready = self.times[step as usize];
            if ready != NEVER
                && self.graph.step(step).is(FRUITLESS)
                && ready < self.times[step as usize - 1]
            {
                self.lanes[lane].idle_test = Some(step);
            }
            let leave = self.timing.leave(step, entered, ready);
            self.times[step as usize] = leave;
            step += 1;
            if step == end {
                break;
            }
            entered = leave.saturating_add(self.timing.work(step));
            self.announce(step, entered);
        }
        self.lanes[lane] = LaneState { step, entered, is_blocked: step < end, ..self.lanes[lane] };
    }

    /// The first moment from `time` on at which a lane is in a step that makes progress.
    fn next_progress(&mut self, lane: usize, time: Nanos) -> Nanos {
        let steps = &self.graph.lanes[lane].steps;
        let position = &mut self.lanes[lane];
        // A call starts its own sends before it looks for news.
        let once_in = |enter: Nanos| time.max(enter.saturating_add(1));
        while position.first_unpassed < position.step {
            let at = position.first_unpassed;
            let step = self.graph.step(at);
            let mut until = self.times[at as usize];
            if step.is(KEEPS_POLLING) {
                until = until.saturating_add(self.timing.work(at + 1));
            }
            let looks = step.is(PROGRESS) && position.idle_test != Some(at);
            if looks && until >= time && at > steps.start {
                return once_in(self.times[at as usize - 1].saturating_add(self.timing.work(at)));
            }
            position.first_unpassed += 1;
        }
        if position.step < steps.end { once_in(position.entered) } else { time }
    }
}
