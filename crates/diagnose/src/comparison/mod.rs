//! What changed between runs, by cause, and how time and memory grow with the ranks.

mod changes;
mod digest;
mod levels;
mod memory;
mod scaling;

use std::collections::BTreeSet;

pub use self::changes::CauseChange;
pub use self::digest::{CauseKind, Digest, RunFigures};
pub use self::memory::{Extrapolation, GrowthRemark, MemoryFigure, MemoryFit};
pub use self::scaling::{Scaling, ScalingRow};
use crate::{Conclusion, Finding, Notice};

/// Several runs beside each other. "Before" is the first run and "after" the last.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The runs, in the order given.
    pub runs: Vec<RunFigures>,
    /// How much longer the last run took than the first, in percent. Negative is faster.
    pub change_percent: Option<f64>,
    /// The parts of the run time, the largest change first. They add up to each run's time.
    pub causes: Vec<CauseChange>,
    /// The first run's findings that the last no longer has.
    pub gone: Vec<Conclusion>,
    /// The last run's findings that the first did not have.
    pub new: Vec<Conclusion>,
    /// With several rank counts, how the time changes with them.
    pub scaling: Option<Scaling>,
    /// With several rank counts, how the MPI library's memory does.
    pub memory: Vec<MemoryFit>,
    /// What makes the comparison doubtful.
    pub notices: Vec<ComparisonNotice>,
}

/// Something that makes a comparison doubtful.
#[derive(Clone, Debug, PartialEq)]
pub enum ComparisonNotice {
    /// This input is incomplete, and so is left out of fits.
    IncompleteRun(String),
    /// The runs are of these different programs.
    DifferentPrograms(Vec<String>),
    /// One run has a notice.
    OfRun {
        /// Its input.
        input: String,
        /// The notice.
        notice: Notice,
    },
}

/// Compares the last run with the first, and fits all of them. MPI memory is extrapolated to the
/// rank counts in `targets`. There is no comparison of fewer than two runs.
pub fn compare(runs: &[Digest], targets: &[u32]) -> Option<Comparison> {
    let [before, .., after] = runs else { return None };
    let ratio = after.figures.seconds / before.figures.seconds;
    Some(Comparison {
        runs: runs.iter().map(|run| run.figures.clone()).collect(),
        change_percent: (before.figures.seconds > 0.0).then_some(100.0 * (ratio - 1.0)),
        causes: changes::between(before, after, 1.0),
        gone: problems_only_in(before, after),
        new: problems_only_in(after, before),
        scaling: scaling::of(runs),
        memory: memory::fits(runs, targets),
        notices: notices(runs),
    })
}

fn problems_only_in(run: &Digest, other: &Digest) -> Vec<Conclusion> {
    (run.conclusions.iter())
        .filter(|own| !matches!(own.finding, Finding::Balanced(_)))
        .filter(|own| {
            !other.conclusions.iter().any(|theirs| is_same(&own.finding, &theirs.finding))
        })
        .cloned()
        .collect()
}

/// Whether findings of two runs are about the same problem, whatever its size and its ranks.
fn is_same(a: &Finding, b: &Finding) -> bool {
    a.kind() == b.kind() && a.function().map(|own| &own.name) == b.function().map(|own| &own.name)
}

fn notices(runs: &[Digest]) -> Vec<ComparisonNotice> {
    let incomplete = runs.iter().filter(|run| !run.figures.complete);
    let mut notices: Vec<ComparisonNotice> =
        incomplete.map(|run| ComparisonNotice::IncompleteRun(run.figures.input.clone())).collect();
    let programs: BTreeSet<&str> =
        runs.iter().filter_map(|run| run.figures.program.as_deref()?.rsplit('/').next()).collect();
    if programs.len() > 1 {
        let programs = programs.into_iter().map(str::to_owned).collect();
        notices.push(ComparisonNotice::DifferentPrograms(programs));
    }
    for run in runs {
        for notice in run.notices.iter().cloned() {
            notices.push(ComparisonNotice::OfRun { input: run.figures.input.clone(), notice });
        }
    }
    notices
}
