//! Merges ranks where there are too many to draw, and keeps the outliers apart.

use std::collections::BTreeMap;

use laggard_model::{Rank, Run, Selection, describe_ranks};
use serde::Serialize;

use crate::Report;

/// Up to this many ranks, each is a group of its own.
pub(super) const MAX_GROUPS: usize = 256;
/// Beyond that they make about this many groups, besides the outliers.
const MERGED_GROUPS: usize = 48;
const MAX_OUTLIERS: usize = 24;
const MAX_OF_A_SORT: usize = 4;

/// One rank, or consecutive ranks that are drawn as one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RankGroup {
    /// "rank 3", "ranks 0-255" or "other ranks".
    pub label: String,
    /// The lowest of them.
    pub first: u32,
    /// How many ranks it has.
    pub size: u32,
    /// Why this rank was not merged with its neighbours.
    pub outlier: Option<&'static str>,
}

pub(super) struct Grouping {
    pub groups: Vec<RankGroup>,
    /// How many of them were asked for. The ranks outside the part make one more.
    pub chosen: usize,
    /// The ranks that were kept apart.
    pub outliers: BTreeMap<u32, &'static str>,
    pub note: Option<String>,
    of_rank: Vec<Option<u16>>,
}

impl Grouping {
    pub fn new(run: &Run, report: &Report, selection: &Selection) -> Self {
        let all = run.processes.iter().map(|process| process.rank.0);
        let (chosen, rest): (Vec<u32>, Vec<u32>) = all.partition(|&rank| selection.has(Rank(rank)));
        let ranks = run.processes.last().map_or(0, |process| process.rank.index() + 1);
        let mut grouping = Grouping {
            groups: Vec::new(),
            chosen: 0,
            outliers: BTreeMap::new(),
            note: None,
            of_rank: vec![None; ranks],
        };
        let mut size = 1;
        if chosen.len() > MAX_GROUPS {
            size = chosen.len().div_ceil(MERGED_GROUPS).next_power_of_two();
            grouping.outliers = outliers(report, &chosen, ranks);
            grouping.note = Some(format!(
                "The {} ranks are merged into groups of up to {size}, each drawn as its average \
                 rank. Ranks that stand out are kept apart and marked ◆. With `--ranks`, up to \
                 {MAX_GROUPS} are drawn one by one.",
                chosen.len()
            ));
        }
        let outliers = grouping.outliers.clone();
        let are_ordinary =
            |a: &u32, b: &u32| !outliers.contains_key(a) && !outliers.contains_key(b);
        for ranks in chosen.chunks(size).flat_map(|ranks| ranks.chunk_by(are_ordinary)) {
            grouping.add(ranks, describe_ranks(ranks), outliers.get(&ranks[0]).copied());
        }
        grouping.chosen = grouping.groups.len();
        if !rest.is_empty() {
            grouping.add(&rest, "other ranks".to_owned(), None);
        }
        grouping
    }

    fn add(&mut self, ranks: &[u32], label: String, outlier: Option<&'static str>) {
        ranks.iter().for_each(|&rank| self.of_rank[rank as usize] = Some(self.groups.len() as u16));
        self.groups.push(RankGroup { label, first: ranks[0], size: ranks.len() as u32, outlier });
    }

    /// The group of a rank, if the input holds that rank.
    pub fn of(&self, rank: u32) -> Option<usize> {
        self.of_rank.get(rank as usize).copied().flatten().map(usize::from)
    }
}

/// Those of the `chosen` ranks that stand out, the most telling reason for each. All are below `end`.
fn outliers(report: &Report, chosen: &[u32], end: usize) -> BTreeMap<u32, &'static str> {
    // The ranks furthest from the median, above it or below, if they are a quarter of it away.
    let extremes = |rows: &mut dyn Iterator<Item = (u32, f64)>, sign: f64| {
        let mut sums = vec![0.0; end];
        rows.filter(|row| (row.0 as usize) < end).for_each(|row| sums[row.0 as usize] += row.1);
        let mut ranks = chosen.to_vec();
        let value = |rank: u32| sign * sums[rank as usize];
        ranks.sort_by(|&a, &b| value(b).total_cmp(&value(a)));
        let median = value(ranks[ranks.len() / 2]);
        let least = (value(ranks[0]) - median) / 10.0;
        ranks.truncate(MAX_OF_A_SORT);
        ranks.retain(|&rank| value(rank) - median > least.max(median.abs() / 4.0));
        ranks
    };
    let few = |lists: &mut dyn Iterator<Item = &Vec<u32>>| -> Vec<u32> {
        let ranks = lists.filter(|ranks| ranks.len() <= 2 * MAX_OF_A_SORT).flatten().copied();
        ranks.filter(|rank| chosen.binary_search(rank).is_ok()).take(2 * MAX_OF_A_SORT).collect()
    };
    let mut costs =
        report.delays.iter().map(|row| (row.rank, row.short_term_seconds + row.long_term_seconds));
    let waits = || report.waits.iter().map(|row| (row.rank, row.seconds));
    let mut memory = (report.nodes.iter().flat_map(|node| &node.ranks))
        .filter_map(|row| Some((row.rank, row.peak_resident_bytes? as f64)));
    let sorts = [
        (few(&mut report.stopped.iter().map(|group| &group.ranks)), "stopped unlike the others"),
        (extremes(&mut costs, 1.0), "causes much waiting"),
        (few(&mut report.findings.iter().map(|finding| &finding.ranks)), "named in a finding"),
        (extremes(&mut waits(), 1.0), "waits long"),
        (extremes(&mut waits(), -1.0), "waits little"),
        (extremes(&mut memory, 1.0), "uses much memory"),
    ];
    let mut outliers = BTreeMap::new();
    for (rank, why) in sorts.iter().flat_map(|(ranks, why)| ranks.iter().map(move |r| (*r, *why))) {
        if outliers.len() < MAX_OUTLIERS {
            outliers.entry(rank).or_insert(why);
        }
    }
    outliers
}
