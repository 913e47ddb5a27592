//! The backward pass, over the graph of waits alone.
//!
//! A chain of waits can change partition at each of a million links. So the graph, a few numbers a
//! wait, goes to one worker, which walks it without any exchange. Profiles stay where they are.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;

use super::spread::Spread;
use crate::WaitKind;

/// A wait and what came before its cause. Waits and threads have their numbers in the whole run.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Node {
    pub time: Nanos,
    /// All that could explain the wait: the delay, and the cause's own waits.
    pub explanation: Nanos,
    pub wait: u32,
    pub kind: u32,
    pub cause_thread: u32,
    /// The waits in the cause's interval.
    pub first_wait: u32,
    pub end_wait: u32,
}

/// How much waiting each nanosecond of an explanation is charged with: at most as much again.
#[inline]
pub(super) fn scale(time: Nanos, explanation: Nanos) -> f64 {
    if explanation > 0 { (time as f64 / explanation as f64).min(1.0) } else { 0.0 }
}

/// Results are lists in the order of `nodes`.
pub(super) struct Graph {
    nodes: Vec<Node>,
    /// The node of each wait.
    node_of: Vec<u32>,
    /// Where each thread's waits begin, and where the last one's end.
    starts: Vec<u32>,
    /// Nodes, each after all that are before its cause.
    order: Vec<u32>,
    /// Nodes whose interval was shortened to break a cycle, with the waiting that was cut off.
    cuts: Vec<(u32, f64)>,
}

impl Graph {
    pub fn new(nodes: Vec<Node>, waits_by_thread: &[u32]) -> Self {
        let mut node_of = vec![0; nodes.len()];
        nodes.iter().zip(0..).for_each(|(node, at)| node_of[node.wait as usize] = at);
        let mut starts = vec![0];
        waits_by_thread.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
        let order = Vec::with_capacity(nodes.len());
        let mut graph = Graph { nodes, node_of, starts, order, cuts: Vec::new() };
        graph.sort();
        graph
    }

    /// Advances each thread as far as the threads that it waited for allow.
    fn sort(&mut self) {
        let threads = self.starts.len() - 1;
        let mut next = self.starts.clone();
        let mut is_active = vec![false; threads];
        let mut goals = Vec::new();
        let mut cuts = Vec::new();
        for thread in 0..threads {
            goals.push((thread, self.starts[thread + 1]));
            while let Some(&(thread, goal)) = goals.last() {
                is_active[thread] = next[thread] < goal;
                if !is_active[thread] {
                    goals.pop();
                    continue;
                }
                let at = self.node_of[next[thread] as usize];
                let node = &mut self.nodes[at as usize];
                let cause = node.cause_thread as usize;
                if next[cause] < node.end_wait {
                    if !is_active[cause] {
                        goals.push((cause, node.end_wait));
                        continue;
                    }
                    // Only input that contradicts itself has two waits that each precede the other.
                    cuts.push((at, next[cause].max(node.first_wait), node.end_wait));
                    node.end_wait = next[cause];
                    node.first_wait = node.first_wait.min(next[cause]);
                }
                self.order.push(at);
                next[thread] += 1;
            }
        }
        if !cuts.is_empty() {
            let mut before = vec![0.0];
            for &at in &self.node_of {
                before.push(before[before.len() - 1] + self.nodes[at as usize].time as f64);
            }
            let lost = |(at, from, to)| (at, before[to as usize] - before[from as usize]);
            self.cuts = cuts.into_iter().map(lost).collect();
        }
    }

    /// The later waiting of one kind that each wait is responsible for, and what cycles lost of it.
    pub fn later_waiting(&self, kind: WaitKind) -> (Vec<f64>, f64) {
        let mut charges = Spread::new(self.nodes.len(), |a, b| a + b);
        let mut later = vec![0.0; self.nodes.len()];
        let charge = |node: &Node, later: f64| {
            let own =
                if node.kind == kind as u32 { scale(node.time, node.explanation) } else { 0.0 };
            own + later / node.explanation as f64
        };
        for &at in self.order.iter().rev() {
            let node = &self.nodes[at as usize];
            later[at as usize] = charges.get(node.wait as usize) * node.time as f64;
            if node.first_wait < node.end_wait {
                charges.apply(node.earlier(), charge(node, later[at as usize]));
            }
        }
        let lost = self.cuts.iter().filter(|cut| cut.1 > 0.0);
        let lost =
            lost.map(|&(at, time)| time * charge(&self.nodes[at as usize], later[at as usize]));
        let lost = lost.sum();
        (later, lost)
    }

    /// The share of each wait that goes on to make others wait, in waits of the kinds that count.
    pub fn propagating(&self, counts: impl Fn(WaitKind) -> bool) -> Vec<f64> {
        let mut shares = Spread::new(self.nodes.len(), f64::max);
        for node in self.nodes.iter().filter(|node| counts(WaitKind::from_code(node.kind))) {
            shares.apply(node.earlier(), scale(node.time, node.explanation));
        }
        self.nodes.iter().map(|node| shares.get(node.wait as usize)).collect()
    }

    /// Marks the waits on the critical path that ends on a thread, before the wait `end_wait`.
    pub fn critical(&self, mut thread: u32, mut end_wait: u32) -> Vec<u8> {
        let mut is_critical = vec![0; self.nodes.len()];
        while self.starts.get(thread as usize).is_some_and(|&start| start < end_wait) {
            let at = self.node_of[end_wait as usize - 1] as usize;
            is_critical[at] = 1;
            (thread, end_wait) = (self.nodes[at].cause_thread, self.nodes[at].end_wait);
        }
        is_critical
    }
}

impl Node {
    fn earlier(&self) -> Range<usize> {
        self.first_wait as usize..self.end_wait as usize
    }
}
