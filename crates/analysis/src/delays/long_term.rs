//! Charges the long-term costs.
//!
//! A chain of waits can change partition at each of a million steps, and an exchange for each would
//! take far too long. So the [`WaitGraph`], a few numbers for each wait, is gathered on the first worker.
//! That one walks it alone and sends each wait's `L` back. Profiles and delays stay where they are.

use laggard_model::column;

use super::causes::Causes;
use super::compare::GraphDelays;
use super::costs::{CostTable, Culprit, quantise};
use super::critical_path::{BranchOrigin, ThreadPosition};
use super::graph::{NO_BRANCH, PathEnd, WaitGraph, WaitNode};
use super::history::HistoryRecorder;
use super::numbering::WaitNumbers;
use super::range_values::RangeValues;
use super::short_term::GraphWait;
use super::waiting::Propagation;
use crate::WaitKind;
use crate::partition::Partition;
use crate::waits::Waits;

/// One worker's handle on the graph. All workers must call each method together.
pub(super) struct SharedGraph<'a> {
    partition: &'a Partition<'a>,
    causes: &'a Causes,
    numbering: &'a WaitNumbers,
    /// The nodes that this worker contributed.
    own_waits: &'a [GraphWait],
    /// How many each worker contributed.
    counts: Vec<usize>,
    /// Empty but on the first worker.
    graph: WaitGraph,
}

impl<'a> SharedGraph<'a> {
    pub fn gather(
        partition: &'a Partition<'a>,
        waits: &Waits,
        causes: &'a Causes,
        numbering: &'a WaitNumbers,
        own_waits: &'a [GraphWait],
    ) -> Self {
        let workers = partition.workers;
        let own_nodes = own_waits.iter().map(|own| {
            let wait = &causes.waits[own.caused as usize];
            let interval = &causes.intervals[own.caused as usize];
            WaitNode {
                time: wait.time,
                total_excess: own.total_excess,
                wait: own.number,
                cause_thread: numbering.of_thread(wait.cause_thread),
                first_wait: numbering.bound(interval.first_wait),
                end_wait: numbering.bound(interval.end_wait),
            }
        });
        let nodes = workers.gather_lists(column::collect(own_nodes));
        let own_starts =
            partition.threads().map(|thread| numbering.bound(waits.of(thread).start as u32));
        let counts = workers.all_gather_lists(&[own_waits.len()]);
        let graph = WaitGraph::new(nodes, workers.gather_lists(own_starts.collect()));
        SharedGraph { partition, causes, numbering, own_waits, counts, graph }
    }

    /// Adds the long-term costs to `costs` and `history`. Returns the waiting that broken cycles left unexplained.
    pub fn charge_long_term(
        &self,
        propagations: &[Propagation],
        delays: GraphDelays,
        costs: &mut CostTable,
        history: &mut HistoryRecorder,
    ) -> f64 {
        let workers = self.partition.workers;
        let mut lost_in_cycles = 0.0;
        // `L` for each kind of waiting, and in that for each of `own_waits`.
        let mut later_by_kind = Vec::new();
        for &kind in costs.kinds() {
            let scale_sums = workers.gather_lists(self.scale_sums(propagations, kind));
            let later_waiting = self.graph.later_waiting(scale_sums);
            lost_in_cycles += quantise(self.graph.lost_in_cycles(&later_waiting));
            later_by_kind.push(workers.scatter_lists(later_waiting, &self.counts));
        }

        let mut index = 0;
        delays.for_each(|delay| {
            let own = &self.own_waits[index];
            let wait = &self.causes.waits[own.caused as usize];
            let culprit = Culprit::of(self.partition, wait);
            let later_waiting = later_by_kind.iter().map(|of_kind| of_kind[index]);
            let scale = later_waiting.clone().sum::<f64>() / own.total_excess as f64;
            costs.charge_long_term(culprit, later_waiting, own.total_excess, delay);
            if scale > 0.0 {
                let span = self.causes.span(self.partition, own.caused as usize);
                history.add(self.partition.rank(wait.cause_thread).0, span, scale, delay);
            }
            index += 1;
        });
        lost_in_cycles
    }

    /// For each wait `u` of this partition's own threads that is in the graph: `Σ s(v)`, over the
    /// waits `v` of one kind that have `u` in the interval of their cause.
    fn scale_sums(&self, propagations: &[Propagation], kind: WaitKind) -> Vec<f64> {
        let numbering = self.numbering;
        let mut sums = RangeValues::new(column::filled(0.0, numbering.count()), |a, b| a + b);
        for propagation in propagations.iter().filter(|own| own.kind == kind && own.is_counted) {
            let first = numbering.count_before(propagation.first_wait);
            let end = numbering.count_before(propagation.end_wait);
            sums.apply(first..end, propagation.scale);
        }
        sums.into_values()
    }

    /// The places of this partition at which a stretch of a critical path ends, each with its branch:
    /// the `ends`, and the late calls where a path leaves for a waiter. The first worker also gets what
    /// comes before each branch.
    pub fn follow_critical_paths(
        &self,
        waits: &Waits,
        ends: &[ThreadPosition],
    ) -> (Vec<(u32, ThreadPosition)>, Vec<BranchOrigin>) {
        let partition = self.partition;
        let workers = partition.workers;
        let numbering = self.numbering;
        let own_ends = ends.iter().map(|end| PathEnd {
            thread: numbering.of_thread(end.thread),
            end_wait: numbering.bound(end.end_wait),
        });
        let floors = partition.threads().map(|thread| {
            numbering.bound(waits.first_from(thread, partition.counted(thread).start) as u32)
        });
        let all_ends = workers.gather_lists(own_ends.collect());
        let (branches, origins) =
            self.graph.follow_back(&all_ends, &workers.gather_lists(floors.collect()));

        let mut stretch_ends: Vec<_> =
            (workers.offset(ends.len()) as u32..).zip(ends.iter().copied()).collect();
        for (own, branch) in
            self.own_waits.iter().zip(workers.scatter_lists(branches, &self.counts))
        {
            if branch != NO_BRANCH {
                let interval = &self.causes.intervals[own.caused as usize];
                let thread = self.causes.waits[own.caused as usize].cause_thread;
                stretch_ends.push((
                    branch,
                    ThreadPosition { thread, segment: interval.to, end_wait: interval.end_wait },
                ));
            }
        }
        (stretch_ends, origins)
    }
}
