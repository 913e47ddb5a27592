//! Which vertices of an AND-OR wait-for graph can still go on.

/// How many of those that a vertex waits for must go on before it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needs {
    All,
    /// To wait for any of none is to wait for ever.
    Any,
}

pub(super) struct ReleaseGraph {
    /// For each vertex, how many more must go on before it can.
    missing: Vec<usize>,
    /// For each vertex, those that wait for it.
    waiters: Vec<Vec<usize>>,
}

impl ReleaseGraph {
    /// Vertices `0..count`, which wait for nothing until [`make_wait`](Self::make_wait) says so.
    pub fn with_free_vertices(count: usize) -> ReleaseGraph {
        ReleaseGraph { missing: vec![0; count], waiters: vec![Vec::new(); count] }
    }

    pub fn make_wait(&mut self, vertex: usize, others: &[usize], needs: Needs) {
        self.missing[vertex] = match needs {
            Needs::All => others.len(),
            Needs::Any => 1,
        };
        for &other in others {
            self.waiters[other].push(vertex);
        }
    }

    /// Adds a vertex that waits for `others`.
    pub fn add(&mut self, others: &[usize], needs: Needs) -> usize {
        let vertex = self.missing.len();
        self.missing.push(0);
        self.waiters.push(Vec::new());
        self.make_wait(vertex, others, needs);
        vertex
    }

    /// For each vertex, whether it can never go on.
    pub fn never_released(mut self) -> Vec<bool> {
        let mut released: Vec<usize> =
            (0..self.missing.len()).filter(|&vertex| self.missing[vertex] == 0).collect();
        while let Some(vertex) = released.pop() {
            for &waiter in &self.waiters[vertex] {
                if self.missing[waiter] == 1 {
                    released.push(waiter);
                }
                self.missing[waiter] = self.missing[waiter].saturating_sub(1);
            }
        }
        self.missing.into_iter().map(|missing| missing > 0).collect()
    }
}
