//! How the run time changes with the number of ranks.

use schemars::JsonSchema;
use serde::Serialize;

use super::changes::{self, CauseChange};
use super::digest::{Digest, RunFigures};

/// Nobody acts on more at once.
const MAX_OBSTACLES: usize = 5;
/// A smaller share of the run time is within the noise between runs.
const MIN_OBSTACLE_SHARE: f64 = 0.01;

/// The complete runs beside the one with the fewest ranks.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Scaling {
    /// By rank count. Of several runs with one count, the median stands for them.
    pub rows: Vec<ScalingRow>,
    /// For a problem of fixed size, what scales worst from the fewest ranks to the most.
    /// `before_seconds` is the time that it would take there if it scaled perfectly.
    pub obstacles: Vec<CauseChange>,
}

/// One rank count.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ScalingRow {
    /// The number of ranks.
    pub ranks: u32,
    /// The run time.
    pub seconds: f64,
    /// How many times faster than the first row. For a problem that grows with the ranks, this is
    /// the efficiency of weak scaling.
    pub speedup: f64,
    /// The speedup over the growth in ranks: the efficiency of strong scaling.
    pub efficiency: f64,
}

pub(super) fn of(runs: &[Digest]) -> Option<Scaling> {
    let is_usable = |run: &&Digest| run.figures.complete && run.figures.seconds > 0.0;
    let mut runs: Vec<_> = runs.iter().filter(is_usable).collect();
    runs.sort_by(|a, b| {
        (a.figures.ranks.cmp(&b.figures.ranks))
            .then(a.figures.seconds.total_cmp(&b.figures.seconds))
    });
    let alike = runs.chunk_by(|a, b| a.figures.ranks == b.figures.ranks);
    let medians: Vec<_> = alike.map(|runs| runs[(runs.len() - 1) / 2]).collect();
    let [fewest, .., most] = medians[..] else { return None };
    let shrinkage = |run: &Digest| f64::from(fewest.figures.ranks) / f64::from(run.figures.ranks);
    let row = |run: &&Digest| {
        let RunFigures { ranks, seconds, .. } = run.figures;
        let speedup = fewest.figures.seconds / seconds;
        ScalingRow { ranks, seconds, speedup, efficiency: speedup * shrinkage(run) }
    };
    let mut obstacles = changes::between(fewest, most, shrinkage(most));
    obstacles.retain(|cause| cause.change_seconds > MIN_OBSTACLE_SHARE * most.figures.seconds);
    obstacles.truncate(MAX_OBSTACLES);
    Some(Scaling { rows: medians.iter().map(row).collect(), obstacles })
}
