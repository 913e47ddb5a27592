//! An amount for each call path and process, to be summed over any set of paths.

use laggard_model::{PathId, Run};

/// The amount of one path on one rank.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    pub path: u32,
    pub rank: u32,
    pub amount: f64,
}

/// Processes are numbered by their place in the run, which may lack some ranks.
pub(crate) struct PathTable {
    /// By path, the processes that have an amount, each with that.
    rows: Vec<Vec<(u32, f64)>>,
    /// By path, the sum over all processes.
    pub totals: Vec<f64>,
    processes: usize,
}

impl PathTable {
    pub fn new(run: &Run, cells: impl Iterator<Item = Cell>) -> PathTable {
        let mut rows = vec![Vec::new(); run.tree.path_count()];
        let mut totals = vec![0.0; run.tree.path_count()];
        for Cell { path, rank, amount } in cells {
            let process = run.processes.partition_point(|process| process.rank.0 < rank);
            rows[path as usize].push((process as u32, amount));
            totals[path as usize] += amount;
        }
        PathTable { rows, totals, processes: run.processes.len() }
    }

    pub fn total(&self, paths: &[PathId]) -> f64 {
        paths.iter().map(|path| self.totals[path.index()]).sum()
    }

    pub fn by_process(&self, paths: &[PathId]) -> Vec<f64> {
        let mut sums = vec![0.0; self.processes];
        for &(process, amount) in paths.iter().flat_map(|path| &self.rows[path.index()]) {
            sums[process as usize] += amount;
        }
        sums
    }

    /// By path, the sum over the processes that are chosen.
    pub fn by_path(&self, is_chosen: &[bool]) -> Vec<f64> {
        let sum = |row: &Vec<(u32, f64)>| {
            let chosen = row.iter().filter(|&&(process, _)| is_chosen[process as usize]);
            chosen.map(|(_, amount)| amount).sum()
        };
        self.rows.iter().map(sum).collect()
    }
}
