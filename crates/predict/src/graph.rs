//! A run as a graph of dependencies, in plain data.
//!
//! A *lane* is one thread in one window, as a row of *steps*: its calls, with work between them.
//! A *hop* is something that happens between steps, mostly one flight over the network. It begins
//! when all its predecessors are there: steps entered, hops ended. A step ends after its hops.

use std::ops::Range;

use laggard_model::{Nanos, column, prefetch};

/// A step or a hop. The hops are numbered after the steps.
pub(super) type Node = u32;

/// The step is an MPI call.
pub(super) const MPI: u8 = 1;
/// It takes as long on any network, like file I/O.
pub(super) const FIXED: u8 = 2;
/// While in it, the library answers handshakes.
pub(super) const PROGRESS: u8 = 4;
/// It stands for many polls, spread over the work that follows it.
pub(super) const POLLS_ON: u8 = 8;
/// It starts a send or a collective.
pub(super) const SENDS: u8 = 16;
/// It completes a receive or a collective.
pub(super) const RECEIVES: u8 = 32;
/// It starts a collective of all ranks.
pub(super) const WORLD: u8 = 64;
/// It tests or waits, and completes nothing.
pub(super) const IN_VAIN: u8 = 128;

/// A call, with its recorded times. The first and the last step of a lane take no time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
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
pub(super) struct Lane {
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

/// The part that a flight plays in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cargo {
    /// The whole message.
    Eager,
    /// The two halves of a handshake. They are empty, but an answer has the size of the data.
    Request,
    Answer,
    /// The data that follow one.
    Data,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Hop {
    /// Takes no time: a meeting of dependencies, or a message within a host.
    Join,
    /// One flight along a route, behind whatever else is on its links.
    Flight { route: u32, bytes: f32, cargo: Cargo },
    /// A collective of many ranks, as so many latencies and bytes in a row.
    Rounds { latencies: u32, bytes: f32 },
    /// Lasts until the lane is in a step that makes progress.
    Heed { lane: u32 },
    /// Follows a flight, and ends *before* it: when the sender may reuse its buffer.
    Drain,
}

/// The way from one rank to another. The way back has the same number but for the lowest bit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    pub from: u32,
    pub to: u32,
}

#[derive(Default)]
pub(super) struct Graph {
    pub lanes: Vec<Lane>,
    pub steps: Vec<Step>,
    pub hops: Vec<Hop>,
    /// For each hop, the recorded time by which it must have ended.
    pub deadlines: Vec<Nanos>,
    /// For each route, its hosts. Each host has one link out and one in.
    pub routes: Vec<Route>,
    pub hosts: usize,
    pub has_collectives: bool,
    /// Each node's number of predecessors, besides the step before it.
    pub needs: Vec<u32>,
    /// Where each node's successors begin, and where the last one's end.
    firsts: Vec<u32>,
    successors: Vec<Node>,
    /// Until the graph is finished: the edges, those into hops in the order of the hops.
    edges: Vec<[Node; 2]>,
}

impl Graph {
    #[inline]
    pub fn successors(&self, node: Node) -> &[Node] {
        let node = node as usize;
        &self.successors[self.firsts[node] as usize..self.firsts[node + 1] as usize]
    }

    /// Fetches the edges of the nodes that come `ahead` after this one.
    #[inline]
    pub fn prefetch_edges(&self, node: usize, ahead: usize) {
        prefetch(&self.firsts, node + ahead);
        prefetch(&self.successors, self.firsts[node] as usize + 2 * ahead);
    }

    #[inline]
    pub fn step(&self, node: Node) -> &Step {
        &self.steps[node as usize]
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

    /// Drops the dependencies that the recorded times contradict, and indexes the rest.
    pub fn finish(&mut self) {
        let mut edges = std::mem::take(&mut self.edges);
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
        let nodes = self.steps.len() + self.hops.len();
        (self.needs, self.firsts) = (column::filled(0, nodes), column::filled(0, nodes + 1));
        for &[from, to] in &edges {
            self.firsts[from as usize] += 1;
            self.needs[to as usize] += 1;
        }
        let mut end = 0;
        for first in &mut self.firsts {
            end += *first;
            *first = end;
        }
        self.successors = column::filled(0, edges.len());
        for &[from, to] in edges.iter().rev() {
            self.firsts[from as usize] -= 1;
            self.successors[self.firsts[from as usize] as usize] = to;
        }
    }
}
