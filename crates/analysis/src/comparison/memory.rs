//! How the MPI library's memory grows with the number of ranks, and where that leads.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Digest, RunFigures};
use crate::{MemoryRow, describe_bytes, fit_line};

/// A straight line through one figure of the rank that has the most.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct MemoryGrowth {
    /// `peak_bytes` or `peak_heap_bytes`.
    pub figure: &'static str,
    /// The line's value at no ranks.
    pub base_bytes: f64,
    /// Its slope: what each rank holds for each rank of the job.
    pub bytes_per_rank: f64,
    /// Half the width of the slope's 95% confidence interval. It needs three runs.
    pub bytes_per_rank_margin: Option<f64>,
    /// The figure at larger rank counts.
    pub extrapolations: Vec<Extrapolation>,
    /// What grows, what to do about it, and what the fit cannot know.
    pub remarks: Vec<String>,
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

type Figure = fn(&RunFigures) -> Option<u64>;

pub(super) fn growth(runs: &[Digest], targets: &[u32]) -> Vec<MemoryGrowth> {
    let mut runs: Vec<_> =
        runs.iter().filter(|run| run.figures.complete && run.memory.is_some()).collect();
    runs.sort_by_key(|run| run.figures.ranks);
    let figures: [(_, Figure); 2] = [
        ("peak_bytes", |run| run.mpi_peak_bytes),
        ("peak_heap_bytes", |run| run.mpi_peak_heap_bytes),
    ];
    let fitted = figures.into_iter().filter_map(|(figure, of)| {
        let point = |run: &&Digest| Some((run.figures.ranks.into(), of(&run.figures)? as f64));
        fit(figure, &runs.iter().filter_map(point).collect::<Vec<_>>(), targets)
    });
    let mut fitted: Vec<_> = fitted.collect();
    if let Some(total) = fitted.first_mut() {
        total.remarks = remarks(&runs);
    }
    fitted
}

fn fit(figure: &'static str, points: &[(f64, f64)], targets: &[u32]) -> Option<MemoryGrowth> {
    let line = fit_line(points)?;
    let logarithmic = fit_line(&points.iter().map(|p| (p.0.ln(), p.1)).collect::<Vec<_>>())?;
    let count = points.len() as f64;
    let mean = points.iter().map(|point| point.0).sum::<f64>() / count;
    let spread: f64 = points.iter().map(|point| (point.0 - mean).powi(2)).sum();
    let least = points.iter().map(|point| point.1).fold(f64::INFINITY, f64::min);
    let extrapolate = |&ranks: &u32| {
        let x = f64::from(ranks);
        let (linear, slower) =
            (line.intercept + line.slope * x, logarithmic.intercept + logarithmic.slope * x.ln());
        let margin = (line.slope_margin)
            .map(|margin| margin * (spread * (1.0 + 1.0 / count) + (x - mean).powi(2)).sqrt());
        let is_open = logarithmic.correlation + 1e-9 >= line.correlation;
        let floor = if x < mean { 0.0 } else { least };
        let low = |margin: f64| (linear - margin).min(if is_open { slower } else { linear });
        Extrapolation {
            ranks,
            bytes: linear.max(floor),
            low_bytes: margin.map(|margin| low(margin).max(floor)),
            high_bytes: margin.map(|margin| (linear + margin).max(floor)),
        }
    };
    Some(MemoryGrowth {
        figure,
        base_bytes: line.intercept,
        bytes_per_rank: line.slope,
        bytes_per_rank_margin: line.slope_margin,
        extrapolations: targets.iter().map(extrapolate).collect(),
        remarks: Vec::new(),
    })
}

/// `runs` are in the order of their rank counts.
fn remarks(runs: &[&Digest]) -> Vec<String> {
    let mut remarks = Vec::new();
    let [fewest, .., most] = runs else { return remarks };
    let ends = fewest.memory.as_ref().zip(most.memory.as_ref());
    if let Some((kind, words)) = ends.and_then(|(fewest, most)| fastest_growing(fewest, most)) {
        let advice = match most.smaller_segments.as_ref().filter(|_| kind == "shared") {
            Some(setting) => format!("Make those buffers smaller with {setting}."),
            None => "Fewer ranks with more threads each need less of it.".into(),
        };
        remarks.push(format!("{words} {advice}"));
    }
    if runs.iter().map(|run| run.figures.ranks).collect::<BTreeSet<_>>().len() < 3 {
        remarks
            .push("Two rank counts cannot show whether the growth is linear; add a third.".into());
    }
    if runs.iter().all(|run| run.hosts <= 1) {
        remarks.push(
            "All runs were on one host. Shared segments stop growing once a host is full, and \
             peers on other hosts cost what the network's library needs; add a run on several."
                .into(),
        );
    }
    remarks
}

/// The kind of memory, and a sentence.
fn fastest_growing(fewest: &MemoryRow, most: &MemoryRow) -> Option<(&'static str, String)> {
    let mut growth = BTreeMap::<_, i64>::new();
    for (row, sign) in [(fewest, -1), (most, 1)] {
        for origin in row.origins.iter().filter(|origin| origin.kind != "requested") {
            *growth.entry((origin.kind, &origin.library, &origin.function)).or_default() +=
                sign * origin.peak_bytes as i64;
        }
    }
    let ((kind, library, function), bytes) = growth.into_iter().max_by_key(|origin| origin.1)?;
    (bytes > most.peak_bytes as i64 / 100).then(|| {
        let bytes = describe_bytes(bytes as u64);
        (kind, format!("What grows most is the {kind} memory that {library} takes in {function}, by {bytes}."))
    })
}

#[cfg(test)]
mod tests {
    use super::fit;

    fn at_1024(bytes: impl Fn(f64) -> f64, counts: &[f64]) -> (f64, Option<(f64, f64)>) {
        let points: Vec<_> = counts.iter().map(|&ranks| (ranks, bytes(ranks))).collect();
        let far = fit("", &points, &[1024]).unwrap().extrapolations[0];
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
        assert!(fit("", &[(4.0, 1.0), (4.0, 2.0)], &[]).is_none());
    }
}
