//! The forward pass over a graph.
//!
//! Lanes run ahead until they need a hop that has not ended. Only flights, which queue on links,
//! and the answering of handshakes go in the order of time. The same pass serves twice: first it is
//! held to the recording, and notes by how much the model is off at each step and hop; then it
//! runs freely with those differences. So with no change it gives the recorded times exactly.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use laggard_model::{Nanos, column, prefetch};

use super::graph::{Cargo, Graph, Hop, Node, POLLS_ON, PROGRESS};

/// The time of a node that has no predecessor.
pub(super) const NEVER: Nanos = Nanos::MIN;

/// Each lane walks along its own stretch of every column. With many lanes those are more stretches
/// than the processor follows by itself, so it is told of the node that comes so many later.
const AHEAD: usize = 12;

/// What gives the nodes their lengths.
pub(super) trait Timing {
    /// The work between a step and the one before it.
    fn work(&self, step: Node) -> Nanos;

    /// When a step ends, given its enter and the end of its last hop.
    fn leave(&mut self, step: Node, enter: Nanos, ready: Nanos) -> Nanos;

    /// When a hop ends that began at `start`. For one that heeds, `heeded` is when it would.
    fn end(&mut self, hop: usize, start: Nanos, heeded: Nanos) -> Nanos;

    /// Says that a step will soon be asked about.
    #[inline]
    fn expect_step(&self, _step: usize) {}

    /// The same for a hop.
    #[inline]
    fn expect_hop(&self, _hop: usize) {}

    /// Tells how a predecessor's time compares with the latest that a node has had so far.
    #[inline]
    fn follows(&mut self, _from: Node, _to: Node, _order: Ordering) {}
}

#[derive(Clone, Copy)]
struct Position {
    step: Node,
    entered: Nanos,
    is_blocked: bool,
    /// No step before this one makes progress from now on.
    heeding: Node,
}

/// A hop in the queue: its time, its turn at that time and its node, in one number that compares
/// without a branch.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn(i128);

impl Turn {
    fn new(time: Nanos, turn: u32, node: Node) -> Self {
        Turn(i128::from(time) << 64 | i128::from(turn) << 32 | i128::from(node))
    }

    fn node(&self) -> Node {
        self.0 as Node
    }
}

struct Pass<'a, T> {
    graph: &'a Graph,
    timing: &'a mut T,
    /// For each node, the end of its last predecessor; for a step that is past, its leave.
    times: Vec<Nanos>,
    needs: Vec<u32>,
    lanes: Vec<Position>,
    /// Nodes that can go on at once.
    ready: Vec<Node>,
    queue: BinaryHeap<Reverse<Turn>>,
    queued: u32,
}

/// Returns when each lane ends.
pub(super) fn run(graph: &Graph, timing: &mut impl Timing) -> Vec<Nanos> {
    let position = |step: Node| Position {
        step,
        entered: graph.step(step).enter,
        is_blocked: false,
        heeding: step,
    };
    let mut pass = Pass {
        graph,
        timing,
        times: column::filled(NEVER, graph.needs.len()),
        needs: column::collect(graph.needs.iter().copied()),
        lanes: graph.lanes.iter().map(|lane| position(lane.steps.start)).collect(),
        ready: Vec::new(),
        queue: BinaryHeap::new(),
        queued: 0,
    };
    let hops = graph.steps.len()..graph.needs.len();
    pass.ready.extend(hops.filter(|&hop| graph.needs[hop] == 0).map(|hop| hop as Node));
    for (lane, own) in graph.lanes.iter().enumerate() {
        pass.announce(own.steps.start, pass.lanes[lane].entered);
        pass.advance(lane);
    }
    pass.settle();
    // Only calls that take no time, on clocks too coarse to order them, can wait for one another.
    for (lane, own) in graph.lanes.iter().enumerate() {
        while pass.lanes[lane].step < own.steps.end {
            pass.needs[pass.lanes[lane].step as usize] = 0;
            pass.advance(lane);
            pass.settle();
        }
    }
    graph.lanes.iter().map(|lane| pass.times[lane.steps.end as usize - 1]).collect()
}

impl<T: Timing> Pass<'_, T> {
    /// Goes on until nothing can.
    fn settle(&mut self) {
        loop {
            while let Some(node) = self.ready.pop() {
                match self.graph.hop_index(node) {
                    Some(hop) => self.end(node, hop),
                    None => self.advance(self.graph.step(node).lane as usize),
                }
            }
            let Some(node) = self.queue.pop().map(|turn| turn.0.node()) else { return };
            self.end(node, node as usize - self.graph.steps.len());
        }
    }

    #[inline]
    fn look_past(&self, node: usize) {
        prefetch(&self.times, node + AHEAD);
        prefetch(&self.needs, node + AHEAD);
        self.graph.prefetch_edges(node, AHEAD);
    }

    #[inline]
    fn end(&mut self, node: Node, hop: usize) {
        self.look_past(node as usize);
        prefetch(&self.graph.hops, hop + AHEAD);
        self.timing.expect_hop(hop + AHEAD);
        let start = self.times[node as usize];
        let end = match self.graph.hops[hop] {
            _ if start == NEVER => NEVER,
            Hop::Heed { lane } => {
                let heeded = self.next_progress(lane as usize, start);
                self.timing.end(hop, start, heeded)
            }
            _ => self.timing.end(hop, start, start),
        };
        self.announce(node, end);
    }

    /// Tells a node's successors that it was entered, or has ended.
    #[inline]
    fn announce(&mut self, from: Node, time: Nanos) {
        for &node in self.graph.successors(from) {
            let (needs, latest) = (&mut self.needs[node as usize], &mut self.times[node as usize]);
            if *needs == 0 {
                continue;
            }
            self.timing.follows(from, node, time.cmp(latest));
            *latest = time.max(*latest);
            *needs -= 1;
            if *needs > 0 {
                continue;
            }
            match self.graph.hop_index(node).map(|hop| self.graph.hops[hop]) {
                Some(hop @ (Hop::Flight { .. } | Hop::Heed { .. })) => {
                    // A call first answers the requests that it knows of, then sends, and then
                    // looks for more. An answer behind the other side's data must wait for it.
                    let stage = match hop {
                        Hop::Flight { cargo: Cargo::Answer | Cargo::Data, .. } => 0,
                        Hop::Flight { .. } => 1,
                        _ => 2,
                    };
                    self.queued = (self.queued + 1) % (1 << 30);
                    self.queue.push(Reverse(Turn::new(*latest, stage << 30 | self.queued, node)));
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
        let Position { mut step, mut entered, .. } = self.lanes[lane];
        let end = self.graph.lanes[lane].steps.end;
        self.lanes[lane].is_blocked = false;
        while self.needs[step as usize] == 0 {
            self.look_past(step as usize);
            prefetch(&self.graph.steps, step as usize + AHEAD);
            self.timing.expect_step(step as usize + AHEAD);
            let leave = self.timing.leave(step, entered, self.times[step as usize]);
            self.times[step as usize] = leave;
            step += 1;
            if step == end {
                break;
            }
            entered = leave.saturating_add(self.timing.work(step));
            self.announce(step, entered);
        }
        self.lanes[lane] = Position { step, entered, is_blocked: step < end, ..self.lanes[lane] };
    }

    /// The first moment from `time` on at which a lane is in a step that makes progress.
    fn next_progress(&mut self, lane: usize, time: Nanos) -> Nanos {
        let (steps, position) = (&self.graph.lanes[lane].steps, &mut self.lanes[lane]);
        // A call starts its own sends before it looks for news.
        let once_in = |enter: Nanos| time.max(enter.saturating_add(1));
        while position.heeding < position.step {
            let at = position.heeding;
            let (step, mut until) = (self.graph.step(at), self.times[at as usize]);
            if step.is(POLLS_ON) {
                until = until.saturating_add(self.timing.work(at + 1));
            }
            if step.is(PROGRESS) && until >= time && at > steps.start {
                return once_in(self.times[at as usize - 1].saturating_add(self.timing.work(at)));
            }
            position.heeding += 1;
        }
        if position.step < steps.end { once_in(position.entered) } else { time }
    }
}
