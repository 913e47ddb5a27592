//! The MPI library's memory by origin, over all ranks of a part.

use std::collections::BTreeMap;
use std::sync::Arc;

use laggard_diagnose::tables::{MemoryKind, MemoryRow};
use laggard_model::mpi_memory::OTHERS;
use laggard_model::{Rank, Selection};

use super::charts::chart;
use super::{Chart, Line, Unit};
use crate::Report;

const MAX_SHARES: usize = 12;

/// What the MPI library held at each rank's peak.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Memory {
    /// On the average rank.
    pub mean_bytes: u64,
    /// On the rank with the most.
    pub most_bytes: u64,
    /// That rank.
    pub rank: u32,
    /// The largest first. Their means add up to `mean_bytes`.
    pub shares: Vec<MemoryShare>,
    /// The most that the application itself had from `MPI_Alloc_mem` and windows on any rank.
    pub requested_bytes: u64,
}

/// The memory of one kind that one library took in one MPI function.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MemoryShare {
    /// As in [`MemoryOrigin`](laggard_diagnose::tables::MemoryOrigin). The smallest shares are one, `[others]`.
    pub function: Arc<str>,
    /// The library, or nothing for the others.
    pub library: String,
    /// `heap`, `anonymous`, `shared`, or nothing for the others.
    pub kind: &'static str,
    /// On the average rank.
    pub mean_bytes: u64,
}

fn rows<'a>(report: &'a Report, selection: &'a Selection) -> impl Iterator<Item = &'a MemoryRow> {
    report.mpi_memory.iter().filter(|row| selection.has(Rank(row.rank)))
}

pub(super) fn by_origin(report: &Report, selection: &Selection) -> Option<Memory> {
    let largest = rows(report, selection).min_by_key(|row| std::cmp::Reverse(row.peak_bytes))?;
    let ranks = rows(report, selection).count() as f64;
    let mut means = BTreeMap::<_, f64>::new();
    for origin in rows(report, selection).flat_map(|row| &row.origins) {
        if origin.kind != MemoryKind::Requested && !origin.is_others {
            *means.entry((&origin.function, &origin.library, origin.kind)).or_default() +=
                origin.peak_bytes as f64 / ranks;
        }
    }
    let shares = means.into_iter().map(|((function, library, kind), mean)| MemoryShare {
        function: function.clone(),
        library: library.clone(),
        kind: kind.name(),
        mean_bytes: mean as u64,
    });
    let mut shares: Vec<_> = shares.filter(|share| share.mean_bytes > 0).collect();
    shares.sort_by_key(|share| std::cmp::Reverse(share.mean_bytes));
    shares.truncate(MAX_SHARES);
    let mean_bytes =
        rows(report, selection).map(|row| row.peak_bytes as f64 / ranks).sum::<f64>() as u64;
    let rest = shares.iter().fold(mean_bytes, |rest, share| rest.saturating_sub(share.mean_bytes));
    // Less is only what rounding took.
    if rest > MAX_SHARES as u64 {
        shares.push(MemoryShare {
            function: OTHERS.into(),
            mean_bytes: rest,
            ..Default::default()
        });
    }
    Some(Memory {
        mean_bytes,
        most_bytes: largest.peak_bytes,
        rank: largest.rank,
        shares,
        requested_bytes: rows(report, selection)
            .map(|row| row.peak_requested_bytes)
            .max()
            .unwrap_or(0),
    })
}

pub(super) fn over_time(report: &Report, selection: &Selection) -> Option<Chart> {
    let line = |row: &MemoryRow| {
        // A level holds until the next point, but for a peak that came and went in between.
        let mut level = 0;
        let points = row.timeline.iter().flat_map(|point| {
            let before =
                std::mem::replace(&mut level, point.heap_bytes.saturating_add(point.mapped_bytes));
            [before, point.peak_bytes, level].map(|bytes| [point.seconds as f32, bytes as f32])
        });
        let mut points: Vec<_> = points.collect();
        points.dedup();
        Line { label: format!("rank {}", row.rank), points }
    };
    chart(
        "The MPI library’s memory",
        Unit::Bytes,
        "ranks",
        rows(report, selection).map(line).collect(),
    )
}
