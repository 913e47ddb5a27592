//! Costs by problem, call path and group of ranks, with the smallest call paths folded away.

use std::collections::BTreeMap;

use laggard_analysis::{Names, WaitKind};
use laggard_model::{CallTree, PathId};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::State;
use super::accounts::Accounts;
use super::groups::Grouping;
use super::places::Places;

const MAX_PATHS: usize = 2000;
const MAX_VALUES: usize = 70_000;

/// What a cost is of. States and waits do not overlap, and add up to all time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Measure {
    /// Time outside wait states. Of an idle thread, that too is in the state of waiting.
    State(State),
    /// Waiting, where it was suffered.
    Wait(WaitKind),
    /// Waiting, where it was caused.
    DelayCost,
    /// Time on the critical path.
    CriticalPath,
}

impl Measure {
    pub(super) fn state(self) -> Option<State> {
        match self {
            Measure::State(state) => Some(state),
            Measure::Wait(_) => Some(State::Waiting),
            _ => None,
        }
    }

    /// The totals that a path may matter to. Waiting has its own, as it may be a small part of time.
    fn family(self) -> usize {
        match self {
            Measure::State(_) => 0,
            Measure::Wait(_) => 1,
            Measure::DelayCost => 2,
            Measure::CriticalPath => 3,
        }
    }
}

impl Serialize for Measure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Measure::State(state) => state.serialize(serializer),
            Measure::Wait(kind) => kind.serialize(serializer),
            Measure::DelayCost => "delay_cost".serialize(serializer),
            Measure::CriticalPath => "critical_path".serialize(serializer),
        }
    }
}

/// A call tree with its costs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// Each call path's parent, name and source. Parents come first, and the first is above all.
    pub paths: Vec<(u32, u32, u32)>,
    /// A path and a measure, the groups that have any of it, and their exclusive seconds.
    pub rows: Vec<(u32, Measure, Vec<u32>, Vec<f32>)>,
    /// What was folded.
    #[serde(skip)]
    pub note: Option<String>,
}

/// A path's number in the order of names counted from 1, or 0 above all; and whether this stands
/// for the folded paths below that one.
type Node = (u32, bool);

pub(super) fn fold(
    tree: &CallTree,
    accounts: &Accounts,
    grouping: &Grouping,
    places: &mut Places,
) -> Profile {
    let names = Names::new(tree);
    let number = |path: PathId| names.number(path.0) + 1;
    let mut paths = vec![(0, PathId(0)); tree.path_count() + 1];
    for path in (0..tree.path_count() as u32).map(PathId) {
        paths[number(path) as usize] = (tree.parent(path).map_or(0, number), path);
    }
    let mut sums = FxHashMap::<_, f64>::default();
    for entry in &accounts.entries {
        let Some(group) = grouping.of(entry.rank) else { continue };
        *sums.entry((number(PathId(entry.path)), entry.measure, group as u32)).or_default() +=
            entry.seconds;
    }
    let order = by_importance(&paths, &sums);

    let mut count = order.len().min(MAX_PATHS);
    let values = loop {
        let mut homes: Vec<Option<Node>> = vec![None; paths.len()];
        order[..count].iter().for_each(|&path| homes[path as usize] = Some((path, false)));
        for (path, &(parent, _)) in paths.iter().enumerate() {
            homes[path] = homes[path].or(homes[parent as usize].map(|home| (home.0, true)));
        }
        let mut values = BTreeMap::<_, f64>::new();
        for (&(path, measure, group), seconds) in &sums {
            let home = homes[path as usize].unwrap_or_default();
            *values.entry((home, measure, group)).or_default() += seconds;
        }
        if values.len() <= MAX_VALUES || count == 1 {
            break Vec::from_iter(values);
        }
        count = count * 2 / 3;
    };

    let kept = order[..count].iter().map(|&path| (path, false));
    let mut nodes: Vec<Node> = kept.chain(values.iter().map(|value| value.0.0)).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let index = |node: Node| nodes.partition_point(|&other| other < node) as u32;
    let describe = |&(number, is_folded): &Node| match paths[number as usize] {
        _ if is_folded => (index((number, false)), places.name("(smaller calls)"), 0),
        _ if number == 0 => (0, places.name("all call paths"), 0),
        (parent, path) => {
            (index((parent, false)), places.name(tree.name(path)), places.source(path))
        }
    };
    let rows = values.chunk_by(|a, b| (a.0.0, a.0.1) == (b.0.0, b.0.1)).map(|row| {
        let (groups, seconds) = row.iter().map(|value| (value.0.2, value.1 as f32)).unzip();
        (index(row[0].0.0), row[0].0.1, groups, seconds)
    });
    Profile {
        paths: nodes.iter().map(describe).collect(),
        rows: rows.collect(),
        note: (count < order.len()).then(|| {
            format!(
                "The {} smallest of {} call paths are folded into “(smaller calls)”.",
                order.len() - count,
                order.len() - 1
            )
        }),
    }
}

/// The paths with any cost in or below them, by their largest share of any total. Each comes after
/// its parent.
fn by_importance(paths: &[(u32, PathId)], sums: &FxHashMap<(u32, Measure, u32), f64>) -> Vec<u32> {
    let mut inclusive = vec![[0.0; 4]; paths.len()];
    for (&(path, measure, _), seconds) in sums {
        inclusive[path as usize][measure.family()] += seconds;
    }
    for (path, &(parent, _)) in paths.iter().enumerate().skip(1).rev() {
        let (own, above) = (inclusive[path], &mut inclusive[parent as usize]);
        above.iter_mut().zip(own).for_each(|(sum, seconds)| *sum += seconds);
    }
    let share = |own: &[f64; 4]| {
        own.iter().zip(inclusive[0]).map(|(part, all)| part / all).fold(0.0, f64::max)
    };
    let shares: Vec<f64> = inclusive.iter().map(share).collect();
    let mut order: Vec<u32> = (0..paths.len() as u32).collect();
    order.retain(|&path| path == 0 || shares[path as usize] > 0.0);
    order.sort_by(|&a, &b| shares[b as usize].total_cmp(&shares[a as usize]));
    order
}
