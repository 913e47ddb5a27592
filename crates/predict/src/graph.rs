//! A run as a graph of dependencies, in plain data.
//!
//! A *lane* is one thread in one window, as a row of *steps*: its calls, with work between them.
//! A *hop* is something that happens between steps, mostly one flight over the network. It begins
//! when all its predecessors are there: steps entered, hops ended. A step ends after its hops.

use std::ops::Range;

use laggard_analysis::{Span, WaitKind};
use laggard_model::{Nanos, column, prefetch};

/// A step or a hop. The hops are numbered after the steps.
pub(crate) type Node = u32;

// The flags of a step.
/// It is an MPI call.
pub(crate) const MPI: u8 = 1;
/// Its own time is work that no network would spare it, such as file I/O, management or packing.
pub(crate) const LOCAL_WORK: u8 = 2;
/// While in it, the library answers handshakes.
pub(crate) const PROGRESS: u8 = 4;
/// It stands for many polls, spread over the work that follows it.
pub(crate) const KEEPS_POLLING: u8 = 8;
/// It starts a send or a collective.
pub(crate) const SENDS: u8 = 16;
/// It completes a receive or a collective.
pub(crate) const RECEIVES: u8 = 32;
/// It starts a collective of all ranks.
pub(crate) const WORLD: u8 = 64;
/// It tests or waits, and completes nothing.
pub(crate) const FRUITLESS: u8 = 128;

/// A call, with its recorded times. The first and the last step of a lane take no time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub enter: Nanos,
    pub leave: Nanos,
    pub lane: u32,
    /// The call, or the first of them where it stands for a spin.
    pub segment: u32,
    /// The segment after it, with which the work before the next step begins.
    pub after: u32,
    pub flags: u8,
}

impl Step {
    #[inline]
    pub fn is(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Lane {
    /// The thread's number in the whole run.
    pub thread: u32,
    pub window: u32,
    pub host: u32,
    pub steps: Range<Node>,
    /// Whether it is the rank's first thread.
    pub is_main: bool,
    /// Whether it calls `MPI_Finalize`, or no thread of its rank does.
    pub ends_the_run: bool,
}

impl Lane {
    /// All its steps but the first, which has no work before it.
    #[inline]
    pub fn steps_after_work(&self) -> Range<Node> {
        self.steps.start + 1..self.steps.end
    }

    pub fn last_step(&self) -> Node {
        self.steps.end - 1
    }
}

/// The part that a flight plays in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PacketKind {
    /// The whole message.
    Eager,
    /// The sender's half of a handshake.
    Request,
    /// The receiver's half. It is empty, and its `bytes` are those of the data that it asks for.
    Answer,
    /// The data that follow a handshake.
    Data,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Hop {
    /// Takes no time: it only joins dependencies, or is a message within a host.
    Join,
    /// One flight along a route, behind whatever else is on its links.
    Flight { route: u32, bytes: f32, kind: PacketKind },
    /// A collective of many ranks, as the latencies and the bytes on its longest path. It `loads_fabric`
    /// if all hosts send those to distant ones at once.
    Rounds { latencies: u32, bytes: f32, loads_fabric: bool },
    /// Lasts until the lane is in a step that makes progress.
    AwaitProgress { lane: u32 },
    /// Follows a flight, and ends *before* it: when the sender may reuse its buffer.
    Drain,
    /// Starts with the hop of this number, a flight over TCP, and ends when the socket has taken all of it.
    Buffered { route: u32, flight: u32 },
    /// Follows the step of another rank that stood in the way, and ends this many nanoseconds after its
    /// enter. Only a remedy for that kind of waiting removes it.
    Obstruction { kind: WaitKind, length: f32 },
}

impl Hop {
    pub fn bytes(&self) -> f32 {
        match *self {
            Hop::Flight { bytes, .. } | Hop::Rounds { bytes, .. } => bytes,
            _ => 0.0,
        }
    }
}

/// The way from one rank to another. The way back has the same number but for the lowest bit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub from: u32,
    pub to: u32,
}

/// A hop of an operation for which a test had to be repeated.
#[derive(Clone, Copy)]
pub(crate) struct MissedHop {
    /// The last test that failed. It shows that some hop had not ended by then.
    pub test: Node,
    pub hop: u32,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub lanes: Vec<Lane>,
    pub steps: Vec<Step>,
    pub hops: Vec<Hop>,
    /// For each hop, the recorded time by which it must have ended.
    pub deadlines: Vec<Nanos>,
    /// For each route, its hosts. Each host has one link out and one in.
    pub routes: Vec<Route>,
    pub hosts: usize,
    pub has_collectives: bool,
    /// The hops whose time is the library's own work, such as packing, and not the network's.
    pub local_hops: Vec<Range<usize>>,
    /// The hops that a test found unfinished, those of one test together.
    pub missed: Vec<MissedHop>,
    /// Each node's number of predecessors, besides the step before it.
    pub predecessor_counts: Vec<u32>,
    /// Where each node's successors begin, and where the last one's end.
    successor_starts: Vec<u32>,
    successors: Vec<Node>,
    /// Until the graph is finished: the edges, those into hops in the order of the hops.
    edges: Vec<[Node; 2]>,
}

impl Graph {
    #[inline]
    pub fn successors(&self, node: Node) -> &[Node] {
        let node = node as usize;
        &self.successors
            [self.successor_starts[node] as usize..self.successor_starts[node + 1] as usize]
    }

    /// Fetches the edges of the nodes that come `ahead` after this one.
    #[inline]
    pub fn prefetch_edges(&self, node: usize, ahead: usize) {
        prefetch(&self.successor_starts, node + ahead);
        prefetch(&self.successors, self.successor_starts[node] as usize + 2 * ahead);
    }

    #[inline]
    pub fn step(&self, node: Node) -> &Step {
        &self.steps[node as usize]
    }

    /// When the work before a step was done in the recording.
    #[inline]
    pub fn work_span(&self, step: Node) -> Span {
        Span { start: self.step(step - 1).leave, end: self.step(step).enter }
    }

    /// How long that work took.
    #[inline]
    pub fn recorded_work(&self, step: Node) -> Nanos {
        self.step(step).enter - self.step(step - 1).leave
    }

    /// A node's index among the hops, if it is one.
    #[inline]
    pub fn hop_index(&self, node: Node) -> Option<usize> {
        (node as usize).checked_sub(self.steps.len())
    }

    /// Adds a hop. All steps must be there by now.
    #[inline]
    pub fn hop(&mut self, hop: Hop, after: impl IntoIterator<Item = Node>) -> Node {
        let node = (self.steps.len() + self.hops.len()) as Node;
        column::push(&mut self.hops, hop);
        column::push(&mut self.deadlines, Nanos::MAX);
        after.into_iter().for_each(|before| column::push(&mut self.edges, [before, node]));
        node
    }

    /// Has a step wait for a hop.
    #[inline]
    pub fn wait(&mut self, step: Node, hop: Node) {
        self.wait_since(step, hop, self.step(step).leave);
    }

    /// The same, for a hop that is known to have ended by an earlier time.
    #[inline]
    pub fn wait_since(&mut self, step: Node, hop: Node, ended: Nanos) {
        let Some(index) = self.hop_index(hop) else { return };
        self.deadlines[index] = self.deadlines[index].min(ended);
        self.steps[step as usize].flags |= PROGRESS;
        column::push(&mut self.edges, [hop, step]);
    }

    /// Has a step wait for a hop that mostly ends at once, so that the call looks for no news.
    pub fn wait_if_held(&mut self, step: Node, hop: Node) {
        let flags = self.step(step).flags;
        self.wait(step, hop);
        self.steps[step as usize].flags = flags;
    }

    /// The last step that a thread had entered by a time, if one of its lanes goes on after that.
    pub fn step_at(&self, thread: u32, time: Nanos) -> Option<Node> {
        let lanes = &self.lanes[self.lanes.partition_point(|lane| lane.thread < thread)..];
        let lane = lanes.iter().take_while(|lane| lane.thread == thread).find(|lane| {
            (self.step(lane.steps.start).enter..self.step(lane.last_step()).enter).contains(&time)
        })?;
        let steps = &self.steps[lane.steps.start as usize..lane.steps.end as usize];
        Some(lane.steps.start + steps.partition_point(|step| step.enter <= time) as Node - 1)
    }

    /// Has a step wait until another rank's step has lasted for some time.
    pub fn obstruct(&mut self, kind: WaitKind, step: Node, other: Node, length: Nanos) {
        let hop = self.hop(Hop::Obstruction { kind, length: length as f32 }, [other]);
        self.wait(step, hop);
    }

    /// Drops the dependencies that the recorded times contradict, and indexes the rest.
    pub fn finish(&mut self) {
        let mut edges = std::mem::take(&mut self.edges);
        // A hop must have ended by the deadline of each hop that follows it.
        for &[from, to] in edges.iter().rev() {
            if let (Some(from), Some(to)) = (self.hop_index(from), self.hop_index(to))
                && !matches!(self.hops[to], Hop::Drain)
            {
                self.deadlines[from] = self.deadlines[from].min(self.deadlines[to]);
            }
        }
        edges.retain(|&[from, to]| match (self.hop_index(from), self.hop_index(to)) {
            (None, Some(hop)) => self.step(from).enter <= self.deadlines[hop],
            _ => true,
        });
        self.missed.sort_unstable_by_key(|missed| missed.test);
        self.index_successors(&edges);
    }

    /// A counting sort of the edges by their source.
    fn index_successors(&mut self, edges: &[[Node; 2]]) {
        let nodes = self.steps.len() + self.hops.len();
        self.predecessor_counts = column::filled(0, nodes);
        self.successor_starts = column::filled(0, nodes + 1);
        for &[from, to] in edges {
            self.successor_starts[from as usize] += 1;
            self.predecessor_counts[to as usize] += 1;
        }
        let mut end = 0;
        for first in &mut self.successor_starts {
            end += *first;
            *first = end;
        }
        self.successors = column::filled(0, edges.len());
        for &[from, to] in edges.iter().rev() {
            self.successor_starts[from as usize] -= 1;
            self.successors[self.successor_starts[from as usize] as usize] = to;
        }
    }
}
