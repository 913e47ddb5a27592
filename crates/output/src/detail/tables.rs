//! The report's long tables, cut down: messages, calls and nodes.

use std::sync::Arc;

use laggard_diagnose::tables::NodeRow;
use laggard_model::{Rank, Selection};
use serde::Serialize;

use super::groups::Grouping;
use crate::Report;

const MAX_FUNCTIONS: usize = 100;
const MAX_NODES: usize = 24;
const MAX_CPUS: usize = 2048;

/// Point-to-point messages from group to group, with a row for each sender.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Matrix {
    /// How many.
    pub counts: Vec<u64>,
    /// Their payload.
    pub bytes: Vec<u64>,
}

/// All calls of one MPI function.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CallTotal {
    /// Its C name.
    pub function: Arc<str>,
    /// How often it was called.
    pub count: u64,
    /// The time inside it, summed over ranks.
    pub seconds: f64,
    /// The payload that its calls started.
    pub bytes_sent: u64,
}

pub(super) fn matrix(report: &Report, grouping: &Grouping) -> Option<Matrix> {
    report.messages.first()?;
    let side = grouping.groups.len();
    let (mut counts, mut bytes) = (vec![0u64; side * side], vec![0u64; side * side]);
    for row in &report.messages {
        if let (Some(from), Some(to)) = (grouping.of(row.from), grouping.of(row.to)) {
            let at = from * side + to;
            counts[at] = counts[at].saturating_add(row.count);
            bytes[at] = bytes[at].saturating_add(row.bytes);
        }
    }
    Some(Matrix { counts, bytes })
}

pub(super) fn calls(report: &Report) -> Vec<CallTotal> {
    let total = |rows: &[laggard_analysis::tables::CallRow]| CallTotal {
        function: rows[0].function.clone(),
        count: rows.iter().map(|row| row.count).fold(0, u64::saturating_add),
        seconds: rows.iter().map(|row| row.seconds).sum(),
        bytes_sent: rows.iter().map(|row| row.bytes_sent).fold(0, u64::saturating_add),
    };
    let mut totals: Vec<_> =
        report.calls.chunk_by(|a, b| a.function == b.function).map(total).collect();
    totals.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    totals.truncate(MAX_FUNCTIONS);
    totals
}

/// The nodes of the part that fit. Those with an outlier or with a CPU that is shared go first.
pub(super) fn nodes(report: &Report, selection: &Selection, grouping: &Grouping) -> Vec<usize> {
    let has = |node: &NodeRow, test: &dyn Fn(u32) -> bool| node.ranks.iter().any(|r| test(r.rank));
    let mut nodes: Vec<_> = report.nodes.iter().enumerate().collect();
    nodes.retain(|(_, node)| has(node, &|rank| selection.has(Rank(rank))));
    nodes.sort_by_key(|(_, node)| {
        let is_shared = node.cpus.iter().any(|cpu| cpu.threads.len() > 1);
        (!has(node, &|rank| grouping.outliers.contains_key(&rank)), !is_shared)
    });
    let fitting = nodes.iter().take(MAX_NODES).scan(0, |cpus, &(at, node)| {
        let is_first = *cpus == 0;
        *cpus += node.cpus.len();
        (is_first || *cpus <= MAX_CPUS).then_some(at)
    });
    let mut fitting: Vec<usize> = fitting.collect();
    fitting.sort_unstable();
    fitting
}
