//! The backward pass, over the graph of waits alone.
//!
//! A chain of waits can change partition at each of a million links. So the graph, a few numbers a
//! wait, goes to one worker, which walks it without any exchange. Profiles stay where they are.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, column};

use super::spread::Spread;

/// A wait and what came before its cause. Waits and threads have their numbers in the whole run.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Node {
    pub time: Nanos,
    /// All that could explain the wait: the delay, and the cause's own waits.
    pub whole: Nanos,
    pub wait: u32,

    pub cause_thread: u32,
    /// The waits in the cause's interval.
    pub first_wait: u32,
    pub end_wait: u32,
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
    pub fn new(nodes: Vec<Node>, mut starts: Vec<u32>) -> Self {
        let mut node_of = column::filled(0, nodes.len());
        nodes.iter().zip(0..).for_each(|(node, at)| node_of[node.wait as usize] = at);
        starts.push(nodes.len() as u32);
        let order = column::with_capacity(nodes.len());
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

    /// The later waiting that each wait is responsible for, and what cycles lost of it. `direct`
    /// is, for each wait by its number, the share of it that others waited for directly.
    pub fn later_waiting(&self, direct: Vec<f64>) -> (Vec<f64>, f64) {
        let mut shares = Spread::new(direct, |a, b| a + b);
        let mut later = column::filled(0.0, self.nodes.len());
        for &at in self.order.iter().rev() {
            let Node { time, whole, wait, first_wait, end_wait, .. } = self.nodes[at as usize];
            let own = shares.get(wait as usize) * time as f64;
            later[at as usize] = own;
            if first_wait < end_wait && own > 0.0 {
                shares.apply(first_wait as usize..end_wait as usize, own / whole as f64);
            }
        }
        let lost = |&(at, time): &(u32, f64)| {
            time * later[at as usize] / self.nodes[at as usize].whole as f64
        };
        let lost = self.cuts.iter().filter(|cut| cut.1 > 0.0).map(lost).sum();
        (later, lost)
    }

    /// Marks the waits on the critical path that ends on a thread, before the wait `end_wait`.
    pub fn critical(&self, mut thread: u32, mut end_wait: u32) -> Vec<u8> {
        let mut is_critical = vec![0; self.nodes.len()];
        while self.starts[thread as usize] < end_wait {
            let at = self.node_of[end_wait as usize - 1] as usize;
            is_critical[at] = 1;
            (thread, end_wait) = (self.nodes[at].cause_thread, self.nodes[at].end_wait);
        }
        is_critical
    }
}
