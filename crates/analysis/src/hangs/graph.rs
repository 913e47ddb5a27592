//! The wait-for graph: which of the things that wait can still go on.

/// Vertices that each go on once enough of those that they wait for have.
#[derive(Default)]
pub(super) struct Graph {
    /// How many more each needs.
    missing: Vec<usize>,
    waiters: Vec<Vec<usize>>,
}

impl Graph {
    /// Adds a vertex that is free to go on until it is told to [`wait`](Graph::wait).
    pub fn vertex(&mut self) -> usize {
        self.missing.push(0);
        self.waiters.push(Vec::new());
        self.missing.len() - 1
    }

    /// Has a vertex wait for all of `others`, or for any one. To wait for any of none is for ever.
    pub fn wait(&mut self, vertex: usize, others: &[usize], any: bool) {
        self.missing[vertex] = if any { 1 } else { others.len() };
        others.iter().for_each(|&other| self.waiters[other].push(vertex));
    }

    /// A new vertex that waits in that way.
    pub fn gate(&mut self, others: &[usize], any: bool) -> usize {
        let vertex = self.vertex();
        self.wait(vertex, others, any);
        vertex
    }

    /// For each vertex, whether it can never go on.
    pub fn stuck(mut self) -> Vec<bool> {
        let mut free: Vec<usize> =
            (0..self.missing.len()).filter(|&v| self.missing[v] == 0).collect();
        while let Some(vertex) = free.pop() {
            for &waiter in &self.waiters[vertex] {
                if self.missing[waiter] == 1 {
                    free.push(waiter);
                }
                self.missing[waiter] = self.missing[waiter].saturating_sub(1);
            }
        }
        self.missing.into_iter().map(|missing| missing > 0).collect()
    }
}
