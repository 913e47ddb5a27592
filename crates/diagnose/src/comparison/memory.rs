//! How the MPI library's memory grows with the number of ranks, and where that leads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use laggard_statistics::fit_line;
use schemars::JsonSchema;
use serde::Serialize;

use super::digest::{Digest, RunFigures};
use crate::Setting;
use crate::tables::{MemoryKind, MemoryRow};

/// Two points lie on any curve, so it takes this many rank counts to show a line.
const MIN_RANK_COUNTS_FOR_A_LINE: usize = 3;
/// An origin is named as growing if it grew by this percentage of all memory.
const MIN_GROWTH_PERCENT: i64 = 1;
/// Growth matters if the runs themselves show this much of it, or if the extrapolation surely reaches
/// the second figure. Nodes have some gigabytes a core.
const MIN_NOTABLE_GROWTH_BYTES: f64 = (100 << 20) as f64;
const MIN_NOTABLE_BYTES: f64 = (1 << 30) as f64;
/// Correlations that differ by less are the same but for rounding.
const CORRELATION_TOLERANCE: f64 = 1e-9;

/// A figure of the rank whose MPI library holds the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryFigure {
    /// Its peak.
    PeakBytes,
    /// The peak of its heap alone.
    PeakHeapBytes,
}

/// A straight line through one figure.
#[derive(Clone, Debug, PartialEq)]
pub struct MemoryFit {
    /// The figure.
    pub figure: MemoryFigure,
    /// The line's value at no ranks.
    pub base_bytes: f64,
    /// Its slope: what each rank holds for each rank of the job.
    pub bytes_per_rank: f64,
    /// Half the width of the slope's 95% confidence interval. It needs three runs.
    pub bytes_per_rank_margin: Option<f64>,
    /// The figure at larger rank counts.
    pub extrapolations: Vec<Extrapolation>,
    /// Whether the growth is large enough to tell without being asked.
    pub is_notable: bool,
    /// What grows, and what the fit cannot know. Only the first fit has any.
    pub remarks: Vec<GrowthRemark>,
}

/// What goes with a fit of memory.
#[derive(Clone, Debug, PartialEq)]
pub enum GrowthRemark {
    /// The origin that grows most from the fewest ranks to the most.
    FastestGrowing {
        /// Its kind of memory.
        kind: MemoryKind,
        /// The library that takes it.
        library: String,
        /// The MPI function in which it does.
        function: Arc<str>,
        /// By how much it grows.
        bytes: u64,
        /// A setting that makes it smaller.
        setting: Option<Setting>,
    },
    /// There are too few rank counts to show whether the growth is linear.
    TwoRankCounts,
    /// All runs were on one host.
    OneHost,
}

/// The figure of one rank in a job that was not run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Extrapolation {
    /// The job's ranks.
    pub ranks: u32,
    /// The line's value, and no less than the least that was seen.
    pub bytes: f64,
    /// The 95% prediction interval, which needs three runs. Where growth with the logarithm fits
    /// the runs as well, it reaches down to that.
    pub low_bytes: Option<f64>,
    /// Its upper end.
    pub high_bytes: Option<f64>,
}

impl MemoryFigure {
    fn of(self, run: &RunFigures) -> Option<u64> {
        match self {
            MemoryFigure::PeakBytes => run.mpi_peak_bytes,
            MemoryFigure::PeakHeapBytes => run.mpi_peak_heap_bytes,
        }
    }
}

/// A fit for each figure, extrapolated to the rank counts in `targets`.
pub(super) fn fits(runs: &[Digest], targets: &[u32]) -> Vec<MemoryFit> {
    let mut runs: Vec<&Digest> =
        runs.iter().filter(|run| run.figures.complete && run.memory.is_some()).collect();
    runs.sort_by_key(|run| run.figures.ranks);
    let mut fits = Vec::new();
    for figure in [MemoryFigure::PeakBytes, MemoryFigure::PeakHeapBytes] {
        let points: Vec<(f64, f64)> = (runs.iter())
            .filter_map(|run| Some((run.figures.ranks.into(), figure.of(&run.figures)? as f64)))
            .collect();
        fits.extend(fit(figure, &points, targets));
    }
    if let Some(first) = fits.first_mut() {
        first.remarks = remarks(&runs);
    }
    fits
}

/// `points` are rank counts with their bytes. With `n` of them, the 95% prediction interval at `x`
/// reaches `slope margin · √(Σ(xᵢ − x̄)² · (1 + 1/n) + (x − x̄)²)` to either side of the line.
fn fit(figure: MemoryFigure, points: &[(f64, f64)], targets: &[u32]) -> Option<MemoryFit> {
    let line = fit_line(points)?;
    let against_log: Vec<_> = points.iter().map(|&(ranks, bytes)| (ranks.ln(), bytes)).collect();
    let logarithmic = fit_line(&against_log)?;
    let may_be_logarithmic = logarithmic.correlation + CORRELATION_TOLERANCE >= line.correlation;
    let count = points.len() as f64;
    let mean_ranks = points.iter().map(|&(ranks, _)| ranks).sum::<f64>() / count;
    let spread: f64 = points.iter().map(|&(ranks, _)| (ranks - mean_ranks).powi(2)).sum();
    let least_bytes = points.iter().map(|&(_, bytes)| bytes).fold(f64::INFINITY, f64::min);

    let mut extrapolations = Vec::new();
    for &ranks in targets {
        let x = f64::from(ranks);
        let linear = line.intercept + line.slope * x;
        let slowest = match may_be_logarithmic {
            true => logarithmic.intercept + logarithmic.slope * x.ln(),
            false => linear,
        };
        let reach = (spread * (1.0 + 1.0 / count) + (x - mean_ranks).powi(2)).sqrt();
        let margin = line.slope_margin.map(|margin| margin * reach);
        // More ranks never need less memory than was seen.
        let floor = if x < mean_ranks { 0.0 } else { least_bytes };
        extrapolations.push(Extrapolation {
            ranks,
            bytes: linear.max(floor),
            low_bytes: margin.map(|margin| (linear - margin).min(slowest).max(floor)),
            high_bytes: margin.map(|margin| (linear + margin).max(floor)),
        });
    }
    let most_bytes = points.iter().map(|&(_, bytes)| bytes).fold(0.0, f64::max);
    let surely_gets_large = |far: &Extrapolation| far.low_bytes >= Some(MIN_NOTABLE_BYTES);
    let is_large = most_bytes - least_bytes >= MIN_NOTABLE_GROWTH_BYTES
        || extrapolations.iter().any(surely_gets_large);
    Some(MemoryFit {
        is_notable: line.slope > 0.0 && is_large,
        figure,
        base_bytes: line.intercept,
        bytes_per_rank: line.slope,
        bytes_per_rank_margin: line.slope_margin,
        extrapolations,
        remarks: Vec::new(),
    })
}

/// `runs` are in the order of their rank counts.
fn remarks(runs: &[&Digest]) -> Vec<GrowthRemark> {
    let [fewest, .., most] = runs else { return Vec::new() };
    let mut remarks = Vec::from_iter(fastest_growing(fewest, most));
    let rank_counts: BTreeSet<u32> = runs.iter().map(|run| run.figures.ranks).collect();
    if rank_counts.len() < MIN_RANK_COUNTS_FOR_A_LINE {
        remarks.push(GrowthRemark::TwoRankCounts);
    }
    if runs.iter().all(|run| run.hosts <= 1) {
        remarks.push(GrowthRemark::OneHost);
    }
    remarks
}

fn fastest_growing(fewest: &Digest, most: &Digest) -> Option<GrowthRemark> {
    let before: &MemoryRow = fewest.memory.as_ref()?;
    let after: &MemoryRow = most.memory.as_ref()?;
    let mut growth = BTreeMap::<_, i64>::new();
    for (row, sign) in [(before, -1), (after, 1)] {
        for origin in row.origins.iter().filter(|origin| origin.kind != MemoryKind::Requested) {
            *growth.entry((origin.kind, &origin.library, &origin.function)).or_default() +=
                sign * origin.peak_bytes as i64;
        }
    }
    let ((kind, library, function), bytes) = growth.into_iter().max_by_key(|&(_, bytes)| bytes)?;
    (bytes > after.peak_bytes as i64 / 100 * MIN_GROWTH_PERCENT).then(|| {
        GrowthRemark::FastestGrowing {
            kind,
            library: library.clone(),
            function: function.clone(),
            bytes: bytes as u64,
            setting: most.smaller_segments.filter(|_| kind == MemoryKind::Shared),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::{MemoryFigure, fit};

    fn at_1024(bytes: impl Fn(f64) -> f64, counts: &[f64]) -> (f64, Option<(f64, f64)>) {
        let points: Vec<_> = counts.iter().map(|&ranks| (ranks, bytes(ranks))).collect();
        let far = fit(MemoryFigure::PeakBytes, &points, &[1024]).unwrap().extrapolations[0];
        (far.bytes, far.low_bytes.zip(far.high_bytes))
    }

    #[test]
    fn the_interval_holds_the_truth_and_needs_three_runs() {
        let noisy = |ranks: f64| 1e6 + 5e4 * ranks + 3e3 * (7.0 * ranks).sin();
        let (bytes, interval) = at_1024(noisy, &[2.0, 4.0, 8.0, 16.0]);
        let ((low, high), truth) = (interval.unwrap(), 1e6 + 5e4 * 1024.0);
        assert!(low < truth && truth < high && high - low < 0.1 * bytes, "{low} {high}");

        let slow = |ranks: f64| 1e6 + 1e5 * ranks.ln();
        assert!(at_1024(slow, &[2.0, 4.0, 8.0, 16.0]).1.unwrap().0 <= slow(1024.0) + 1.0);
        assert_eq!(at_1024(noisy, &[2.0, 4.0]).1, None);
        assert!(fit(MemoryFigure::PeakBytes, &[(4.0, 1.0), (4.0, 2.0)], &[]).is_none());
    }
}
