//! What changed between runs, by cause, and how time and memory grow with the ranks.

mod digest;
mod memory;
mod scaling;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::digest::{CauseKind, Digest, RunFigures};
pub use self::memory::{Extrapolation, MemoryGrowth};
pub use self::scaling::{Scaling, ScalingRow};
use crate::{Finding, ReportNotice};

/// The document of `compare --json`. "Before" is the first run and "after" the last.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Comparison {
    /// The runs, in the order given.
    pub runs: Vec<RunFigures>,
    /// How much longer the last run took than the first, in percent. Negative is faster.
    pub change_percent: Option<f64>,
    /// The parts of the run time, the largest change first. They add up to each run's time.
    pub causes: Vec<CauseChange>,
    /// The first run's findings that the last no longer has.
    pub findings_gone: Vec<Finding>,
    /// The last run's findings that the first did not have.
    pub findings_new: Vec<Finding>,
    /// With several rank counts, how the time changes with them.
    pub scaling: Option<Scaling>,
    /// With several rank counts, how the MPI library's memory does.
    pub mpi_memory: Vec<MemoryGrowth>,
    /// What makes the comparison doubtful.
    pub notices: Vec<ReportNotice>,
}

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

/// Compares the last run with the first, and fits all of them. MPI memory is extrapolated to the
/// rank counts in `targets`. There is no comparison of fewer than two runs.
pub fn compare(runs: &[Digest], targets: &[u32]) -> Option<Comparison> {
    let [before, .., after] = runs else { return None };
    let (earlier, later) = (before.figures.seconds, after.figures.seconds);
    Some(Comparison {
        runs: runs.iter().map(|run| run.figures.clone()).collect(),
        change_percent: (earlier > 0.0).then(|| 100.0 * (later / earlier - 1.0)),
        causes: changes(before, after, 1.0),
        findings_gone: findings_only_in(before, after),
        findings_new: findings_only_in(after, before),
        scaling: scaling::of(runs),
        mpi_memory: memory::growth(runs, targets),
        notices: notices(runs),
    })
}

/// Each cause in both runs, with the times of `before` multiplied by `factor`.
fn changes(before: &Digest, after: &Digest, factor: f64) -> Vec<CauseChange> {
    let causes: BTreeSet<_> = before.causes.keys().chain(after.causes.keys()).collect();
    let change = |cause: &(CauseKind, Option<String>)| {
        let [earlier, later] = [before, after].map(|run| *run.causes.get(cause).unwrap_or(&0.0));
        CauseChange {
            kind: cause.0,
            function: cause.1.clone(),
            before_seconds: factor * earlier,
            after_seconds: later,
            change_seconds: later - factor * earlier,
        }
    };
    let mut changes: Vec<_> = causes.into_iter().map(change).collect();
    changes.sort_by(|a, b| b.change_seconds.abs().total_cmp(&a.change_seconds.abs()));
    changes
}

fn findings_only_in(run: &Digest, other: &Digest) -> Vec<Finding> {
    let is_shared = |one: &Finding| {
        other.findings.iter().any(|it| (it.kind, &it.function) == (one.kind, &one.function))
    };
    let problems = run.findings.iter().filter(|finding| finding.kind != "balanced");
    problems.filter(|finding| !is_shared(finding)).cloned().collect()
}

fn notices(runs: &[Digest]) -> Vec<ReportNotice> {
    let mut notices = Vec::new();
    for RunFigures { input, .. } in runs.iter().map(|run| &run.figures).filter(|run| !run.complete)
    {
        let message = format!(
            "{input} is incomplete. Its time covers only what it holds, and it is left out of fits."
        );
        notices.push(ReportNotice { code: "incomplete_run", message });
    }
    let programs = runs.iter().filter_map(|run| run.figures.program.as_deref()?.rsplit('/').next());
    let programs: Vec<_> = programs.collect::<BTreeSet<_>>().into_iter().collect();
    if programs.len() > 1 {
        let message = format!("The runs are of different programs: {}.", programs.join(", "));
        notices.push(ReportNotice { code: "different_programs", message });
    }
    for run in runs {
        notices.extend(run.notices.iter().map(|ReportNotice { code, message }| ReportNotice {
            code,
            message: format!("{}: {message}", run.figures.input),
        }));
    }
    notices
}
