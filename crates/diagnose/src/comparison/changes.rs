//! How each part of the run time differs between two runs.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::digest::{CauseKind, Digest, TimeUse};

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
    let uses: BTreeSet<&TimeUse> = before.times.keys().chain(after.times.keys()).collect();
    let mut changes = Vec::new();
    for time_use in uses {
        let before_seconds = factor * before.times.get(time_use).unwrap_or(&0.0);
        let after_seconds = *after.times.get(time_use).unwrap_or(&0.0);
        changes.push(CauseChange {
            kind: time_use.kind,
            function: time_use.function.clone(),
            before_seconds,
            after_seconds,
            change_seconds: after_seconds - before_seconds,
        });
    }
    changes.sort_by(|a, b| b.change_seconds.abs().total_cmp(&a.change_seconds.abs()));
    changes
}
