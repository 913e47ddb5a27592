//! The graph of waits, in which each wait points at the waits in the interval of its cause.
//!
//! It is walked backwards in time, from the last waits to the first, for the later waiting `L` and for
//! the critical path. It is plain data on one worker; [`long_term`](super::long_term) gathers it.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, column};

use super::critical_path::BranchOrigin;
use super::range_values::RangeValues;

/// One wait. Waits and threads go by their [numbers](super::numbering::WaitNumbers).
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct WaitNode {
    /// `w`.
    pub time: Nanos,
    /// `D`.
    pub total_excess: Nanos,
    pub wait: u32,
    pub cause_thread: u32,
    /// The waits in the cause's interval are `first_wait..end_wait`.
    pub first_wait: u32,
    pub end_wait: u32,
}

/// Of a node that no critical path goes through.
pub(super) const NO_BRANCH: u32 = u32::MAX;

/// The place on a thread that lies before a wait.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PathEnd {
    pub thread: u32,
    pub end_wait: u32,
}

/// Its results are lists in the order of `nodes`.
pub(super) struct WaitGraph {
    nodes: Vec<WaitNode>,
    /// For each wait, the index of its node.
    node_of_wait: Vec<u32>,
    /// Where each thread's waits begin, and where the last one's end.
    thread_starts: Vec<u32>,
    /// The indices of the nodes, each after all waits that precede its cause.
    causal_order: Vec<u32>,
    broken_cycles: Vec<BrokenCycle>,
}

/// Waits that were dropped from the interval of a node's cause. Only input that contradicts itself
/// has two waits that each precede the other.
struct BrokenCycle {
    node: usize,
    dropped_waiting: f64,
}

/// In the sort: advance a thread up to a wait.
#[derive(Clone, Copy)]
struct Goal {
    thread: usize,
    end_wait: u32,
}

impl WaitGraph {
    pub fn new(nodes: Vec<WaitNode>, mut thread_starts: Vec<u32>) -> Self {
        let mut node_of_wait = column::filled(0, nodes.len());
        for (node, index) in nodes.iter().zip(0..) {
            node_of_wait[node.wait as usize] = index;
        }
        thread_starts.push(nodes.len() as u32);
        let causal_order = column::with_capacity(nodes.len());
        let mut graph = WaitGraph {
            nodes,
            node_of_wait,
            thread_starts,
            causal_order,
            broken_cycles: Vec::new(),
        };
        let dropped = graph.sort_causally();
        graph.note_broken_cycles(dropped);
        graph
    }

    /// A topological sort: each thread advances wait by wait, and first lets the thread of the cause
    /// catch up. The goals are a stack of their own, since a chain can have millions of waits.
    ///
    /// Returns the nodes whose intervals it had to shorten, with the waits that it dropped.
    fn sort_causally(&mut self) -> Vec<(usize, Range<u32>)> {
        let threads = self.thread_starts.len() - 1;
        let mut next_wait = self.thread_starts.clone();
        let mut has_goal = vec![false; threads];
        let mut goals = Vec::new();
        let mut dropped = Vec::new();
        for thread in 0..threads {
            goals.push(Goal { thread, end_wait: self.thread_starts[thread + 1] });
            while let Some(&Goal { thread, end_wait }) = goals.last() {
                has_goal[thread] = next_wait[thread] < end_wait;
                if !has_goal[thread] {
                    goals.pop();
                    continue;
                }
                let index = self.node_of_wait[next_wait[thread] as usize];
                let node = &mut self.nodes[index as usize];
                let cause = node.cause_thread as usize;
                let reached = next_wait[cause];
                if reached < node.end_wait {
                    if !has_goal[cause] {
                        goals.push(Goal { thread: cause, end_wait: node.end_wait });
                        continue;
                    }
                    // The cause's thread is itself waiting for this one to advance: a cycle.
                    dropped.push((index as usize, reached.max(node.first_wait)..node.end_wait));
                    node.end_wait = reached;
                    node.first_wait = node.first_wait.min(reached);
                }
                self.causal_order.push(index);
                next_wait[thread] += 1;
            }
        }
        dropped
    }

    fn note_broken_cycles(&mut self, dropped: Vec<(usize, Range<u32>)>) {
        if dropped.is_empty() {
            return;
        }
        let mut sum = 0.0;
        let mut waiting_before = vec![sum];
        for &index in &self.node_of_wait {
            sum += self.nodes[index as usize].time as f64;
            waiting_before.push(sum);
        }
        for (node, waits) in dropped {
            let dropped_waiting =
                waiting_before[waits.end as usize] - waiting_before[waits.start as usize];
            if dropped_waiting > 0.0 {
                self.broken_cycles.push(BrokenCycle { node, dropped_waiting });
            }
        }
    }

    /// `L(u) = w(u) · Σ (s(v) + L(v) / D(v))` for each node `u`.
    ///
    /// `scale_sums` has the `Σ s(v)` of each wait, by its number. Going against the causal order, every
    /// `v` has added its `L(v) / D(v)` to that by the time that `u` is reached.
    pub fn later_waiting(&self, scale_sums: Vec<f64>) -> Vec<f64> {
        let mut factors = RangeValues::new(scale_sums, |a, b| a + b);
        let mut later_waiting = column::filled(0.0, self.nodes.len());
        for &index in self.causal_order.iter().rev() {
            let node = self.nodes[index as usize];
            let later = factors.get(node.wait as usize) * node.time as f64;
            later_waiting[index as usize] = later;
            if node.first_wait < node.end_wait && later > 0.0 {
                let cause_waits = node.first_wait as usize..node.end_wait as usize;
                factors.apply(cause_waits, later / node.total_excess as f64);
            }
        }
        later_waiting
    }

    /// The part of the [later waiting](Self::later_waiting) that was due to dropped waits, and so
    /// reaches no delay.
    pub fn lost_in_cycles(&self, later_waiting: &[f64]) -> f64 {
        let losses = self.broken_cycles.iter().map(|&BrokenCycle { node, dropped_waiting }| {
            dropped_waiting * later_waiting[node] / self.nodes[node].total_excess as f64
        });
        losses.sum()
    }

    /// Follows the critical path back from each of the `ends`, as far as the first wait of each thread in
    /// `floors`. Gives for each node the branch on which its cause's call lies, or [`NO_BRANCH`], and what
    /// comes before each branch.
    pub fn follow_back(&self, ends: &[PathEnd], floors: &[u32]) -> (Vec<u32>, Vec<BranchOrigin>) {
        let node_before = |PathEnd { thread, end_wait }| {
            (floors[thread as usize] < end_wait)
                .then(|| self.node_of_wait[end_wait as usize - 1] as usize)
        };
        let cause_of = |node: usize| PathEnd {
            thread: self.nodes[node].cause_thread,
            end_wait: self.nodes[node].end_wait,
        };

        // Where paths meet, a new branch begins.
        let mut arrivals = vec![0u8; self.nodes.len()];
        for &end in ends.iter().filter(|_| ends.len() > 1) {
            let mut next = node_before(end);
            while let Some(node) = next {
                arrivals[node] = arrivals[node].saturating_add(1);
                next = node_before(cause_of(node)).filter(|_| arrivals[node] == 1);
            }
        }

        let mut branch_of_node = vec![NO_BRANCH; self.nodes.len()];
        let mut branch_ends = ends.to_vec();
        let mut origins = Vec::new();
        while let Some(&(mut place)) = branch_ends.get(origins.len()) {
            let origin = loop {
                let Some(node) = node_before(place) else {
                    break BranchOrigin::Thread(place.thread);
                };
                place = cause_of(node);
                if arrivals[node] < 2 {
                    branch_of_node[node] = origins.len() as u32;
                    continue;
                }
                if branch_of_node[node] == NO_BRANCH {
                    branch_of_node[node] = branch_ends.len() as u32;
                    branch_ends.push(place);
                }
                break BranchOrigin::Branch(branch_of_node[node]);
            };
            origins.push(origin);
        }
        (branch_of_node, origins)
    }
}
