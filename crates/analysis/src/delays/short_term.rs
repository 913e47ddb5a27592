//! Goes through the delays: computes `D` and `s`, charges the short-term costs, and notes what the
//! long-term costs will need.

use laggard_model::{Nanos, column};

use super::compare::{Delay, DelayCache, GraphDelays, ProfileComparison, UNKNOWN_PATH};
use super::costs::{CostTable, Culprit};
use super::history::HistoryRecorder;
use super::links::Links;
use super::records::WaitRecorder;
use super::waiting::{Propagation, WaitingTable};
use crate::profile::SyncInterval;
use crate::waits::Waits;

pub(super) struct ShortTerm<'a> {
    /// So far it has only the short-term costs.
    pub costs: CostTable,
    /// `s·W`, by the rank and the call path that waited.
    pub indirect: WaitingTable,
    pub propagations: Vec<Propagation>,
    pub graph_waits: Vec<GraphWait>,
    /// The delays of `graph_waits`, in the same order.
    pub delays: GraphDelays<'a>,
}

/// A wait that this partition caused, and that is in the [graph](super::graph).
pub(super) struct GraphWait {
    /// `D`.
    pub total_excess: Nanos,
    /// Its index in [`Causes::waits`](super::causes::Causes::waits).
    pub caused: u32,
    /// Its [number](super::numbering::WaitNumbers).
    pub number: u32,
}

/// All workers must call this together.
pub(super) fn charge<'a>(
    comparison: ProfileComparison<'a>,
    mut costs: CostTable,
    history: &mut HistoryRecorder,
    mut recorder: Option<&mut WaitRecorder>,
    mut links: Option<&mut Links>,
) -> ShortTerm<'a> {
    let ProfileComparison { partition, waits, causes, .. } = comparison;
    let cumulative_waiting = CumulativeWaiting::new(waits);
    let mut indirect = WaitingTable::default();
    let mut cache = DelayCache::new(causes.waits.len());
    let mut propagations = Vec::new();
    let mut graph_waits = Vec::new();
    let first_era = partition.definitions.first_era();

    comparison.for_each_delay(|Delay { caused, number, entries }| {
        let wait = &causes.waits[caused];
        let interval = &causes.intervals[caused];
        // These are the `W`, `D` and `s` of the formulas.
        let cause_waiting = cumulative_waiting.within(interval);
        let total_excess =
            entries.iter().fold(cause_waiting, |sum, entry| sum.saturating_add(entry.time));
        let scale = (wait.time as f64 / total_excess as f64).min(1.0);

        let SyncInterval { first_wait, end_wait, .. } = *interval;
        let is_counted = wait.is_counted();
        if first_wait < end_wait {
            column::push(
                &mut propagations,
                Propagation { scale, first_wait, end_wait, kind: wait.kind(), is_counted },
            );
        }
        if let Some(number) = number {
            column::push(
                &mut graph_waits,
                GraphWait { total_excess, caused: caused as u32, number },
            );
            cache.push(entries);
        }
        if !is_counted {
            return;
        }

        costs.add_unexplained((wait.time - total_excess).max(0) as f64);
        let rank = partition.rank(wait.cause_thread).0;
        costs.charge_short_term(Culprit::of(partition, wait), wait, scale, entries);
        let span = causes.span(partition, caused);
        history.count_wait(span);
        history.add(rank, span, scale, entries);

        let mut all_waiting = cause_waiting;
        if interval.from < partition.zones(wait.cause_thread).folded {
            let folded =
                entries.iter().filter(|entry| (first_era..UNKNOWN_PATH).contains(&{ entry.path }));
            all_waiting += folded.map(|entry| entry.time).sum::<Nanos>();
        }
        if all_waiting > 0 {
            indirect.add_indirect(wait, scale * all_waiting as f64);
        }
        if let Some(links) = &mut links {
            links.add(wait, rank, all_waiting as f64 / total_excess.max(1) as f64);
        }
        if let Some(recorder) = &mut recorder {
            recorder.record(caused, all_waiting, entries);
        }
    });

    // Their order depends on the number of workers, and sums of floats over them must not.
    propagations.sort_by(|a, b| {
        let by_range = (a.first_wait, a.end_wait).cmp(&(b.first_wait, b.end_wait));
        by_range.then(a.scale.total_cmp(&b.scale))
    });
    let delays = cache.or_compare_again(comparison);
    ShortTerm { costs, indirect, propagations, graph_waits, delays }
}

/// Running sums of a partition's waiting, from which `W` is one subtraction. Over many ranks they
/// may wrap, but a difference within one thread is still right.
struct CumulativeWaiting(Vec<Nanos>);

impl CumulativeWaiting {
    fn new(waits: &Waits) -> Self {
        let mut sums = column::with_capacity(waits.all.len() + 1);
        let mut sum: Nanos = 0;
        sums.push(sum);
        sums.extend(waits.all.iter().map(|wait| {
            sum = sum.wrapping_add(wait.time);
            sum
        }));
        CumulativeWaiting(sums)
    }

    #[inline]
    fn within(&self, interval: &SyncInterval) -> Nanos {
        self.0[interval.end_wait as usize].wrapping_sub(self.0[interval.first_wait as usize])
    }
}
