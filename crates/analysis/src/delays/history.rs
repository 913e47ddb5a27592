//! Keeps the delay costs along the time axis, which tells when a cause acts.
//!
//! The main part of the run is cut into [`INTERVALS`] of equal length. A delay's cost is spread evenly
//! over the synchronisation interval of its cause, so a steady imbalance gives a flat row however few
//! steps the program has. Consecutive ranks share rows, in at most [`MAX_BANDS`] *bands*. So the size
//! depends on neither the length of the run nor its number of ranks.

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use laggard_workers::Workers;

use super::compare::DelayEntry;
use super::costs::quantise;
use crate::partition::Partition;
use crate::rows::merge_rows;
use crate::span::Span;

/// Enough to tell a burst of a few percent of the run from a phase.
pub const INTERVALS: usize = 64;
/// The rows of a call path take at most 4 kB.
const MAX_BANDS: u32 = 8;
const NO_ROW: u32 = u32::MAX;

/// An amount for each of the equal intervals of the run's main part.
pub type Series = [f64; INTERVALS];

/// The short-term and long-term costs over time.
#[derive(Clone)]
pub struct CostHistory {
    /// The number of waits on all ranks. It falls where the program's steps get longer.
    pub waits: Series,
    ranks_per_band: u32,
    /// Rows with the same band and path add up.
    rows: Vec<HistoryRow>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct HistoryRow {
    costs: Series,
    band: u32,
    path: u32,
}

impl CostHistory {
    /// The nanoseconds of waiting that some call paths on some ranks caused. In a job of over eight
    /// ranks, what the same paths caused on neighbouring ranks is included.
    pub fn of(&self, ranks: &[u32], has_path: impl Fn(u32) -> bool) -> Series {
        let mut has_band = [false; MAX_BANDS as usize];
        for &rank in ranks {
            has_band[band_of(rank, self.ranks_per_band)] = true;
        }
        let mut sums = [0.0; INTERVALS];
        for row in self.rows.iter().filter(|row| has_band[row.band as usize] && has_path(row.path))
        {
            add(&mut sums, &row.costs);
        }
        sums
    }

    /// Adds that of another slice.
    pub(crate) fn add(&mut self, other: CostHistory) {
        add(&mut self.waits, &other.waits);
        self.rows.extend(other.rows);
        merge_rows(
            &mut self.rows,
            |row| (row.band, row.path),
            |sum, row| add(&mut sum.costs, &row.costs),
        );
    }

    fn series(&mut self) -> impl Iterator<Item = &mut Series> {
        self.rows.iter_mut().map(|row| &mut row.costs).chain([&mut self.waits])
    }

    pub(crate) fn scale(&mut self, factor: f64) {
        self.series().flatten().for_each(|amount| *amount *= factor);
    }

    /// It was scaled from a `window`, and is of a longer time. What was added is spread over the rest of that.
    pub(crate) fn spread_over(&mut self, axis: TimeAxis, window: Span, whole: Span) {
        let own_share = window.length() as f64 / whole.length() as f64;
        for series in self.series() {
            let added = (1.0 - own_share) * series.iter().sum::<f64>();
            series.iter_mut().for_each(|amount| *amount *= own_share);
            axis.spread(Span { start: window.end, ..whole }, |interval, share| {
                series[interval] += share * added
            });
        }
    }

    /// Joins the partitions' histories on the first worker. All workers must call this together.
    pub(crate) fn gather(self, workers: &Workers) -> CostHistory {
        let mut waits = [0.0; INTERVALS];
        workers.gather_lists(vec![self.waits]).iter().for_each(|own| add(&mut waits, own));
        CostHistory { waits, rows: workers.gather_lists(self.rows), ..self }
    }
}

fn add(sums: &mut Series, amounts: &Series) {
    sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
}

#[inline]
fn band_of(rank: u32, ranks_per_band: u32) -> usize {
    (rank / ranks_per_band.max(1)).min(MAX_BANDS - 1) as usize
}

/// Places times of the run among the intervals.
#[derive(Clone, Copy)]
pub struct TimeAxis {
    start: Nanos,
    intervals_per_nano: f64,
}

impl TimeAxis {
    /// For the run's main part.
    pub fn new(main: Span) -> Self {
        let intervals_per_nano = INTERVALS as f64 / main.length().max(1) as f64;
        TimeAxis { start: main.start, intervals_per_nano }
    }

    /// Hands over each interval that a span overlaps, with its share of the span. What lies outside
    /// the main part counts as at its edge.
    #[inline]
    pub fn spread(&self, span: Span, mut take: impl FnMut(usize, f64)) {
        let start = self.position(span.start);
        let end = self.position(span.end);
        let first = start as u32 as usize;
        let last = end as u32 as usize;
        if first >= last {
            return take(last, 1.0);
        }
        for interval in first..=last {
            let overlap = end.min(interval as f64 + 1.0) - start.max(interval as f64);
            take(interval, overlap / (end - start));
        }
    }

    #[inline]
    fn position(&self, time: Nanos) -> f64 {
        let position = time.saturating_sub(self.start) as f64 * self.intervals_per_nano;
        position.clamp(0.0, (INTERVALS as f64).next_down())
    }
}

/// Makes the history of the delays on one partition.
pub(super) struct HistoryRecorder {
    axis: TimeAxis,
    /// From here on, paths stand for folded waiting or for what is not known.
    first_unreal_path: u32,
    history: CostHistory,
    /// For each call path and band, its place among the rows.
    row_indices: Vec<[u32; MAX_BANDS as usize]>,
}

impl HistoryRecorder {
    /// All workers must call this together.
    pub fn new(partition: &Partition, main: Span) -> Self {
        let own_ranks = partition.processes.last().map_or(0, |last| Nanos::from(last.rank.0) + 1);
        let ranks_per_band = (partition.workers.max(own_ranks) as u32).div_ceil(MAX_BANDS);
        let paths = partition.definitions.tree.path_count();
        HistoryRecorder {
            axis: TimeAxis::new(partition.definitions.slice.map_or(main, |slice| slice.run.main)),
            first_unreal_path: partition.definitions.first_era(),
            history: CostHistory { waits: [0.0; INTERVALS], ranks_per_band, rows: Vec::new() },
            row_indices: vec![[NO_ROW; MAX_BANDS as usize]; paths],
        }
    }

    /// Adds a wait, whose delay built up during `span`.
    #[inline]
    pub fn count_wait(&mut self, span: Span) {
        self.axis.spread(span, |interval, share| self.history.waits[interval] += quantise(share));
    }

    /// Adds `scale·d` for each path of a delay on `rank`, which built up during `span`.
    #[inline]
    pub fn add(&mut self, rank: u32, span: Span, scale: f64, delay: &[DelayEntry]) {
        let band = band_of(rank, self.history.ranks_per_band);
        let rows = &mut self.history.rows;
        self.axis.spread(span, |interval, share| {
            for &DelayEntry { time, path } in delay {
                if path >= self.first_unreal_path {
                    continue;
                }
                let index = &mut self.row_indices[path as usize][band];
                if *index == NO_ROW {
                    *index = rows.len() as u32;
                    rows.push(HistoryRow { costs: [0.0; INTERVALS], band: band as u32, path });
                }
                rows[*index as usize].costs[interval] += quantise(time as f64 * scale * share);
            }
        });
    }

    pub fn into_history(self) -> CostHistory {
        self.history
    }
}
