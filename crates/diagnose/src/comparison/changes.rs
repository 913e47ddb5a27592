//! How each part of the run time differs between two runs.

use std::collections::BTreeMap;

use laggard_analysis::blame::Manner;
use laggard_model::{CallTree, PathId};
use schemars::JsonSchema;
use serde::Serialize;

use super::digest::{CauseKind, Digest, PathTimes};
use super::levels;
use crate::Finding;
use crate::evidence::functions::Functions;

/// One part of the run time, in seconds of the average rank.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CauseChange {
    /// How the time was spent.
    pub kind: CauseKind,
    /// In which function, or because of which.
    pub function: Option<String>,
    /// In the first run.
    pub before_seconds: f64,
    /// In the last.
    pub after_seconds: f64,
    /// The difference. Negative is better.
    pub change_seconds: f64,
}

/// Each part in both runs, the largest change first. The times of `before` are multiplied by `factor`.
pub(super) fn between(before: &Digest, after: &Digest, factor: f64) -> Vec<CauseChange> {
    let mut tree = CallTree::default();
    let first_ids = tree.absorb(&before.tree).paths;
    let last_ids = tree.absorb(&after.tree).paths;
    let first = Side::new(before, &first_ids, &tree, factor);
    let last = Side::new(after, &last_ids, &tree, 1.0);

    let functions = Functions::new(&tree);
    let change = |path: PathId| last.time_of(path) - first.time_of(path);
    let changes: Vec<f64> = functions.paths().map(change).collect();
    let findings = before.conclusions.iter().chain(&after.conclusions);
    let named: Vec<&str> =
        findings.filter_map(|own| Some(&own.finding.function()?.name[..])).collect();
    let levels = levels::of_changes(&functions, &changes, &named);

    let first = first.by_use(&functions, &levels);
    let last = last.by_use(&functions, &levels);
    let mut uses: Vec<TimeUse> = first.keys().chain(last.keys()).copied().collect();
    uses.sort_unstable();
    uses.dedup();
    let mut changes = Vec::new();
    for time_use in uses {
        let before_seconds = *first.get(&time_use).unwrap_or(&0.0);
        let after_seconds = *last.get(&time_use).unwrap_or(&0.0);
        changes.push(CauseChange {
            kind: time_use.kind,
            function: time_use.function.map(str::to_owned),
            before_seconds,
            after_seconds,
            change_seconds: after_seconds - before_seconds,
        });
    }
    changes.sort_by(|a, b| b.change_seconds.abs().total_cmp(&a.change_seconds.abs()));
    changes
}

/// A part of the run time: how it was spent, and in or because of which function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TimeUse<'a> {
    kind: CauseKind,
    function: Option<&'a str>,
}

/// One run, by the paths of the tree that has both.
struct Side<'a> {
    times: PathTimes,
    /// The function of the delay finding that a path belongs to.
    findings: Vec<Option<&'a str>>,
    seconds: f64,
}

impl<'a> Side<'a> {
    /// `ids` has the id in `tree` for each of the run's paths. All times are multiplied by `factor`.
    fn new(run: &'a Digest, ids: &[PathId], tree: &CallTree, factor: f64) -> Side<'a> {
        let renamed = |times: &[f64]| {
            let mut renamed = vec![0.0; tree.path_count()];
            ids.iter().zip(times).for_each(|(id, time)| renamed[id.index()] += factor * time);
            renamed
        };
        let mut findings = vec![None; tree.path_count()];
        for conclusion in &run.conclusions {
            let Finding::Delay(delay) = &conclusion.finding else { continue };
            for path in &delay.paths {
                findings[ids[path.index()].index()] = Some(&delay.place.function.name[..]);
            }
        }
        let times =
            PathTimes { spent: renamed(&run.times.spent), caused: renamed(&run.times.caused) };
        Side { times, findings, seconds: factor * run.figures.seconds }
    }

    fn time_of(&self, path: PathId) -> f64 {
        self.times.spent[path.index()] + self.times.caused[path.index()]
    }

    /// `levels` has for each function the one that it counts for.
    fn by_use(&self, functions: &Functions<'a>, levels: &[PathId]) -> BTreeMap<TimeUse<'a>, f64> {
        let mut uses = BTreeMap::new();
        for path in functions.paths() {
            let blame = functions.blames[path.index()];
            let function = functions.tree.name(levels[blame.owner.index()]);
            let spent_as =
                if blame.manner == Manner::Mpi { CauseKind::Mpi } else { CauseKind::Work };
            let cause = self.findings[path.index()].unwrap_or(function);
            let parts = [
                (spent_as, function, self.times.spent[path.index()]),
                (CauseKind::Delay, cause, self.times.caused[path.index()]),
            ];
            for (kind, function, time) in parts.into_iter().filter(|&(_, _, time)| time > 0.0) {
                let time_use = match blame.manner {
                    Manner::Preempted => TimeUse { kind: CauseKind::Preempted, function: None },
                    _ => TimeUse { kind, function: Some(function) },
                };
                *uses.entry(time_use).or_default() += time;
            }
        }
        let other = (self.seconds - uses.values().sum::<f64>()).max(0.0);
        uses.insert(TimeUse { kind: CauseKind::Other, function: None }, other);
        uses
    }
}
